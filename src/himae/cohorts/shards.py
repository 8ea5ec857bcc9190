"""Cutting one batch of a manifest's entries into one shard of a window store."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from himae import __version__
from himae.cohorts.manifest import Entry
from himae.cohorts.store import SAMPLE
from himae.cohorts.times import TimeError
from himae.errors import InputError
from himae.models.polarity import vote_for
from himae.observer import Outcome
from himae.output import atomic, write_table, write_text
from himae.readers.sources import BLOCK, open_source
from himae.signal.conditioning import Conditioning

SUFFIXES = ("f16", "parquet", "digests", "json")
"""A shard's files: its windows, their rows, the digests of the raw signal, and a receipt, written last."""
FIRST_COLUMNS = {"recording": pl.String, "person_id": pl.String, "start_s": pl.Float64}


@dataclass(frozen=True)
class Shard:
    """A shard's name, and how each of its inputs was read."""

    name: str
    outcomes: list[Outcome]
    clocks: list[dict[str, Any]]
    """For each ECG that was aligned: `recording`, `ecg`, `offset_s`, `drift_ppm`, `matched` and `steps`."""

    @classmethod
    def read(cls, folder: Path, name: str) -> "Shard | None":
        """Read a shard's receipt, if it has one that is whole."""
        try:
            receipt = json.loads((folder / f"{name}.json").read_bytes())
            clocks = [clock for fields in receipt for clock in fields.pop("clocks", ())]
            return cls(name, [Outcome(**fields) for fields in receipt], clocks)
        except (OSError, ValueError, TypeError, AttributeError):
            return None

    def __len__(self) -> int:
        return sum(outcome.windows.get("ok", 0) for outcome in self.outcomes)

    @property
    def recordings(self) -> set[str]:
        """The names of the inputs that gave it windows."""
        return {outcome.name for outcome in self.outcomes if outcome.windows.get("ok")}

    def files(self, folder: Path) -> list[Path]:
        """List its files, in the order of `SUFFIXES`."""
        return [folder / f"{self.name}.{suffix}" for suffix in SUFFIXES]


def write_shard(
    entries: list[Entry], folder: Path, conditioning: Conditioning, hop: float | None
) -> tuple[Shard, list[Outcome]]:
    """Cut the entries, unless an earlier run left the same shard. An input that fails is left out."""
    name = f"shard-{_digest(entries, conditioning, hop)}"
    earlier = Shard.read(folder, name)
    if earlier is not None and _is_complete(earlier, folder, conditioning):
        return earlier, earlier.outcomes

    windows_file, rows_file, digests_file, receipt_file = Shard(name, [], []).files(folder)
    rows, digests, receipt = [pl.DataFrame(schema=FIRST_COLUMNS)], [], []
    with atomic(windows_file) as scratch, scratch.open("wb") as file:
        for entry in entries:
            before = file.tell()
            try:
                kept, fingerprints, line = _append(entry, file, conditioning, hop)
                rows.append(kept)
                digests.append(fingerprints)
            except TimeError as error:
                raise TimeError(f"{entry.input.name}: {error}.") from error
            except InputError as error:
                file.truncate(file.seek(before))
                line = asdict(Outcome(entry.input.name, error=str(error)))
            receipt.append(line)
    write_table(pl.concat(rows, how="diagonal_relaxed"), rows_file)
    with atomic(digests_file) as scratch:
        pl.concat(digests or [pl.DataFrame()]).write_parquet(scratch)
    write_text(json.dumps(receipt), receipt_file)
    shard = Shard.read(folder, name)
    assert shard is not None
    return shard, shard.outcomes


def _is_complete(shard: Shard, folder: Path, conditioning: Conditioning) -> bool:
    files = shard.files(folder)
    if any(outcome.error for outcome in shard.outcomes) or not all(file.exists() for file in files):
        return False
    return files[0].stat().st_size == len(shard) * conditioning.length * SAMPLE.itemsize


def _append(
    entry: Entry, file: BinaryIO, conditioning: Conditioning, hop: float | None
) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, Any]]:
    """Write an entry's usable windows. Return their rows, its fingerprints and its line of the receipt."""
    source = open_source(entry.input, conditioning, hop, vote_for(None))
    annotations = entry.annotate(source)
    kept, statuses = [], []
    for rows, windows in replace(source, rows=annotations.windows(hop)).blocks():
        file.write(windows.signal[windows.ok].astype(SAMPLE).tobytes())
        kept.append(rows.filter(windows.ok))
        statuses.append(windows.status)
    name = entry.input.name
    clocks = [
        {"recording": name, "ecg": ecg, **found.figures} for ecg, found in annotations.alignments.items()
    ]
    line = asdict(source.outcome(statuses)) | {"clocks": clocks}
    return pl.concat(kept).with_columns(recording=pl.lit(name)), annotations.fingerprints, line


def _digest(entries: list[Entry], conditioning: Conditioning, hop: float | None) -> str:
    """Name a shard after everything that goes into it."""
    digest = hashlib.sha256(repr((__version__, conditioning, hop)).encode())
    for entry in entries:
        given = entry.input
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, entry.files)]
        rows = [] if entry.intervals is None else entry.intervals.to_dicts()
        about = (given.path, given.name, given.options, given.keys, given.person_id)
        digest.update(repr((about, stamps, rows, entry.measurements, entry.shared)).encode())
        if given.precut is not None:
            digest.update(given.precut.rows.write_csv().encode())
            count = len(given.precut.rows)
            for first in range(0, count, BLOCK):
                digest.update(given.precut.take(np.arange(first, min(first + BLOCK, count))).tobytes())
    return digest.hexdigest()[:16]
