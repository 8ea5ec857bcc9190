"""Files of named arrays: NumPy, MATLAB and HDF5."""

import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers import names as naming
from himae.readers.matlab import load_matlab
from himae.readers.options import ReadOptions
from himae.readers.tables.files import check_packing
from himae.readers.tables.layout import HEAD_ROWS, Layout, Table, Types
from himae.readers.tabular import from_table
from himae.signal.recording import Recording, check_length

MAX_CHANNELS = 32
_LEAST_SAMPLES = 16
_BATCH_ROWS = 1 << 21

Vector = tuple[Any, tuple[int | None, ...]]
"""An array, and the index of one of its signals, with None on the long axis."""


def read_numpy(path: Path, options: ReadOptions) -> Recording:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            _check_npy(file)
        return _from_arrays("NumPy", {"": np.load(path, mmap_mode="r")}, options)
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                if _check_npy(file, skip_objects=True):
                    file.seek(0)
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(file)
    return _from_arrays("NumPy", arrays, options)


def read_matlab(path: Path, options: ReadOptions) -> Recording:
    return _from_arrays("MATLAB", load_matlab(path), options)


def read_hdf5(path: Path, options: ReadOptions) -> Recording:
    import h5py

    arrays: dict[str, Any] = {}

    def collect(name: str, item: Any) -> None:
        for key in filter(naming.names_rate, item.attrs):
            arrays[f"{name}/{key}".lstrip("/")] = item.attrs[key]
        if isinstance(item, h5py.Dataset) and item.shape is not None and not name.startswith("#"):
            in_other_files = item.external or item.is_virtual
            if not in_other_files and item.attrs.get("MATLAB_class") != b"char":
                arrays[name] = item

    with h5py.File(path, "r") as file:
        collect("", file)
        file.visititems(collect)
        return _from_arrays("HDF5", arrays, options, path.stat().st_size)


def _check_npy(file: IO[bytes], skip_objects: bool = False) -> bool:
    """Whether the array can be loaded, from its header alone."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    check_length(max(shape, default=0))
    if dtype.hasobject and not skip_objects:
        raise InputError("holds pickled objects, which are unsafe to load: save plain arrays of numbers")
    return not dtype.hasobject


def _from_arrays(
    kind: str, arrays: Mapping[str, Any], options: ReadOptions, size: int | None = None
) -> Recording:
    """The PPG, with the other vectors of its length as the columns of a table."""
    vectors = dict(pair for name, array in arrays.items() for pair in _vectors(name, array))
    if not vectors:
        raise InputError(
            f"holds no continuous signal: it needs an array of numbers with at most {MAX_CHANNELS} channels"
        )
    channel = _leading_vector(vectors, options.channel)
    length = _length(vectors[channel])
    check_length(length)
    if size is not None:
        check_packing(length, size)

    alike = [name for name in vectors if _length(vectors[name]) == length]
    alike = [name for name in alike if name == channel or not naming.names_other_sensor(name)]
    alike.sort(key=lambda name: -_kinship(name.rpartition("/")[0], channel))

    def batches(types: Types) -> Iterator[list[pl.Series]]:
        for start in range(0, length, _BATCH_ROWS):
            yield [_rows(vectors[alike[i]], start, _BATCH_ROWS) for i in types]

    table = Table(kind, Layout(alike), batches, [_rows(vectors[name], 0, HEAD_ROWS) for name in alike])
    if options.channel is not None:
        options = replace(options, channel=channel)
    return from_table(table, options, _rate(arrays, channel))


def _leading_vector(vectors: Mapping[str, Vector], wanted: str | None) -> str:
    """The PPG if names tell, else the longest vector that may be, which leaves the choice to the table."""
    signals = [name for name in vectors if not naming.names_time(name.rpartition("/")[2])]
    if wanted is not None or any(map(naming.names_ppg, signals)):
        return signals[naming.choose_channel(signals, wanted)]
    return max(
        signals or vectors, key=lambda name: (not naming.names_other_sensor(name), _length(vectors[name]))
    )


def _vectors(name: str, array: Any) -> Iterator[tuple[str, Vector]]:
    """The signals in an array: itself, its fields, or its few rows or columns."""
    shape = getattr(array, "shape", ())
    if max(shape, default=0) < _LEAST_SAMPLES:
        return
    if array.dtype.names:
        for field in array.dtype.names:
            view = array[field] if isinstance(array, np.ndarray) else _Field(array, field)
            yield from _vectors(f"{name}/{field}".lstrip("/"), view)
        return
    long = shape.index(max(shape))
    across = [1 if axis == long else size for axis, size in enumerate(shape)]
    count = int(np.prod(across, dtype=object))
    if array.dtype.kind in "iufMm" and count <= MAX_CHANNELS:
        for number, index in enumerate(np.ndindex(*across), 1):
            label = name if name and count == 1 else f"{name or 'column'} {number}"
            yield label, (array, tuple(None if axis == long else at for axis, at in enumerate(index)))


class _Field:
    """One field of a compound HDF5 dataset, which stays on disk."""

    def __init__(self, dataset: Any, field: str) -> None:
        self.shape, self.dtype, self._view = dataset.shape, dataset.dtype[field], dataset.fields(field)

    def __getitem__(self, index: Any) -> Any:
        return self._view[index]


def _length(vector: Vector) -> int:
    return max(vector[0].shape)


def _rows(vector: Vector, start: int, count: int) -> pl.Series:
    array, index = vector
    values = np.asarray(array[tuple(slice(start, start + count) if at is None else at for at in index)])
    wide = {"f": "f8", "M": "M8[ns]", "m": "m8[ns]"}.get(values.dtype.kind, "i8")
    return pl.Series(values.astype(wide))


def _kinship(name: str, other: str) -> int:
    """How many levels of their paths two names share."""
    return sum(takewhile(bool, map(str.__eq__, name.split("/"), other.split("/"))))


def _rate(arrays: Mapping[str, Any], channel: str) -> float | None:
    """The rate that is stored nearest to the channel, unless its neighbours disagree."""
    rates: dict[tuple[int, bool], set[float]] = {}
    for name, value in arrays.items():
        if not naming.names_rate(name.rpartition("/")[2]) or naming.names_other_sensor(name):
            continue
        if getattr(value, "size", 1) == 1 and (number := np.asarray(value)).dtype.kind in "iuf":
            nearness = (_kinship(name, channel.rstrip("0123456789 ")), naming.has(name, "ppg|bvp|pleth"))
            rates.setdefault(nearness, set()).add(float(number.item()))
    nearest = rates[max(rates)] if rates else set()
    return nearest.pop() if len(nearest) == 1 else None
