"""Beats found by rule, and the hand-made features that a learned embedding has to beat."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from himae.signal.shape import moment, periodicity, standardised

FEATURES = (
    *("rate", "interval_spread", "successive_change", "large_changes", "shortest", "longest"),
    *("height_spread", "weakest", "strongest", "likeness", "least_likeness"),
    *("skew", "slope_skew", "kurtosis", "periodicity"),
)


def find_upstrokes(window: NDArray) -> tuple[NDArray[np.intp], NDArray]:
    """The sample and steepness of each systolic rise in a conditioned 100 Hz window."""
    slope = gaussian_filter1d(window, 3, order=1, mode="nearest")
    peaks, _ = find_peaks(slope, height=max(0.45 * np.quantile(slope, 0.95), 1e-6), distance=27)
    return peaks, slope[peaks]


def beat_features(windows: NDArray) -> NDArray[np.float32]:
    """(N, 15) in the order of `FEATURES`; those about beats are NaN where fewer than two are found."""
    shape = [moment(windows, 3), moment(np.diff(windows), 3), moment(windows, 4), periodicity(windows)]
    return np.column_stack([[_rhythm(window) for window in windows], *shape]).astype(np.float32)


def _rhythm(window: NDArray) -> list:
    peaks, heights = find_upstrokes(window)
    if len(peaks) < 2:
        return [np.nan] * 11
    intervals = np.diff(peaks)
    relative, heights = intervals / np.median(intervals), heights / np.median(heights)
    changes = np.abs(np.diff(relative)) if len(relative) > 1 else np.zeros(1)
    cycles = np.interp(
        peaks[:-1, None] + np.linspace(0, 1, 32) * intervals[:, None], range(len(window)), window
    )
    likeness = standardised(cycles) @ standardised(np.median(cycles, axis=0)) / cycles.shape[1]
    timing = [
        relative.std(),
        np.sqrt(np.mean(changes**2)),
        np.mean(changes > 0.08),
        relative.min(),
        relative.max(),
    ]
    form = [heights.std(), heights.min(), heights.max(), likeness.mean(), likeness.min()]
    return [6000 / intervals.mean(), *timing, *form]
