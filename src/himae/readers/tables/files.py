"""Opening files that may be missing, damaged or packed to explode."""

import gzip
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, cast

from polars.exceptions import PanicException

from himae.errors import HimaeError, InputError

MAX_PACKING = 100  # PPG packs 3 to 10 times
ALWAYS_UNPACKED = 64 << 20  # bytes that may unpack at any ratio
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_GZIP = b"\x1f\x8b"
_SIGNATURES = {
    "zip": rb"PK\x03\x04",
    "spreadsheet": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1",
    "NumPy": rb"\x93NUMPY",
    "HDF5": rb"\x89HDF|MATLAB 7",
    "MATLAB": rb"MATLAB 5",
    "EDF": rb"(?:0       |\xffBIOSEMI)[^\n]{160}\d\d\.\d\d\.",
    "Avro": rb"Obj\x01",
    "VitalDB": rb"VITA.\0\0\0",
    "JSON": rb'(?:\xef\xbb\xbf)?\s*(?:\[?\s*\{\s*"|\[\s*\[)',
    "Siemens pulse log": rb"1 2 40 280 \d",
    "EmotiBit": rb"(?:\d+,\d+,\d+,[A-Z][A-Z\d%],1,\d+,[^\n]*\n){2}",
}
_SIGNATURE = re.compile(b"|".join(b"(%s)" % pattern for pattern in _SIGNATURES.values()))
_SUFFIXES = {
    ".hea": "WFDB",
    ".edf": "EDF",
    ".bdf": "EDF",
    ".mat": "MATLAB",
    ".h5": "HDF5",
    ".hdf5": "HDF5",
    ".acq": "AcqKnowledge",
    ".puls": "Siemens pulse log",
    **dict.fromkeys(JSON_SUFFIXES, "JSON"),
}
_READ_FROM_GZIP = ("text", "JSON", "EDF", "VitalDB", "Siemens pulse log", "EmotiBit")


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Translate whatever a library raises on a damaged file, and mute its warnings.

    Put nothing but the library's calls in the block, so that a mistake of our own is not blamed on the file.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (HimaeError, ImportError):
        raise
    except PermissionError as error:
        raise InputError("permission to read it is denied: check its access rights") from error
    except MemoryError as error:
        raise InputError(
            "needs more memory than is free, or is damaged: split it, or copy it again"
        ) from error
    except (Exception, PanicException) as error:
        detail = str(error).strip().partition("\n")[0] or type(error).__name__
        raise damaged(kind, detail[:120]) from error


def damaged(kind: str, detail: str) -> InputError:
    """Make the error for a file that is not what its format demands."""
    return InputError(f"is damaged, or is not valid {kind} ({detail}): export or copy it again")


def kind_of(path: Path) -> str:
    """Tell the format of a file: by its first bytes once unpacked, else by its suffix, else it is text."""
    with reading("data"):
        if not path.is_file():
            raise InputError("is not a regular file" if path.exists() else "no such file: check the path")
    with open_plain(path) as file, reading("gzip"):
        start = file.read(1024)
        gzipped = isinstance(file, gzip.GzipFile)
    if not start:
        raise InputError("the file is empty")
    signature = _SIGNATURE.match(start)
    if signature and signature.lastindex:
        kind = list(_SIGNATURES)[signature.lastindex - 1]
    else:
        kind = _SUFFIXES.get(suffix_of(path), "text")
    if gzipped and kind not in _READ_FROM_GZIP:
        raise InputError(f"is a gzipped {kind} file: unpack it first")
    if kind == "VitalDB" and path.suffix != ".vital":  # its library goes by the suffix
        raise InputError("is a VitalDB file under another name: rename it to end in .vital")
    return _kind_of_zip(path) if kind == "zip" else kind


def _kind_of_zip(path: Path) -> str:
    with reading("zip"), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    check_packing(sum(member.file_size for member in members), path.stat().st_size)
    names = [member.filename for member in members]
    if "xl/workbook.xml" in names:
        return "spreadsheet"
    return "NumPy" if all(name.endswith(".npy") for name in names) else "zip"


def suffix_of(path: PurePath) -> str:
    """Return the suffix in lower case, looking through `.gz`."""
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def check_packing(unpacked: int, packed: int) -> None:
    """Refuse a file that grows suspiciously when it is unpacked."""
    if unpacked > max(ALWAYS_UNPACKED, MAX_PACKING * packed):
        raise InputError(
            f"unpacks to more than {MAX_PACKING} times its size, which is the limit: "
            "if it really holds data, save it without compression"
        )


@contextmanager
def open_plain(path: Path) -> Iterator[IO[bytes]]:
    """Open the bytes of a file, unpacked if it is gzipped."""
    with reading("data"):
        file = path.open("rb")
    with file:
        yield cast(IO[bytes], _Gunzipped(file)) if file.peek(2).startswith(_GZIP) else file


def plain_chunks(path: Path) -> Iterator[bytes]:
    """Yield all the bytes of a file, unpacked within the limit if it is gzipped."""
    with open_plain(path) as file:
        while True:
            with reading("gzip"):
                chunk = file.read(4 << 20)
            if not chunk:
                return
            yield chunk


class _Gunzipped(gzip.GzipFile):
    """Gzip declares no size that can be trusted, so the ratio is watched while reading."""

    def __init__(self, packed: IO[bytes]) -> None:
        super().__init__(fileobj=packed, mode="rb")
        self._packed = packed

    def read(self, size: int | None = -1) -> bytes:
        check_packing(self.tell(), self._packed.tell())
        return super().read(-1 if size is None else size)
