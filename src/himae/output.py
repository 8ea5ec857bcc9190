"""Writing results: never over a file that is not ours, whole or not at all, and with text kept as text.

Every command calls `claim` before its work, and writes through `atomic`, `write_text` or `write_table`.
"""

import csv
import errno
import json
import os
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl

from himae.errors import OutputError, UsageError

HEAD_BYTES = 1 << 16  # of a text file, which is recognised by its beginning
FEW_STRANGERS = 8  # a job's folder may hold some logs and notes before its first run
FORMULA_STARTS = "=+-@\t\r"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Kind:
    """A kind of file that himae writes."""

    description: str
    """For messages, as in "a table of beats"."""
    recognises: Callable[[Path], bool]
    """Whether an existing file is our output of this kind, by its content. It may raise on other files."""
    precious: bool = False
    """Whether it is costly to make again, as a trained model is: then only `overwrite` replaces it."""

    def matches(self, path: Path) -> bool:
        """Whether `path` is an earlier output of this kind."""
        try:
            return path.is_file() and self.recognises(path)
        except (OSError, ValueError, csv.Error, zipfile.BadZipFile, pl.exceptions.PolarsError):
            return False


FolderKind = Mapping[str, Kind]
"""What a command may write in its folder: glob patterns, relative to it, each with its kind of file."""


@dataclass(frozen=True)
class Claim:
    """An output that may be written, with what an earlier run left there."""

    earlier: dict[Path, tuple[int, int]]
    """Our earlier files, each with its inode and its time of change."""

    def remove_stale(self, keep: Iterable[Path] = ()) -> None:
        """After the work, delete our earlier files that were not written again, except those in `keep`."""
        kept = {file.resolve() for file in keep}
        for file, version in self.earlier.items():
            if file.exists() and _version(file) == version and file.resolve() not in kept:
                file.unlink()


def claim(
    path: str | PathLike[str],
    kind: Kind | FolderKind,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str] | int] = (),
) -> Claim:
    """Check, before the work, that an output may be written. Nothing is changed on disk.

    Parameters
    ----------
    path
        The file or folder to write.
    kind
        What will be written: a `Kind` for a file, and a `FolderKind` for a folder.
    overwrite
        Also replace precious outputs, and files that are not ours.
    inputs
        The files that this run reads, as paths or file descriptors. Not even `overwrite` replaces these.

    Returns
    -------
    Claim
        For a folder, call its `remove_stale` when all is written.

    Raises
    ------
    UsageError
        If the output cannot be written, or something would be lost.
    """
    path = Path(path)
    if isinstance(kind, Kind):
        if path.is_dir():
            raise UsageError(f"{path} is a folder: give the name of a file to write.")
        _require_writable(path.resolve().parent if not _is_device(path) else path)
        existing = {path: [kind]} if path.is_file() else {}
    else:
        _require_writable(path)
        existing = _existing_files(path, kind)

    read = {_identity(one) for one in inputs} if existing else set()
    earlier = {}
    for file, kinds in existing.items():
        if _identity(file) in read:
            raise UsageError(f"{file} is one of the inputs: write to another name.")
        ours = next((one for one in kinds if one.matches(file)), None)
        if not overwrite:
            _require_replaceable(file, ours, kinds[0])
        if ours:
            earlier[file] = _version(file)

    if path.is_dir() and not (earlier or overwrite):
        _require_room(path)
    return Claim(earlier)


def table_with(*columns: str) -> Callable[[Path], bool]:
    """Recognise a CSV, Parquet or npz table by its first columns."""
    return lambda path: column_names(path)[: len(columns)] == list(columns)


def text_with(marker: str | bytes) -> Callable[[Path], bool]:
    """Recognise a file by a marker in its first 64 KB, such as a page's generator tag."""
    wanted = marker.encode() if isinstance(marker, str) else marker
    return lambda path: wanted in _head(path)


def json_with(*keys: str) -> Callable[[Path], bool]:
    """Recognise a JSON object by some of its keys."""

    def recognises(path: Path) -> bool:
        content = json.loads(path.read_bytes())
        return isinstance(content, dict) and set(keys) <= set(content)

    return recognises


def beside(name: str, kind: Kind) -> Callable[[Path], bool]:
    """Recognise a file that can hold no marker by another file, at `name` relative to its folder."""
    return lambda path: kind.matches(path.parent / name)


