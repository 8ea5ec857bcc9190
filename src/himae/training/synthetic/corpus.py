"""What the tasks take from an unlabelled corpus: clean pulses to replay, and real motion."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from himae.signal.beats import FEATURES, beat_features, find_upstrokes
from himae.training.synthetic.sampling import pick
from himae.training.synthetic.sequences import balanced

MOST_FEET = 28
FASTEST_DONOR = 115  # bpm; a faster pulse has too little diastole to stretch


@dataclass(frozen=True)
class Corpus:
    """Real conditioned windows, sorted by rules on their beats, with their weights for each use."""

    windows: Tensor
    quality: Tensor
    """1 where clean, 0 where spoilt, and NaN where the rules are in doubt."""
    weights: Tensor
    motion_weights: Tensor
    donor_weights: Tensor
    feet: Tensor
    """Where each pulse of a donor window begins, from 0 at its first sample to 1 at its last."""
    cycles: Tensor
    """How many whole pulses lie between those feet."""

    @classmethod
    def of(cls, windows: NDArray[np.float32], rows: pl.DataFrame) -> Self:
        """From a store's windows and rows.

        A `device` column, if there is one, gives rare devices more weight. A `site` column keeps the rules'
        verdict of motion to the wrist, since an ill heart on a bedside monitor can fail them too.
        """
        features = judged(windows)
        person = codes(rows, "person_id")
        device = codes(rows, "device")
        on_wrist = (rows["site"] == "wrist").fill_null(False).to_numpy() if "site" in rows else True
        quality = features["quality"].cast(pl.Float32).to_numpy()
        clean, spoilt = quality == 1, (quality == 0) & on_wrist
        doubtful = ~(clean | spoilt)
        weights = (
            0.4 * balanced(clean, device)
            + 0.35 * balanced(spoilt, device)
            + 0.25 * balanced(doubtful, device)
        )
        motion = spoilt & (features["periodicity"].to_numpy() < 0.35)
        donor = clean & (features["rate"].to_numpy() < FASTEST_DONOR)

        feet, cycles = np.zeros((len(windows), MOST_FEET), np.float32), np.zeros(len(windows), int)
        for i in np.flatnonzero(donor):
            found = find_feet(windows[i])
            feet[i, : len(found)] = found / (windows.shape[1] - 1)
            cycles[i] = len(found) - 1
        return cls(
            windows=torch.tensor(windows).half(),
            quality=torch.tensor(np.where(doubtful, np.nan, quality)).float(),
            weights=torch.tensor(weights),
            motion_weights=torch.tensor(balanced(motion, device)),
            donor_weights=torch.tensor(_donor_weights(donor, person, device)),
            feet=torch.tensor(feet),
            cycles=torch.tensor(cycles),
        )

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Windows at the rate of the made ones, and a column of their quality."""
        chosen = pick(count, self.weights)
        return self.windows[chosen, ::2].float(), self.quality[chosen, None]

    def motion(self, count: int) -> Tensor | None:
        """Windows that are nearly all motion, if the corpus has any."""
        if not self.motion_weights.any():
            return None
        return self.windows[pick(count, self.motion_weights), ::2].float()


def judged(windows: NDArray[np.float32]) -> pl.DataFrame:
    """Each window's beat features, and its `quality` by rule: 1 clean, 0 spoilt, null in doubt."""
    blocks = np.array_split(windows, len(windows) // 1000 + 1)
    table = pl.DataFrame(np.vstack([beat_features(block) for block in blocks]), FEATURES).fill_nan(None)
    feature = pl.col
    steady = (feature("shortest") > 0.76) & (feature("longest") < 1.28)
    even = (feature("weakest") > 0.45) & (feature("strongest") < 1.9)
    alike = (feature("likeness") > 0.93) & (feature("least_likeness") > 0.75)
    plausible = steady & even & alike & feature("rate").is_between(40, 150)
    clean = table.select(plausible.fill_null(False)).to_series().to_numpy().copy()
    clean[clean] = [_has_beats_to_its_edges(window) for window in windows[clean]]
    unlike = (feature("likeness") < 0.85) | (feature("least_likeness") < 0.4) | (feature("strongest") > 3)
    spoilt = ((feature("periodicity") < 0.6) & unlike) | feature("rate").is_null()
    return table.with_columns(quality=pl.when(pl.Series(clean)).then(1).when(spoilt).then(0))


def find_feet(window: NDArray) -> NDArray[np.intp]:
    """Return the samples at which a clean window's pulses begin."""
    peaks, _ = find_upstrokes(window)
    return np.array([peak - np.argmin(window[peak : peak - 25 : -1]) for peak in peaks[peaks > 25]])


def _has_beats_to_its_edges(window: NDArray) -> bool:
    peaks, _ = find_upstrokes(window)
    margin = max(peaks[0], len(window) - peaks[-1])
    return bool(len(peaks) > 4 and margin < 1.3 * np.median(np.diff(peaks)))


def codes(rows: pl.DataFrame, column: str) -> NDArray[np.int64]:
    """Return a number for each value of a column, or 0 throughout if there is no such column."""
    if column not in rows:
        return np.zeros(len(rows), np.int64)
    return rows[column].cast(pl.String).fill_null("").rank("dense").to_numpy().astype(np.int64)


def _donor_weights(donor: NDArray[np.bool_], person: NDArray, device: NDArray) -> NDArray[np.float64]:
    """Balanced over people, and then over devices."""
    weights = balanced(donor, person)
    return weights / np.bincount(device, weights).clip(1e-9)[device] ** 0.6
