"""The clock that places samples in time, and the limits of rate, length and span."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from himae.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

MIN_RATE, MAX_RATE = 15.0, 20_000.0
MAX_SAMPLES = 250_000_000
MAX_DAYS = 90

RATE_TOLERANCE = 0.05  # sensors miss their nominal rate by a few percent
_RATE_SLACK = 1.01  # a nominal 15 Hz sensor may run a little slow


def check_rate(rate: float) -> None:
    """Refuse a rate that no PPG waveform has."""
    if rate * _RATE_SLACK < MIN_RATE:
        raise InputError(
            f"a rate of {rate:.4g} Hz is too low for a waveform: PPG needs at least {MIN_RATE:g} Hz. "
            "If this is a heart-rate series, export the raw PPG signal instead"
        )
    if not rate <= MAX_RATE * _RATE_SLACK:
        raise InputError(f"a rate of {rate:.6g} Hz is above the limit of {MAX_RATE:g} Hz: downsample first")


def agrees(given: float, found: float) -> bool:
    """Say whether two rates are the same, as far as sensors go."""
    return abs(given - found) <= RATE_TOLERANCE * found


def check_stated_rate(given: float, stated: float) -> None:
    """Refuse a user's rate that the input contradicts."""
    if not agrees(given, stated):
        raise InputError(
            f"the rate was given as {given:g} Hz, but the file says {stated:.4g} Hz: "
            "leave out `rate=`, or correct the file"
        )


def check_length(samples: float) -> None:
    """Refuse more samples than one recording may hold."""
    if samples > MAX_SAMPLES:
        raise InputError(f"holds more than the limit of {MAX_SAMPLES:,} samples: split it into shorter files")


def check_span(seconds: float, where: str = "") -> None:
    """Refuse a longer time than one recording may span."""
    if not seconds <= MAX_DAYS * 86400:
        raise InputError(
            f"its time spans {seconds / 86400:,.6g} days, and the limit is {MAX_DAYS}: "
            f"correct the timestamp that jumps{where}, or split the file"
        )


@dataclass(frozen=True, eq=False)
class Clock:
    """A piecewise-linear map from sample positions to seconds. Two knots at one position are a hole."""

    rate: float
    positions: Floats
    times: Floats

    @classmethod
    def steady(cls, length: int, rate: float) -> Self:
        """Return the clock of evenly spaced samples."""
        return cls(rate, np.array([0.0, length]), np.array([0.0, length / rate]))

    @cached_property
    def runs(self) -> tuple[Indices, Indices]:
        """The first and the last knot of each stretch between holes."""
        holes = np.flatnonzero(np.diff(self.positions) == 0)
        return np.append(0, holes + 1), np.append(holes, len(self.positions) - 1)

    def with_holes(self, before: ArrayLike, seconds: ArrayLike) -> Self:
        """Pause this clock, which has no holes yet, for `seconds` ahead of each sample in `before`."""
        before = np.asarray(before, dtype=np.float64)
        if before.size == 0:
            return self
        paused = np.concatenate([[0], np.rint(np.cumsum(seconds) * self.rate) / self.rate])
        positions = np.sort(np.concatenate([np.union1d(self.positions, before), before]))
        holes_passed = np.concatenate([[0], np.cumsum(np.diff(positions) == 0)])
        times = np.interp(positions, self.positions, self.times) + paused[holes_passed]
        return type(self)(self.rate, positions, times)