def column_names(path: Path) -> list[str]:
    """Read the names of a CSV or Parquet table's columns, or of an npz file's arrays."""
    head = _head(path)
    if head.startswith(b"PAR1"):
        return pl.scan_parquet(path, glob=False).collect_schema().names()
    if head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    header = head.partition(b"\n")[0].decode().rstrip("\r")
    return next(csv.reader([header]))


def require_suffix(path: Path, *suffixes: str) -> None:
    """Refuse an output whose name does not say which format to write."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"The name {path.name} must end in {' or '.join(suffixes)}.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished without error.

    A symbolic link is followed, and a file that is replaced keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    folder = Path(tempfile.gettempdir()) if _is_device(path) else target.parent
    scratch = folder / f".{path.stem[:48]}.{uuid.uuid4().hex[:8]}.partial{path.suffix}"
    with naming_full_disk(path):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            if target.is_file():
                scratch.touch(0o600)  # until it has the old file's permissions
            yield scratch
            _put_in_place(scratch, path if _is_device(path) else target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Turn a lack of room, which Rust libraries report only as text, into a plain message."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        for code in NO_ROOM:
            if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
                cause = "the disk is full" if code == errno.ENOSPC else os.strerror(code).lower()
                raise OutputError(f"Cannot write {path}: {cause}. Make room, or write elsewhere.") from error
        raise


def write_text(text: str, path: Path) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_table(table: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """Write CSV or Parquet atomically, by the suffix of `path`."""
    require_suffix(path, ".csv", ".parquet")
    with atomic(path) as scratch:
        if path.suffix.lower() == ".csv":
            defuse_formulas(table.lazy()).sink_csv(scratch)
        else:
            table.lazy().sink_parquet(scratch)


def defuse_formulas(table: pl.LazyFrame) -> pl.LazyFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    cells = pl.col(pl.String).str.replace(f"^([{pl.escape_regex(FORMULA_STARTS)}])", "'$1")
    return table.with_columns(cells).rename(_defused)


def _defused(name: str) -> str:
    return f"'{name}" if name.startswith(tuple(FORMULA_STARTS)) else name


def _existing_files(folder: Path, contents: FolderKind) -> dict[Path, list[Kind]]:
    """Find the files that a command might replace, each with the kinds that its name allows."""
    existing: dict[Path, list[Kind]] = {}
    for pattern, kind in contents.items():
        for file in sorted(folder.glob(pattern)):
            if file.is_file():
                existing.setdefault(file, []).append(kind)
    return existing


def _require_writable(folder: Path) -> None:
    nearest = next(one for one in (folder, *folder.absolute().parents) if one.exists())
    if nearest.is_file() or not os.access(nearest, os.W_OK):
        raise UsageError(f"{nearest} is not a folder that you can write to.")


def _require_replaceable(file: Path, ours: Kind | None, wanted: Kind) -> None:
    remedy = "Write elsewhere, or replace it with `overwrite=True`."
    if ours is None and file.stat().st_size:  # an empty file, as mktemp leaves, holds nothing to lose
        raise UsageError(f"{file} exists, and is not {wanted.description} that himae wrote. {remedy}")
    if ours and ours.precious:
        raise UsageError(f"{file} is {ours.description}, which would be lost. {remedy}")
    if not os.access(file, os.W_OK):
        raise UsageError(f"{file} is read-only. {remedy}")


def _require_room(folder: Path) -> None:
    strangers = [one for one in folder.iterdir() if not one.name.startswith(".")]
    if len(strangers) > FEW_STRANGERS:
        raise UsageError(
            f"The folder {folder} holds {len(strangers):,} files that himae did not write. "
            "Name a new folder, or write among them with `overwrite=True`."
        )


def _put_in_place(scratch: Path, target: Path) -> None:
    if _is_device(target):
        with scratch.open("rb") as source, target.open("wb") as sink:
            shutil.copyfileobj(source, sink)
        return
    if target.exists():
        shutil.copymode(target, scratch)
    scratch.replace(target)


def _is_device(path: Path) -> bool:
    """Tell a pipe or a device, which is written to and never replaced."""
    return path.is_fifo() or path.is_char_device()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _identity(file: str | PathLike[str] | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns
