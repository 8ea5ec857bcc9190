"""Measures of a wave's shape, for each row of an array."""

import numpy as np
from numpy.typing import NDArray

SHORTEST_LAG, LONGEST_LAG = 30, 200  # samples at 100 Hz between heartbeats


def standardised(values: NDArray) -> NDArray:
    """Return each row with a mean of 0 and a standard deviation of 1."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (values.std(axis=-1, keepdims=True) + 1e-9)


def moment(values: NDArray, order: int) -> NDArray:
    """Return the skew for order 3, or the kurtosis for order 4."""
    power = np.prod([standardised(values)] * order, axis=0)  # several times faster than **
    return power.mean(axis=-1)


def periodicity(windows: NDArray) -> NDArray[np.float64]:
    """Return, for 100 Hz windows, the highest autocorrelation at a lag that could be a heartbeat."""
    length = windows.shape[1]
    centred = windows - windows.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(centred, 2 * length)) ** 2
    correlation = np.fft.irfft(power)
    highest = correlation[:, SHORTEST_LAG : min(LONGEST_LAG, length)].max(axis=1)
    return highest / (correlation[:, 0] + 1e-12)
