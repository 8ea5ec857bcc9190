"""HDF5 files of windows that are already cut, in the two layouts of the paper's authors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.readers.arrays import nearest_rate, rate_attributes
from himae.readers.names import names_rate
from himae.readers.tables import normalise_name
from himae.readers.tables.files import reading

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
MOST_WINDOWS, LONGEST_WINDOW = 50_000_000, 240_000
SHARD_DATASET = "normalized_waveform"

_LABEL_LIKE = ("rate", "freq", "frequency", "sr")


@dataclass(frozen=True)
class Precut:
    """Stored windows of one length, which stay on disk."""

    length: int
    rows: pl.DataFrame
    """One row for each stored window: its participant and labels, where the file has them."""
    take: Callable[[NDArray], NDArray]
    """Rising row numbers to (N, length) samples."""
    rate: float | None = None
    """The rate that the file states."""


def read_precut(path: Path, keys: Sequence[str] = ()) -> Precut | None:
    """Open the windows in `/ppg`, or in the groups `keys` of a pretraining shard. None for any other file."""
    if not (keys or path.suffix.lower() in HDF5_SUFFIXES):
        return None
    with _open(path) as file:
        return _shard(path, file, keys) if keys else _cohort(path, file)


def _cohort(path: Path, file: Any) -> Precut | None:
    with reading("HDF5"):
        shape: tuple[int, ...] = getattr(file.get("ppg"), "shape", None) or ()
        datasets = {
            name: item for name, item in file.items() if isinstance(name, str) and hasattr(item, "dtype")
        }
        kinds = {name: item.dtype.kind for name, item in datasets.items()}
    identified = "patient_ids" in datasets
    if len(shape) < 2 or not (identified or len(shape) == 3 or min(shape) > 8 or shape[1] == 1000):
        return None
    count = shape[0]
    if shape[1:-1] not in ((), (1,)) or kinds["ppg"] not in "iuf":
        raise InputError(f"/ppg has shape {shape}; windows must be numbers, stored as [N, L] or [N, 1, L]")
    if count > MOST_WINDOWS or shape[-1] > LONGEST_WINDOW:
        raise InputError(
            f"/ppg has shape {shape}; the limit is {MOST_WINDOWS:,} windows of {LONGEST_WINDOW:,} samples"
        )
    if identified and datasets["patient_ids"].size != count:
        raise InputError(f"/patient_ids must hold one id for each of the {count} windows")
    per_window = [name for name, item in datasets.items() if item.shape in ((count,), (count, 1))]
    columns = [_column(name, datasets[name]) for name in per_window if kinds[name] in "biufSO"]
    if len({column.name for column in columns}) < len(columns):
        raise InputError("two of its datasets have the same name but for letter case: rename one")
    rows = pl.DataFrame(columns) if columns else pl.DataFrame(height=count)

    def take(indices: NDArray) -> NDArray:
        first, last = indices[0], indices[-1]
        together = last - first + 1 == len(indices)
        with _open(path) as file, reading("HDF5"):
            return file["ppg"][slice(first, last + 1) if together else indices].astype(np.float64)

    return Precut(shape[-1], rows, take, _rate_of_rows(rows) or _stated_rate(file, "ppg"))


def _shard(path: Path, file: Any, keys: Sequence[str]) -> Precut:
    def waveform(file: Any, key: str) -> NDArray:
        with reading("HDF5"):
            if key not in file:
                raise InputError(
                    f"the index names {key!r}, which is not in this shard (ids keep leading zeros)"
                )
            return file[key][SHARD_DATASET][()].astype(np.float64).ravel()

    def take(indices: NDArray) -> NDArray:
        with _open(path) as file:
            waveforms = [waveform(file, keys[i]) for i in indices]
        if any(len(samples) != length for samples in waveforms):
            raise InputError(f"its windows differ in length: all must have the first one's {length} samples")
        return np.stack(waveforms)

    length = len(waveform(file, keys[0]))
    return Precut(
        length, pl.DataFrame(height=len(keys)), take, _stated_rate(file, f"{keys[0]}/{SHARD_DATASET}")
    )


def _stated_rate(file: Any, dataset: str) -> float | None:
    """Find a rate in an attribute of the windows or of a group above them, or in a dataset beside them."""
    group = dataset.rpartition("/")[0]
    stated = {}
    with reading("HDF5"):
        for name in {"", group, dataset}:
            stated.update(rate_attributes(name, file[name or "/"]))
        beside = file[group or "/"]
        for name in beside:
            if isinstance(name, str) and names_rate(name) and hasattr(beside[name], "dtype"):
                stated[f"{group}/{name}".lstrip("/")] = beside[name]
    return nearest_rate(stated, dataset)


def _rate_of_rows(rows: pl.DataFrame) -> float | None:
    """Find a rate that is stored once for each window. A plain `rate` may be a label, such as a heart's."""
    for column in rows:
        if names_rate(column.name) and column.name not in _LABEL_LIKE and column.dtype.is_numeric():
            rates = column.drop_nulls().unique().to_list()
            if len(rates) > 1:
                raise InputError(f"/{column.name} gives its windows several rates: save those of each apart")
            return float(rates[0]) if rates else None
    return None


def _column(name: str, dataset: Any) -> pl.Series:
    if dataset.dtype.kind in "SO":
        with reading("HDF5"):
            texts = dataset.asstr("utf-8")[()].ravel().tolist()
        values = pl.Series(texts, dtype=pl.String).str.strip_chars().replace("", None)
    else:
        with reading("HDF5"):
            numbers = dataset[()].ravel().astype(np.float64 if dataset.dtype.kind == "f" else np.int64)
        values = pl.Series(numbers, nan_to_null=True)
    if name != "patient_ids":
        return values.alias(normalise_name(name))
    ids = values.cast(pl.String).alias("person_id")
    return ids.str.strip_suffix(".0") if values.dtype.is_float() else ids


def _open(path: Path) -> Any:
    import h5py

    with reading("HDF5"):
        if not path.exists():
            raise InputError("no such file: check the path")
        return h5py.File(path, locking=False)
