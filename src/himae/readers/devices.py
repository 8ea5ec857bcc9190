"""What we know about the tables that particular devices write, by the names of their columns."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from himae.readers.names import names_ppg
from himae.readers.tables import normalise_name
from himae.readers.tables.table import Table
from himae.signal.recording import Polarity


@dataclass(frozen=True)
class Device:
    """A kind of table. Patterns must match the whole of a normalised column name."""

    name: str
    marks: tuple[str, ...] = ()
    """Patterns that must each match a column."""
    channels: str | None = None
    """Its PPG columns, if they are not named like PPG. The first by name is the default."""
    time: str | None = None
    """Its best time column."""
    polarity: Polarity | None = None
    least_level: float | None = None
    """Where the column names are too common to tell, the first mark's counts must be at least this high."""
    time_unit: float | None = None
    """The seconds in a tick of its time column."""
    event: str | None = None
    """A column that is filled only on rows that are events, and no samples."""

    # What the rows above one particular table say.
    rate: float | None = None
    start: datetime | None = None
    header_rows: int = 0
    """Rows at the top of the table that hold facts instead of samples."""
    exact_rate: bool = False
    """Whether its time column only repeats the rate, with fewer digits."""
    sensors: dict[str, str] = field(default_factory=dict)
    """What is plugged into each column, where the column's name does not tell."""

    def owns(self, name: str) -> bool:
        """Say whether a column is one of this device's PPG channels."""
        return matches(self.channels, name) if self.channels else names_ppg(name)


DEVICES = (
    Device("Galaxy Watch", ("data_?received", "timestamp", "ppg"), "ppg", "timestamp", "down"),
    Device("Galaxy Watch", ("ppg_green", "(ppg_)?green_status"), "ppg_(green|ir|red)", polarity="down"),
    Device("Galaxy Watch", ("ppg_green", "time"), time="time", polarity="down", least_level=1e5),
    Device(
        "Polar Sensor Logger",
        marks=("sensor_timestamp.*", "channel_0"),
        channels=r"channel_\d+",
        time="sensor_timestamp.*",
        polarity="down",
    ),
    Device("Maxim evaluation kit", ("sample_?num", "ledc1"), r"ledc\d", "timestamp", "down"),
    Device("Shimmer", (r".*_timestamp.*cal", r".*_ppg_a\d+.*"), r".*_ppg_a\d+.*", r".*_timestamp.*_cal"),
    Device("EmotiBit", ("emotibit_?timestamp", "p[gir]"), "p[gir]", "emotibit_?timestamp"),
    Device("NeuroKit2 table", ("ppg_raw", "ppg_clean"), "ppg_raw"),
    Device("Siemens MRI log", ("acq_time_tics", "channel", "value"), time_unit=0.0025, event="signal"),
    Device("Siemens MRI log", ("time_tics", "puls"), "puls", time_unit=0.0025),
)


def matches(pattern: str | None, name: str) -> bool:
    """Say whether a column's name matches a device's pattern, if it has one."""
    return pattern is not None and re.fullmatch(pattern, normalise_name(name)) is not None


def device_by_columns(table: Table) -> Device | None:
    """Find the first of `DEVICES` that fits the table."""
    return next((device for device in _marked(*table.layout.names) if _has_level(device, table)), None)


@lru_cache(maxsize=16)
def _marked(*names: str) -> list[Device]:
    def is_present(mark: str) -> bool:
        return any(matches(mark, name) for name in names)

    return [device for device in DEVICES if all(map(is_present, device.marks))]


def _has_level(device: Device, table: Table) -> bool:
    if device.least_level is None:
        return True
    names = table.layout.names
    column = next(i for i, name in enumerate(names) if matches(device.marks[0], name))
    level = table.head_numbers[column].median()
    return isinstance(level, float) and level >= device.least_level
