"""Read a user's file, table or MNE recording as a Recording."""

import sys
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from himae.errors import InputError, UsageError
from himae.parallel import require_live_threads
from himae.readers.arrays import MAX_CHANNELS, read_hdf5, read_matlab, read_numpy
from himae.readers.channels import SeveralChannelsError
from himae.readers.edf import read_edf
from himae.readers.folders import TEXT_SUFFIXES, likely_recordings, main_file, recordings_in
from himae.readers.logs import bids_sidecars, read_bids, read_emotibit, read_siemens
from himae.readers.names import names_ppg
from himae.readers.options import ANY_ECG, BEST, ReadOptions
from himae.readers.physionet import read_wfdb
from himae.readers.pulse import PulseRating, rate_pulse
from himae.readers.recorders import from_mne, read_acq, read_avro, read_vital
from himae.readers.tables import open_tables
from himae.readers.tables.files import kind_of, reading
from himae.readers.tables.text import open_text
from himae.readers.tables.typed import is_frame, open_frame
from himae.readers.tabular import from_table
from himae.signal.clock import agrees
from himae.signal.clocktime import seconds_between
from himae.signal.recording import Polarity, Recording

__all__ = ["is_object", "read", "read_with", "recordings_in"]

Reader = Callable[[ReadOptions], Recording]


def read(
    source: Any,
    *,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    timezone: str | None = None,
) -> Recording:
    """Read the photoplethysmogram (PPG) in a file, a table or an MNE recording.

    Options are needed only for what the input leaves open, and the error says which.

    Parameters
    ----------
    source : path, DataFrame, Series or mne.io.Raw
        A local file in any supported format, or a pandas or polars table or Series, which is read by the same
        rules as a table in a file.
    rate : float, optional
        Samples a second, where the input has neither timestamps nor a stated rate. Where it has, this must
        agree within 5%.
    channel : str, optional
        The name of the PPG, or the number of an unnamed column from 1. "best" takes the candidate with the
        most usable pulse.
    polarity : {"up", "down"}, optional
        Which way systole points. It overrides what is known about a device.
    time : str, optional
        The name or number of the column of timestamps.
    time_unit : {"ns", "us", "ms", "s", "min", "h", "d"}, optional
        The unit of timestamps that are numbers.
    timezone : str, optional
        A zone such as "Europe/Berlin", or an offset such as "+05:30". The start is given in it, and local
        times in the input are taken to be in it.

    Returns
    -------
    Recording

    Raises
    ------
    InputError
        If the input is missing, damaged or beyond a limit, or leaves the channel or the rate open.
    UsageError
        If an option has an impossible value.
    MissingExtraError
        If the format needs the extra `lab`.

    Examples
    --------
    >>> recording = himae.read("watch.csv", timezone="Asia/Seoul")
    >>> recording.rate, recording.start.isoformat()
    (25.0, '2024-03-19T10:33:11.585000+09:00')
    """
    require_live_threads()
    return read_with(source, ReadOptions(rate, channel, polarity, time, time_unit, timezone))


def read_with(source: Any, options: ReadOptions, name: str | None = None) -> Recording:
    """Read as `read` does, with the options in one piece. `name` is the recording's, by default its path."""
    reader = _reader_of(source)
    try:
        recording = reader(options)
    except SeveralChannelsError as several:
        recording = _best_channel(reader, options, several)
    recording.name = name or ("recording" if is_object(source) else str(source))
    where = source if is_object(source) else Path(source).absolute()
    recording.read_ecg = partial(_read_ecg, where, options, recording.start, recording.duration)
    return recording


def is_object(source: object) -> bool:
    """Say whether this is a table, a Series or an MNE `Raw`, without importing their libraries."""
    return is_frame(source) or _is_mne(source)


def _is_mne(source: object) -> bool:
    return "mne" in sys.modules and isinstance(source, sys.modules["mne"].io.BaseRaw)


