"""The arrays of a MATLAB file up to v7, read by SciPy."""

import math
import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from himae.readers.tables.files import ALWAYS_UNPACKED, MAX_PACKING, check_packing, damaged, reading

_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18)
_COMPLEX = 0x800
# By class of matrix, how many plain elements it opens with. Cells, structs and objects go on with matrices.
_CONTAINERS = {1: 3, 2: 5, 3: 6, 16: 3, 17: 4}
_LEAVES = {4: 4, 5: 6, **dict.fromkeys(range(6, 16), 4)}
_OPAQUE = 17
_DEEPEST = 32


def load_matlab(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays by name. The field of a struct is named like a path: data/ppg."""
    from scipy.io import loadmat

    with reading("MATLAB"):
        content = path.read_bytes()
    order = {b"IM": "<", b"MI": ">"}.get(content[_HEADER - 2 : _HEADER])
    if order:
        _check_file(memoryview(content)[_HEADER:], order)
    elif b"\0" not in content[:4]:  # else it is v4, which SciPy reads safely
        raise damaged("MATLAB", "it has no header")
    with reading("MATLAB"):
        variables = loadmat(BytesIO(content))
    named = {name: value for name, value in variables.items() if not name.startswith("__")}
    return dict(pair for name, value in named.items() for pair in _arrays(name, value))


def _arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the numeric arrays in a variable, looking into structs and cells of one element."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in "iuf":
        yield name, value
    elif value.size == 1 and value.dtype.names:
        for field in value.dtype.names:
            yield from _arrays(f"{name}/{field}", value[field].flat[0])
    elif value.size == 1 and value.dtype.hasobject:
        yield from _arrays(name, value.flat[0])


def _check_file(body: memoryview, order: str) -> None:
    """Check the types and sizes that SciPy trusts: wrong ones make it crash the process, or stall."""
    unpacked = 0
    for kind, data in _elements(body, order):
        if kind == _COMPRESSED:
            with reading("MATLAB"):
                plain = zlib.decompressobj().decompress(
                    data, max(ALWAYS_UNPACKED, MAX_PACKING * len(body)) + 1
                )
            unpacked += len(plain)
            check_packing(unpacked, len(body))
            kind, data = next(_elements(memoryview(plain), order), (0, data))
        if kind != _MATRIX:
            raise damaged("MATLAB", "a variable is no matrix")
        _check_matrix(data, order, depth=0)


def _check_matrix(matrix: memoryview, order: str, depth: int) -> None:
    if not matrix and depth:
        return
    parts = list(_elements(matrix, order))
    if len(parts) < 3 or len(parts[0][1]) != 8 or depth > _DEEPEST:
        raise damaged("MATLAB", "a matrix has no flags")
    (flags,) = struct.unpack_from(order + "I", parts[0][1])
    matrix_class = flags & 0xFF
    plain = _CONTAINERS.get(matrix_class) or _LEAVES.get(matrix_class, len(parts)) + bool(flags & _COMPLEX)
    members = parts[plain:]
    if len(parts) < plain or any(kind not in _PLAIN_TYPES for kind, _ in parts[:plain]):
        raise damaged("MATLAB", "a matrix lacks its values")
    if members and (matrix_class in _LEAVES or any(kind != _MATRIX for kind, _ in members)):
        raise damaged("MATLAB", "a matrix has stray values")
    if matrix_class != _OPAQUE:
        _check_size(matrix_class, [data for _, data in parts[:plain]], len(members), order)
    for _, member in members:
        _check_matrix(member, order, depth + 1)


def _check_size(matrix_class: int, plain: list[memoryview], members: int, order: str) -> None:
    """Check that a cell array or a struct has the members that its shape promises, and text its letters."""
    shape = struct.unpack_from(f"{order}{len(plain[1]) // 4}I", plain[1])
    size = math.prod(shape)
    if matrix_class in (2, 3):
        name_length = int.from_bytes(plain[-2], "little" if order == "<" else "big")
        fields = len(plain[-1]) // max(name_length, 1)
        fits = name_length > 0 and size * fields == members and size <= max(members, 1)
    elif matrix_class == 1:
        fits = size == members
    else:
        fits = matrix_class != 4 or max([size, *shape]) <= max(len(plain[3]), 1 << 16)
    if not shape or not fits:
        raise damaged("MATLAB", "a matrix does not have its stated size")


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and the bytes of each tagged element."""
    while len(data) >= 8:
        kind, size = struct.unpack_from(order + "II", data)
        if kind >> 16:  # up to four bytes share the tag
            yield kind & 0xFFFF, data[4 : 4 + min(kind >> 16, 4)]
            data = data[8:]
        elif size > len(data) - 8:
            raise damaged("MATLAB", "it is cut short")
        else:
            yield kind, data[8 : 8 + size]
            padding = 0 if kind == _COMPRESSED else -size % 8
            data = data[8 + size + padding :]
