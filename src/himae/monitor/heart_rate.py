"""Heart rate tracked across the windows of a file."""

import numpy as np
from numpy.typing import NDArray

from himae.monitor import native


def weigh_rates(windows: NDArray[np.void], logits: NDArray, frames: NDArray, wave: NDArray) -> None:
    """Fill in what each of these `native.WINDOW`s says of the rate."""
    outputs = [native.with_contiguous_rows(array) for array in (logits, frames, wave)]
    rows = np.array([native.row_addresses(array) for array in outputs])
    if (frames.shape[1], wave.shape[1]) != (native.FRAMES, native.WAVE):
        rows[1:] = 0  # windows of another length have only their bins read
    native.library().himae_weigh_windows(len(windows), windows.ctypes.data, *(r.ctypes.data for r in rows))


def smooth_rates(windows: NDArray[np.void], seconds: float) -> NDArray[np.void]:
    """Return `bpm` and `sd` for each of these `native.WINDOW`s, from past and future; NaN where unsure."""
    windows = np.ascontiguousarray(windows)
    scratch = np.empty(len(windows), native.BELIEF)
    rates = np.empty(len(windows), native.RATE)
    native.library().himae_smooth_rates(
        len(windows), windows.ctypes.data, seconds, scratch.ctypes.data, rates.ctypes.data
    )
    return rates
