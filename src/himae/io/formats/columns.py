"""Which column of a table is the time, and which the PPG."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.io.formats import names as naming
from himae.io.formats.devices import Device
from himae.io.formats.stamps import is_clock_text
from himae.io.tables import normalise_name
from himae.io.tables.cells import stripped
from himae.io.tables.layout import Table

_ARRIVAL = r"receive\w*|arriv\w*|phone|host|system|pc|server|upload\w*|created|logged|start|end"
_NOT_TIME = r"ppg|bvp|green|red|ir|index|idx|seq|count(er)?|cnt|samples?|frame|packet|id|ticks?"
_STREAM = r"(sensor|signal|stream|channel|data|measurement)?_?(type|name)?|variable|modality|metric"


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


def choose_columns(table: Table, device: Device, wanted: str | None) -> Columns:
    names = [name or f"column {i + 1}" for i, name in enumerate(table.layout.names)]
    values = [_finite(column) for column in table.head_numbers]
    everything = range(len(names))
    clocks = [i for i in everything if _is_clock(names[i], table.head[i], values[i])]
    counters = [i for i in everything if _counts(values[i]) and (naming.names_counter(names[i]) or i == 0)]
    counters = [i for i in counters if i not in clocks and len(names) > 1 and not naming.names_ppg(names[i])]
    if not clocks:  # an even ramp is time, whatever its name
        ramps = [i for i in everything if _is_ramp(values[i]) and i not in counters and len(names) > 1]
        clocks = [i for i in ramps if names[i] != wanted and not naming.has(names[i], _NOT_TIME)]
    rates = [i for i in everything if naming.names_rate(names[i]) and len(np.unique(values[i])) == 1]

    signals = [
        i for i in everything if i not in (*clocks, *counters, *rates) and _is_signal(table, i, names[i])
    ]
    stream = next((i for i in everything if _is_stream(names[i], table.head[i], values[i])), None)
    if stream is not None and not any(naming.names_ppg(names[i]) or names[i] == wanted for i in signals):
        sensors = stripped(table.head[stream]).drop_nulls().unique(maintain_order=True).to_list()
        label = sensors[naming.choose_channel(sensors, wanted)]
        channel = signals[naming.choose_channel([names[i] for i in signals], None)]
    else:
        own = [i for i in signals if device.channels and device.owns(names[i])] if wanted is None else []
        channel = own[0] if own else signals[naming.choose_channel([names[i] for i in signals], wanted)]
        label, stream = names[channel], None

    time = min(clocks, key=lambda i: _clock_rank(names[i], table.head[i], values[i], device), default=None)
    if wanted is None:
        refuse_heart_rate(label, values[channel])
    dates = (i for i in everything if i != time and naming.words(names[i]) == ["date"])
    apart = time is not None and _matches(table.head[time], r"^\s*\d+:\d\d:\d\d")
    return Columns(
        channel,
        label,
        time,
        date=next((i for i in dates if _matches(table.head[i], r"^[^:]{6,}$")), None) if apart else None,
        counter=counters[0] if counters and time is None and stream is None else None,
        stream=stream,
        rate=float(values[rates[0]][0]) if rates else None,
    )


def refuse_heart_rate(name: str, values: np.ndarray) -> None:
    """Some tools call their waveform `hr`, so the values must look like beats per minute too."""
    if naming.names_heart_rate(name) and len(values) and np.nanmin(values) >= 0 and np.nanmax(values) <= 250:
        raise InputError(
            f"the column {name} looks like a heart-rate series, whose rate is too low for a waveform: "
            "export the raw PPG, or insist on this column with --channel"
        )


def _finite(values: pl.Series) -> np.ndarray:
    array = values.cast(pl.Float64).to_numpy()
    return array[np.isfinite(array)]


def _matches(cells: pl.Series, pattern: str) -> bool:
    return cells.dtype == pl.String and 2 * cells.str.contains(pattern).sum() > cells.count()


def _is_signal(table: Table, index: int, name: str) -> bool:
    """Numbers, or nothing yet under a name that promises PPG."""
    cells, count = table.head[index], table.head_numbers[index].count()
    if naming.names_ppg(name) and count == 0:
        return not _matches(cells, r"\d")
    return count > 0 and (2 * count > cells.count() or naming.names_ppg(name)) and not naming.names_time(name)


def _is_clock(name: str, cells: pl.Series, values: np.ndarray) -> bool:
    if is_clock_text(cells):
        return True
    if not naming.names_time(name) or len(values) == 0 or cells.dtype == pl.Date:
        return False
    lag = max(1, len(values) // 8)
    advance = values[lag:] - values[:-lag]
    return bool(max(np.sum(advance >= 0), np.sum(advance <= 0)) >= 0.7 * len(advance))


def _counts(values: np.ndarray) -> bool:
    return len(values) > 2 and bool(np.mean(np.diff(values) == 1) > 0.9)


def _is_ramp(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(steps) > 20 and bool(np.mean(steps >= 0) > 0.98 and np.mean(steps > 0) > 0.9)


def _is_stream(name: str, cells: pl.Series, values: np.ndarray) -> bool:
    """Whether the rows take turns among a few named sensors."""
    if len(values) or cells.dtype.is_nested() or not re.fullmatch(_STREAM, normalise_name(name)):
        return False
    return 1 < stripped(cells).drop_nulls().filter(stripped(cells).drop_nulls() != name).n_unique() <= 32


def _clock_rank(name: str, cells: pl.Series, values: np.ndarray, device: Device) -> tuple[bool, ...]:
    """Best is the device's own, then one with a stamp for each sample, written at the sensor."""
    distinct = cells.n_unique()
    return (
        not (device.time and re.fullmatch(device.time, normalise_name(name))),
        distinct <= 1,
        _counts(values) and naming.time_unit(name) is None,
        naming.names_other_sensor(name),
        2 * distinct < len(cells),
        naming.has(name, _ARRIVAL),
        not naming.has(name, r"ppg|bvp|sensor|device"),
        is_clock_text(cells),
    )
