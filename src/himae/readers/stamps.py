"""A column of timestamps in any notation, as seconds since its first, and the date of that first."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers.dates import DateText
from himae.readers.names import has
from himae.readers.tables.cells import numbers, stripped
from himae.signal.clock import MAX_DAYS, MAX_RATE, MIN_RATE, Floats, agrees
from himae.signal.clocktime import time_at, zone_named
from himae.signal.timing.packets import typical_step

DAY = 86400.0
_UNITS = (1.0, 1e-3, 1e-6, 1e-9, DAY)
_FASTEST_GUESSED = 6000.0  # Hz; a faster one in a small unit would be a slow series in the next larger
_SMALLEST_STEP = 1e-30  # in any unit; below it, time stands still
_ELAPSED = r"^(?:(?P<d>\d+) days?,? )?(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d\d(?:\.\d+)?) ?(?P<half>[AP]M)?$"
_TIME_OF_DAY = re.compile(r"\d:\d\d")
_ODD_FRACTION = r"(:\d\d:\d\d)[,:](\d)"
_AT_ONCE = 1 << 20


class _Calendar(NamedTuple):
    """A way to write dates as numbers, with the values that it takes from about 2002 to 2040."""

    unit: float
    low: float
    high: float
    epoch: datetime


_UNIX = datetime(1970, 1, 1, tzinfo=UTC)
_CALENDARS = (
    *(_Calendar(unit, 1e9 / unit, 2.2e9 / unit, _UNIX) for unit in (1.0, 1e-3, 1e-6, 1e-9)),
    _Calendar(1e-7, 6.32e17, 6.44e17, datetime(1, 1, 1)),  # .NET ticks
)
# These are dates only once the unit is known to be days: a count of ms may well be as large.
SPREADSHEET_DAYS = _Calendar(DAY, 37_257, 51_136, datetime(1899, 12, 30))


def is_clock_text(cells: pl.Series) -> bool:
    """Say whether a column holds dates with times, or times of day."""
    if cells.dtype == pl.String:
        filled = cells.drop_nulls()
        sample = filled.gather_every(len(filled) // 31 + 1).to_list()
        return 2 * sum(_TIME_OF_DAY.search(cell) is not None for cell in sample) > len(sample)
    return cells.dtype.is_temporal() and cells.dtype != pl.Date


def dated(value: float, unit: float | None = None) -> datetime | None:
    """Return the date that a number stands for, if it is one of our times in a known calendar."""
    calendars = _CALENDARS if unit is None else (*_CALENDARS, SPREADSHEET_DAYS)
    for calendar in calendars:
        if calendar.low < value < calendar.high and unit in (None, calendar.unit):
            return calendar.epoch + timedelta(seconds=value * calendar.unit)
    return None


class Stamps:
    """Reads one column of timestamps, batch after batch.

    `unit` is in seconds, if something states it. `rate` is the user's or the file's, and helps to find the
    unit otherwise. `zone` is the one in which local times were written.
    """

    def __init__(
        self,
        head: pl.Series,
        name: str,
        unit: float | None = None,
        rate: float | None = None,
        zone: tzinfo | None = None,
    ) -> None:
        self._name, self._rate, self._zone = name, rate, zone
        self._dtype = head.dtype
        self._is_number = not is_clock_text(head)
        self._unit = unit if self._is_number else 1.0
        self._origin: int | float | None = None  # the first number, as it is written
        self._whole = True
        self._dates: DateText | None = None
        self._wraps: _Wraps | None = _Wraps(DAY) if head.dtype == pl.Time else None
        self._summer_shift = 0.0
        if not self._is_number and head.dtype == pl.String:
            row = next(i for i, cell in enumerate(head) if cell and _TIME_OF_DAY.search(cell))
            first = _tidied(head.slice(row, 1))[0]
            if re.match(_ELAPSED, first):
                self._wraps = _Wraps(3600.0 if first.count(":") == 1 else DAY)
            else:
                self._dates = DateText(first)

    def offsets(self, cells: pl.Series) -> Floats:
        """Return each stamp less the first, still in its own unit; NaN where a cell holds none."""
        if self._dates:
            return self._dates.offsets(_tidied(cells))
        if cells.dtype.is_temporal():
            return self._relative(cells.to_physical()) * _tick_of(cells.dtype)
        if self._is_number:
            return self._relative(numbers(cells))
        return self._relative(_elapsed(_tidied(cells)))

    def to_seconds(self, offsets: Floats) -> None:
        """Turn offsets, with no NaN left, into elapsed seconds in place. Later calls carry on from here."""
        if self._is_number and self._whole:
            self._wraps = self._wraps or _Wraps(None, self._origin or 0)
        if self._wraps:
            self._wraps.undo(offsets)
        if self._unit is None:
            self._unit = self._infer_unit(typical_step(offsets[: 1 << 15]))
        offsets *= self._unit
        if not self._whole or self._unit < 1e-6:  # drops the noise of floating point, so all units agree
            np.round(offsets, 6, out=offsets)
        self._undo_summer_time(offsets)

    def moment(self, seconds: float = 0.0) -> datetime | None:
        """Return the date and time at some seconds after the first stamp, if the stamps are dates."""
        first = self._first_moment()
        if first is None or not 1900 < first.year < 9000 or abs(seconds) > MAX_DAYS * DAY:
            return None
        return time_at(first, seconds)

    def _first_moment(self) -> datetime | None:
        if self._dates:
            return self._dates.origin
        if self._origin is None:
            return None
        if self._is_number:
            return dated(self._origin, self._unit)
        if not isinstance(self._dtype, pl.Datetime):
            return None
        seconds = self._origin * _tick_of(self._dtype)
        if not 0 < seconds < 1e11:
            return None
        moment = _UNIX + timedelta(seconds=seconds)
        zone = self._dtype.time_zone
        return moment.astimezone(zone_named(zone)) if zone else moment.replace(tzinfo=None)

    def _relative(self, values: pl.Series) -> Floats:
        """Take the origin off while the stamps are still integers, as floats would blur nanoseconds."""
        if values.dtype.is_float():
            self._whole = False
        if self._origin is None:
            finite = np.flatnonzero(np.isfinite(values.to_numpy()))
            self._origin = values[int(finite[0])] if len(finite) else None
        if values.dtype.is_integer() and not abs(self._origin or 0) < 2**63:
            values = values.cast(pl.Float64)
        return (values - (self._origin or 0)).cast(pl.Float64).to_numpy()

    def _infer_unit(self, step: float) -> float:
        """Find the unit that makes the stamps dates of our times, or else gives a rate that PPG can have."""
        calendar_units = [c.unit for c in _CALENDARS if c.low < (self._origin or 0) < c.high]
        if step < _SMALLEST_STEP:
            return calendar_units[0] if calendar_units else 1.0
        if calendar_units and _is_plausible(step, calendar_units[0]):
            return calendar_units[0]
        if calendar_units and step * calendar_units[0] <= (300 if calendar_units[0] >= 1e-3 else 2):
            agreeing = self._agreeing_unit(step)
            return agreeing or calendar_units[0]  # a slow series, which the rate check refuses
        return self._agreeing_unit(step) or self._unit_of_a_timer(step)

    def _agreeing_unit(self, step: float) -> float | None:
        rate = self._rate
        return next((unit for unit in (*_UNITS, 60.0) if rate and agrees(rate, 1 / (step * unit))), None)

    def _unit_of_a_timer(self, step: float) -> float:
        """Fractions are seconds. Larger steps may be any timer's ticks, so a known rate outranks a guess."""
        if self._rate and step > 0.99:
            return 1 / (self._rate * step)
        unit = next((unit for unit in _UNITS if _is_plausible(step, unit)), 1.0)
        remedy = "give its unit with `time_unit=`, or the rate with `rate=`"
        if has(self._name, "tic(k?s)?|tick"):
            raise InputError(f"the column {self._name} counts ticks of unknown length: {remedy}")
        if unit == 1e-3 and step < 1.01:
            raise InputError(
                f"the column {self._name} rises by {step:.4g} a row and has no unit. In seconds, "
                f"{1 / step:.4g} Hz is too low for a waveform; if it counts milliseconds or samples, {remedy}"
            )
        return unit

    def _undo_summer_time(self, seconds: Floats) -> None:
        """Take out the hour by which local stamps jump when the zone's clocks change."""
        seconds -= self._summer_shift
        first = self.moment()
        if self._zone is None or self._summer_shift or first is None or first.tzinfo:
            return
        change = _clock_change(first, float(seconds.max()), self._zone)
        if change is None:
            return
        change_s, shift = change
        steps = np.diff(seconds, prepend=seconds[0])
        changed = (seconds >= change_s) | ((steps < shift / 2) & (seconds >= change_s + shift) & (shift < 0))
        row = int(changed.argmax())
        kept_going = change_s <= seconds[row] < change_s + 60  # the device did not change its clock
        if changed[row] and not kept_going:
            self._summer_shift = shift
            seconds[row:] -= shift


