"""The window store: conditioned windows in memory-mapped shards, each with a table of its rows.

`store.json` lists the shards and is written last, so a folder without it is unfinished.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.output import write_text
from himae.signal.conditioning import Conditioning

FORMAT_VERSION = 1
INDEX = "store.json"
SAMPLE = np.dtype("<f2")


@dataclass(frozen=True)
class Store:
    folder: Path
    conditioning: Conditioning
    shards: dict[str, int]
    """Each shard's name and number of windows. Its files are NAME.f16 and NAME.parquet."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            index = json.loads((folder / INDEX).read_bytes())
            if index["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"its format version is {index['format_version']}, which needs a newer himae"
                )
            store = cls(folder, Conditioning(**index["conditioning"]), dict(index["shards"]))
            for name, count in store.shards.items():
                size = count * store.conditioning.length * SAMPLE.itemsize
                if (folder / f"{name}.f16").stat().st_size != size or not (
                    folder / f"{name}.parquet"
                ).exists():
                    raise InputError(f"{name} is incomplete")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot open the store {folder}: {error}. Run himae prepare again.") from error
        return store

    def save(self) -> None:
        index = {
            "format_version": FORMAT_VERSION,
            "conditioning": asdict(self.conditioning),
            "shards": self.shards,
        }
        write_text(json.dumps(index, indent=1), self.folder / INDEX)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, indices: NDArray[np.integer]) -> NDArray[np.float32]:
        """(N, L) windows. Shards are mapped for this call alone, so resident memory stays flat."""
        windows = np.empty((len(indices), self.conditioning.length), np.float32)
        shard_of, names = np.searchsorted(self._bounds, indices, side="right") - 1, list(self.shards)
        for shard in np.unique(shard_of):
            mapped = np.memmap(self.folder / f"{names[shard]}.f16", SAMPLE, "r").reshape(-1, windows.shape[1])
            here = shard_of == shard
            windows[here] = mapped[indices[here] - self._bounds[shard]]
        return windows

    def rows(self) -> pl.DataFrame:
        """One row for each window: `recording`, `person_id`, `start_s`, then labels and covariates."""
        return pl.concat(map(self.shard_rows, self.shards), how="diagonal_relaxed")

    def shard_rows(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        return pl.read_parquet(self.folder / f"{name}.parquet", columns=columns, glob=False)

    def digest(self) -> str:
        """Changes whenever an input does, since each shard is named after its inputs."""
        return hashlib.sha256(repr(self.shards).encode()).hexdigest()[:16]

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        return np.cumsum([0, *self.shards.values()])
