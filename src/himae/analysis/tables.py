"""The columns that the tables of windows, embeddings and beats share, and joining such tables."""

from collections.abc import Container, Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.output import Kind, column_names, table_with, text_with
from himae.readers.sources import Source
from himae.signal.clocktime import iso_times
from himae.signal.windows import STATUS_NAMES

WINDOW_KEYS = ("recording", "start_s", "status")
BEAT_COLUMNS = ("recording", "time_s", "interval_ms", "kind", "confidence")
ANNOTATOR = "# Pulse times from himae"  # WFDB takes a first note that starts with # as part of the header


def _holds_embeddings(path: Path) -> bool:
    return table_with(*WINDOW_KEYS)(path) and not {"embedding", "embeddings"}.isdisjoint(column_names(path))


def _holds_scores(path: Path) -> bool:
    return table_with(*WINDOW_KEYS)(path) and not _holds_embeddings(path)


SCORES = Kind("a table of window scores", _holds_scores)
EMBEDDINGS = Kind("a table of embeddings", _holds_embeddings)
BEATS = Kind("a table of beats", table_with(*BEAT_COLUMNS))
ANNOTATIONS = Kind("a file of beat annotations", text_with(ANNOTATOR))
OUR_TABLES = (SCORES, EMBEDDINGS, BEATS)


def repeated(name: str, value: object, count: int) -> pl.Series:
    """Make a column that holds one value."""
    return pl.Series(name, [value]).new_from_index(0, count)


def window_keys(name: str, start_s: NDArray, status: NDArray[np.uint8]) -> list[pl.Series]:
    """Make the first three columns of a table of windows."""
    statuses = pl.Series("status", STATUS_NAMES[status].tolist(), pl.String)  # `gather` would wake a thread
    return [repeated("recording", name, len(status)), pl.Series("start_s", start_s), statuses]


def clock_times(source: Source, seconds: NDArray) -> list[pl.Series]:
    """Make the column `time`, if the recording has a clock."""
    if source.recording is None or source.recording.start is None:
        return []
    return [iso_times(source.recording.start, seconds)]


def with_origin(columns: list[pl.Series], source: Source, seconds: NDArray) -> pl.DataFrame:
    """Finish a table with whose rows these are, the manifest's covariates, and any guessed polarity."""
    given, count = source.input, len(seconds)
    origin = []
    if "person_id" in source.rows.columns and not _named_by_manifest(source):
        origin.append(source.rows["person_id"].gather(np.searchsorted(source.rows["start_s"], seconds)))
    elif given.person_id is not None:
        origin.append(repeated("person_id", given.person_id, count))

    taken = {"time", "guessed_polarity", *(column.name for column in columns)}
    for name, value in given.covariates.items():
        origin.append(repeated(covariate_heading(name, taken, given.covariates), value, count))
    if source.guesses and len(source.guesses.votes) == 1:
        origin.append(repeated("guessed_polarity", source.guesses.votes[0].verdict, count))
    elif source.guesses:
        origin.append(source.guesses.column(seconds))
    return pl.DataFrame([*columns, *origin])


def covariate_heading(name: str, taken: Container[str], covariates: Container[str]) -> str:
    """Add `_label` to a covariate's name until it is neither one of our columns nor another covariate."""
    heading = name
    while heading in taken or (heading != name and heading in covariates):
        heading += "_label"
    return heading


def joined(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Stack tables. Where one lacks a column, its rows are null there."""
    runs = [
        pl.concat(run, rechunk=False)
        for _, run in groupby(tables, key=lambda table: table.columns + table.dtypes)
    ]
    if len(runs) == 1:
        return runs[0]
    return pl.concat(runs, how="diagonal_relaxed").select(merged_order([run.columns for run in runs]))


def merged_order(orders: Iterable[Sequence[str]]) -> list[pl.Expr]:
    """Select the columns of several tables, with each kept right after the one that it followed."""
    merged: list[str] = []
    for names in orders:
        position = 0
        for name in names:
            if name not in merged:
                merged.insert(position, name)
            position = merged.index(name) + 1
    return [pl.col(f"^{pl.escape_regex(name)}$") for name in merged]  # a user's name may look like a pattern


def _named_by_manifest(source: Source) -> bool:
    """Let a manifest name the person in a file of windows, unless that file names several itself."""
    return source.input.person_id is not None and source.rows["person_id"].n_unique() == 1
