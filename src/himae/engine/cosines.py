"""Conditioning's two matrices, factored into tables a tenth of their size.

A window is cut into blocks. A sample lies at its block's middle plus or minus an offset, and
cos(m + d) = cos m cos d - sin m sin d. So a table over the offsets and one over the middles stand for a
matrix, and the two samples at each offset share their multiplications.
"""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.engine.layout import LENGTH, PANEL, aligned, panels
from himae.signal.conditioning import Conditioning

ORDERS = 240  # terms of the cosine series
BLOCKS = 32
MOST_SAMPLES = 10_240

# Where each table begins. The last has as many rows as a block of raw samples has offsets.
TREND, RAW_MIDDLES, WAVE_MIDDLES, WAVE_OFFSETS, RAW_OFFSETS = accumulate(
    (ORDERS * rows for rows in (1, 2 * BLOCKS, 2 * BLOCKS, 2 * PANEL)), initial=0
)


def covers(conditioning: Conditioning, samples: int) -> bool:
    """Whether the kernel can condition windows of this many samples."""
    band = conditioning.band
    return band is not None and 2 * conditioning.seconds * band[-1] <= ORDERS and samples <= MOST_SAMPLES


def offsets_in_block(samples: Any) -> Any:
    """For a number, or for the kernel's expression of one."""
    return (samples + 2 * BLOCKS - 1) // (2 * BLOCKS)


def size(samples: int) -> int:
    return RAW_OFFSETS + 2 * ORDERS * offsets_in_block(samples)


def tables(conditioning: Conditioning, samples: int) -> NDArray[np.float32]:
    """Order 0 is a constant, which scaling removes, so its column measures the slope instead."""
    orders, half = np.arange(ORDERS), offsets_in_block(samples)
    gain = conditioning.gain(ORDERS) * ((orders > 0) & (orders < samples)) * 2 / samples

    def waves(positions: NDArray, length: int, sign: int = 1) -> NDArray[np.float64]:
        angles = np.outer(positions, orders * np.pi / length)
        return np.stack([np.cos(angles), sign * np.sin(angles)])

    offsets, middles = np.arange(half) + 0.5, (2 * np.arange(BLOCKS) + 1) * half
    raw_offsets, raw_middles = waves(offsets, samples), waves(middles, samples, -1) * gain
    raw_offsets[1, :, 0], raw_middles[0, :, 0], raw_middles[1, :, 0] = offsets, middles - samples / 2, 1
    raw_middles[..., 0] /= samples * (samples**2 - 1) / 12

    angles = orders[1:] * np.pi / samples / 2  # the series of a ramp with a slope of 1, in closed form
    trend = np.r_[1, gain[1:] * (orders[1:] % 2) * -np.cos(angles) / (2 * np.sin(angles) ** 2)]

    wave_middles = waves((2 * np.arange(BLOCKS) + 1) * PANEL + (LENGTH / samples - 1) / 2, LENGTH, -1)
    wave_offsets = waves(np.arange(PANEL) + 0.5, LENGTH).swapaxes(1, 2)
    parts = [part.ravel() for part in (trend, raw_middles, wave_middles, wave_offsets, panels(raw_offsets))]
    return np.concatenate(parts, out=aligned(size(samples)))
