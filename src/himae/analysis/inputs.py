"""Whatever a user passes as INPUT, as a list of recordings."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from himae.analysis.tables import OUR_TABLES
from himae.cohorts.manifest import is_manifest, list_recordings
from himae.errors import UsageError
from himae.parallel import require_live_threads
from himae.readers import is_object, read_with
from himae.readers.folders import main_file
from himae.readers.options import ReadOptions
from himae.readers.sources import Input
from himae.signal.clocktime import in_zone
from himae.signal.recording import Recording

Inputs = Any
"""A path, a Recording, a pandas or polars table or Series, an MNE Raw, or an iterable of these."""


def list_inputs(inputs: Inputs, options: ReadOptions) -> list[Input]:
    """List each recording once, with folders and manifests expanded. Files are not yet read."""
    require_live_threads()
    several = isinstance(inputs, Iterable) and not (isinstance(inputs, str | Mapping) or is_object(inputs))
    listed: dict[Hashable, Input] = {}
    for one in inputs if several else [inputs]:
        for given in _expand(one, options):
            listed.setdefault(_what_is_read(given), given)
    if not listed:
        raise UsageError("There are no inputs.")
    return _named_apart(listed.values())


def input_files(inputs: Iterable[Input]) -> Iterator[Path]:
    """Yield every file that the inputs are read from, for `claim`."""
    for given in inputs:
        yield from given.files


def _expand(one: Any, options: ReadOptions) -> list[Input]:
    if isinstance(one, Recording):
        return [Input(None, one.name, recording=_with_options(one, options))]
    if not (isinstance(one, str | PathLike) or is_object(one)):
        raise UsageError("Pass paths or tables, or wrap an array as himae.Recording(samples, rate).")
    if is_object(one):
        if is_manifest(one):
            return list_recordings(one, options)
        recording = read_with(one, options)
        return [Input(None, recording.name, options, recording=recording)]

    given = Input(Path(one).absolute(), str(one), options)
    if Path(one).is_dir():
        return [inside for inside in given.expand() if not _is_our_table(inside)] or [given]
    return list_recordings(one, options) if is_manifest(one) else [given]


def _what_is_read(given: Input) -> Hashable:
    """Give the same key for every spelling of a path, and for a WFDB record's header and signal file."""
    if given.path is None:
        return given
    is_part = given.path.suffix in (".dat", ".mat") and given.path.is_file()
    path = main_file(given.path) if is_part else given.path
    return path.parent.resolve(), path.name, given.options, given.keys, given.person_id


def _with_options(recording: Recording, options: ReadOptions) -> Recording:
    """Apply the one option that a Recording leaves open: its time zone."""
    if replace(options, timezone=None) != ReadOptions():
        raise UsageError("A Recording carries its own rate and polarity: set them where it is made.")
    if options.zone and recording.start:
        recording = copy(recording)
        recording.start = in_zone(recording.start, options.zone)  # type: ignore[arg-type]
    return recording


def _is_our_table(given: Input) -> bool:
    """Tell the binary results that an earlier run left in a folder. `recordings_in` skips the text ones."""
    if given.path is None or given.path.suffix.lower() not in (".parquet", ".npz"):
        return False
    return any(kind.matches(given.path) for kind in OUR_TABLES)


def _named_apart(inputs: Iterable[Input]) -> list[Input]:
    """Add a number to inputs that share a name, as unnamed recordings do, to tell their rows apart."""
    named, counts = [], Counter[str]()
    for given in inputs:
        counts[given.name] += 1
        number = counts[given.name]
        named.append(given if number == 1 else replace(given, name=f"{given.name} ({number})"))
    return named
