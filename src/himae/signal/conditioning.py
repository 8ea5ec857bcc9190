"""Conditioning: one window's raw samples to what the encoder sees.

The linear steps (detrend, band-limit, resample) are two matrices: raw samples to cosine coefficients, and
those to 100 Hz. A cosine series mirrors the window at its edges, so no sample outside it is ever needed.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from himae.errors import UsageError

SAMPLES_PER_PASS = 1 << 18  # keeps the windows in the processor's cache


@dataclass(frozen=True)
class Conditioning:
    seconds: float = 10.0
    rate: float = 100.0
    band: tuple[float, ...] | None = (0.2, 0.5, 8.0, 12.0)
    """Hz: the gain rises from 0 to 1 between the first two and falls between the last two. It ends below
    12.5 Hz, so that a 25 Hz watch and a 1 kHz oximeter give the same window. None neither filters nor
    detrends, which is what the authors' checkpoints expect."""

    def __post_init__(self) -> None:
        if not 1 <= self.seconds <= 60:
            raise UsageError(f"A window lasts from 1 to 60 s, not {self.seconds:g} s.")
        if self.band is None:
            return
        object.__setattr__(self, "band", tuple(self.band))
        if len(self.band) != 4 or sorted(self.band) != list(self.band) or self.band[-1] > self.rate / 2:
            raise UsageError("The band is four rising frequencies below half the rate.")

    @property
    def length(self) -> int:
        return round(self.seconds * self.rate)

    def with_duration(self, seconds: float | None) -> "Conditioning":
        return self if seconds is None else replace(self, seconds=seconds)

    def gain(self, orders: int) -> NDArray[np.float64]:
        """The weights of the first terms of a window's cosine series."""
        step = 1 / (2 * self.seconds)
        band = self.band or (0, step, self.rate / 2, self.rate / 2)
        return np.sin(np.pi / 2 * np.interp(np.arange(orders) * step, band, (0, 1, 1, 0))) ** 2

    def apply(self, raw: NDArray) -> NDArray[np.float32]:
        """Condition (N, n) windows of any offset, gain and rate to (N, length), each spanning [-1, 1]."""
        windows = np.empty((len(raw), self.length), np.float32)
        step = max(SAMPLES_PER_PASS // raw.shape[1], 1)
        with np.errstate(invalid="ignore", over="ignore"):  # a window that is not finite spoils only itself
            for start in range(0, len(raw), step):
                analysis, synthesis = matrices(self, raw.shape[1])
                # The offset goes first: float32 cannot hold a pulse of 1,000 on counts of 2,000,000.
                part = raw[start : start + step]
                centred = np.empty(part.shape, np.float32)
                np.subtract(part, part[:, :1], out=centred, dtype=np.float64, casting="same_kind")
                to_unit_range(np.matmul(centred @ analysis, synthesis, out=windows[start : start + step]))
        return windows


def to_unit_range(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale each row to [-1, 1] in place; a constant row becomes zeros."""
    low, high = windows.min(axis=1, keepdims=True), windows.max(axis=1, keepdims=True)
    windows -= (high + low) / 2
    windows /= np.maximum((high - low) / 2, np.finfo(np.float32).tiny)
    return windows


@lru_cache(maxsize=16)
def matrices(conditioning: Conditioning, n: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The (n, K) and (K, length) matrices of the linear steps."""
    gain = conditioning.gain(n)
    orders = np.flatnonzero(gain)

    def cosines(positions: NDArray) -> NDArray[np.float64]:
        return np.cos(np.outer(positions + 0.5, orders * np.pi / n))

    analysis = cosines(np.arange(n)) * (gain[orders] * 2 / n)
    if conditioning.band:
        ramp = np.arange(n) - (n - 1) / 2
        analysis -= np.outer(ramp, ramp @ analysis / (ramp @ ramp))
    synthesis = cosines(np.arange(conditioning.length) * n / conditioning.length).T
    return analysis.astype(np.float32), np.ascontiguousarray(synthesis, np.float32)
