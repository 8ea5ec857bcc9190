"""Beats found by rule, and the hand-made features that a learned embedding has to beat."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from himae.signal.shape import moment, periodicity, standardised

BEAT_FEATURES = (
    *("rate", "interval_spread", "successive_change", "large_changes", "shortest", "longest"),
    *("height_spread", "weakest", "strongest", "likeness", "least_likeness"),
)
FEATURES = (*BEAT_FEATURES, "skew", "slope_skew", "kurtosis", "periodicity")
POINTS_PER_CYCLE = 32


def find_upstrokes(window: NDArray) -> tuple[NDArray[np.intp], NDArray]:
    """Return the sample and steepness of each systolic rise in a conditioned 100 Hz window."""
    slope = gaussian_filter1d(window, 3, order=1, mode="nearest")
    least_steepness = max(0.45 * np.quantile(slope, 0.95), 1e-6)
    peaks, _ = find_peaks(slope, height=least_steepness, distance=27)
    return peaks, slope[peaks]


def beat_features(windows: NDArray) -> NDArray[np.float32]:
    """Return (N, 15) in the order of `FEATURES`. Those about beats are NaN where fewer than two are found."""
    of_beats = [_features_of_beats(window) for window in windows]
    of_shape = [moment(windows, 3), moment(np.diff(windows), 3), moment(windows, 4), periodicity(windows)]
    return np.column_stack([of_beats, *of_shape]).astype(np.float32)


def _features_of_beats(window: NDArray) -> list[float]:
    peaks, steepness = find_upstrokes(window)
    if len(peaks) < 2:
        return [np.nan] * len(BEAT_FEATURES)
    intervals = np.diff(peaks)
    relative = intervals / np.median(intervals)
    changes = np.abs(np.diff(relative)) if len(relative) > 1 else np.zeros(1)
    heights = steepness / np.median(steepness)
    likeness = _likeness_of_cycles(window, peaks)
    features = {
        "rate": 6000 / intervals.mean(),
        "interval_spread": relative.std(),
        "successive_change": np.sqrt(np.mean(changes**2)),
        "large_changes": np.mean(changes > 0.08),
        "shortest": relative.min(),
        "longest": relative.max(),
        "height_spread": heights.std(),
        "weakest": heights.min(),
        "strongest": heights.max(),
        "likeness": likeness.mean(),
        "least_likeness": likeness.min(),
    }
    return [features[name] for name in BEAT_FEATURES]


def _likeness_of_cycles(window: NDArray, peaks: NDArray[np.intp]) -> NDArray:
    """Return each cycle's correlation with the median cycle, all stretched to one length."""
    positions = peaks[:-1, None] + np.linspace(0, 1, POINTS_PER_CYCLE) * np.diff(peaks)[:, None]
    cycles = np.interp(positions, range(len(window)), window)
    return standardised(cycles) @ standardised(np.median(cycles, axis=0)) / POINTS_PER_CYCLE
