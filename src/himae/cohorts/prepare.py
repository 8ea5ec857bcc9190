"""Cutting a corpus or cohort into a window store."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from himae import __version__
from himae.cohorts.labels import EVENTS
from himae.cohorts.manifest import Entry, read_entries
from himae.cohorts.store import INDEX, SAMPLE, Store
from himae.errors import InputError, UsageError
from himae.observer import QUIET, Observer, Outcome
from himae.output import atomic, write_table, write_text
from himae.parallel import batches, map_batches
from himae.signal.conditioning import Conditioning
from himae.signal.recording import Polarity

Data = Store | str | PathLike[str]


def prepare(
    data: str | PathLike[str],
    output: str | PathLike[str],
    *,
    window: float | None = None,
    conditioning: Conditioning | None = None,
    hop: float | None = None,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
) -> Store:
    """Store the windows that pass the hard rules, one every `hop` seconds (by default, end to end).

    A shard is named after everything that went into it, so a second run keeps those that are already right.
    """
    conditioning, folder = (conditioning or Conditioning()).with_duration(window), Path(output).resolve()
    if hop is not None and not hop >= 0.1:
        raise UsageError(f"The hop must be at least 0.1 s, not {hop:g}.")
    if (Path(data) / INDEX).exists():
        raise UsageError(f"{data} is a window store already: pass it to pretrain, train or study.")
    entries = read_entries(Path(data), rate=rate, channel=channel, polarity=polarity)
    groups = batches(entries, [entry.input.size for entry in entries])
    write = partial(_write_shard, folder=folder, conditioning=conditioning, hop=hop)
    shards: dict[str, int] = {}
    done, failure = 0, "every window was flat, clipped or in a gap"
    observer.progress("Cutting windows", done, len(entries))
    may_crash_reader = any(entry.input.may_crash_reader for entry in entries)
    for name, outcomes in map_batches(write, groups, workers, cluster, may_crash_reader, Entry.mark_crashed):
        shards[name] = sum(outcome.windows.get("ok", 0) for outcome in outcomes)
        for outcome in outcomes:
            failure = f"{outcome.name}: {outcome.error}" if outcome.error else failure
            observer.finished(outcome)
        observer.progress("Cutting windows", done := done + len(outcomes), len(entries))
    store = Store(folder, conditioning, {name: count for name, count in shards.items() if count})
    if not len(store):
        remedy = " For shorter windows, use --window." if "a window needs" in failure else ""
        raise InputError(f"{data} gave no usable window ({failure}).{remedy}")
    store.save()
    for file in [*folder.glob(f"shard-{'[0-9a-f]' * 16}.*"), *folder.glob(".shard-*.partial.*")]:
        if file.stem not in shards:
            file.unlink()
    return store


@contextmanager
def open_data(
    data: Data, conditioning: Conditioning | None, window: float | None, observer: Observer, **reading: object
) -> Iterator[Store]:
    """A store as it is; anything else through a temporary one.

    `conditioning` is what a model expects, if there is one; `window` asks for another length in seconds.
    """
    if isinstance(data, Store) or (Path(data) / INDEX).exists():
        store = data if isinstance(data, Store) else Store.open(Path(data))
        if given := [name for name in ("rate", "channel", "polarity") if reading.get(name) is not None]:
            raise UsageError(f"{store.folder} is already cut: give the {given[0]} to himae prepare instead.")
        wanted = (conditioning or store.conditioning).with_duration(window or store.conditioning.seconds)
        if wanted != store.conditioning:
            raise InputError(
                f"{store.folder} holds {store.conditioning}, not {wanted}: pass the manifest instead."
            )
        yield store
        return
    with TemporaryDirectory(prefix="himae-") as scratch:
        yield prepare(data, scratch, window=window, conditioning=conditioning, observer=observer, **reading)  # type: ignore[arg-type]


def _write_shard(
    entries: Sequence[Entry], folder: Path, conditioning: Conditioning, hop: float | None
) -> tuple[str, list[Outcome]]:
    name = f"shard-{_fingerprint(entries, conditioning, hop)}"
    signal, table, receipt = (folder / f"{name}.{end}" for end in ("f16", "parquet", "json"))
    if receipt.exists() and signal.exists() and table.exists():
        outcomes = [Outcome(**fields) for fields in json.loads(receipt.read_bytes())]
        size = (
            sum(outcome.windows.get("ok", 0) for outcome in outcomes) * conditioning.length * SAMPLE.itemsize
        )
        if signal.stat().st_size == size and not any(outcome.error for outcome in outcomes):
            return name, outcomes

    rows, outcomes = [pl.DataFrame(schema={"recording": str, "person_id": str, "start_s": float})], []
    with atomic(signal) as scratch, scratch.open("wb") as file:
        for entry in entries:
            before = file.tell()
            try:
                kept, outcome = _append(entry, file, conditioning, hop)
                rows.append(kept)
            except InputError as error:
                file.truncate(file.seek(before))
                outcome = Outcome(entry.input.name, error=str(error))
            outcomes.append(outcome)
    write_table(pl.concat(rows, how="diagonal_relaxed"), table)
    write_text(json.dumps([asdict(outcome) for outcome in outcomes]), receipt)
    return name, outcomes


def _append(
    entry: Entry, file: BinaryIO, conditioning: Conditioning, hop: float | None
) -> tuple[pl.DataFrame, Outcome]:
    source = entry.open(conditioning, hop)
    kept, statuses = [], []
    for rows, windows in source.blocks():
        file.write(windows.signal[windows.ok].astype(SAMPLE).tobytes())
        kept.append(rows.filter(windows.ok))
        statuses.append(windows.status)
    return pl.concat(kept).with_columns(recording=pl.lit(entry.input.name)), source.outcome(statuses)


def _fingerprint(entries: Sequence[Entry], conditioning: Conditioning, hop: float | None) -> str:
    digest = hashlib.sha256(repr((__version__, conditioning, hop)).encode())
    for entry in entries:
        rows = [] if entry.intervals is None else entry.intervals.to_dicts()
        cells = {str(cell) for row in rows for name, cell in row.items() if name.endswith(EVENTS)}
        events = [entry.folder / cell for cell in sorted(cells) if len(cell) < 256]
        stats = [file.stat() for file in (*entry.input.files, *events) if file.is_file()]
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
        digest.update(repr((entry.input, rows, entry.measurements, stamps)).encode())
    return digest.hexdigest()[:16]
