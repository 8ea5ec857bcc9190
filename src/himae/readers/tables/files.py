"""Opening files that may be missing, damaged or packed to explode."""

import gzip
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from polars.exceptions import PanicException

from himae.errors import HimaeError, InputError

MAX_PACKING = 100  # PPG packs 3 to 10 times
ALWAYS_UNPACKED = 64 << 20  # bytes that may unpack at any ratio

_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0": "spreadsheet",
    b"PAR1": "Parquet",
    b"\x93NUMPY": "NumPy",
    b"\x89HDF": "HDF5",
    b"MATLAB 7": "HDF5",
    b"MATLAB 5": "MATLAB",
}
_SUFFIXES = {".hea": "WFDB", ".edf": "EDF", ".bdf": "EDF", ".mat": "MATLAB", ".h5": "HDF5", ".hdf5": "HDF5"}


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Parsers fail on damaged files with any exception, and warn about what we check ourselves."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except HimaeError:
        raise
    except PermissionError as error:
        raise InputError("permission to read it is denied: check its access rights") from error
    except (Exception, PanicException) as error:
        detail = (str(error).strip().splitlines() or [type(error).__name__])[0][:120]
        raise InputError(f"is damaged, or is not valid {kind} ({detail}): export or copy it again") from error


def kind_of(path: Path) -> str:
    """The format of a file: by its first bytes, else by its suffix, else "text"."""
    with reading("data"):
        if not path.is_file():
            raise InputError("is not a regular file" if path.exists() else "no such file: check the path")
        with path.open("rb") as file:
            start = file.read(16)
    if not start:
        raise InputError("the file is empty")
    by_suffix = _SUFFIXES.get(path.suffix.lower(), "text")
    kind = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), by_suffix)
    if kind != "zip":
        return kind
    with reading("zip"), zipfile.ZipFile(path) as archive:
        check_packing(sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "spreadsheet"
    return "NumPy" if all(name.endswith(".npy") for name in names) else "zip"


def check_packing(unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MAX_PACKING * packed):
        raise InputError(
            f"unpacks to more than {MAX_PACKING} times its size, which is the limit: "
            "if it really holds data, save it without compression"
        )


@contextmanager
def open_plain(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, unpacked if it is gzipped."""
    with path.open("rb") as file:
        yield cast(IO[bytes], _Gunzipped(file)) if file.peek(2).startswith(b"\x1f\x8b") else file


class _Gunzipped(gzip.GzipFile):
    """Gzip declares no size that can be trusted, so the ratio is watched while reading."""

    def __init__(self, packed: IO[bytes]) -> None:
        super().__init__(fileobj=packed, mode="rb")
        self._packed = packed

    def read(self, size: int | None = -1) -> bytes:
        check_packing(self.tell(), self._packed.tell())
        return super().read(-1 if size is None else size)
