"""Which column of a table is the time, which the PPG, and which say more about each row."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers import names as naming
from himae.readers.channels import SeveralChannelsError, choose_channel, find_channel, listed
from himae.readers.devices import Device, matches
from himae.readers.options import ANY_ECG, BEST, ReadOptions
from himae.readers.stamps import is_clock_text
from himae.readers.tables import normalise_name
from himae.readers.tables.cells import is_missing, numbers, stripped
from himae.readers.tables.table import Table
from himae.signal.clock import Floats

_ARRIVAL = r"receive\w*|arriv\w*|phone|host|system|pc|server|upload\w*|created|logged|start|end"
_SOURCE = r"(sensor|channel|led|colou?r|wavelength|device)(_?(id|name|type))?"
_KIND = r"(signal|stream|data|measurement)?_?(type|name)?|variable|modality|metric"
_MOST_SOURCES = 16


@dataclass(frozen=True)
class Columns:
    """The role of each column that is read, as its position in the table."""

    channel: int
    label: str
    time: int | None = None
    other_times: tuple[int, ...] = ()
    date: int | None = None
    """A date that stands apart from its time of day."""
    counter: int | None = None
    """Numbers the samples, where there is no time: its skips are lost samples."""
    source: int | None = None
    """Names the sensor of each row, where several share the channel's column. `label` is ours."""
    status: int | None = None
    """Is -1 where the sensor gave no reading."""
    event: int | None = None
    """Is filled on rows that are no samples."""
    person: int | None = None
    person_id: str | None = None
    """Whose rows the user asked for."""
    rate: float | None = None

    @property
    def positions(self) -> list[int]:
        """Every column that must be read."""
        roles = (self.channel, self.time, self.date, self.counter, self.source, self.status, self.event)
        return list(dict.fromkeys(i for i in (*roles, self.person) if i is not None))


@dataclass(frozen=True, eq=False)
class _Column:
    """A column as its first rows show it."""

    at: int
    name: str
    cells: pl.Series
    numbers: pl.Series

    @cached_property
    def values(self) -> Floats:
        """Those of the cells that are finite numbers."""
        array = self.numbers.cast(pl.Float64).to_numpy()
        return array[np.isfinite(array)]

    @cached_property
    def is_clock_text(self) -> bool:
        return is_clock_text(self.cells)

    @cached_property
    def counts(self) -> bool:
        """Whether it mostly rises by one."""
        steps = np.diff(self.values)
        return len(steps) > 1 and bool(np.count_nonzero(steps == 1) > 0.9 * len(steps))


def choose_columns(table: Table, device: Device, options: ReadOptions) -> Columns:
    """Give the columns their roles, from their names and their first rows."""
    columns = [
        _Column(i, name or f"column {i + 1}", table.head[i], table.head_numbers[i])
        for i, name in enumerate(table.layout.names)
    ]
    clocks = _clocks(columns, table.layout.names, options)
    time = _choose_time(columns, clocks, device, options)
    event = next((column for column in columns if matches(device.event, column.name)), None)
    others = [column for column in columns if column not in (*clocks, time, event)]
    counters = [column for column in others if len(columns) > 1 and _is_counter(column)]
    rates = [column for column in others if _is_rate(column)]
    person = next((column for column in others if naming.names_person(column.name)), None)
    signals = [c for c in others if c not in (*counters, *rates, person) and _is_signal(c)]

    named = [
        c for c in signals if naming.names_ppg(c.name) or device.owns(c.name) or c.name == options.channel
    ]
    source = next((column for column in others if _is_source(column, signals, named)), None)
    signals = [column for column in signals if column is not source]
    person_id = _wanted_person(options.channel, signals) if person and not source else None
    channel, label = _choose_signal(signals, source, device, None if person_id else options.channel)
    return Columns(
        channel.at,
        label,
        time=_position(time),
        other_times=tuple(clock.at for clock in clocks if clock is not time),
        date=_position(_date_beside(time, columns)),
        counter=counters[0].at if counters and not (time or source or person) else None,
        source=_position(source),
        status=_position(_status_of(channel, others)),
        event=_position(event),
        person=_position(person),
        person_id=person_id,
        rate=float(rates[0].values[0]) if rates else None,
    )


