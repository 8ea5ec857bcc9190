"""Cutting a corpus or cohort into a window store."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from himae.batch import run_batches
from himae.cohorts.alignment import Alignment
from himae.cohorts.identity import check_people, refuse_copies, shared_signal
from himae.cohorts.manifest import Entry, read_entries
from himae.cohorts.shards import SUFFIXES, Shard, write_shard
from himae.cohorts.store import INDEX, Store
from himae.errors import InputError, UsageError
from himae.observer import QUIET, Observer
from himae.output import Kind, claim, json_with, table_with, write_table
from himae.readers.options import ReadOptions
from himae.signal.conditioning import Conditioning

Data = Any
"""A store, a manifest as a file or a table, an HDF5 file of windows, or arrays `(windows, labels, ids)`."""

SHORTEST_HOP_S = 0.1
CLOCKS = "clocks.csv"
MOST_CLOCKS_NOTED = 20
_IS_INDEX = json_with("format_version", "conditioning", "shards")
_SHARD_FILES = {
    f"{dot}shard-{'[0-9a-f]' * 16}.{ending}": Kind("a shard", lambda path: True)
    for dot, ending in [*(("", suffix) for suffix in SUFFIXES), (".", "*.partial.*")]
}


def prepare(
    data: Data,
    output: str | PathLike[str],
    *,
    window: float | None = None,
    conditioning: Conditioning | None = None,
    hop: float | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
    observer: Observer = QUIET,
    **reading: Any,
) -> Store:
    """Cut recordings into a store of conditioned windows, leaving out those that are gaps, flat or clipped.

    The same call again resumes a killed run, retries inputs that failed, and redoes only what changed.

    Parameters
    ----------
    data
        A manifest, as a file or a pandas or polars table; an HDF5 file of windows; the authors' pretraining
        index; or arrays, as `(windows, labels, ids)` or a dict.
    output
        The store's folder.
    window
        Seconds in a window, from 1 to 60. By default 10.
    conditioning
        That of the model which will read the store, if it is not the usual one.
    hop
        Seconds between the starts of windows. By default they lie end to end.
    workers
        The number of processes. By default one for each core.
    cluster
        The address of a Dask scheduler, to run there.
    overwrite
        Replace a store of other data or settings, or one that holds recordings which can no longer be read.
    observer
        Hears of progress, of each input, and of the clock of each ECG.
    **reading
        The options of `himae.read`, for the rows that leave them open.

    Returns
    -------
    Store
        The store, which `pretrain`, `train` and `study` take, as they do its folder.

    Raises
    ------
    InputError
        If the manifest is faulty, one recording is listed under two people, or no window is usable.
    UsageError
        If an option cannot work, or an earlier store would be lost.

    Examples
    --------
    >>> store = himae.prepare("manifest.csv", "store", hop=2)
    >>> store.rows().columns[:3]
    ['recording', 'person_id', 'start_s']
    """
    conditioning = (conditioning or Conditioning()).with_duration(window)
    labels = reading.pop("labels", None)
    if hop is not None and not SHORTEST_HOP_S <= hop < float("inf"):
        raise UsageError(f"`hop=` must be at least {SHORTEST_HOP_S:g} s, not {hop:g}.")
    if is_store(data):
        raise UsageError("The data is a window store already: pass it to pretrain, train or study.")
    entries = read_entries(data, ReadOptions(**reading), observer, labels)
    folder = Path(output).resolve()
    job = {"data": _name_of(data), "hop": hop}

    at_stake = _recordings_to_keep(folder, job, conditioning, entries)
    contents = _SHARD_FILES | {
        INDEX: Kind("a window store of other data or settings", _IS_INDEX, precious=at_stake is None),
        CLOCKS: Kind("a table of clocks", table_with("recording", "ecg", "offset_s")),
    }
    claimed = claim(folder, contents, overwrite, inputs=[data] if isinstance(data, str | PathLike) else [])
    at_stake = set() if overwrite or at_stake is None else at_stake
    _refuse_loss(folder, {name for name in at_stake if not _exists(entries[0].folder / name)})

    write = partial(write_shard, folder=folder, conditioning=conditioning, hop=hop)
    running = {"workers": workers, "cluster": cluster, "observer": observer, "task": "Cutting windows"}
    shards = list(run_batches(write, entries, **running))
    cut = {name for shard in shards for name in shard.recordings}
    _refuse_loss(folder, (at_stake & {entry.input.name for entry in entries}) - cut)
    store = Store(folder, conditioning, {shard.name: len(shard) for shard in shards if len(shard)}, job)
    _check(store, shards)

    store.save()
    _report_clocks([clock for shard in shards for clock in shard.clocks], folder, observer)
    claimed.remove_stale(keep=[file for shard in shards for file in shard.files(folder)])
    return store


@contextmanager
def open_data(
    data: Data,
    conditioning: Conditioning | None,
    window: float | None,
    observer: Observer,
    labels: str | Sequence[str] | None = None,
    **reading: Any,
) -> Iterator[Store]:
    """Yield a store as it is, and anything else through a temporary one.

    `conditioning` is what a model expects, if there is one. `window` asks for another length in seconds.
    `labels` names arrays that have no names.
    """
    if not is_store(data):
        with TemporaryDirectory(prefix="himae-") as scratch:
            settings = {"window": window, "conditioning": conditioning, "observer": observer}
            with closing(prepare(data, scratch, labels=labels, **settings, **reading)) as store:
                yield store
        return

    store = data if isinstance(data, Store) else Store.open(data)
    for name, value in reading.items():
        if value is not None and name not in ("workers", "cluster"):
            raise UsageError(f"{store.folder} is already cut: give the {name} to himae prepare instead.")
    wanted = (conditioning or store.conditioning).with_duration(window or store.conditioning.seconds)
    if wanted != store.conditioning:
        raise InputError(
            f"{store.folder} holds {store.conditioning}, not {wanted}: pass the manifest instead."
        )
    if not store.has_fingerprints:
        observer.note(
            f"{store.folder} has no digests of its recordings, so it cannot be checked against what a model "
            "learnt from other data. Run himae prepare again to add them."
        )
    with closing(store):
        yield store


def is_store(data: Data) -> bool:
    """Tell a window store, or its folder, from other data."""
    return isinstance(data, Store) or (isinstance(data, str | PathLike) and (Path(data) / INDEX).exists())


def _exists(path: Path) -> bool:
    """Say whether a recording is there. A WFDB record may go by its header's name without the suffix."""
    return path.exists() or Path(f"{path}.hea").exists()


