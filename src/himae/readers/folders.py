"""Which of the files in a folder or an archive are recordings, and which files make up one recording."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path, PurePath
from typing import TypeVar

from himae.errors import InputError
from himae.readers.logs import bids_sidecars
from himae.readers.names import names_ppg
from himae.readers.tables import normalise_name
from himae.readers.tables.files import JSON_SUFFIXES, open_plain, plain_chunks, reading, suffix_of

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SUFFIXES = (
    *TEXT_SUFFIXES,
    *JSON_SUFFIXES,
    *(".xlsx", ".xls", ".parquet", ".npy", ".npz", ".mat", ".h5", ".hdf5", ".zip"),
    *(".hea", ".edf", ".bdf", ".rec", ".avro", ".acq", ".vital", ".puls"),
)
_NO_RECORDINGS = re.compile(
    r"(readme|licen[cs]e|changelog|sha\d+sums|md5sums|manifest)([\W_].*)?|info|notes|metadata"
    r"|.*_timesync(s|map)"  # EmotiBit
    r"|participants|sub-.*_(events|physioevents|scans|sessions|channels|stim|beh)"  # BIDS
    r"|sub-.*_recording-(resp|breath|trigger|eye)[^_]*_physio"
)
_MIMIC_NUMERICS = re.compile(r"(\d{7,8}|p\d{6}-[\d-]+)n\.(hea|csv\.gz)")
_KEY_OF_SERIES = re.compile(r'"([^"\n]{1,64})"\s*:\s*(?:(?:\{[^\[]{0,200})?\[[^\]]{200}|\{\s*"\d)')
_SIBLINGS = {  # the PPG file of an export, and the files of other sensors beside it
    r"(.*)bvp": r"acc|accelerometer|gyroscope|eda|temp|temperature|hr|ibi|tags.*|steps|systolic_peaks",
    r"(.*_)ppg": r"acc|ecg|gyro|magn|hr|rr|ppi|marker",
    r"(.*_)pg": r"[a-z][a-z0-9%]",
}
_OTHER_TABLES = (  # manifests, and our own results
    {"path", "person_id"},
    {"recording", "start_s", "status"},
    {"recording", "time_s", "kind"},
    {"person_id", "coverage"},
    {"person_id", "recording", "model"},
)

AnyPath = TypeVar("AnyPath", bound=PurePath)


def recordings_in(folder: str | PathLike[str]) -> list[Path]:
    """List the recordings in a folder and below it, in order. A WFDB record is its header."""
    folder = Path(folder)
    inside = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    files = [folder / path for path in likely_recordings(inside)]
    parts = {part for file in files if file.suffix == ".hea" for part in _parts_of(file)}
    # EmotiBit's parser leaves the packets beside the table that it made of them.
    parts |= {file.with_name(f"{file.name[:-7]}.csv") for file in files if file.name.endswith("_PG.csv")}
    return [file for file in files if file not in parts and not _is_something_else(file)]


def likely_recordings(paths: Iterable[AnyPath]) -> list[AnyPath]:
    """Keep those of the relative paths that may be recordings, going by their names."""
    paths = list(filter(_is_named_like_one, paths))
    for ppg, others in _SIBLINGS.items():
        exports = {(path.parent, found[1]) for path in paths if (found := re.fullmatch(ppg, _stem(path)))}
        if exports:
            sibling = re.compile(rf"(?!{ppg}$)(?P<export>(.*[\W_])??)({others})")
            paths = [path for path in paths if (path.parent, _export_of(path, sibling)) not in exports]
    return sorted(paths)


def main_file(path: Path) -> Path:
    """Find the file to open. A WFDB record also goes by its name or its signal file."""
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path, it never raises
        inside = recordings_in(path)
        if len(inside) != 1:
            raise InputError(f"is a folder of {len(inside)} recordings: give one file")
        return inside[0]
    record = path.with_suffix("") if path.suffix in (".dat", ".mat") else path
    header = f"{record}.hea"
    return Path(header) if os.path.isfile(header) else path  # noqa: PTH113


def files_of(path: Path) -> list[Path]:
    """List every existing file that the recording at `path` is read from, its main file first."""
    main = path if path.is_dir() else main_file(path)
    files = [main, *bids_sidecars(main)]
    if main.suffix == ".hea":
        files += _parts_of(main)
        files += [part for segment in files[1:] if segment.suffix == ".hea" for part in _parts_of(segment)]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _is_named_like_one(path: PurePath) -> bool:
    if any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts):
        return False
    if _NO_RECORDINGS.fullmatch(_stem(path)) or _MIMIC_NUMERICS.fullmatch(path.name):
        return False
    return suffix_of(path) in _SUFFIXES or path.name.upper().endswith("_PULS.LOG")


def _export_of(path: PurePath, sibling: re.Pattern[str]) -> str | None:
    found = sibling.fullmatch(_stem(path))
    return found["export"] if found else None


def _stem(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).stem


def _parts_of(header: Path) -> list[Path]:
    """List the signal files or the segment headers that a WFDB header names."""
    try:
        lines = [line.split() for line in header.read_text(errors="replace").replace("\0", "").splitlines()]
    except OSError:
        return []
    first_words = [words[0] for words in lines if words and not words[0].startswith("#")]
    if not first_words:
        return []
    record, *entries = first_words
    suffix = ".hea" if "/" in record else ""  # "name/3" has three segments
    parts = [header.parent / f"{entry}{suffix}" for entry in entries if len(entry) < 200]
    return [part for part in parts if part != header]


def _is_something_else(file: Path) -> bool:
    """Say whether text is a manifest, one of our own results, or JSON that holds no PPG."""
    suffix = suffix_of(file)
    try:
        if suffix in JSON_SUFFIXES:
            return not _holds_ppg(file)
        return suffix in TEXT_SUFFIXES and _is_other_table(file)
    except InputError:
        return False  # so that reading it says what is wrong


def _is_other_table(file: Path) -> bool:
    with open_plain(file) as stream, reading("text"):
        start = stream.read(1024)
    header = start.decode("utf-8-sig", errors="replace").partition("\n")[0]
    names = {normalise_name(name.strip(' "\r')) for name in re.split(r"[,;\t]", header)}
    return any(names >= marks for marks in _OTHER_TABLES)


def _holds_ppg(file: Path) -> bool:
    """Say whether JSON has a name like PPG that comes again and again, or is the key of a long series."""
    for chunk in plain_chunks(file):
        text = chunk.decode(errors="replace")
        counts = Counter(re.findall(r'"([^"]*)"', text[: 1 << 16]))
        repeated = [name for name, count in counts.items() if count > 16]
        if any(map(names_ppg, repeated)) or any(map(names_ppg, _KEY_OF_SERIES.findall(text))):
            return True
    return False
