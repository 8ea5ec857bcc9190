"""Whatever a user passes as INPUT, as a list of recordings that are yet to be read."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from himae.analysis.tables import OUR_TABLES
from himae.errors import UsageError
from himae.readers.options import ReadOptions
from himae.readers.sources import Input
from himae.signal.recording import Recording

Inputs = Any
"""A path, a Recording, a table, a Series or an MNE Raw, or an iterable of these."""


def list_inputs(inputs: Inputs, options: ReadOptions) -> list[Input]:
    """List each recording once, with folders and manifests expanded."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    given = list(inputs) if several else [inputs]
    listed: list[Input] = []
    for one in given:
        listed += _expand(one, options)
    if not listed:
        raise UsageError("There are no inputs.")
    return list(dict.fromkeys(listed))


def input_files(inputs: Iterable[Input]) -> Iterator[Path]:
    """Yield every file that the inputs are read from, for `claim`."""
    for given in inputs:
        yield from given.files


def _expand(one: object, options: ReadOptions) -> list[Input]:
    if isinstance(one, str | PathLike):
        given = Input(Path(one).absolute(), str(one), options)
        return [inside for inside in given.expand() if inside is given or not _is_our_table(inside)]
    if not isinstance(one, Recording):
        raise UsageError("Pass paths, or wrap an array as himae.Recording(samples, rate=...).")
    if options != ReadOptions():
        raise UsageError("A Recording carries its own rate and polarity: set them where it is made.")
    return [Input(None, one.name, recording=one)]


def _is_our_table(given: Input) -> bool:
    """Tell the binary results that an earlier run left in a folder. `recordings_in` skips the text ones."""
    if given.path is None or given.path.suffix.lower() not in (".parquet", ".npz"):
        return False
    return any(kind.matches(given.path) for kind in OUR_TABLES)