def _name_of(data: Data) -> str | None:
    """Tell one manifest from another without keeping its path. Data in memory has no name."""
    if not isinstance(data, str | PathLike):
        return None
    file = Path(data) / "manifest.csv" if Path(data).is_dir() else Path(data)
    return hashlib.sha256(bytes(file.resolve())).hexdigest()[:16]


def _recordings_to_keep(
    folder: Path, job: dict[str, Any], conditioning: Conditioning, entries: list[Entry]
) -> set[str] | None:
    """Name the recordings that an earlier run of this job stored. Return None for another job's store."""
    if not (folder / INDEX).exists():
        return set()
    try:
        index = json.loads((folder / INDEX).read_bytes())
        same_windows = Conditioning(**index["conditioning"]) == conditioning
        shards = [Shard.read(folder, name) for name in index["shards"]]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    stored = {name for shard in shards if shard for name in shard.recordings}
    listed = {entry.input.name for entry in entries if entry.input.path}
    earlier = index.get("job")
    if not same_windows or earlier not in (None, job):
        return None
    if earlier is None or job["data"] is None:  # nothing says where it came from, except its recordings
        return stored if stored and stored <= listed else None
    return stored if not stored or stored & listed else None


def _refuse_loss(folder: Path, lost: set[str]) -> None:
    if lost:
        more = f" and {len(lost) - 1:,} more recordings" if len(lost) > 1 else ""
        raise UsageError(
            f"The store {folder} holds windows of {min(lost)}{more}, which can no longer be read, and they "
            "would be lost. Restore the files, or drop their windows with `overwrite=True`."
        )


def _check(store: Store, shards: list[Shard]) -> None:
    """Refuse a store that is empty, or that would leak across any split."""
    if not len(store):
        failures = [f"{one.name}: {one.error}" for shard in shards for one in shard.outcomes if one.error]
        cause = failures[-1] if failures else "every window was flat, clipped or in a gap"
        remedy = " For shorter windows, give `window=`." if "a window needs" in cause else ""
        raise InputError(f"The data gave no usable window ({cause}).{remedy}")
    check_people(
        pl.concat([store.shard_rows(name, ["person_id"]).unique() for name in store.shards]).to_series()
    )
    refuse_copies(shared_signal(store.fingerprints()))


def _report_clocks(clocks: list[dict[str, Any]], folder: Path, observer: Observer) -> None:
    if not clocks:
        return
    write_table(pl.DataFrame(clocks), folder / CLOCKS)
    for clock in clocks[:MOST_CLOCKS_NOTED]:
        found = Alignment(clock["offset_s"], clock["drift_ppm"], clock["matched"], clock["steps"])
        observer.note(f"{clock['recording']} against {clock['ecg']}: {found}.")
    if len(clocks) > MOST_CLOCKS_NOTED:
        observer.note(f"All {len(clocks):,} ECGs' clocks are in {CLOCKS}, in a store from himae prepare.")
