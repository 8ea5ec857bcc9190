"""Heart rate tracked across the windows of a file."""

import numpy as np
from numpy.typing import NDArray

from himae.monitor import native


def weigh_rates(windows: NDArray[np.void], logits: NDArray, frames: NDArray) -> None:
    """Fill in what each of these `native.WINDOW`s says of the rate. Only frames of 10 s are used."""
    logits, frames = native.with_contiguous_rows(logits), native.with_contiguous_rows(frames)
    logit_rows = native.row_addresses(logits)
    frame_rows = native.row_addresses(frames) * (frames.shape[1] == native.FRAMES)
    native.library().himae_weigh_windows(
        len(windows), windows.ctypes.data, logit_rows.ctypes.data, frame_rows.ctypes.data
    )


def smooth_rates(windows: NDArray[np.void], seconds: float) -> NDArray[np.void]:
    """Return `bpm` and `sd` for each of these `native.WINDOW`s, from past and future; NaN where unsure."""
    windows = np.ascontiguousarray(windows)
    scratch = np.empty(len(windows), native.BELIEF)
    rates = np.empty(len(windows), native.RATE)
    native.library().himae_smooth_rates(
        len(windows), windows.ctypes.data, seconds, scratch.ctypes.data, rates.ctypes.data
    )
    return rates