def _reader_of(source: Any) -> Reader:
    if is_frame(source):
        return partial(_read_frame, source)
    if _is_mne(source):
        return partial(from_mne, source)
    if not isinstance(source, str | PathLike):
        raise UsageError(
            f"cannot read a {type(source).__name__}: give a path, a pandas or polars table or Series, or an "
            "MNE Raw. For bare samples, use himae.Recording(samples, rate)"
        )
    path = main_file(Path(source))
    kind = kind_of(path)
    if kind == "text" and bids_sidecars(path):
        kind = "BIDS"
    if path.name.endswith("physio.json") and path.with_suffix(".tsv.gz").exists():
        raise InputError(f"only describes a recording: give {path.stem}.tsv.gz")
    return partial(_READERS.get(kind, partial(_read_table, kind)), path)


def _best_channel(reader: Reader, options: ReadOptions, several: SeveralChannelsError) -> Recording:
    """Take the candidate with the most usable pulse if the user said so, or else say how they compare."""
    if len(several.candidates) > MAX_CHANNELS:
        raise InputError(str(several)) from None
    ratings: dict[str, PulseRating] = {}
    failure = None
    for channel in several.candidates:
        try:
            ratings[channel] = rate_pulse(reader(replace(options, channel=channel)))
        except InputError as error:
            failure = failure or error
    if not ratings:
        raise InputError(f"{several}. They cannot be compared yet: {failure}") from None
    if options.channel == BEST:
        return reader(replace(options, channel=max(ratings, key=ratings.__getitem__)))
    shares = [
        f"{channel!r} {ratings[channel].usable:.0%}" if channel in ratings else f"{channel!r} unreadable"
        for channel in several.candidates
    ]
    raise InputError(
        f"several channels could be the PPG; the share of each with a usable pulse is {', '.join(shares)}: "
        'choose one with `channel=`, or the most usable with `channel="best"`'
    ) from None


def _read_ecg(source: Any, options: ReadOptions, start: datetime | None, duration: float) -> Recording | None:
    """Read the first ECG lead onto the time axis of the PPG. It may have its own rate and start."""
    for rate in dict.fromkeys((options.rate, None)):
        with suppress(InputError):
            ecg = _reader_of(source)(replace(options, rate=rate, channel=ANY_ECG))
            ecg.polarity = None
            if start and ecg.start:
                ecg.clock = replace(ecg.clock, times=ecg.clock.times + seconds_between(start, ecg.start))
                ecg.start = start
            elif not agrees(ecg.duration, duration):  # then the rate that was found is not its own
                continue
            return ecg
    return None


def _read_frame(frame: Any, options: ReadOptions) -> Recording:
    table = open_frame(frame, numbered=True)
    is_series = len(getattr(frame, "shape", ())) == 1
    if is_series and options.channel is None:
        *index, name = table.layout.names
        table = table.named([*index, name if names_ppg(name) else "signal"])  # whatever its name suggests
    return from_table(table, options)


def _read_table(kind: str, path: Path, options: ReadOptions) -> Recording:
    tables = open_tables(path, kind)
    if len(tables) == 1:
        return from_table(tables[0], options)
    with_ppg = [t for t in tables if any(names_ppg(n) or n == options.channel for n in t.layout.names)]
    if len(with_ppg) > 1:
        raise InputError(f"{len(with_ppg)} of its sheets hold PPG: save each as its own file")
    return from_table((with_ppg or tables)[0], options)


def _read_zip(path: Path, options: ReadOptions) -> Recording:
    with reading("zip"):
        archive = zipfile.ZipFile(path)
    with archive:
        members = likely_recordings(PurePosixPath(name) for name in archive.namelist())
        members = [member for member in members if member.suffix.lower() in TEXT_SUFFIXES]
        members = [member for member in members if names_ppg(member.stem)] or members
        if len(members) != 1:
            raise InputError(f"the archive holds {len(members)} text recordings, not one: unpack it first")
        return from_table(open_text(partial(archive.open, str(members[0]))), options)


_READERS: dict[str, Callable[[Path, ReadOptions], Recording]] = {
    "AcqKnowledge": read_acq,
    "Avro": read_avro,
    "BIDS": read_bids,
    "EDF": read_edf,
    "EmotiBit": read_emotibit,
    "HDF5": read_hdf5,
    "MATLAB": read_matlab,
    "NumPy": read_numpy,
    "Siemens pulse log": read_siemens,
    "VitalDB": read_vital,
    "WFDB": read_wfdb,
    "zip": _read_zip,
}
