"""Seconds from the start of a recording as dates and times, right across daylight saving.

A start is aware where its zone is known, and naive where the file gave a local time with no zone.
"""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from himae.errors import UsageError

_ISO = "%Y-%m-%dT%H:%M:%S%.3f"

# Devices with no clock, and tools that hide a date, write the first day of one of these years.
_PLACEHOLDER_YEARS = (1985, 2000, 2001)
_FIRST_REAL_YEAR = 1971
_LAST_REAL_YEAR = 2300  # MIMIC moves its dates by centuries, and keeps the time of day


def zone_named(name: str) -> tzinfo:
    """Look up a time zone such as Europe/Berlin or UTC, or a fixed offset such as +05:30."""
    try:
        if name.startswith(("+", "-")):
            return timezone(datetime.strptime(name, "%z").utcoffset() or timedelta())
        return ZoneInfo("UTC" if name.upper() in ("UTC", "Z") else name)
    except (AttributeError, OSError, ValueError, ZoneInfoNotFoundError) as error:
        raise UsageError(
            f"`timezone=` names no known zone: {name!r}. Give one such as Europe/Berlin, UTC or +05:30"
        ) from error


def is_real_date(start: datetime) -> bool:
    """Say whether a start is a date, and not elapsed time or a stand-in that only looks like one."""
    if not _FIRST_REAL_YEAR <= start.year <= _LAST_REAL_YEAR:
        return False
    return not (start.year in _PLACEHOLDER_YEARS and (start.month, start.day) == (1, 1))


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """Convert an aware moment to the zone, and take a naive one as that zone's local time."""
    if zone is None:
        return moment
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
    return moment.astimezone(UTC).astimezone(zone)


def time_at(start: datetime, seconds: float) -> datetime:
    """Return the moment that comes `seconds` of elapsed time after `start`, in the same zone."""
    if start.tzinfo is None:
        return start + timedelta(seconds=seconds)
    return (start.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(start.tzinfo)


def seconds_between(start: datetime, moment: datetime) -> float:
    """Return the time that elapses between two moments, both aware or both naive."""
    if start.tzinfo is None:
        return (moment - start).total_seconds()
    return moment.timestamp() - start.timestamp()


def datetimes(start: datetime, seconds: ArrayLike) -> pl.Series:
    """Return the moments as polars datetimes: naive, in the start's named zone, or else in UTC."""
    if start.tzinfo is None:
        return _counted_from(start, seconds)
    utc = _counted_from(start.astimezone(UTC), seconds).dt.replace_time_zone("UTC")
    return utc.dt.convert_time_zone(_zone_name(start) or "UTC")


def local_times(start: datetime, seconds: ArrayLike) -> pl.Series:
    """Return what the wall clock showed at each moment, as naive datetimes: for days and nights."""
    if _zone_name(start):
        return datetimes(start, seconds).dt.replace_time_zone(None)
    return _counted_from(start, seconds)


def iso_times(start: datetime, seconds: ArrayLike) -> pl.Series:
    """Return the moments as ISO 8601 text to the millisecond, with the offset where the zone is known."""
    if _zone_name(start):
        return datetimes(start, seconds).dt.to_string(f"{_ISO}%:z")
    offset = start.isoformat(timespec="seconds")[len("2000-01-01T00:00:00") :]
    return _counted_from(start, seconds).dt.to_string(_ISO + offset)


def _zone_name(moment: datetime) -> str | None:
    return moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None


def _counted_from(start: datetime, seconds: ArrayLike) -> pl.Series:
    """Add seconds to the start's wall time, to the nearest millisecond. NaN gives null."""
    origin = (start.replace(tzinfo=None) - datetime(1970, 1, 1)) / timedelta(milliseconds=1)
    milliseconds = np.rint(origin + 1000 * np.atleast_1d(np.asarray(seconds, dtype=np.float64)))
    return pl.Series("time", milliseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