class _Wraps:
    """Undoes the fall back to zero of a clock at midnight, or (with no period) of a timer out of bits."""

    def __init__(self, period: float | None, origin: float = 0) -> None:
        self._period, self._origin = period, origin
        self._least_fall = 0.5 if period else 0.98
        self._previous = self._highest = self._added = 0.0

    def undo(self, times: Floats) -> None:
        for start in range(0, len(times), _AT_ONCE):
            self._undo_part(times[start : start + _AT_ONCE])

    def _undo_part(self, times: Floats) -> None:
        steps = np.diff(times, prepend=self._previous)
        self._previous = times[-1]
        if not self._added and steps.min() >= 0:
            return
        self._highest = max(self._highest, times.max(), times[0] - steps[0])
        period = self._period or 2.0 ** int(self._highest + self._origin).bit_length()
        fell = steps < -self._least_fall * period
        if self._added or fell.any():
            added = self._added + period * np.cumsum(1.0 * fell - (steps > 0.98 * period))
            times += added
            self._added = added[-1]


def _clock_change(first: datetime, span_s: float, zone: tzinfo) -> tuple[float, float] | None:
    """Find where the zone's clocks change, in seconds after the local time `first`, and by how much."""

    def offset(seconds: float) -> float:
        moment = (first + timedelta(seconds=seconds)).replace(tzinfo=zone)
        return (moment.astimezone(UTC).astimezone(zone).utcoffset() or timedelta()).total_seconds()

    low, high = 0.0, min(span_s, MAX_DAYS * DAY) + 7200
    shift = offset(high) - offset(low)
    if not shift:
        return None
    while high - low > 1e-3:
        middle = (low + high) / 2
        if offset(middle) == offset(0):
            low = middle
        else:
            high = middle
    return low, shift


