"""Which of the files in a folder or an archive are recordings."""

import re
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path, PurePath
from typing import TypeVar

from himae.errors import InputError
from himae.readers.tables import normalise_name
from himae.readers.tables.files import open_plain, reading

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SUFFIXES = (
    *TEXT_SUFFIXES,
    *(".xlsx", ".xls", ".parquet", ".npy", ".npz", ".mat", ".h5", ".hdf5", ".hea", ".edf", ".bdf", ".zip"),
)

_PAPERWORK = r"(readme|licen[cs]e|changelog|sha\d+sums|md5sums|manifest)([\W_].*)?|info|notes|metadata"
_SIBLINGS = {  # the PPG file of an export, and the files of other sensors beside it
    r"(.*)bvp": r"acc|accelerometer|gyroscope|eda|temp|temperature|hr|ibi|tags.*|steps|systolic_peaks",
    r"(.*_)ppg": r"acc|ecg|gyro|magn|hr|rr|ppi|marker",
    r"(.*_)pg": r"[a-z][a-z0-9%]",
}

AnyPath = TypeVar("AnyPath", bound=PurePath)


def recordings_in(folder: str | PathLike[str]) -> list[Path]:
    """The recordings in a folder and below it, in order. A WFDB record is its header."""
    folder = Path(folder)
    inside = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    files = [folder / path for path in likely_recordings(inside)]
    parts = {part for file in files if file.suffix == ".hea" for part in _parts_of(file)}
    return [file for file in files if file not in parts and not _lists_files_or_scores(file)]


def likely_recordings(paths: Iterable[AnyPath]) -> list[AnyPath]:
    """Those of the relative paths that may be recordings, going by their names."""
    paths = [
        path
        for path in paths
        if suffix_of(path) in _SUFFIXES
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
        and not re.fullmatch(_PAPERWORK, _stem(path))
    ]
    for ppg, others in _SIBLINGS.items():
        exports = {(path.parent, found[1]) for path in paths if (found := re.fullmatch(ppg, _stem(path)))}
        sibling = re.compile(rf"(?!{ppg}$)(?P<export>(.*[\W_])??)({others})")
        paths = [
            path
            for path in paths
            if not (found := sibling.fullmatch(_stem(path))) or (path.parent, found["export"]) not in exports
        ]
    return sorted(paths)


def suffix_of(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _stem(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).stem


def _parts_of(header: Path) -> list[Path]:
    """The signal files and segment headers that a WFDB header names."""
    with suppress(OSError):
        lines = [line.split() for line in header.read_text(errors="replace").splitlines()]
        record, *entries = [words[0] for words in lines if words and not words[0].startswith("#")] or [""]
        parts = [header.parent / (f"{entry}.hea" if "/" in record else entry) for entry in entries]
        return [part for part in parts if part != header]
    return []


def _lists_files_or_scores(file: Path) -> bool:
    """Whether a text table is a manifest or one of our own results, under any name."""
    if suffix_of(file) in TEXT_SUFFIXES:
        with suppress(InputError), reading("text"), open_plain(file) as stream:
            header = stream.read(1024).decode("utf-8-sig", errors="replace").partition("\n")[0]
            names = {normalise_name(name.strip(' "\r')) for name in re.split(r"[,;\t]", header)}
            return any(
                names >= marks for marks in ({"path", "person_id"}, {"recording", "start_s", "status"})
            )
    return False
