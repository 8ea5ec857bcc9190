"""Compact copies of the waveform, for a page to draw.

A packed window is two little-endian float32, its lowest value and its step, then a byte for each sample.
"""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.signal.recording import Recording
from himae.signal.windows import LARGEST_SAMPLE

PPG_RATE, ECG_RATE = 25, 125  # Hz
BASELINE_S = 3.0  # drift slower than this is taken out
STRETCH_S = 1800  # worked on at a time
MISSING = 255


def packed_waves(
    recording: Recording, start_s: NDArray, seconds: float, rate: float, inverted: bool = False
) -> pl.Series:
    """Pack the windows that begin at `start_s`. Neighbours join up, since they are filtered together."""
    count = math.ceil(seconds * rate)
    offsets = np.arange(count) * seconds / count
    packed = [pl.Series(dtype=pl.Binary)]
    stretches = start_s // STRETCH_S
    for stretch in np.unique(stretches):
        starts = start_s[stretches == stretch]
        times, samples = _detrended(recording, starts[0], starts[-1] + seconds, rate)
        if len(times):
            reach = times[-1] + 2 / rate  # the last sample stands for its own period too
            grid = starts[:, None] + offsets
            windows = np.where(grid < reach, np.interp(grid, times, samples), np.nan)
        else:
            windows = np.full((len(starts), count), np.nan)
        packed.append(pack(-windows if inverted else windows))
    return pl.concat(packed)


def pack(windows: NDArray) -> pl.Series:
    """Pack each row of samples, which are NaN where missing."""
    low = np.nan_to_num(np.fmin.reduce(windows, axis=1, keepdims=True))
    high = np.nan_to_num(np.fmax.reduce(windows, axis=1, keepdims=True))
    step = np.where(high > low, (high - low) / (MISSING - 1), 1)
    levels = np.nan_to_num(np.rint((windows - low) / step), nan=MISSING).astype(np.uint8)
    scales = np.hstack([low, step]).astype("<f4").view(np.uint8)
    return pl.Series([row.tobytes() for row in np.hstack([scales, levels])], dtype=pl.Binary)


def _detrended(recording: Recording, start_s: float, end_s: float, rate: float) -> tuple[NDArray, NDArray]:
    """Return a stretch's times and samples, averaged down to about `rate`, without their baseline."""
    times, samples = recording.between(start_s - BASELINE_S, end_s + BASELINE_S)
    samples = np.where(np.abs(samples) < LARGEST_SAMPLE, samples, np.nan)
    group = max(int(recording.rate // rate), 1)
    whole = len(times) // group * group
    times = times[:whole].reshape(-1, group).mean(axis=1)
    samples = samples[:whole].reshape(-1, group).mean(axis=1)

    span = round(BASELINE_S * recording.rate / group)
    baseline = pl.Series(samples, nan_to_null=True).rolling_mean(span, min_samples=1, center=True)
    return times, samples - baseline.to_numpy()
