"""One person's joined recordings: what the summary works out, and the page shows."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from himae.models.config import Config, Head
from himae.observer import Outcome
from himae.readers.options import ReadOptions

SCORED = pl.col("status") == "ok"


def shown_heads(config: Config) -> list[Head]:
    """List the heads that say something of the person, and not of the signal."""
    return [head for head in config.heads if head.name not in (config.gate, config.polarity)]


def score_column(output: str) -> str:
    """Name the column of a head's output, so that no head of a user's can collide with another column."""
    return f"score:{output}"


def flag_column(head: str) -> str:
    """Name the column of a head's flags."""
    return f"flag:{head}"


@dataclass(frozen=True)
class Part:
    """One of a person's recordings, without its signal."""

    outcome: Outcome
    path: Path | None
    """None for a recording in memory."""
    options: ReadOptions
    covariates: dict[str, Any]
    digest: str
    """Of its content."""
    start: datetime | None = None
    ecg_channel: str | None = None

    @property
    def consecutive(self) -> bool:
        """Whether its windows follow one another, which pre-cut ones do not."""
        return self.outcome.seconds is not None

    @property
    def knows_local_time(self) -> bool:
        """Whether its clock is the wearer's. Universal time is not, unless the user named that zone."""
        if self.start is None:
            return False
        return self.start.tzinfo != UTC or self.options.timezone is not None

    @property
    def zone_name(self) -> str | None:
        """Its clock's zone, as a name or an offset, where that is known."""
        return str(self.start.tzinfo) if self.start and self.start.tzinfo else None


@dataclass(frozen=True)
class Person:
    """A person's recordings on one axis of time, with no moment counted twice.

    The recordings that hold a clock form one course, in which each lies at its true time. A recording
    that cannot be placed against others is a course of its own, further along the axis.
    """

    person_id: str
    parts: list[Part]
    windows: pl.DataFrame
    """A row for each window that holds samples, in order: `axis_s`; `course` and `elapsed_s` within it;
    `part` and `start_s` within it; `status`; `consecutive`; and `local` (the wall clock, or null). Then, as
    far as the model gives them, scores, flags, `heart_rate`, `episode` (its number, or null) and the counts
    `beats`, `pvc_beats` and `pac_beats`. For a page, also the waves `ppg` and `ecg`."""
    beats: pl.DataFrame | None
    """`window` (a row of `windows`), `offset_s` into it, `kind`, `scored` and `interval_ms`."""
    repeated_s: float
    """Signal that was left out because another recording holds the same time."""
