"""Healthy wrists from the pretraining corpus, sorted by rule into clean, doubtful and spoilt windows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from himae.io.store import Store
from himae.observer import QUIET
from himae.signal.beats import FEATURES, beat_features, find_upstrokes
from himae.training.splits import pretraining_split


@dataclass(frozen=True)
class Wrists:
    windows: np.ndarray
    rows: pl.DataFrame
    """`person_id`, `device`, the beat features, and `quality`: 1 clean, 0 spoilt, null in doubt."""

    def where(self, *conditions: pl.Expr) -> "Wrists":
        chosen = self.rows.select(pl.all_horizontal(conditions).fill_null(False)).to_series().to_numpy()
        return Wrists(self.windows[chosen], self.rows.filter(chosen))


def read_wrists(corpus: Store, part: str) -> Wrists:
    """The part's windows, end to end. Galaxy Watch data is scarce, so training takes overlapping ones."""
    rows = corpus.rows().with_row_index()[
        pretraining_split(corpus, 0, QUIET)[part]
    ]  # the split that `base` had
    dense = (pl.col("device") == "Galaxy Watch4") & (part == "train")
    rows = rows.filter(pl.col("site") == "wrist", dense | (pl.col("start_s") % 10 == 0))
    windows = corpus[rows["index"].to_numpy()]
    features = np.vstack([beat_features(block) for block in np.array_split(windows, 50)])
    rows = rows.with_columns(pl.DataFrame(features, FEATURES).fill_nan(None))
    beats = np.array([_edges_covered(window) for window in windows])
    c = pl.col
    steady = (c("shortest") > 0.76) & (c("longest") < 1.28) & (c("weakest") > 0.45) & (c("strongest") < 1.9)
    clean = (
        steady & beats & (c("likeness") > 0.93) & (c("least_likeness") > 0.75) & c("rate").is_between(40, 150)
    )
    spoilt = (c("periodicity") < 0.6) & (
        (c("likeness") < 0.85) | (c("least_likeness") < 0.4) | (c("strongest") > 3)
    )
    return Wrists(
        windows, rows.with_columns(quality=pl.when(clean).then(1).when(spoilt | c("rate").is_null()).then(0))
    )


def cycles(window: np.ndarray) -> list[np.ndarray]:
    """A clean window's pulses, each from foot to foot and starting and ending at 0."""
    peaks, _ = find_upstrokes(window)
    feet = [peak - np.argmin(window[peak : peak - 25 : -1]) for peak in peaks[peaks > 25]]
    pulses = [window[start : end + 1] for start, end in pairwise(feet)]
    return [(pulse - np.linspace(pulse[0], pulse[-1], len(pulse)))[:-1] for pulse in pulses]


def _edges_covered(window: np.ndarray) -> bool:
    peaks, _ = find_upstrokes(window)
    return len(peaks) > 4 and max(peaks[0], len(window) - peaks[-1]) < 1.3 * np.median(np.diff(peaks))
