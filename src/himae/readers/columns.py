"""Which column of a table is the time, and which the PPG."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers import names as naming
from himae.readers.devices import Device
from himae.readers.stamps import is_clock_text
from himae.readers.tables import normalise_name
from himae.readers.tables.cells import is_missing, numbers, stripped
from himae.readers.tables.layout import Table
from himae.signal.recording import Floats

_ARRIVAL = r"receive\w*|arriv\w*|phone|host|system|pc|server|upload\w*|created|logged|start|end"
_SOURCE = r"(sensor|channel|led|colou?r|wavelength|device|subject|participant|person|user)(_?(id|name|type))?"
_KIND = r"(signal|stream|data|measurement)?_?(type|name)?|variable|modality|metric"


@dataclass(frozen=True)
class Columns:
    """Positions in the table."""

    channel: int
    label: str
    time: int | None = None
    date: int | None = None
    """A date that stands apart from its time of day."""
    counter: int | None = None
    """Numbers the samples, where there is no time: its skips are lost samples."""
    stream: int | None = None
    """Names the sensor of each row, where several share the channel's column. `label` is ours."""
    rate: float | None = None


class _Column(NamedTuple):
    """A column as its first rows show it."""

    at: int
    name: str
    cells: pl.Series
    values: Floats
    """Those of the cells that are finite numbers."""


def choose_columns(table: Table, device: Device, wanted: str | None) -> Columns:
    columns = [
        _Column(i, name or f"column {i + 1}", table.head[i], _finite(table.head_numbers[i]))
        for i, name in enumerate(table.layout.names)
    ]
    clocks = [column for column in columns if _is_clock(column)]
    counters = [c for c in columns if len(columns) > 1 and not _is_clock(c) and _is_counter(c)]
    if not clocks and len(columns) > 1:
        clocks = [c for c in columns if not _is_counter(c) and _is_nameless_clock(c, table.layout.names)]
    rates = [c for c in columns if naming.names_rate(c.name) and len(np.unique(c.values)) == 1]
    taken = {column.at for column in (*clocks, *counters, *rates)}
    signals = [column for column in columns if column.at not in taken and _is_signal(column)]

    stream = next((column for column in columns if _is_stream(column, signals, wanted)), None)
    if stream:
        signals = [column for column in signals if column is not stream]
        channel = _choose_signal(signals, device, None)
        sources = _sources(stream, channel).unique(maintain_order=True).to_list()
        label = sources[naming.choose_channel(sources, wanted)]
    else:
        channel = _choose_signal(signals, device, wanted)
        label = channel.name

    time = min(clocks, key=lambda column: _clock_rank(column, device), default=None)
    dates = [c for c in columns if naming.words(c.name) == ["date"] and _matches(c.cells, r"^[^:]{6,}$")]
    return Columns(
        channel.at,
        label,
        time=time.at if time else None,
        date=dates[0].at if dates and time and _matches(time.cells, r"^\s*\d+:\d\d:\d\d") else None,
        counter=counters[0].at if counters and not time and not stream else None,
        stream=stream.at if stream else None,
        rate=float(rates[0].values[0]) if rates else None,
    )


def _choose_signal(signals: list[_Column], device: Device, wanted: str | None) -> _Column:
    if wanted is None and device.channels and (own := [c for c in signals if device.owns(c.name)]):
        return min(own, key=lambda column: column.name)
    signal = signals[naming.choose_channel([column.name for column in signals], wanted)]
    # Some tools call their waveform `hr`, so the values must look like beats per minute too.
    in_bpm = len(signal.values) and signal.values.max() <= 250 and np.median(signal.values) >= 25
    if wanted is None and in_bpm and naming.names_heart_rate(signal.name):
        raise InputError(
            f"the column {signal.name} looks like a heart-rate series, whose rate is too low for a waveform: "
            "export the raw PPG, or insist on this column with --channel"
        )
    return signal


def _finite(values: pl.Series) -> Floats:
    array = values.cast(pl.Float64).to_numpy()
    return array[np.isfinite(array)]


def _matches(cells: pl.Series, pattern: str) -> bool:
    return cells.dtype == pl.String and 2 * cells.str.contains(pattern).sum() > cells.count()


def _is_signal(column: _Column) -> bool:
    """Numbers, or nothing yet under a name that promises PPG."""
    if naming.names_ppg(column.name):
        is_text = column.cells.dtype in (pl.String, pl.Null)
        return (
            len(column.values) > 0
            or column.cells.dtype.is_float()
            or (is_text and is_missing(column.cells).all())
        )
    return 2 * len(column.values) > column.cells.count() and not naming.names_time(column.name)


def _is_clock(column: _Column) -> bool:
    if is_clock_text(column.cells):
        return True
    if not naming.names_time(column.name) or len(column.values) == 0 or column.cells.dtype == pl.Date:
        return False
    lag = max(1, len(column.values) // 8)
    advance = column.values[lag:] - column.values[:-lag]
    return bool(max(np.sum(advance >= 0), np.sum(advance <= 0)) >= 0.7 * len(advance))


def _counts(column: _Column) -> bool:
    return len(column.values) > 2 and bool(np.mean(np.diff(column.values) == 1) > 0.9)


def _is_counter(column: _Column) -> bool:
    leads = column.at == 0 and not naming.names_ppg(column.name)
    return _counts(column) and (leads or naming.names_counter(column.name))


def _is_nameless_clock(column: _Column, names: list[str]) -> bool:
    """Rising values are time if they are Unix time, or have no name and cannot be a table's row numbers."""
    steps = np.diff(column.values)
    if len(steps) < 20 or np.mean(steps >= 0) < 0.98 or naming.names_ppg(column.name):
        return False
    if column.values[0] > 1e9:
        return bool(steps.any())
    is_index = (
        any(names) and naming.words(names[column.at]) in ([], ["unnamed"]) and not any(column.values % 1)
    )
    nameless = re.search(r" \d+$", column.name) is not None  # "column 1", or a matrix's "data 1"
    return nameless and not is_index and bool(np.mean(steps > 0) > 0.9)


def _is_stream(column: _Column, signals: list[_Column], wanted: str | None) -> bool:
    """Whether the rows take turns among a few sensors or LEDs, which this column names."""
    others = [signal for signal in signals if signal is not column]
    named = [signal for signal in others if naming.names_ppg(signal.name) or signal.name == wanted]
    pattern = _SOURCE if named else f"{_SOURCE}|{_KIND}"
    if not others or not re.fullmatch(pattern, normalise_name(column.name)):
        return False
    sources = _sources(column, (named or others)[0])
    return 1 < sources.n_unique() <= 16 and (sources.rle().len() > sources.n_unique() or not named)


def _sources(stream: _Column, signal: _Column) -> pl.Series:
    return stripped(stream.cells).filter(numbers(signal.cells).is_not_null()).drop_nulls()


def _clock_rank(column: _Column, device: Device) -> tuple[bool, ...]:
    """Best is the device's own, then one with a stamp for each sample, written at the sensor."""
    distinct = column.cells.n_unique()
    return (
        not (device.time and re.fullmatch(device.time, normalise_name(column.name))),
        distinct <= 1,
        _counts(column) and naming.time_unit(column.name) is None,
        naming.names_other_sensor(column.name),
        2 * distinct < len(column.cells),
        naming.has(column.name, _ARRIVAL),
        not naming.has(column.name, r"ppg|bvp|sensor|device"),
        is_clock_text(column.cells),
    )
