"""The window store: conditioned windows in shards, each with a table of its rows.

`store.json` lists the shards and is written last, so a folder without it is unfinished.
"""

import hashlib
import json
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import cached_property
from io import FileIO
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.fingerprints import WHOLE, fingerprint_stored
from himae.cohorts.identity import OWNER
from himae.errors import InputError
from himae.output import write_text
from himae.signal.conditioning import Conditioning

FORMAT_VERSION = 1
INDEX = "store.json"
SAMPLE = np.dtype("<f2")
BATCHES_AHEAD = 2
OPEN_FILES = os.sysconf("SC_OPEN_MAX") if os.name == "posix" else 2048
OPEN_SHARE = 0.25  # of the files that a process may have open, since a study holds two stores


@dataclass(frozen=True)
class Store:
    """Conditioned windows on disk, as `prepare` leaves them. `store[indices]` reads some.

    Attributes
    ----------
    folder : Path
        Where it is.
    conditioning : Conditioning
        The length, rate and band of its windows.
    shards : dict
        Each shard's name and number of windows.
    job : dict
        What `prepare` was asked to cut, so that a second run can tell its own store from another.
    """

    folder: Path
    conditioning: Conditioning
    shards: dict[str, int] = field(repr=False)
    job: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a finished store.

        Parameters
        ----------
        folder
            The output of `prepare`.

        Returns
        -------
        Store
            The store, of which nothing is read yet.

        Raises
        ------
        InputError
            If it is unfinished or damaged.
        """
        folder = Path(folder)
        try:
            index = json.loads((folder / INDEX).read_bytes())
            if index["format_version"] != FORMAT_VERSION:
                raise InputError(f"its format version is {index['format_version']}, for a newer himae")
            conditioning = Conditioning(**index["conditioning"])
            store = cls(folder, conditioning, dict(index["shards"]), dict(index.get("job", {})))
            for name, count in store.shards.items():
                whole = (folder / f"{name}.f16").stat().st_size == count * store._window_bytes
                if not whole or not (folder / f"{name}.parquet").exists():
                    raise InputError(f"{name} is incomplete")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot open the store {folder}: {error}. Run himae prepare again.") from error
        return store

    def save(self) -> None:
        """Write the index, which marks the store as finished."""
        index = {
            "format_version": FORMAT_VERSION,
            "conditioning": asdict(self.conditioning),
            "job": self.job,
            "shards": self.shards,
        }
        write_text(json.dumps(index, indent=1), self.folder / INDEX)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, indices: NDArray[np.integer]) -> NDArray[np.float32]:
        indices = np.asarray(indices, np.int64)
        windows = np.empty((len(indices), self.conditioning.length), SAMPLE)
        if not len(indices):
            return windows.astype(np.float32)
        if indices.min() < 0 or indices.max() >= len(self):
            raise IndexError(f"The store has the windows 0 to {len(self) - 1}.")
        shards = np.searchsorted(self._bounds, indices, side="right") - 1
        offsets = ((indices - self._bounds[shards]) * self._window_bytes).tolist()
        # Windows that follow one another in a shard are read at once.
        breaks = np.flatnonzero((np.diff(indices) != 1) | (np.diff(shards) != 0)) + 1
        for first, end in pairwise([0, *breaks.tolist(), len(indices)]):
            self._files.read(shards.item(first), offsets[first], windows[first:end])
        return windows.astype(np.float32)

    def batches(self, indices: Iterable[NDArray[np.integer]]) -> Iterator[NDArray[np.float32]]:
        """Read one batch of windows after another, a little ahead of their use, on another thread.

        Parameters
        ----------
        indices
            The window indices of each batch.

        Yields
        ------
        numpy.ndarray
            (N, length) windows.
        """
        with ThreadPoolExecutor(1) as reader:
            pending: deque[Future[NDArray[np.float32]]] = deque()
            for batch in indices:
                pending.append(reader.submit(self.__getitem__, batch))
                if len(pending) > BATCHES_AHEAD:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def rows(self) -> pl.DataFrame:
        """Describe the windows.

        Returns
        -------
        polars.DataFrame
            A row for each: `recording`, `person_id`, `start_s`, then labels and covariates.
        """
        return pl.concat(map(self.shard_rows, self.shards), how="diagonal_relaxed")

    def shard_rows(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        """Read one shard's rows, with those of `columns` that it has."""
        rows = pl.scan_parquet(self.folder / f"{name}.parquet", glob=False, hive_partitioning=False)
        return rows.select(
            pl.selectors.by_name(columns, require_all=False) if columns else pl.all()
        ).collect()

    def fingerprints(self, indices: NDArray[np.integer] | None = None) -> Iterator[pl.DataFrame]:
        """Yield, shard by shard, the digests of everyone's signal, or of the people of some windows."""
        chosen = None if indices is None else self._owners(np.sort(indices)).implode()
        for number, name in enumerate(self.shards):
            digests = self._shard_fingerprints(number, name)
            yield digests if chosen is None else digests.filter(OWNER.is_in(chosen))

    @property
    def has_fingerprints(self) -> bool:
        """Whether it holds the digests of its raw signal, which version 0.2 did not write."""
        return all((self.folder / f"{name}.digests").exists() for name in self.shards)

    def digest(self) -> str:
        """Give a name that changes whenever an input does, since each shard is named after its inputs."""
        return hashlib.sha256(repr(self.shards).encode()).hexdigest()[:16]

    def close(self) -> None:
        """Close the shards that are open. Reading opens them again."""
        self._files.close()

    def _shard_fingerprints(self, number: int, name: str) -> pl.DataFrame:
        file = self.folder / f"{name}.digests"
        if file.exists():
            return pl.read_parquet(file, glob=False, hive_partitioning=False)
        # The conditioned windows can still be compared with each other, and with a store that is cut alike.
        rows, rate = self.shard_rows(name, ["recording", "person_id", "start_s"]), self.conditioning.rate
        digests = fingerprint_stored(lambda at: self[self._bounds[number] + at], rows, rate)
        in_recording = (pl.col("start_s") * rate).round() + pl.col("position") % WHOLE
        return digests.with_columns(position=in_recording.cast(pl.UInt32, strict=False)).drop("start_s")

    def _owners(self, rising: NDArray[np.integer]) -> pl.Series:
        """List the people whose windows these are."""
        by_shard = np.split(rising, np.searchsorted(rising, self._bounds[1:-1]))
        owners = [
            self.shard_rows(name, ["recording", "person_id"])[indices - first].select(OWNER.unique())
            for name, first, indices in zip(self.shards, self._bounds, by_shard, strict=False)
        ]
        return pl.concat(owners).to_series().unique()

    @cached_property
    def _window_bytes(self) -> int:
        return self.conditioning.length * SAMPLE.itemsize

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        return np.cumsum([0, *self.shards.values()])

    @cached_property
    def _files(self) -> "_ShardFiles":
        return _ShardFiles([str(self.folder / f"{name}.f16") for name in self.shards])


class _ShardFiles:
    """Reads from shards, and keeps as many open as the process can spare.

    They are read and not mapped, so that resident memory stays flat however large the store is.
    """

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._open: dict[int, FileIO] = {}
        self._process = os.getpid()
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self._open)

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return type(self), (self._paths,)

    def read(self, shard: int, offset: int, windows: NDArray) -> None:
        """Fill `windows` with a shard's bytes from `offset` on."""
        if self._process != os.getpid():  # after a fork, the files' positions are shared with the parent
            self._process = os.getpid()
            self._lock = threading.Lock()
            self.close()
        with self._lock:
            if shard not in self._open:
                if len(self._open) >= OPEN_SHARE * OPEN_FILES:
                    self._open.popitem()[1].close()
                self._open[shard] = FileIO(self._paths[shard])
            file = self._open[shard]
            file.seek(offset)
            if file.readinto(windows.data) != windows.nbytes:
                raise InputError(f"{self._paths[shard]} was cut short while in use. Run himae prepare again.")

    def close(self) -> None:
        """Close every file."""
        with self._lock:
            _close_all(self._open)


def _close_all(files: dict[int, FileIO]) -> None:
    while files:
        files.popitem()[1].close()