def _is_plausible(step: float, unit: float) -> bool:
    fastest = 1.5 * MAX_RATE if unit == 1.0 else _FASTEST_GUESSED
    return MIN_RATE / 1.5 < 1 / (step * unit) < fastest


def _tick_of(dtype: pl.DataType) -> float:
    return {"ms": 1e-3, "us": 1e-6}.get(getattr(dtype, "time_unit", "ns"), 1e-9)


def _tidied(cells: pl.Series) -> pl.Series:
    """Strip quotes and brackets, and write a point ahead of the fraction of a second."""
    untidy = re.compile(rf"^\D|\s$|{_ODD_FRACTION}")
    if cells.dtype == pl.String and not any(untidy.search(cell or "") for cell in cells.head(16).to_list()):
        return cells
    return stripped(cells).str.strip_chars("'[]").str.replace(_ODD_FRACTION, "$1.$2")


def _elapsed(cells: pl.Series) -> pl.Series:
    """Read times of day and durations as seconds."""
    parts = cells.str.extract_groups(_ELAPSED).struct.unnest()
    days, hours, minutes, seconds = (parts[part].cast(pl.Float64, strict=False) for part in "dhms")
    afternoon = (parts["half"] == "PM").cast(pl.Float64)  # null on a 24-hour clock
    hours = (hours % 12 + 12 * afternoon).fill_null(hours)
    return days.fill_null(0) * DAY + hours.fill_null(0) * 3600 + minutes * 60 + seconds
