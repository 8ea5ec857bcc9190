"""Conditioning's two matrices, factored into tables a thirtieth of their size.

A window is cut into blocks. A sample lies at its block's middle m plus or minus an offset d, and
cos(m + d) = cos m cos d - sin m sin d. So a table over the offsets serves every block, and the two samples at
an offset share their multiplications. The middles need no table: exp(i m) turns by the same angle from each
block to the next.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.engine.layout import LENGTH, ORDERS, PANEL, aligned, consecutive, panels
from himae.signal.conditioning import Conditioning

BLOCKS = 32
MOST_SAMPLES = 10_240

PHASORS = consecutive(raw_first=2 * ORDERS, raw_turn=2 * ORDERS, wave_first=2 * ORDERS, wave_turn=2 * ORDERS)
"""For each order, exp(i m) in the first block and its turn to the next: real parts, then imaginary ones."""
RAW_OFFSETS = PHASORS["wave_turn"].stop
"""Where cos d, then sin d, begin. Each has a row for each offset in a block of raw samples."""


def covers(conditioning: Conditioning, samples: int) -> bool:
    """Return whether the kernel can condition windows of this many samples."""
    if conditioning.band is None or not 2 <= samples <= MOST_SAMPLES:
        return False
    return 2 * conditioning.seconds * conditioning.band[-1] <= ORDERS


def offsets_in_block(samples: Any) -> Any:
    """Return half a block's length, for a number of samples or for the kernel's expression of one."""
    return (samples + 2 * BLOCKS - 1) // (2 * BLOCKS)


def size(samples: int) -> int:
    """Return how many words the tables for this many samples take."""
    return RAW_OFFSETS + 2 * ORDERS * offsets_in_block(samples)


def tables(conditioning: Conditioning, samples: int) -> NDArray[np.float32]:
    """Return the tables that condition windows of this many samples."""
    orders = np.arange(ORDERS)
    gain = conditioning.gain(ORDERS) * 2 / samples
    gain[(orders == 0) | (orders >= samples)] = 0
    half = offsets_in_block(samples)
    delay = (LENGTH / samples - 1) / 2  # aligns the first conditioned sample with the first raw one
    phasors = {
        "raw_first": _phasors(half, samples) * gain,
        "raw_turn": _phasors(2 * half, samples),
        "wave_first": _phasors(PANEL + delay, LENGTH),
        "wave_turn": _phasors(2 * PANEL, LENGTH),
    }
    words = aligned(size(samples))
    for name, place in PHASORS.items():
        words[place] = np.concatenate([phasors[name].real, phasors[name].imag])
    offsets = _phasors(np.arange(half) + 0.5, samples)
    words[RAW_OFFSETS:] = np.concatenate([panels(offsets.real), panels(offsets.imag)])
    return words


def synthesis_table() -> NDArray[np.float64]:
    """Return cos d, then sin d, in a block of the conditioned wave. They hold for every rate."""
    offsets = _phasors(np.arange(PANEL) + 0.5, LENGTH).T
    return np.concatenate([panels(offsets.real), panels(offsets.imag)])


def _phasors(positions: Any, length: int) -> NDArray[np.complex128]:
    """Return exp(i angle) of each order (last axis) at positions in a window of `length` samples."""
    return np.exp(1j * np.pi / length * np.multiply.outer(positions, np.arange(ORDERS)))
