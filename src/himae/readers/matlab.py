"""The numeric arrays of a MATLAB v5 to v7 file.

SciPy's reader trusts the sizes and types in a file, so a damaged one can crash or stall it. Here every array
is a view of bytes that exist.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from himae.errors import InputError
from himae.readers.tables.files import ALWAYS_UNPACKED, MAX_PACKING, check_packing

_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_MATRIX, _COMPRESSED = 14, 15
_STRUCT, _NUMERIC = 2, range(6, 16)  # classes of matrix
_COMPLEX_OR_LOGICAL = 0x0A00


def load_matlab(path: Path) -> dict[str, np.ndarray]:
    """The arrays by name. The field of a struct is named like a path: data/ppg."""
    content = memoryview(path.read_bytes())
    order = {b"IM": "<", b"MI": ">"}.get(bytes(content[126:128]))
    if order is None:
        raise InputError("is not a MATLAB v5, v7 or v7.3 file: save it again with -v7")
    arrays: dict[str, np.ndarray] = {}
    unpacked = 0
    for kind, data in _elements(content[128:], order):
        if kind == _COMPRESSED:
            plain = zlib.decompressobj().decompress(
                data, max(ALWAYS_UNPACKED, MAX_PACKING * len(content)) + 1
            )
            unpacked += len(plain)
            check_packing(unpacked, len(content))
            kind, data = next(_elements(memoryview(plain), order))
        if kind == _MATRIX:
            arrays.update(_arrays(data, order))
    arrays.pop("", None)  # MATLAB's own store for objects
    return arrays


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """The type and bytes of each tagged element."""
    while len(data) >= 8:
        kind, size = struct.unpack_from(order + "II", data)
        if kind >> 16:  # up to four bytes share the tag
            yield kind & 0xFFFF, data[4 : 4 + (kind >> 16)]
            data = data[8:]
        elif size > len(data) - 8:
            raise InputError("the MATLAB file is cut short: copy it again")
        else:
            yield kind, data[8 : 8 + size]
            data = data[8 + size + (0 if kind == _COMPRESSED else -size % 8) :]


def _arrays(matrix: memoryview, order: str, field: str | None = None) -> Iterator[tuple[str, np.ndarray]]:
    if not matrix:
        return
    parts = _elements(matrix, order)
    (flags,) = struct.unpack_from(order + "I", next(parts)[1])
    if flags & 0xFF not in (_STRUCT, *_NUMERIC) or flags & _COMPLEX_OR_LOGICAL:
        return
    shape = np.frombuffer(next(parts)[1], order + "i4").tolist()
    own_name = bytes(next(parts)[1]).decode(errors="replace")
    name = field or own_name
    if flags & 0xFF != _STRUCT:
        kind, values = next(parts)
        yield name, np.frombuffer(values, order + _TYPES[kind]).reshape(shape, order="F")
    elif set(shape) == {1}:
        (width,) = struct.unpack_from(order + "I", next(parts)[1])
        fields = np.frombuffer(next(parts)[1], f"S{width}")
        for key, (_, member) in zip(fields, parts, strict=False):
            yield from _arrays(member, order, name + "/" + key.partition(b"\0")[0].decode(errors="replace"))
