"""Heart rate tracked across the windows of a file."""

import numpy as np
from numpy.typing import NDArray

from himae.monitor import native


def smooth_rates(windows: NDArray[np.void], logits: NDArray, seconds: float) -> NDArray[np.void]:
    """Return `bpm` and `sd` for each of these `native.WINDOW`s, from past and future; NaN where unsure."""
    windows = np.ascontiguousarray(windows)
    logits = np.ascontiguousarray(logits, np.float32).reshape(len(windows), native.BINS)
    scratch = np.empty(len(windows), native.BELIEF)
    rates = np.empty(len(windows), native.RATE)
    native.library().himae_smooth_rates(
        len(windows), windows.ctypes.data, logits.ctypes.data, seconds, scratch.ctypes.data, rates.ctypes.data
    )
    return rates
