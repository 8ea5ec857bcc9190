"""Real beat sequences with no waveform, on which pulses are replayed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from himae.training.synthetic.rhythms import (
    ATRIAL,
    BEATS,
    FIBRILLATING,
    NORMAL,
    SHORTEST_S,
    VENTRICULAR,
    Beats,
)
from himae.training.synthetic.sampling import log_uniform, pick, uniform

LEAD_BEATS = 20  # of a sequence, before its window
LONGEST_S = 2.5  # a longer interval is taken for a hole
# The kind of each beat of a table with the columns `kind` (N, V, S or U) and `af`.
KIND = (
    pl.when(kind="V").then(VENTRICULAR)
    .when(af=True).then(FIBRILLATING)
    .when(kind="S").then(ATRIAL)
    .otherwise(NORMAL)
)  # fmt: skip


@dataclass(frozen=True)
class Sequences:
    """Every beat's interval and kind, and its weight as the first beat of a window."""

    intervals: Tensor
    kinds: Tensor
    weights: Tensor

    @classmethod
    def of(cls, beats: pl.DataFrame) -> Self:
        """From a table of `record`, `time_s`, `kind` (N, V, S, or U where doubtful) and `af`."""
        beats = beats.sort("record", "time_s")
        record = beats["record"].rank("dense").to_numpy().astype(int)
        times = beats["time_s"].cast(pl.Float64).to_numpy() + 1e6 * record
        intervals = np.diff(times, prepend=0)
        kinds = beats.select(KIND).to_series().to_numpy()
        faulty = (beats["kind"] == "U").to_numpy() | (intervals < 0.24) | (intervals > LONGEST_S)
        usable = count_between(times, faulty, times - 4, times + 13 + LONGEST_S) == 0

        def in_window(flags: NDArray) -> NDArray:
            return count_between(times, flags, times, times + 9)

        early = np.isin(kinds, (VENTRICULAR, ATRIAL))
        has_run = in_window(early & np.roll(early, 1) & np.roll(early, -1)) > 0
        normal, ventricular, atrial, fibrillating = (in_window(kinds == kind) for kind in range(4))
        # Annotations often put flutter with fibrillation, but flutter can be as regular as a sinus rhythm.
        changes = in_window(np.abs(np.diff(intervals, prepend=0)) > 0.06 * intervals)
        is_af = (normal + atrial == 0) & (fibrillating > 3 * ventricular) & (2 * changes > fibrillating)
        groups = (
            (0.14, ventricular + atrial + fibrillating == 0),
            (0.28, (ventricular > 0) & (fibrillating == 0) & ~has_run),
            (0.22, (atrial > 0) & (ventricular + fibrillating == 0) & ~has_run),
            (0.28, is_af),
            (0.08, has_run & (fibrillating == 0)),
        )
        weights = sum(share * balanced(members & usable, record) for share, members in groups)
        return cls(
            torch.tensor(intervals.clip(0.24, LONGEST_S)).float(), torch.tensor(kinds), torch.tensor(weights)
        )

    def draw(self, count: int) -> Beats:
        """Stretches of the sequences, a little faster or slower."""
        index = pick(count, self.weights)[:, None] + torch.arange(BEATS) - LEAD_BEATS
        index = index.clamp(0, len(self.kinds) - 1)
        intervals = self.intervals[index] * log_uniform(count, 0.8, 1.15)
        times = intervals.clamp(min=SHORTEST_S).cumsum(1)
        start = times[:, [LEAD_BEATS]] - uniform(count, 0, 1)
        return Beats(times - start, self.kinds[index].long())


def count_between(times: NDArray, flags: NDArray, start: NDArray, end: NDArray) -> NDArray:
    """How many flagged beats lie between each start and its end."""
    total = np.r_[0, np.cumsum(flags)]
    return total[np.searchsorted(times, end)] - total[np.searchsorted(times, start)]


def balanced(members: NDArray, source: NDArray) -> NDArray[np.float64]:
    """Weights that sum to 1 over the members. A source weighs as the square root of its number of them."""
    weights = members / np.bincount(source, members).clip(1)[source] ** 0.5
    return weights / max(weights.sum(), 1e-9)
