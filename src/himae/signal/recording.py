"""One channel of PPG, and the clock that places its samples in time."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from himae.errors import InputError, UsageError

Polarity = Literal["up", "down"]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

MIN_RATE, MAX_RATE = 15.0, 4000.0
MAX_SAMPLES = 250_000_000
MAX_DAYS = 90

_RATE_SLACK = 1.01  # a nominal 15 Hz sensor may run a little slow
_MAX_WARP = 0.015  # how far, as a share of a window, its middle sample may lie from its middle


def check_rate(rate: float) -> None:
    if rate * _RATE_SLACK < MIN_RATE:
        raise InputError(
            f"a rate of {rate:.4g} Hz is too low for a waveform: PPG needs at least {MIN_RATE:g} Hz. "
            "If this is a heart-rate series, export the raw PPG signal instead"
        )
    if not rate <= MAX_RATE * _RATE_SLACK:
        raise InputError(f"a rate of {rate:.6g} Hz is above the limit of {MAX_RATE:g} Hz: downsample first")


def check_length(samples: float) -> None:
    if samples > MAX_SAMPLES:
        raise InputError(f"holds more than the limit of {MAX_SAMPLES:,} samples: split it into shorter files")


def check_span(seconds: float, where: str = "") -> None:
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
        return cls(rate, np.array([0.0, length]), np.array([0.0, length / rate]))

    def with_holes(self, before: ArrayLike, seconds: ArrayLike) -> Self:
        """This clock, which has no holes yet, paused for `seconds` ahead of each sample in `before`."""
        before = np.asarray(before, dtype=np.float64)
        paused = np.concatenate([[0], np.rint(np.cumsum(seconds) * self.rate) / self.rate])
        positions = np.sort(np.concatenate([np.union1d(self.positions, before), before]))
        holes_passed = np.concatenate([[0], np.cumsum(np.diff(positions) == 0)])
        times = np.interp(positions, self.positions, self.times) + paused[holes_passed]
        return type(self)(self.rate, positions, times)

    def after(self, position: float) -> Self:
        """The clock of the samples from `position` on, which keep their times."""
        later, start = self.positions > position, np.interp(position, self.positions, self.times)
        return type(self)(
            self.rate, np.r_[0, self.positions[later] - position], np.r_[start, self.times[later]]
        )


class Recording:
    """One channel of PPG.

    `samples` is any 1-D array-like, with NaN where a sample is missing. It is held read-only as float64,
    and never flipped: `polarity` says which way systole points, or is None if that is unknown. `clock`
    is for samples that are not evenly spaced at `rate`.
    """

    def __init__(
        self,
        samples: ArrayLike,
        rate: float,
        *,
        polarity: Polarity | None = None,
        name: str = "recording",
        channel: str | None = None,
        source: str | None = None,
        clock: Clock | None = None,
    ) -> None:
        check_options(rate, polarity)
        if rate is None:
            raise UsageError("the rate is needed: give it in Hz")
        self.rate = float(rate)
        check_rate(self.rate)
        self.samples = as_samples(samples)
        self.polarity = polarity
        self.name = name
        self.channel = channel
        self.source = source
        self.clock = clock or Clock.steady(len(self.samples), self.rate)
        check_span(self.duration)

    def __repr__(self) -> str:
        return f"<Recording {self.name!r}: {self.duration:.1f} s at {self.rate:.6g} Hz>"

    @property
    def duration(self) -> float:
        """Seconds from the first sample to the end of the last, holes included."""
        return round(float(self.clock.times[-1]), 6)

    @property
    def reach(self) -> float:
        """Where the last window may end: a rate that is not whole can leave it half a sample short."""
        return self.duration + 0.5 / self.rate

    def locate(self, start_s: ArrayLike, seconds: float) -> tuple[Indices, Indices]:
        """The first sample and the number of samples of each window [start, start + seconds).

        Both are 0 where no samples span the window evenly: it touches a hole in time, reaches outside
        the recording, or straddles a change of rate.
        """
        start = np.asarray(start_s, dtype=np.float64)
        positions, times = self.clock.positions, self.clock.times
        begin, middle, end = (np.interp(start + part * seconds, times, positions) for part in (0, 0.5, 1))
        usual = round(self.rate * seconds)
        count = np.where(np.abs(end - begin - usual) < 1.25, usual, np.rint(end - begin))

        holes = np.flatnonzero(np.diff(positions) == 0)
        opens, closes = np.append(0, holes + 1), np.append(holes, len(times) - 1)
        slack = 0.501 / self.rate
        run = np.searchsorted(times[opens], start + slack, side="right") - 1
        low, high = positions[opens[run]], positions[closes[run]]
        whole = (run >= 0) & (start + seconds <= times[closes[run]] + slack) & (count <= high - low)
        even = np.abs(middle - (begin + end) / 2) <= _MAX_WARP * count + 0.5
        usable = whole & even & (count + 1 >= 0.95 * MIN_RATE * seconds) & (count <= 2 * MAX_RATE * seconds)

        first = np.clip(np.floor(begin + 0.499), low, high - count)  # off the half, where rounding is fickle
        return np.where(usable, first, 0).astype(np.int64), np.where(usable, count, 0).astype(np.int64)


def check_options(rate: float | None, polarity: str | None) -> None:
    if polarity not in ("up", "down", None):
        raise UsageError(f"polarity must be 'up' or 'down', not {polarity!r}")
    if rate is not None and not (isinstance(rate, int | float | np.number) and 0 < float(rate) < np.inf):
        raise UsageError(f"the rate must be a positive number of Hz, not {rate!r}")


def as_samples(samples: ArrayLike) -> Floats:
    try:
        if np.iscomplexobj(samples):
            raise TypeError("they are complex")
        if hasattr(samples, "mask") and isinstance(samples, np.ma.MaskedArray):  # spares importing np.ma
            samples = np.ma.filled(samples.astype(np.float64), np.nan)
        array = np.asarray(samples, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the samples must be real numbers ({error})") from error
    if array.ndim == 0 or sum(size > 1 for size in array.shape) > 1:
        raise InputError(f"the samples have shape {array.shape}: give one channel, as a 1-D array")
    if array.size == 0:
        raise InputError("holds no samples")
    check_length(array.size)
    array = np.ascontiguousarray(array).reshape(-1)
    infinite = np.isinf(array)
    if infinite.any():
        array = np.where(infinite, np.nan, array)
    array.flags.writeable = False  # on our own view, so the caller's array stays writable
    return array
