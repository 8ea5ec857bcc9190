"""The screening report: a table of all recordings and, for a few, a close look at each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from himae.config import Config, Head
from himae.io.output import write_text
from himae.io.sources import Input, Source, open_source
from himae.observer import Outcome
from himae.report.burden import EPISODE_WINDOWS, burden
from himae.report.drawing import page
from himae.report.recording_figures import timeline, title, waveform
from himae.signal.recording import Recording

MOST_IN_DETAIL = 4
PICTURED = 3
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

    @property
    def heads(self) -> list[Head]:
        return [head for head in self.config.heads if head.name != self.config.gate]

    def add(self, given: Input | Recording, outcome: Outcome, rows: pl.DataFrame) -> None:
        entry: dict[str, Any] = {"outcome": outcome, "total": sum(outcome.windows.values())}
        self.entries.append(entry)
        if outcome.error:
            return
        seconds, flagging = (
            self.config.conditioning.seconds,
            [head for head in self.heads if head.threshold is not None],
        )
        entry["medians"] = {
            head.name: rows[head.name].median() for head in self.heads if head.kind == "regression"
        }
        entry["burdens"] = {head.name: burden(rows, head, seconds) for head in flagging}
        if self.detailed:
            source = open_source(given, self.config.conditioning)
            entry["timeline"] = timeline(
                rows.drop("recording", "person_id", strict=False), self.heads, seconds
            )
            entry["suspects"] = {head.name: _suspects(source, rows, head, seconds) for head in flagging}

    def write(self, path: Path) -> None:
        html = page(
            "recordings.html",
            entries=self.entries,
            detailed=self.detailed,
            measured=[head.name for head in self.heads if head.kind == "regression"],
            thresholds={head.name: head.threshold for head in self.heads if head.threshold is not None},
            seconds=self.config.conditioning.seconds,
            episode_windows=EPISODE_WINDOWS,
            reasons=REASONS,
            title=title,
            clock=lambda seconds: timedelta(seconds=round(seconds)),
        )
        write_text(html, path)


def _suspects(
    source: Source, rows: pl.DataFrame, head: Head, seconds: float
) -> Sequence[tuple[float, float, str]]:
    """The start, score and picture of the windows that score highest."""
    top = rows.select("start_s", head.name).drop_nulls().top_k(PICTURED, by=head.name).sort("start_s")
    return [
        (start, score, waveform(source.upright(np.array([start])).signal[0], seconds))
        for start, score in top.rows()
    ]
