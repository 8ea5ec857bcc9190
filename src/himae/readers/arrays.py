"""Files of named arrays: NumPy, MATLAB and HDF5."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers import names as naming
from himae.readers.channels import choose_channel, find_channel
from himae.readers.matlab import load_matlab
from himae.readers.options import BEST, ReadOptions
from himae.readers.tables.files import check_packing, reading
from himae.readers.tables.layout import Layout
from himae.readers.tables.table import BATCH_ROWS, HEAD_ROWS, Table, Types
from himae.readers.tabular import from_table
from himae.signal.clock import check_length
from himae.signal.recording import Recording

MAX_CHANNELS = 32
_LEAST_SAMPLES = 16


@dataclass(frozen=True)
class _Vector:
    """One signal in an array, which may still be on disk."""

    array: Any
    index: tuple[int | None, ...]
    """Where it lies on each axis, with None on the long one."""

    def __len__(self) -> int:
        return max(self.array.shape)

    def rows(self, start: int, count: int) -> pl.Series:
        index = tuple(slice(start, start + count) if at is None else at for at in self.index)
        with reading("array data"):
            values = np.asarray(self.array[index])
            widest = {"f": "f8", "M": "M8[ns]", "m": "m8[ns]"}.get(values.dtype.kind, "i8")
            return pl.Series(values.astype(widest))


class _Field:
    """One field of a compound HDF5 dataset, which stays on disk."""

    def __init__(self, dataset: Any, field: str) -> None:
        self.shape = dataset.shape
        self.dtype = dataset.dtype[field]
        self._view = dataset.fields(field)

    def __getitem__(self, index: Any) -> Any:
        return self._view[index]


def read_numpy(path: Path, options: ReadOptions) -> Recording:
    """Read an .npy or .npz file, without unpickling anything."""
    arrays = {}
    with reading("NumPy"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                for name in archive.namelist():
                    with archive.open(name) as file:
                        if _is_plain(file):
                            arrays[name.removesuffix(".npy")] = np.lib.format.read_array(file)
        else:
            with path.open("rb") as file:
                if not _is_plain(file):
                    raise InputError("holds pickled objects, which are unsafe to load: save plain arrays")
            arrays[""] = np.load(path, mmap_mode="r")
    return _from_arrays("NumPy", arrays, options)


def read_matlab(path: Path, options: ReadOptions) -> Recording:
    """Read a MATLAB file up to v7. Version 7.3 is HDF5."""
    arrays = load_matlab(path)
    if "dataend" in arrays and np.size(arrays.get("datastart", ())) > 1:
        raise InputError("holds LabChart's channels and blocks end to end: export it from LabChart as text")
    return _from_arrays("MATLAB", arrays, options)


def read_hdf5(path: Path, options: ReadOptions) -> Recording:
    """Read a continuous signal in an HDF5 file."""
    import h5py

    arrays: dict[str, Any] = {}

    def collect(name: str | bytes, item: Any) -> None:
        name = name if isinstance(name, str) else name.decode(errors="replace")
        arrays.update(rate_attributes(name, item))
        if not isinstance(item, h5py.Dataset) or item.shape is None or name.startswith("#"):
            return
        in_other_files = item.external or item.is_virtual
        if not in_other_files and item.dtype.kind in "iufV" and item.attrs.get("MATLAB_class") != b"char":
            arrays[name] = item

    with reading("HDF5"):
        file = h5py.File(path, "r", locking=False)
    with file:
        with reading("HDF5"):
            collect("", file)
            file.visititems(collect)
        return _from_arrays("HDF5", arrays, options, path.stat().st_size)


def rate_attributes(name: str, item: Any) -> dict[str, Any]:
    """Return the attributes of an HDF5 group or dataset that are named like a rate, by their paths."""
    keys = [key for key in item.attrs if isinstance(key, str) and naming.names_rate(key)]
    return {f"{name}/{key}".lstrip("/"): item.attrs[key] for key in keys}


def nearest_rate(arrays: Mapping[str, Any], channel: str) -> float | None:
    """Return the rate that is stored nearest to the channel, unless its neighbours disagree."""
    rates: dict[tuple[int, bool], set[float]] = {}
    for name, value in arrays.items():
        is_another_sensors = naming.names_other_sensor(name) and not naming.names_other_sensor(channel)
        if not naming.names_rate(name.rpartition("/")[2]) or is_another_sensors:
            continue
        if (rate := _as_number(value)) is not None:
            nearness = (_kinship(name, channel.rstrip("0123456789 ")), naming.has(name, "ppg|bvp|pleth"))
            rates.setdefault(nearness, set()).add(rate)
    nearest = rates[max(rates)] if rates else set()
    return nearest.pop() if len(nearest) == 1 else None


def _as_number(value: Any) -> float | None:
    """Read one number, which may be written as text such as "125 Hz"."""
    if getattr(value, "size", 1) != 1:
        return None
    with reading("array data"):
        item = np.asarray(value).item()
    if isinstance(item, int | float) and not isinstance(item, bool):
        return float(item)
    text = item.decode(errors="replace") if isinstance(item, bytes) else str(item)
    number = re.fullmatch(r"\s*(\d+(?:\.\d*)?)\s*(?:Hz)?\s*", text, re.IGNORECASE)
    return float(number[1]) if number else None


def _is_plain(file: IO[bytes]) -> bool:
    """Say from its header alone whether an array holds no objects, and leave the file at its start."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    check_length(max(shape, default=0))
    file.seek(0)
    return not dtype.hasobject


