"""Dates with times, written as text in any notation."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.signal.clock import MAX_DAYS, Floats, Indices

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<joint>[T ])\d\d:\d\d:\d\d(?:\.(?P<fraction>\d+))?(?P<zone>[^%]*)")
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.])\d{1,2}\2\d{2,4}")
_DIGITS = "0123456789."
_NO_DATE = datetime(1900, 1, 1)  # fills what a stamp leaves out, and is never taken for a real date


class DateText:
    """Reads the batches of one column of dates as seconds since its first.

    01/02 has two readings. The one that keeps the recording short wins, as soon as the two differ.
    """

    def __init__(self, first: str) -> None:
        self._first = first
        orders = (True, False) if _DAY_AND_MONTH.match(first) else (False,)
        self._origins = {order: moment for order in orders if (moment := parse_moment(first, order))}
        if not self._origins:
            raise InputError(
                f"its times, such as {first!r}, are in an unknown notation: use ISO 8601 or Unix time"
            )

    @property
    def origin(self) -> datetime | None:
        """The first stamp, unless nothing has told its day from its month."""
        moments = list(self._origins.values())
        if len(set(moments)) == 1:
            return moments[0]
        day_first = re.match(r"\d+\.", self._first) is not None  # nobody writes month.day.year
        return moments[0] if day_first else None

    def offsets(self, cells: pl.Series) -> Floats:
        """Return the seconds from the first stamp to each of these; NaN where a cell holds none."""
        if cells.is_empty():
            return np.empty(0)
        offsets = self._like_first_iso(cells)
        if offsets is not None:
            return offsets
        hours, lengths, seconds = _split_at_the_hour(cells)
        readings = {order: self._offsets_of_hours(hours, order) for order in self._origins}
        spans = {order: np.nan_to_num(np.abs(reading), nan=1e9).sum() for order, reading in readings.items()}
        shortest = min(spans.values())
        self._origins = {order: moment for order, moment in self._origins.items() if spans[order] <= shortest}
        return np.repeat(readings[next(iter(self._origins))], lengths) + seconds

    def _like_first_iso(self, cells: pl.Series) -> Floats | None:
        """Parse ISO 8601 in the zone of the first stamp, which polars does quickly. None if any differs."""
        iso = _ISO.fullmatch(self._first)
        if not iso:
            return None
        digits = len(iso["fraction"] or "")
        since_epoch = self._origins[False].replace(tzinfo=None) - datetime(1970, 1, 1)
        origin = since_epoch // timedelta(microseconds=1)
        for fraction in (f".%{digits}f", "%.f") if digits in (3, 6, 9) else ("%.f",):
            notation = f"%Y-%m-%d{iso['joint']}%H:%M:%S{fraction}{iso['zone']}"
            moments = cells.str.to_datetime(notation, time_unit="us", strict=False, cache=False)
            if moments.null_count() == cells.null_count():
                return (moments.to_physical() - origin).cast(pl.Float64).to_numpy() / 1e6
        return None

    def _offsets_of_hours(self, hours: pl.Series, day_first: bool) -> Floats:
        distinct = hours.drop_nulls().unique()
        if len(distinct) > 2 * 24 * MAX_DAYS:
            raise InputError(f"its times span more than the limit of {MAX_DAYS} days: split the file")
        origin = self._origins[day_first]
        offsets = []
        for hour in distinct:
            moment = parse_moment(hour, day_first)
            comparable = moment and (moment.tzinfo is None) == (origin.tzinfo is None)
            offsets.append((moment - origin).total_seconds() if moment and comparable else np.nan)
        if not offsets:
            return np.full(len(hours), np.nan)
        return hours.replace_strict(distinct, offsets, default=None, return_dtype=pl.Float64).to_numpy()


def parse_moment(text: str, day_first: bool = False) -> datetime | None:
    """Parse one date with its time. None if it is no such thing, or cannot be read in that order."""
    from dateutil import parser

    signed = re.sub(r"(?:GMT|UTC)(?=[-+]\d)", " ", text[:80])  # dateutil reads GMT+2 as POSIX does, as -2
    try:
        moment = parser.parse(signed, default=_NO_DATE, dayfirst=day_first, tzinfos=_fixed_zone)
    except (ValueError, ArithmeticError):
        return None
    leading = _DAY_AND_MONTH.match(text)
    if leading and int(leading[1]) != (moment.day if day_first else moment.month):
        return None  # dateutil has swapped them to make a date
    return moment


@lru_cache(maxsize=64)
def _fixed_zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Leave a time local if its zone is only an abbreviation, which may stand for several."""
    return None if offset is None else timezone(timedelta(seconds=offset))


def _split_at_the_hour(cells: pl.Series) -> tuple[pl.Series, Indices, Floats]:
    """Return the full hour of each run of stamps that share one, their lengths, and the seconds past it."""
    fields = _sliced(cells) if cells.str.len_bytes().n_unique() == 1 else None
    if fields is None:
        fields = _split(cells)
    hour, tail = fields["hour"], fields["tail"]
    opens = hour.ne_missing(hour.shift()) | tail.ne_missing(tail.shift())
    starts = np.union1d(0, opens.arg_true().to_numpy()).astype(np.int64)
    hours = hour.gather(starts) + ":00:00" + tail.gather(starts)
    return hours, np.diff(starts, append=len(cells)), fields["past"].to_numpy()


def _sliced(cells: pl.Series) -> pl.DataFrame | None:
    """Split as `_split` does, but quickly, where every stamp has its minutes at the same place."""
    found = re.search(r":\d\d:\d\d(\.\d+)?", cells[0] or "")
    if not found:
        return None
    at, end = found.span()
    minutes = cells.str.slice(at + 1, 2).cast(pl.UInt8, strict=False)
    seconds = cells.str.slice(at + 4, end - at - 4).cast(pl.Float64, strict=False)
    if minutes.has_nulls() or seconds.has_nulls():
        return None
    past = 60.0 * minutes + seconds
    return pl.DataFrame({"hour": cells.str.slice(0, at), "tail": cells.str.slice(end), "past": past})


def _split(cells: pl.Series) -> pl.DataFrame:
    """Split stamps into their text up to the hour, the seconds past it, and a tail such as PM or a zone."""
    fields = cells.str.splitn(":", 3).struct.rename_fields(["hour", "minute", "second"]).struct.unnest()
    minute, second = pl.col("minute"), pl.col("second").fill_null("0")
    after_minute = minute.str.strip_chars_start(_DIGITS)
    after_second = second.str.strip_chars_start(_DIGITS)
    minutes = minute.str.strip_suffix(after_minute).cast(pl.Float64, strict=False)
    seconds = second.str.strip_suffix(after_second).cast(pl.Float64, strict=False)
    return fields.select("hour", tail=after_minute + after_second, past=60 * minutes + seconds)
