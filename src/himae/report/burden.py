"""What one recording's rows add up to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from himae.models.config import Head

EPISODE_WINDOWS = 3  # flagged in a row, so that a stray window is no alarm
LONGEST_PAUSE_S = 60  # runs this close are one episode, or each movement would break a night of AF in two


class Episode(NamedTuple):
    start_s: float
    length_s: float
    flagged: int
    scored: int


@dataclass(frozen=True)
class Burden:
    flagged: int
    scored: int
    episodes: list[Episode]
    """Longest first."""


def burden(rows: pl.DataFrame, head: Head, seconds: float) -> Burden:
    flags = rows[f"{head.name}_flag"]
    runs = np.flatnonzero(np.diff(flags.fill_null(0).to_numpy(), prepend=0, append=0)).reshape(-1, 2)
    spans: list[list[int]] = []
    for first, end in runs[runs[:, 1] - runs[:, 0] >= EPISODE_WINDOWS].tolist():
        if spans and (first - spans[-1][1]) * seconds <= LONGEST_PAUSE_S:
            spans[-1][1] = end
        else:
            spans.append([first, end])
    episodes = [
        Episode(rows["start_s"][first], (end - first) * seconds, *_counts(flags[first:end]))
        for first, end in spans
    ]
    return Burden(*_counts(flags), sorted(episodes, key=lambda episode: -episode.length_s))


def _counts(flags: pl.Series) -> tuple[int, int]:
    return int(flags.sum()), flags.count()