def _from_arrays(
    kind: str, arrays: Mapping[str, Any], options: ReadOptions, size: int | None = None
) -> Recording:
    """Read the PPG, with the other vectors of its length as the columns of a table."""
    vectors = dict(pair for name, array in arrays.items() for pair in _vectors(name, array))
    if not vectors:
        raise _no_signal(arrays)
    channel = _leading_vector(vectors, options)
    length = len(vectors[channel])
    check_length(length)
    if size is not None:
        check_packing(length, size)

    alike = [name for name in vectors if len(vectors[name]) == length]
    alike = [name for name in alike if name in (channel, options.time) or not naming.names_other_sensor(name)]
    alike.sort(key=lambda name: -_kinship(name.rpartition("/")[0], channel))

    def batches(types: Types) -> Iterator[list[pl.Series]]:
        for start in range(0, length, BATCH_ROWS):
            yield [vectors[alike[i]].rows(start, BATCH_ROWS) for i in types]

    table = Table(kind, Layout(alike), batches, [vectors[name].rows(0, HEAD_ROWS) for name in alike])
    if options.channel not in (None, BEST):
        options = replace(options, channel=channel)
    return from_table(table, options, nearest_rate(arrays, channel))


def _no_signal(arrays: Mapping[str, Any]) -> InputError:
    shapes = ([n for n in getattr(array, "shape", ()) if n > 1] for array in arrays.values())
    matrix = next((shape for shape in shapes if len(shape) == 2 and min(shape) > MAX_CHANNELS), None)
    if matrix is None:
        return InputError(
            f"holds no continuous signal: it needs an array of numbers with at most {MAX_CHANNELS} channels"
        )
    return InputError(
        f"holds {matrix[0]:,} x {matrix[1]:,} numbers, which look like pre-cut windows: save them in an "
        "HDF5 file (.h5) as the dataset ppg, one window on each row, with their rate as its "
        "attribute fs; or, in Python, give the array to Model.score or Model.embed"
    )


def _leading_vector(vectors: Mapping[str, _Vector], options: ReadOptions) -> str:
    """Return the PPG if names tell, else the longest vector that may be, and let the table choose."""
    signals = [name for name in vectors if not naming.names_time(name.rpartition("/")[2])]
    if options.time is not None and (time := find_channel(signals, options.time)) is not None:
        del signals[time]
    if options.channel not in (None, BEST) or any(map(naming.names_ppg, signals)):
        return signals[choose_channel(signals, options.channel)]
    return max(signals or vectors, key=lambda name: (not naming.names_other_sensor(name), len(vectors[name])))


def _vectors(name: str, array: Any) -> Iterator[tuple[str, _Vector]]:
    """Yield the signals in an array: itself, its fields, or its few rows or columns."""
    shape = getattr(array, "shape", ())
    if max(shape, default=0) < _LEAST_SAMPLES:
        return
    if array.dtype.names:
        for field in array.dtype.names:
            view = array[field] if isinstance(array, np.ndarray) else _Field(array, field)
            yield from _vectors(f"{name}/{field}".lstrip("/"), view)
        return
    long_axis = shape.index(max(shape))
    across = [1 if axis == long_axis else size for axis, size in enumerate(shape)]
    count = math.prod(across)
    if array.dtype.kind not in "iufMm" or not 0 < count <= MAX_CHANNELS:
        return
    for number, index in enumerate(np.ndindex(*across), 1):
        label = name if name and count == 1 else f"{name or 'column'} {number}"
        yield label, _Vector(array, tuple(None if axis == long_axis else at for axis, at in enumerate(index)))


def _kinship(name: str, other: str) -> int:
    """Count the levels of their paths that two names share."""
    shared = 0
    for part, other_part in zip(name.split("/"), other.split("/"), strict=False):
        if part != other_part:
            break
        shared += 1
    return shared