def _position(column: _Column | None) -> int | None:
    return column.at if column else None


def _clocks(columns: list[_Column], given_names: list[str], options: ReadOptions) -> list[_Column]:
    clocks = [column for column in columns if _is_clock(column)]
    if clocks or len(columns) == 1 or options.time:
        return clocks
    return [c for c in columns if not _is_counter(c) and _is_nameless_clock(c, given_names)]


def _choose_time(
    columns: list[_Column], clocks: list[_Column], device: Device, options: ReadOptions
) -> _Column | None:
    names = [column.name for column in columns]
    if options.time is not None:
        found = find_channel(names, options.time)
        if found is None:
            raise InputError(f"has no column {options.time!r}: choose one of {listed(names)} with `time=`")
        return columns[found]
    if device.exact_rate and device.rate:
        return None
    if not clocks and options.time_unit and options.rate is None:
        raise InputError(f"no column looks like time ({listed(names)}): choose one with `time=`")
    if len(clocks) <= 1:
        return clocks[0] if clocks else None
    return min(clocks, key=lambda column: _clock_rank(column, device))


def _date_beside(time: _Column | None, columns: list[_Column]) -> _Column | None:
    dates = [column for column in columns if naming.words(column.name) == ("date",)]
    if time and dates and _mostly(dates[0], r"^[^:]{6,}$") and _mostly(time, r"^\s*\d+:\d\d:\d\d"):
        return dates[0]
    return None


def _status_of(channel: _Column, columns: list[_Column]) -> _Column | None:
    """Find Samsung's status: `green_status` or `ppg_green_status` for `ppg_green`, or else `status`."""
    own = {"status", *naming.words(channel.name)}
    statuses = [c for c in columns if naming.has(c.name, "status") and own.issuperset(naming.words(c.name))]
    statuses = [column for column in statuses if column is not channel and len(column.values)]
    return max(statuses, key=lambda column: len(column.name), default=None)


def _wanted_person(wanted: str | None, signals: list[_Column]) -> str | None:
    """Take what the user asked for as a person's id, if no column has that name."""
    if wanted is None or wanted in (BEST, ANY_ECG):
        return None
    return wanted if find_channel([column.name for column in signals], wanted) is None else None


def _choose_signal(
    signals: list[_Column], source: _Column | None, device: Device, wanted: str | None
) -> tuple[_Column, str]:
    """Return the column of the samples, and the name of the channel."""
    if source is None:
        signal = _choose_column(signals, device, wanted)
        return signal, signal.name
    signal = _choose_column(signals, device, None)
    sources = _sources(source, signal).unique(maintain_order=True).to_list()
    return signal, sources[choose_channel(sources, wanted)]


def _choose_column(signals: list[_Column], device: Device, wanted: str | None) -> _Column:
    if wanted not in (None, BEST):
        names = [device.sensors.get(c.name, c.name) if wanted == ANY_ECG else c.name for c in signals]
        return signals[choose_channel(names, wanted)]
    own = sorted((c for c in signals if device.channels and device.owns(c.name)), key=lambda c: c.name)
    if len(own) > 1 and wanted == BEST:
        raise SeveralChannelsError([column.name for column in own])
    if own:
        return own[0]
    if device.sensors:
        signals = [column for column in signals if column.name in device.sensors] or signals
        if all(naming.names_other_sensor(device.sensors.get(column.name, "")) for column in signals):
            described = [f"{label}: {sensor}" for label, sensor in device.sensors.items()]
            raise InputError(
                f"none of its sensors is PPG ({', '.join(described)}): if one is, use `channel=`"
            )
    signal = signals[choose_channel([column.name for column in signals], wanted)]
    _refuse_heart_rate(signal)
    return signal


def _refuse_heart_rate(signal: _Column) -> None:
    """Go by the values as well as the name, since some tools call their waveform `hr`."""
    if not naming.names_heart_rate(signal.name) or not len(signal.values):
        return
    if signal.values.max() <= 250 and np.median(signal.values) >= 25:
        raise InputError(
            f"the column {signal.name} looks like a heart-rate series, whose rate is too low for a waveform: "
            "export the raw PPG, or insist on this column with `channel=`"
        )


