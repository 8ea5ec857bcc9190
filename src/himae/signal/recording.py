"""One channel of PPG, and the clock that places its samples in time."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from himae.errors import InputError, UsageError
from himae.signal.clock import (
    MAX_RATE,
    MIN_RATE,
    Clock,
    Floats,
    Indices,
    check_length,
    check_rate,
    check_span,
    check_stated_rate,
)
from himae.signal.clocktime import is_real_date, time_at
from himae.signal.timing import fit_timeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Polarity = Literal["up", "down"]

_MAX_WARP = 0.015  # how far, as a share of a window, its middle sample may lie from its middle


class Recording:
    """One channel of photoplethysmography (PPG).

    `himae.read` makes one from a file or a table. Build one yourself from samples that are in memory.

    Parameters
    ----------
    samples : array-like
        One dimension of numbers, with NaN where a sample is missing. They are held read-only as float64,
        and never flipped. A pandas Series' index of datetimes or timedeltas gives the holes and the start.
    rate : float
        Samples a second, from 15 to 20,000.
    polarity : {"up", "down"}, optional
        Which way systole points. If unknown, it is decided from the waveform when the recording is scored.
    name : str
        What the recording is called in tables and messages.
    channel : str, optional
        The name of the signal in its file.
    source : str, optional
        The device or the format that it came from.
    clock : Clock, optional
        For samples that are not evenly spaced at `rate`.
    start : datetime, optional
        When the first sample was taken: aware where the zone is known, and naive for a local time alone.

    Raises
    ------
    InputError
        If the samples are not one channel of numbers, or the rate or the length is beyond its limit.
    UsageError
        If `rate`, `polarity` or `start` has an impossible value.

    Examples
    --------
    >>> Recording(np.zeros(1500), rate=25, polarity="down", name="rest")
    <Recording 'rest': 60 s at 25 Hz, systole down>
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
        start: datetime | None = None,
    ) -> None:
        check_options(rate, polarity)
        if rate is None:
            raise UsageError("the rate is needed: give it in Hz with `rate=`")
        if start is not None and not isinstance(start, datetime):
            raise UsageError(f"`start=` must be a datetime, not {start!r}")
        self.rate = float(rate)
        check_rate(self.rate)
        self.samples = as_samples(samples)
        self.polarity = polarity
        self.name = name
        self.channel = channel
        self.source = source
        self.clock = clock or Clock.steady(len(self.samples), self.rate)
        self.start = start
        index = getattr(samples, "index", None)
        if clock is None and getattr(getattr(index, "dtype", None), "kind", None) in ("M", "m"):
            self._follow(index)
        self.read_ecg: Callable[[], Recording | None] | None = None
        check_span(self.duration)

    def _follow(self, index: Any) -> None:
        """Take the clock from the time index of a pandas Series."""
        seconds = np.asarray((index - index[0]).total_seconds())
        if np.isnan(seconds).any():
            raise InputError("its time index has missing values: drop those rows, or use himae.read")
        if not seconds.any():
            return
        timeline = fit_timeline(seconds)
        check_stated_rate(self.rate, timeline.clock.rate)
        self.samples = as_samples(timeline.fill(self.samples))
        self.clock = timeline.clock
        self.rate = timeline.clock.rate
        if self.start is None and index.dtype.kind == "M" and is_real_date(index[0]):
            self.start = time_at(index[0].to_pydatetime(warn=False), timeline.origin)

    def __repr__(self) -> str:
        length = f"{self.duration:.4g} s" if self.duration < 600 else timedelta(seconds=round(self.duration))
        facts = [f"{length} at {self.rate:.6g} Hz"]
        if self.start:
            facts.append(f"from {self.start.isoformat(sep=' ', timespec='seconds')}")
        if self.channel:
            facts.append(f"channel {self.channel!r}")
        if self.polarity:
            facts.append(f"systole {self.polarity}")
        if self.source:
            facts.append(self.source)
        return f"<Recording {self.name!r}: {', '.join(facts)}>"

    @property
    def duration(self) -> float:
        """Seconds from the first sample to the end of the last, holes included."""
        return round(float(self.clock.times[-1]), 6)

    @property
    def reach(self) -> float:
        """Where the last window may end: a rate that is not whole can leave it half a sample short."""
        return self.duration + 0.5 / self.rate

    @cached_property
    def ecg(self) -> "Recording | None":
        """The file's electrocardiogram on the same time axis, or None. It is read on first use."""
        return self.read_ecg() if self.read_ecg else None

    def between(self, start_s: float, end_s: float) -> tuple[Floats, Floats]:
        """Return the samples of a stretch, as recorded, with their times.

        Parameters
        ----------
        start_s, end_s : float
            Seconds from the start of the recording.

        Returns
        -------
        times, samples : ndarray
            A hole in time is marked by one NaN sample, so that a plotted line breaks there.
        """
        clock = self.clock
        first, end = np.ceil(np.interp([start_s, end_s], clock.times, clock.positions) - 1e-6).astype(int)
        times = np.interp(np.arange(first, end), clock.positions, clock.times)
        holes = clock.positions[clock.runs[0][1:]].astype(int)
        breaks = holes[(first < holes) & (holes < end)] - first
        times = np.insert(times, breaks, times[breaks - 1] + 1 / self.rate)
        return times, np.insert(self.samples[first:end], breaks, np.nan)

    def plot(
        self,
        start_s: float = 0.0,
        end_s: float | None = None,
        beats: Any = None,
        *,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a stretch of the waveform with matplotlib, with its beats marked by kind.

        Parameters
        ----------
        start_s : float
            Seconds from the start of the recording.
        end_s : float, optional
            By default, 30 s after `start_s`.
        beats : table or array-like, optional
            What `himae.beats` returns, or the times of beats in seconds.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The vertical axis is inverted where systole is known to point down.

        Raises
        ------
        UsageError
            If the stretch lies outside the recording, or `beats` is of other recordings.

        Examples
        --------
        >>> recording.plot(60, 90, beats=himae.beats(recording)).figure.savefig("beats.png")
        """
        from himae.signal.plotting import plot_stretch

        return plot_stretch(self, start_s, start_s + 30 if end_s is None else end_s, beats, ax)

    def locate(self, start_s: ArrayLike, seconds: float) -> tuple[Indices, Indices]:
        """Find the samples of windows.

        Parameters
        ----------
        start_s : array-like
            Where each window begins, in seconds from the start of the recording.
        seconds : float
            The length of a window.

        Returns
        -------
        first, count : ndarray
            Each window's first sample and number of samples. Both are 0 where no samples span the window
            evenly: it touches a hole in time, reaches outside the recording, or straddles a change of rate.
        """
        start = np.asarray(start_s, dtype=np.float64)
        positions, times = self.clock.positions, self.clock.times
        begin, middle, end = np.interp(np.add.outer((0, seconds / 2, seconds), start), times, positions)
        usual = round(self.rate * seconds)
        count = np.where(np.abs(end - begin - usual) < 1.25, usual, np.rint(end - begin))

        # Each window must lie in the run in which it begins.
        run_opens, run_closes = self.clock.runs
        slack = 0.501 / self.rate
        run = np.searchsorted(times[run_opens], start + slack, side="right") - 1
        low, high = positions[run_opens[run]], positions[run_closes[run]]
        in_one_run = (run >= 0) & (start + seconds <= times[run_closes[run]] + slack) & (count <= high - low)

        even = np.abs(middle - (begin + end) / 2) <= _MAX_WARP * count + 0.5
        plausible = (count + 1 >= 0.95 * MIN_RATE * seconds) & (count <= 2 * MAX_RATE * seconds)
        usable = in_one_run & even & plausible
        nearest = np.floor(begin + 0.499)  # off the half, where rounding is fickle
        first = np.minimum(np.maximum(nearest, low), high - count)
        return np.where(usable, first, 0).astype(np.int64), np.where(usable, count, 0).astype(np.int64)


def check_options(rate: float | None, polarity: str | None) -> None:
    """Refuse a rate or a polarity that no input could have."""
    if polarity not in ("up", "down", None):
        raise UsageError(f"`polarity=` must be 'up' or 'down', not {polarity!r}")
    if rate is None:
        return
    if not isinstance(rate, int | float | np.number) or not 0 < float(rate) < np.inf:
        raise UsageError(f"`rate=` must be a positive number of Hz, not {rate!r}")


def as_samples(samples: ArrayLike) -> Floats:
    """Return one channel as read-only float64, with NaN for masked and infinite samples."""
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
