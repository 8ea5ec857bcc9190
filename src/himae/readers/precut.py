"""HDF5 files of windows that are already cut, in the two layouts of the paper's authors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.readers.tables import normalise_name

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
MOST_WINDOWS, LONGEST_WINDOW = 50_000_000, 240_000
SHARD_DATASET = "normalized_waveform"


@dataclass(frozen=True)
class Precut:
    length: int
    rows: pl.DataFrame
    """One row for each stored window: its participant and labels, where the file has them."""
    take: Callable[[NDArray], NDArray]
    """Rising row numbers to (N, length) samples."""


def read_precut(path: Path, keys: Sequence[str] = ()) -> Precut | None:
    """The windows in `/ppg`, or in the groups `keys` of a pretraining shard. None for any other file."""
    if not (keys or path.suffix.lower() in HDF5_SUFFIXES):
        return None
    with _opened(path) as file:
        if keys:
            return _shard(path, file, keys)
        shape: tuple[int, ...] = getattr(file.get("ppg"), "shape", None) or ()
        identified = "patient_ids" in file
        if len(shape) < 2 or not (identified or len(shape) == 3 or min(shape) > 8 or shape[1] == 1000):
            return None
        if shape[1:-1] not in ((), (1,)):
            raise InputError(f"/ppg has shape {shape}; windows must be stored as [N, L] or [N, 1, L]")
        if shape[0] > MOST_WINDOWS or shape[-1] > LONGEST_WINDOW:
            raise InputError(
                f"/ppg has shape {shape}; the limit is {MOST_WINDOWS:,} windows of {LONGEST_WINDOW:,} samples"
            )
        if identified and file["patient_ids"].size != shape[0]:
            raise InputError(f"/patient_ids must hold one id for each of the {shape[0]} windows")
        columns = [
            _column(name, item)
            for name, item in file.items()
            if getattr(item, "shape", None) in ((shape[0],), (shape[0], 1)) and item.dtype.kind in "biufSO"
        ]
        rows = pl.DataFrame(columns, height=shape[0])

    def take(indices: NDArray) -> NDArray:
        with _opened(path) as file:
            first, last = indices[0], indices[-1]
            together = last - first + 1 == len(indices)
            return file["ppg"][slice(first, last + 1) if together else indices].astype(np.float64)

    return Precut(shape[-1], rows, take)


def _shard(path: Path, file: Any, keys: Sequence[str]) -> Precut:
    def waveform(file: Any, key: str) -> NDArray:
        if key not in file:
            raise InputError(f"the index names {key!r}, which is not in this shard (ids keep leading zeros)")
        return file[key][SHARD_DATASET][()].ravel()

    def take(indices: NDArray) -> NDArray:
        with _opened(path) as file:
            return np.stack([waveform(file, keys[i]) for i in indices], dtype=np.float64)

    return Precut(len(waveform(file, keys[0])), pl.DataFrame(height=len(keys)), take)


def _column(name: str, dataset: Any) -> pl.Series:
    if dataset.dtype.kind in "SO":
        values = pl.Series(dataset.asstr("utf-8")[()].ravel().tolist(), dtype=pl.String)
        values = values.str.strip_chars().replace("", None)
    else:
        values = pl.Series(dataset[()].ravel().astype(np.float64 if dataset.dtype.kind == "f" else np.int64))
        values = values.fill_nan(None) if values.dtype.is_float() else values
    if name == "patient_ids":
        text = values.cast(pl.String)
        return (text.str.strip_suffix(".0") if values.dtype.is_float() else text).alias("person_id")
    return values.alias(normalise_name(name))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, locking=False) as file:
            yield file
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError("there is no such file") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise InputError(f"cannot be read as HDF5 windows ({error}); is the file complete?") from error
