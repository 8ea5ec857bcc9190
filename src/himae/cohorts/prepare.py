"""Cutting a corpus or cohort into a window store."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from himae.batch import run_batches
from himae.cohorts.ecg.alignment import Alignment
from himae.cohorts.identity import check_people, refuse_copies, shared_signal
from himae.cohorts.manifest import read_entries
from himae.cohorts.replacing import describe_job, missing_recordings, recordings_to_keep, refuse_loss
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
    labels: str | Sequence[str] | None = None,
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
    labels
        The names of labels that come as an array. By default `labels`.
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
    if hop is not None and not SHORTEST_HOP_S <= hop < float("inf"):
        raise UsageError(f"`hop=` must be at least {SHORTEST_HOP_S:g} s, not {hop:g}.")
    if is_store(data):
        raise UsageError("The data is a window store already: pass it to pretrain, train or study.")
    entries = read_entries(data, ReadOptions(**reading), observer, labels)
    folder = Path(output).resolve()
    job = describe_job(data, entries, hop)

    at_stake = recordings_to_keep(folder, job, conditioning, entries)
    contents = _SHARD_FILES | {
        INDEX: Kind("a window store", _IS_INDEX, precious=at_stake is None),
        CLOCKS: Kind("a table of clocks", table_with("recording", "ecg", "offset_s")),
    }
    claimed = claim(folder, contents, overwrite, inputs=[data] if isinstance(data, str | PathLike) else [])
    at_stake = set() if overwrite or at_stake is None else at_stake
    refuse_loss(folder, missing_recordings(at_stake, entries))

    write = partial(write_shard, folder=folder, conditioning=conditioning, hop=hop)
    shards = list(
        run_batches(
            write, entries, workers=workers, cluster=cluster, observer=observer, task="Cutting windows"
        )
    )
    cut = {name for shard in shards for name in shard.recordings}
    refuse_loss(folder, (at_stake & {entry.input.name for entry in entries}) - cut)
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
            store = prepare(
                data,
                scratch,
                window=window,
                conditioning=conditioning,
                observer=observer,
                labels=labels,
                **reading,
            )
            with closing(store):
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
