"""Measures of a wave's shape, for each row of an array."""

import numpy as np
from numpy.typing import NDArray


def standardised(values: NDArray) -> NDArray:
    return (values - values.mean(axis=-1, keepdims=True)) / (values.std(axis=-1, keepdims=True) + 1e-9)


def moment(values: NDArray, order: int) -> NDArray:
    """The skew for order 3, the kurtosis for order 4."""
    return np.prod([standardised(values)] * order, axis=0).mean(axis=-1)


def periodicity(windows: NDArray) -> NDArray[np.float64]:
    """For 100 Hz windows, the highest autocorrelation at a lag that could be a heartbeat (0.3 to 2 s)."""
    centred = windows - windows.mean(axis=1, keepdims=True)
    correlation = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * windows.shape[1])) ** 2)
    return correlation[:, 30 : min(200, windows.shape[1])].max(axis=1) / (correlation[:, 0] + 1e-12)
