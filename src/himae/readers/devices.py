"""What we know about the exports of particular devices, and what any file says above its table."""

import json
import re
from dataclasses import dataclass, replace

import polars as pl

from himae.readers.names import names_other_sensor, names_ppg
from himae.readers.tables import normalise_name
from himae.readers.tables.layout import Table
from himae.signal.recording import Polarity


@dataclass(frozen=True)
class Device:
    name: str
    marks: tuple[str, ...] = ()
    """Patterns that must each match a normalised column name."""
    channels: str | None = None
    """The pattern of its PPG columns, if they are not named like PPG. The first by name is the default."""
    time: str | None = None
    polarity: Polarity | None = None
    least_level: float | None = None
    """Where the column names are too common to tell, the raw counts must be at least this high."""
    rate: float | None = None
    header_rows: int = 0
    """Rows at the top of the table that hold facts instead of samples."""

    def owns(self, name: str) -> bool:
        return bool(re.fullmatch(self.channels, normalise_name(name))) if self.channels else names_ppg(name)


DEVICES = (
    Device("Galaxy Watch", ("data_?received", "timestamp", "ppg"), "ppg", "timestamp", "down"),
    Device("Galaxy Watch", ("ppg_green", "(ppg_)?green_status"), "ppg_(green|ir|red)", polarity="down"),
    Device("Galaxy Watch", ("ppg_green", "time"), time="time", polarity="down", least_level=1e5),
    Device(
        "Polar Sensor Logger",
        ("sensor_timestamp.*", "channel_0"),
        r"channel_\d+",
        "sensor_timestamp.*",
        "down",
    ),
    Device("Maxim evaluation kit", ("sample_?num", "ledc1"), r"ledc\d", "timestamp", "down"),
    Device("Shimmer", (r".*_timestamp.*cal", r".*_ppg_a\d+.*"), r".*_ppg_a\d+.*", r".*_timestamp.*_cal"),
    Device("EmotiBit", ("emotibit_?timestamp", "p[gir]"), "p[gir]", "emotibit_?timestamp"),
    Device("NeuroKit2 table", ("ppg_raw", "ppg_clean"), "ppg_raw"),
)

_STATED_RATE = re.compile(
    r"(?:(?<![a-z])(?:fs|srate|fps|sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?))|^\W*(?:rate|frequency))"
    r"[ _]*(?:[(\[]?(k?)hz[)\]]?)?[\s:=\"]+(\d+(?:[.,]\d+)?) *(k(?=hz)|(?!\w)(?! *[mu]?s\b)|(?=hz|[sf]ps))",
    re.IGNORECASE,
)


def recognise(table: Table) -> tuple[Table, Device]:
    """The table, named as its header says, and the device that wrote it."""
    if found := _empatica(table) or _opensignals(table):
        return found
    names = [normalise_name(name) for name in table.layout.names]
    unknown = Device(table.kind)
    device = next((device for device in DEVICES if _wrote(device, table, names)), unknown)
    return table, replace(device, rate=_stated_rate(table.layout.preamble))


def _wrote(device: Device, table: Table, names: list[str]) -> bool:
    if not all(any(re.fullmatch(mark, name) for name in names) for mark in device.marks):
        return False
    if device.least_level is None:
        return True
    level = table.head_numbers[names.index(device.marks[0])].median()
    return isinstance(level, float) and level >= device.least_level


def _empatica(table: Table) -> tuple[Table, Device] | None:
    """One column: the start as Unix time or a date, the rate, then the samples."""
    if len(table.head) != 1 or len(table.head[0]) < 2:
        return None
    start, rate, *samples = table.head_numbers[0].head(8).cast(pl.Float64).fill_null(0)
    dated = re.match(r"\d+[-/.]\d+[-/.]\d+[ T]\d+:\d\d", str(table.head[0][0])) is not None
    if not (dated or 1e9 < start < 1e13) or not 0 < rate < 1e4 or max(samples, default=0) > 1e8:
        return None
    device = Device("Empatica E4", channels="bvp", polarity="up", rate=rate, header_rows=2)
    return replace(table, layout=replace(table.layout, names=["BVP"])), device


def _opensignals(table: Table) -> tuple[Table, Device] | None:
    """The second line describes each connected device in JSON. Their columns stand side by side."""
    preamble = table.layout.preamble
    if len(preamble) < 2 or "OpenSignals" not in preamble[0]:
        return None
    units = sorted(json.loads(preamble[1].lstrip("# ")).values(), key=lambda unit: unit.get("position", 0))
    names = [name for unit in units for name in unit["column"]]
    sensors = [pair for unit in units for pair in zip(unit["label"], unit["sensor"], strict=False)]
    optical = "|".join(re.escape(normalise_name(label)) for label, sensor in sensors if names_ppg(sensor))
    device = Device("OpenSignals", channels=optical or None, polarity="up", rate=units[0]["sampling rate"])
    return replace(table, layout=replace(table.layout, names=names[: len(table.head)])), device


def _stated_rate(preamble: list[str]) -> float | None:
    """The sampling rate, if the lines above the table give exactly one."""
    rates = {
        float(number.replace(",", ".")) * (1000 if before or after else 1)
        for line in preamble
        if not names_other_sensor(line)
        for before, number, after in _STATED_RATE.findall(line)
    }
    return rates.pop() if len(rates) == 1 else None
