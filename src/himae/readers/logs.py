"""Text files that are no plain table: packets, a line of samples with markers, or a table and its sidecar."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers.channels import SeveralChannelsError, choose_channel
from himae.readers.devices import Device
from himae.readers.names import says_ppg
from himae.readers.options import BEST, ReadOptions
from himae.readers.tables.files import damaged, open_plain, plain_chunks, reading
from himae.readers.tables.table import Table
from himae.readers.tables.text import open_text, text_blocks
from himae.readers.tabular import from_device_table
from himae.signal.clock import agrees
from himae.signal.recording import Recording

_SIEMENS_RATES = (50.0, 200.0, 400.0)
_SIEMENS_MARKERS = 5000  # from here on, a number is no sample
_EMOTIBIT_TAGS = ["PG", "PI", "PR"]  # green, infrared and red
_BIDS_NAME = re.compile(r"(.+_)?physio\.tsv(\.gz)?", re.IGNORECASE)
_BIDS_DEPTH = 4  # the dataset, the subject, the session and the kind of data


def read_siemens(path: Path, options: ReadOptions) -> Recording:
    """Read the pulse log of a Siemens MRI scanner.

    After four settings come the samples, up to 5003. Among them are triggers (5000, 6000) and notes (from
    5002 to 6002). A note may state the rate. Otherwise the times in the footer tell which rate it is.
    """
    choose_channel(["PULS"], options.channel)
    content = b"".join(plain_chunks(path))
    stated = re.search(rb"PULS_SAMPLES_PER_SECOND = (\d{1,5})\b", content[:1024])
    content = re.sub(rb"(?s)\b5002\b.{0,4096}?\b6002\b", b" ", content)
    body, *footer = re.split(rb"\b5003\b", content, maxsplit=1)
    with reading("Siemens pulse log"):
        values = np.loadtxt([body.replace(b"\r", b" ").replace(b"\n", b" ")], dtype=np.int64, ndmin=1)
    samples = values[4:][values[4:] < _SIEMENS_MARKERS]

    rate = float(stated[1]) if stated else None
    if rate is None and options.rate is None:
        rate = _rate_by_footer(len(samples), b"".join(footer))
    return options.recording(samples, rate, channel="PULS", source="Siemens MRI log")


def _rate_by_footer(length: int, footer: bytes) -> float | None:
    """Find the scanners' rate that fits the start and the stop, which are in ms since midnight."""
    times = re.search(rb"LogStartMDHTime:\s*(\d{1,9})\s+LogStopMDHTime:\s*(\d{1,9})", footer)
    if not times:
        return None
    seconds = (int(times[2]) - int(times[1])) % 86_400_000 / 1000
    return next((rate for rate in _SIEMENS_RATES if agrees(length, rate * seconds)), None)


def read_emotibit(path: Path, options: ReadOptions) -> Recording:
    """Read the packets of an EmotiBit: a time in ms, a number, a length, a tag, two more, and the samples."""
    if options.channel == BEST:
        raise SeveralChannelsError(_EMOTIBIT_TAGS)
    tag = _EMOTIBIT_TAGS[choose_channel(_EMOTIBIT_TAGS, options.channel or "PG")]
    pattern = re.compile(rb"^(\d{1,15}),\d+,(\d{1,4}),%s,\d+,\d+,([\d.,]+)\r?$" % tag.encode(), re.MULTILINE)
    packets = [
        (int(stamp), values.decode())
        for block in text_blocks(partial(open_plain, path))
        for stamp, length, values in pattern.findall(block)
        if values.count(b",") + 1 == int(length)
    ]
    if not packets:
        raise InputError(f"holds no EmotiBit packets tagged {tag}: choose PG, PI or PR with `channel=`")
    frame = pl.DataFrame(packets, schema=["time (ms)", tag], orient="row")
    frame = frame.with_columns(pl.col(tag).str.split(",")).explode(tag, empty_as_null=False)
    columns = frame.cast({tag: pl.Float64}, strict=False).get_columns()
    device = Device("EmotiBit", channels=tag.lower(), start=_emotibit_time(path, packets[0][0]))
    return from_device_table(Table.of("text", columns), device, replace(options, channel=None, time=None))


def _emotibit_time(path: Path, stamp: int) -> datetime | None:
    """Date a stamp by the first packet that holds the local time of the computer that began the recording."""
    first_block = next(text_blocks(partial(open_plain, path)))
    found = re.search(rb"^(\d{1,15}),\d+,1,(?:RB|TL),\d+,\d+,([\d_-]+)", first_block, re.MULTILINE)
    if found:
        with suppress(ValueError, OverflowError):
            moment = datetime.strptime(found[2].decode(), "%Y-%m-%d_%H-%M-%S-%f")
            return moment + timedelta(milliseconds=stamp - int(found[1]))
    return None


def read_bids(path: Path, options: ReadOptions) -> Recording:
    """Read a physiological recording in BIDS, whose names and rate are in JSON sidecars."""
    facts: dict[str, Any] = {}
    for sidecar in bids_sidecars(path):
        with reading(f"JSON, in {sidecar.name}"):
            facts |= dict(json.loads(sidecar.read_bytes()))
    names, rate = facts.get("Columns"), facts.get("SamplingFrequency")
    if not isinstance(names, list) or not isinstance(rate, int | float):
        raise InputError("its JSON sidecar must list the Columns and give SamplingFrequency as a number")
    table = open_text(partial(open_plain, path))
    if len(names) < len(table.head):
        raise damaged("BIDS", f"it has {len(table.head)} columns, and its sidecar names {len(names)}")
    names = [str(name) for name in names]
    channels = None if any(map(says_ppg, names)) else "cardiac|pulse"
    return from_device_table(table.named(names), Device("BIDS", channels=channels, rate=rate), options)


def bids_sidecars(path: Path) -> list[Path]:
    """Find the sidecars of a BIDS recording, most general first: one may serve a whole dataset."""
    if not _BIDS_NAME.fullmatch(path.name):
        return []
    entities = set(path.name.split("_")[:-1])
    folders = list(path.absolute().parents)[:_BIDS_DEPTH]
    subject = next((i for i, folder in enumerate(folders) if folder.name.startswith("sub-")), -1)
    sidecars = []
    for folder in reversed(folders[: subject + 2]):
        found = [
            file for file in folder.glob("*physio.json") if entities.issuperset(file.name.split("_")[:-1])
        ]
        sidecars += sorted(found, key=lambda file: len(file.name))
    return sidecars
