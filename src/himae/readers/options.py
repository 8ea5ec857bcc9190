"""What the user said about an input, and how it combines with what the input says."""

from dataclasses import dataclass, fields, replace
from datetime import datetime, tzinfo
from typing import Self

from numpy.typing import ArrayLike

from himae.errors import InputError, UsageError
from himae.signal.clock import Clock, check_rate, check_stated_rate
from himae.signal.clocktime import in_zone, is_real_date, zone_named
from himae.signal.recording import Polarity, Recording, check_options

BEST = "best"
"""As a channel: the candidate with the most usable pulse."""

ANY_ECG = "\0ecg"
"""As a channel: the first lead of an electrocardiogram. No user can type it."""

TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. `himae.read` describes each option; None leaves it to the input."""

    rate: float | None = None
    channel: str | None = None
    polarity: Polarity | None = None
    time: str | None = None
    time_unit: str | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        check_options(self.rate, self.polarity)
        if self.time_unit is not None and self.time_unit not in TIME_UNITS:
            raise UsageError(f"`time_unit=` must be one of {', '.join(TIME_UNITS)}, not {self.time_unit!r}")
        for name in ("channel", "time", "timezone"):  # a column may go by its number, and a zone as ZoneInfo
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        if self.timezone is not None:
            zone_named(self.timezone)

    @property
    def zone(self) -> tzinfo | None:
        """The time zone that `timezone` names."""
        return None if self.timezone is None else zone_named(self.timezone)

    def with_defaults(self, defaults: "ReadOptions") -> Self:
        """Return these options, with those that are None taken from `defaults`."""
        missing = [field.name for field in fields(self) if getattr(self, field.name) is None]
        return replace(self, **{name: getattr(defaults, name) for name in missing})

    def recording(
        self,
        samples: ArrayLike,
        rate: float | None,
        *,
        channel: str,
        source: str,
        polarity: Polarity | None = None,
        clock: Clock | None = None,
        start: datetime | None = None,
    ) -> Recording:
        """Make the recording of an input. `rate`, `polarity` and `start` are None where it states none."""
        return Recording(
            samples,
            self.settled_rate(rate),
            polarity=self.polarity or polarity,
            channel=channel,
            source=source,
            clock=clock,
            start=in_zone(start, self.zone) if start and is_real_date(start) else None,
        )

    def settled_rate(self, stated: float | None) -> float:
        """Return the rate that the input states, which must agree with the user's, or else the user's."""
        if stated is not None:
            check_rate(stated)
            check_stated_rate(self.rate or stated, stated)
            return stated
        if self.rate is None:
            raise InputError(
                "has no time column and states no sampling rate: give the rate in Hz with `rate=`, "
                "or name the column of timestamps with `time=`"
            )
        return self.rate