def _mostly(column: _Column, pattern: str) -> bool:
    if column.cells.dtype.is_nested() or column.cells.dtype in (pl.Binary, pl.Object):
        return False
    return 2 * column.cells.cast(pl.String).str.contains(pattern).sum() > column.cells.count()


def _is_signal(column: _Column) -> bool:
    """Say whether a column holds numbers, or nothing yet under a name that promises PPG."""
    if not naming.names_ppg(column.name):
        mostly_numbers = 2 * column.numbers.count() > column.cells.count()
        return mostly_numbers and len(column.values) > 0 and not naming.names_time(column.name)
    if len(column.values) or column.cells.dtype.is_numeric():
        return True
    return column.cells.dtype in (pl.String, pl.Null) and is_missing(column.cells).all()


def _is_clock(column: _Column) -> bool:
    """Say whether a column holds times as text, or is named so and moves mostly one way."""
    if column.is_clock_text:
        return True
    if not naming.names_time(column.name) or len(column.values) == 0:
        return False
    lag = max(1, len(column.values) // 8)
    advance = column.values[lag:] - column.values[:-lag]
    one_way = max(np.count_nonzero(advance >= 0), np.count_nonzero(advance <= 0))
    return bool(one_way >= 0.7 * len(advance))


def _is_rate(column: _Column) -> bool:
    is_named_so = naming.names_rate(column.name.rpartition("/")[2])
    return is_named_so and not naming.names_other_sensor(column.name) and len(np.unique(column.values)) == 1


def _is_counter(column: _Column) -> bool:
    leads = column.at == 0 and not naming.names_ppg(column.name)
    return (leads or naming.names_counter(column.name)) and column.counts


def _is_nameless_clock(column: _Column, given_names: list[str]) -> bool:
    """Say whether rising values are Unix time, or have no name and cannot be a table's row numbers."""
    steps = np.diff(column.values)
    if len(steps) < 20 or np.mean(steps >= 0) < 0.98 or naming.names_ppg(column.name):
        return False
    if column.values[0] > 1e9:
        return bool(steps.any())
    alone_unnamed = any(given_names) and naming.words(given_names[column.at]) in ((), ("unnamed",))
    if alone_unnamed and not (column.values % 1).any():
        return False
    nameless = re.search(r" \d+$", column.name) is not None  # "column 1", or a matrix's "data 1"
    return nameless and bool(np.mean(steps > 0) > 0.9)


def _is_source(column: _Column, signals: list[_Column], named: list[_Column]) -> bool:
    """Say whether this column names a few sensors or LEDs that take turns. `named` signals seem to be PPG."""
    name = normalise_name(column.name)
    if not re.fullmatch(f"{_SOURCE}|{_KIND}", name):
        return False
    others = [signal for signal in signals if signal is not column]
    named = [signal for signal in named if signal is not column]
    if not others or (named and not re.fullmatch(_SOURCE, name)):
        return False
    sources = _sources(column, (named or others)[0])
    count = sources.n_unique()
    if count == 1:  # then it may still say that the values are no PPG
        return not named and naming.names_other_sensor(sources[0])
    take_turns = sources.rle().len() > count
    return 1 < count <= _MOST_SOURCES and (take_turns or not named)


def _sources(source: _Column, signal: _Column) -> pl.Series:
    return stripped(source.cells).filter(numbers(signal.cells).is_not_null()).drop_nulls()


def _clock_rank(column: _Column, device: Device) -> tuple[bool, ...]:
    """Rank first the device's own, then one with a stamp for each sample, written at the sensor."""
    distinct = column.cells.n_unique()
    return (
        not matches(device.time, column.name),
        distinct <= 1,
        column.counts and naming.time_unit(column.name) is None,
        naming.names_other_sensor(column.name),
        2 * distinct < len(column.cells),
        naming.has(column.name, _ARRIVAL),
        not naming.has(column.name, r"ppg|bvp|sensor|device"),
        column.is_clock_text,
    )
