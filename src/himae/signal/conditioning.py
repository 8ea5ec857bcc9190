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
    """How a window of raw samples becomes the encoder's input.

    Parameters
    ----------
    seconds : float
        The window's duration, from 1 to 60.
    rate : float
        Of the conditioned window, in Hz.
    band : tuple of four floats, or None
        In Hz: the gain rises from 0 to 1 between the first two and falls between the last two. It ends below
        12.5 Hz, so that a 25 Hz watch and a 1 kHz oximeter give the same window. None neither filters nor
        detrends, which is what the authors' checkpoints expect.

    Raises
    ------
    UsageError
        If the duration or the band is out of range.
    """

    seconds: float = 10.0
    rate: float = 100.0
    band: tuple[float, ...] | None = (0.2, 0.5, 8.0, 12.0)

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
        """The number of samples in a conditioned window."""
        return round(self.seconds * self.rate)

    def with_duration(self, seconds: float | None) -> "Conditioning":
        """Return the same conditioning for windows of another duration, if one is given."""
        return self if seconds is None else replace(self, seconds=seconds)

    def gain(self, orders: int, seconds: float | None = None) -> NDArray[np.float64]:
        """Return the weights of the first terms of the cosine series of a window, or of so many `seconds`."""
        hz_per_order = 1 / (2 * (seconds or self.seconds))
        band = self.band or (0, hz_per_order, self.rate / 2, self.rate / 2)
        trapezoid = np.interp(np.arange(orders) * hz_per_order, band, (0, 1, 1, 0))
        return np.sin(np.pi / 2 * trapezoid) ** 2

    def apply(self, raw: NDArray) -> NDArray[np.float32]:
        """Condition windows.

        Parameters
        ----------
        raw : ndarray of shape (N, n)
            Windows of this duration, of any offset, gain and rate.

        Returns
        -------
        ndarray of shape (N, length)
            Each row spans [-1, 1]. A row with a missing sample is NaN.
        """
        windows = np.empty((len(raw), self.length), np.float32)
        step = max(SAMPLES_PER_PASS // raw.shape[1], 1)
        with np.errstate(invalid="ignore", over="ignore"):  # a window that is not finite spoils only itself
            for start in range(0, len(raw), step):
                analysis, synthesis = matrices(self, raw.shape[1])
                part, conditioned = raw[start : start + step], windows[start : start + step]
                # The offset goes first: float32 cannot hold a pulse of 1,000 on counts of 2,000,000.
                centred = np.empty(part.shape, np.float32)
                np.subtract(part, part[:, :1], out=centred, dtype=np.float64, casting="same_kind")
                np.matmul(centred @ analysis, synthesis, out=conditioned)
                to_unit_range(conditioned)
        return windows


def to_unit_range(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale each row to [-1, 1] in place; a constant row becomes zeros."""
    low, high = windows.min(axis=1, keepdims=True), windows.max(axis=1, keepdims=True)
    windows -= (high + low) / 2
    windows /= np.maximum((high - low) / 2, np.finfo(np.float32).tiny)
    return windows


@lru_cache(maxsize=16)
def matrices(conditioning: Conditioning, n: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the (n, K) and (K, length) matrices of the linear steps."""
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
