"""What the rows above a table say: who wrote it, the names of its columns, its rate and its start."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, time, timedelta

import numpy as np
import polars as pl

from himae.readers.dates import parse_moment
from himae.readers.devices import Device, device_by_columns
from himae.readers.names import has, names_other_sensor, says_ppg
from himae.readers.stamps import DAY, dated
from himae.readers.tables import normalise_name
from himae.readers.tables.files import damaged, reading
from himae.readers.tables.table import Table

Described = tuple[Table, Device]

_NUMBER = r"\d+(?:[.,]\d+)?(?:[eE][-+]?\d{1,3})?"
_STATED_RATE = re.compile(
    r"(?:(?<![a-z])(?:fs|srate|fps|sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?))|^\W*(?:rate|frequency))"
    r"[ _]*(?:[(\[]?(k?)hz[)\]]?)?[\s:=\"]+(\d+(?:[.,]\d+)?) *(k(?=hz)|(?!\w)(?! *[mu]?s\b)|(?=hz|[sf]ps))",
    re.IGNORECASE,
)
_STATED_START = re.compile(
    r"\W*(?:start(?:ed)?(?:[ _]?(?:time|at|date(?:[ _]?time)?))?|recording on)[\s:=\"]+"
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S*)\s*",
    re.IGNORECASE,
)
_EMPATICA_RATES = (1, 4, 32, 64)


def recognise(table: Table) -> Described:
    """Return the table, named as its header says, and the device that wrote it."""
    lines = [" ".join(filter(None, row))[:65_536] for row in table.layout.above]
    described = next(filter(None, (describe(table, lines) for describe in _HEADERS)), None)
    table, device = described or (table, device_by_columns(table) or Device(table.kind))
    rate = _stated_rate(lines) if device.rate is None else device.rate
    return table, replace(device, rate=rate, start=device.start or _stated_start(lines))


def _empatica(table: Table, lines: list[str]) -> Described | None:
    """Read one column: the start, the rate, then the samples. Some other loggers omit the rate."""
    if len(table.head) != 1 or len(table.head[0]) < 2:
        return None
    first = str(table.head[0][0])
    values = table.head_numbers[0].head(258).cast(pl.Float64).to_numpy()
    is_date = re.match(r"\d+[-/.]\d+[-/.]\d+[ T]\d+:\d\d", first) is not None
    if not (is_date or 1e9 < values[0] < 1e13) or not abs(values[1]) < 1e8 or (values[2:8] > 1e8).any():
        return None
    # Empatica writes UTC, also where it spells the date out.
    start = parse_moment(f"{first} UTC") if re.match(r"\d{4}-", first) else dated(values[0])
    written = table.layout.first_rows[1][0] if len(table.layout.first_rows) > 1 else ""
    if not _is_rate_row(values[1], written, values[2:]):
        return table, Device(table.kind, start=None if is_date else start, header_rows=1)
    device = Device("Empatica E4", channels="bvp", polarity="up", rate=values[1], start=start, header_rows=2)
    return table.named(["BVP"]), device


def _is_rate_row(value: float, written: str, samples: np.ndarray) -> bool:
    """Say whether the number ahead of the samples is their rate, and not the first of them."""
    samples = samples[np.isfinite(samples)]
    if not 0 < value < 1e4:
        return False
    if len(samples) < 2:
        return True
    if value in _EMPATICA_RATES and (re.search(r"[.,]0+$", written) or (samples % 1).any()):
        return True
    if value == _EMPATICA_RATES[-1]:
        return bool(abs(value - samples[0]) > 2 * np.abs(np.diff(samples[:8])).max())
    spread = np.ptp(samples)
    return not samples.min() - spread <= value <= samples.max() + spread


def _opensignals(table: Table, lines: list[str]) -> Described | None:
    """Read the JSON on the second line, which describes each device. Their columns stand side by side."""
    if len(lines) < 2 or "OpenSignals" not in lines[0]:
        return None
    with reading("OpenSignals"):  # a header of another shape fails in these look-ups
        units = sorted(json.loads(lines[1].lstrip("# ")).values(), key=lambda unit: unit.get("position", 0))
        names = [str(name) for unit in units for name in unit["column"]]
        pairs = [pair for unit in units for pair in zip(unit["label"], unit["sensor"], strict=False)]
        rate = float(units[0]["sampling rate"])
    sensors = {str(label): str(sensor) for label, sensor in pairs}
    # The BVP sensor amplifies systole upwards. An oximeter's channels are the raw light.
    pulses = [label for label, sensor in sensors.items() if says_ppg(sensor)]
    lights = [label for label, sensor in sensors.items() if has(sensor, "h?spo?|oxi") and "%" not in sensor]
    is_upright = bool(pulses) and all(has(sensors[label], "bvp") for label in pulses)
    device = Device(
        "OpenSignals",
        channels="|".join(re.escape(normalise_name(label)) for label in pulses or lights) or None,
        polarity="up" if is_upright else None,
        rate=rate,
        start=parse_moment(f"{units[0].get('date')} {units[0].get('time')}"),
        sensors=sensors,
    )
    return table.named(names), device


def _labchart(table: Table, lines: list[str]) -> Described | None:
    """Read rows of `Key=` and values. The data may be led by a date and a time, and followed by comments."""
    settings = {row[0]: list(filter(None, row[1:])) for row in table.layout.above if row}
    titles = settings.get("ChannelTitle=")
    if not titles:
        return None
    width = sum(column.count() > 0 for column in table.head)
    names = [*["date", "time (s)"][: max(width - len(titles), 0)], *titles]
    if width == len(titles) + 1:
        names[0] = "time (s)"

    rate = start = None
    if interval := re.fullmatch(rf"({_NUMBER}) ?(m?)s", " ".join(settings.get("Interval=", []))):
        rate = _rate_of(interval[1], 1e-3 if interval[2] else 1.0)
    if days := re.match(_NUMBER, " ".join(settings.get("ExcelDateTime=", []))):  # when the block began
        # With no time column, a later block could not be told from the first, and would be dated wrongly.
        first_s = _first_number(table, width - len(titles) - 1) if width > len(titles) else None
        counts_from_block = first_s == 0 or settings.get("TimeFormat=") == ["StartOfBlock"]
        if first_s is not None and counts_from_block:
            start = dated(_float(days[0]) + first_s / DAY, DAY)
    return table.named(names), Device("LabChart", rate=rate, start=start)


def _siemens(table: Table, lines: list[str]) -> Described | None:
    """Read the day of the scan. The time column counts ticks since its midnight."""
    day = next(filter(None, (re.match(r"ScanDate\W+(\d{8})_(\d{6})", line) for line in lines)), None)
    device = device_by_columns(table) if day else None
    if not day or not device or not device.time_unit:
        return None
    scanned, ticks = parse_moment(f"{day[1]}T{day[2]}"), _first_number(table, 0)
    if not scanned or ticks is None or not 0 <= ticks * device.time_unit < DAY:
        return None
    start = datetime.combine(scanned, time()) + timedelta(seconds=ticks * device.time_unit)
    is_same_day = abs(start - scanned) < timedelta(hours=12)
    return table, replace(device, start=start if is_same_day else None)


def _acqknowledge(table: Table, lines: list[str]) -> Described | None:
    """Read the interval, the number of channels and a name and a unit for each. Their lengths follow."""
    text = "\n".join(lines)
    found = re.search(
        rf"^({_NUMBER}) (m|u|micro)?sec/sample.*\n([1-9]\d{{0,2}}) channels?\n", text, re.MULTILINE
    )
    if not found:
        return None
    count = int(found[3])
    below = text[found.end() :].split("\n")
    names = below[: 2 * count : 2]
    width = sum(column.count() > 0 for column in table.head)
    if len(names) < count:
        raise damaged("AcqKnowledge text", f"it names {len(names)} of {count} channels")
    if width > count:
        names.insert(0, "time")
    has_lengths = len(below) > 2 * count and re.search(r"\bCH\d+$", below[-1]) is not None
    rate = _rate_of(found[1], {None: 1.0, "m": 1e-3}.get(found[2], 1e-6))
    return table.named(names), Device("AcqKnowledge", rate=rate, exact_rate=True, header_rows=has_lengths)


def _biosppy(table: Table, lines: list[str]) -> Described | None:
    """Read comments of the form `Key:= value`."""
    if not lines or "Simple Text Format" not in lines[0]:
        return None
    settings = dict(re.findall(r"(\w+):= *(.*)", "\n".join(lines)))
    labels = settings.get("Labels", "")
    names = labels.split() if len(table.head) > 1 else [labels]
    return table.named(names), Device("BioSPPy", start=parse_moment(settings.get("Date", "")))


_HEADERS: tuple[Callable[[Table, list[str]], Described | None], ...] = (
    _opensignals,
    _labchart,
    _acqknowledge,
    _biosppy,
    _siemens,
    _empatica,
)


def _float(text: str) -> float:
    return float(text.replace(",", "."))


def _first_number(table: Table, column: int) -> float | None:
    return next(iter(table.head_numbers[column]), None)


def _rate_of(interval: str, unit: float) -> float | None:
    seconds = _float(interval) * unit
    return float(f"{1 / seconds:.7g}") if seconds > 0 else None


def _stated_rate(lines: list[str]) -> float | None:
    """Return the sampling rate, if the lines above the table give exactly one."""
    rates = {
        _float(number) * (1000 if kilo_before or kilo_after else 1)
        for line in lines
        if not names_other_sensor(line)
        for kilo_before, number, kilo_after in _STATED_RATE.findall(line)
    }
    return rates.pop() if len(rates) == 1 else None


def _stated_start(lines: list[str]) -> datetime | None:
    """Return the start, if the lines above the table give exactly one in ISO 8601."""
    starts = {found[1] for line in lines if (found := _STATED_START.fullmatch(line))}
    return parse_moment(starts.pop()) if len(starts) == 1 else None
