"""Which way systole points, for a recording that does not say."""

import numpy as np
from numpy.typing import NDArray

from himae.signal.recording import Polarity


def decide_polarity(windows: NDArray[np.float32]) -> Polarity:
    """A vote among conditioned windows: a pulse rises fast and falls slowly, so its slope is skewed upward.

    Motion skews the slope either way, so a window's vote grows with how well it repeats from beat to beat.
    """
    if not len(windows):
        return "up"
    slope = np.diff(windows, axis=1).astype(np.float64)
    slope -= slope.mean(axis=1, keepdims=True)
    slope /= slope.std(axis=1, keepdims=True) + 1e-12
    skew = (slope * slope * slope).mean(axis=1)
    return "up" if np.tanh(2 * skew) @ periodicity(slope) ** 4 >= 0 else "down"


def periodicity(windows: NDArray) -> NDArray[np.float64]:
    """For 100 Hz windows, the highest autocorrelation at a lag that could be a heartbeat (0.3 to 2 s)."""
    centred = windows - windows.mean(axis=1, keepdims=True)
    correlation = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * windows.shape[1])) ** 2)
    return correlation[:, 30 : min(200, windows.shape[1])].max(axis=1) / (correlation[:, 0] + 1e-12)
