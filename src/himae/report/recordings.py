"""The screening report: a table of all recordings and, for a few, a close look at each."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from himae.models.config import Config, Head
from himae.observer import Outcome
from himae.output import write_text
from himae.readers.sources import Input, Source, open_source
from himae.report.burden import EPISODE_WINDOWS, LONGEST_PAUSE_S, burden
from himae.report.cells import counted, duration
from himae.report.drawing import page
from himae.report.recording_figures import timeline, title, waveform
from himae.signal.recording import Recording

MOST_IN_DETAIL = 4
PICTURED = 3
FEW_SCORED = 6  # a burden among fewer windows says little
INCHES = {"wide": 11, "narrow": 4.2}
REASONS = {
    "gap": "missing samples",
    "flat": "a flat signal",
    "clipped": "a clipped signal",
    "noisy": "motion or no clear pulse",
}


@dataclass
class ScreeningReport:
    """Takes each input's rows as they come, and keeps only what the page shows."""

    config: Config
    detailed: bool
    entries: list[dict[str, Any]] = field(default_factory=list)
    failures: list[Outcome] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.heads = [head for head in self.config.heads if head.name != self.config.gate]
        self.measuring = [head for head in self.heads if head.kind == "regression"]
        self.flagging = [head for head in self.heads if head.threshold is not None]
        self.seconds = self.config.conditioning.seconds

    def add(self, given: Input | Recording, outcome: Outcome, rows: pl.DataFrame) -> None:
        if outcome.error:
            self.failures.append(outcome)
            return
        entry: dict[str, Any] = {
            "outcome": outcome,
            "total": len(rows),
            "scored": outcome.windows.get("ok", 0),
            "medians": {head.name: rows[head.name].median() for head in self.measuring},
            "burdens": {head.name: burden(rows, head, self.seconds) for head in self.flagging},
        }
        if self.detailed:
            source = open_source(given, self.config.conditioning)
            values = rows.drop("recording", "person_id", strict=False)
            entry["timelines"] = {
                name: timeline(values, self.heads, self.seconds, inches) for name, inches in INCHES.items()
            }
            entry["suspects"] = {head.name: self._suspects(source, rows, head) for head in self.flagging}
        self.entries.append(entry)

    def write(self, path: Path) -> None:
        names = [outcome.name for outcome in (*self.failures, *(entry["outcome"] for entry in self.entries))]
        shared = os.path.commonprefix(names)  # noqa: RUF071 (commonpath refuses a mix of absolute and relative)
        html = page(
            "recordings.html",
            report=self,
            folder=shared[: shared.rfind(os.sep) + 1],
            with_episodes={
                head.name: sum(bool(entry["burdens"][head.name].episodes) for entry in self.entries)
                for head in self.flagging
            },
            episode_windows=EPISODE_WINDOWS,
            pause_s=LONGEST_PAUSE_S,
            few_scored=FEW_SCORED,
            most_in_detail=MOST_IN_DETAIL,
            reasons=REASONS,
            title=title,
            counted=counted,
            duration=duration,
            clock=lambda seconds: timedelta(seconds=round(seconds)),
        )
        write_text(html, path)

    def _suspects(self, source: Source, rows: pl.DataFrame, head: Head) -> Sequence[tuple[float, float, str]]:
        """The start, score and picture of the windows that score highest."""
        top = rows.select("start_s", head.name).drop_nulls().top_k(PICTURED, by=head.name).sort("start_s")
        return [
            (start, score, waveform(source.upright(np.array([start])).signal[0], self.seconds))
            for start, score in top.rows()
        ]
