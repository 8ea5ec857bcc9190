"""Read a user's file as a Recording."""

import zipfile
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath

from himae.errors import InputError
from himae.readers.arrays import read_hdf5, read_matlab, read_numpy
from himae.readers.edf import read_edf
from himae.readers.folders import TEXT_SUFFIXES, likely_recordings, recordings_in
from himae.readers.names import names_ppg
from himae.readers.options import ReadOptions
from himae.readers.physionet import read_wfdb
from himae.readers.tables import open_tables
from himae.readers.tables.files import kind_of, reading
from himae.readers.tables.text import open_text
from himae.readers.tabular import from_table
from himae.signal.recording import Polarity, Recording

__all__ = ["read", "read_with", "recordings_in"]


def read(
    path: str | PathLike[str],
    *,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    timezone: str | None = None,
) -> Recording:
    """Read the PPG in a file."""
    return read_with(path, ReadOptions(rate, channel, polarity, time, time_unit, timezone))


def read_with(path: str | PathLike[str], options: ReadOptions, name: str | None = None) -> Recording:
    """Read as `read` does, with the options in one piece."""
    with reading("data"):
        file = _main_file(Path(path))
    kind = kind_of(file)
    with reading(kind):
        recording = _READERS.get(kind, partial(_read_table, kind))(file, options)
    recording.name = name or str(path)
    return recording


def _main_file(path: Path) -> Path:
    """A WFDB record goes by its name or its signal file too, and a folder by its only recording."""
    if path.is_dir():
        inside = recordings_in(path)
        if len(inside) != 1:
            raise InputError(f"is a folder of {len(inside)} recordings: give one file")
        return inside[0]
    header = path.with_suffix(".hea") if path.suffix in (".dat", ".mat") else Path(f"{path}.hea")
    return header if header.is_file() else path


def _read_table(kind: str, path: Path, options: ReadOptions) -> Recording:
    tables = open_tables(path, kind)
    with_ppg = [t for t in tables if any(names_ppg(n) or n == options.channel for n in t.layout.names)]
    if len(with_ppg) > 1:
        raise InputError(f"{len(with_ppg)} of its sheets hold PPG: save each as its own file")
    return from_table((with_ppg or tables)[0], options)


def _read_zip(path: Path, options: ReadOptions) -> Recording:
    with zipfile.ZipFile(path) as archive:
        members = likely_recordings(PurePosixPath(name) for name in archive.namelist())
        members = [member for member in members if member.suffix.lower() in TEXT_SUFFIXES]
        members = [member for member in members if names_ppg(member.stem)] or members
        if len(members) != 1:
            raise InputError(f"the archive holds {len(members)} text recordings, not one: unpack it first")
        return from_table(open_text(partial(archive.open, str(members[0]))), options)


_READERS: dict[str, Callable[[Path, ReadOptions], Recording]] = {
    "EDF": read_edf,
    "HDF5": read_hdf5,
    "MATLAB": read_matlab,
    "NumPy": read_numpy,
    "WFDB": read_wfdb,
    "zip": _read_zip,
}
