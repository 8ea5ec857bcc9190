"""A manifest's cells, read as text, and then typed by the role that each column's name gives it."""

import re

import numpy as np
import polars as pl

from himae.cohorts.identity import check_people
from himae.cohorts.parts import checked_splits
from himae.cohorts.targets import plain_words, without_sentinels
from himae.cohorts.times import listed_times, read_numbers
from himae.errors import InputError
from himae.observer import Observer
from himae.output import FORMULA_STARTS
from himae.readers.tables.cells import is_missing, numbers

OPTIONS = {
    "rate": "rate",
    "channel": "channel",
    "polarity": "polarity",
    "time_column": "time",
    "time_unit": "time_unit",
    "timezone": "timezone",
}
"""The columns that hold reading options, each with the option's name."""
BEATS = "beats"
ECG_OFFSET = "ecg_offset_s"
EVENTS = "_events"
INTERVALS = "_intervals"
FIXED = ("path", "person_id", "split", "start_s", "end_s", BEATS, ECG_OFFSET, *OPTIONS)

_UNITS = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "min": 60.0, "minutes": 60.0}
_BOUNDS = {
    "start_s": {"start", "begin", "onset", "from"},
    "end_s": {"end", "stop", "finish", "to"},
    "duration_s": {"duration", "length"},
}
_FILLERS = {"t", "time", "interval", "segment", "window"}


def typed_manifest(cells: pl.DataFrame, observer: Observer) -> pl.DataFrame:
    """Type and check every column. All of `FIXED` but `split` are there afterwards."""
    table = cells.with_columns(pl.all().str.replace(f"^'([{pl.escape_regex(FORMULA_STARTS)}])", "$1"))
    for column in table.select("path", "person_id"):
        if column.str.contains("\ufffd", literal=True).any():
            raise InputError(f"the column {column.name} is not in UTF-8: save the file as CSV UTF-8")
    check_people(table["person_id"])
    table = with_bounds(table)
    table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in _absent(table))
    table = table.with_columns(
        *(_typed_label(table[name], observer) for name in plain_columns(table)),
        *(_blanked(table[name]) for name in (*annotation_columns(table), *OPTIONS)),
        pl.col("path").str.replace_all("\\", "/", literal=True).str.strip_prefix("./"),
        pl.col("start_s").cast(float).fill_null(0),
        pl.col("end_s").cast(float).fill_null(np.inf),
    )
    table = table.with_columns(
        read_numbers(table["rate"]),
        read_numbers(table[ECG_OFFSET]),
        pl.col("polarity", "time_unit").str.to_lowercase(),
    )
    _check_cells(table)
    return checked_splits(table.with_columns(_blanked(table["split"]))) if "split" in table else table


def plain_columns(table: pl.DataFrame) -> list[str]:
    """List the labels and covariates, whose cells hold their values."""
    return [name for name in table.columns if name not in FIXED and not name.endswith((EVENTS, INTERVALS))]


def annotation_columns(table: pl.DataFrame) -> list[str]:
    """List the columns whose cells hold times, or name a file of them."""
    return [name for name in table.columns if name == BEATS or name.endswith((EVENTS, INTERVALS))]


def label_of(column: str) -> str:
    """Name the label that a column of events or intervals gives."""
    return column.rpartition("_")[0]


def check_annotations(table: pl.DataFrame) -> None:
    """Refuse a list of events that cannot be read, and two columns that give one label."""
    labels = set(plain_columns(table)) | set(FIXED)
    for name in annotation_columns(table):
        if name == BEATS:
            continue
        if label_of(name) in labels or not label_of(name):
            raise InputError(f"{name} gives the label {label_of(name)!r}, which is taken: rename one of them")
        labels.add(label_of(name))
        for cell in table[name].drop_nulls().unique(maintain_order=True):
            try:
                listed_times(cell)
            except InputError as error:
                raise InputError(
                    f"in {name} of data row {table[name].index_of(cell) + 1}, {error}"
                ) from error


def with_bounds(table: pl.DataFrame) -> pl.DataFrame:
    """Turn the bounds of an interval, such as `Start (s)` or `end_ms`, into `start_s` and `end_s`."""
    found = {bound: _bound_column(table, bound) for bound in _BOUNDS}
    if found["end_s"] or not found["start_s"]:
        found["duration_s"] = None  # then it is a covariate
    named = {bound: column for bound, column in found.items() if column}
    if len(named) < 2:
        _refuse_vague_bounds(table, [name for name, _ in named.values()])
    seconds = {bound: read_numbers(table[name]) * unit for bound, (name, unit) in named.items()}
    if "duration_s" in seconds:
        seconds["end_s"] = seconds["start_s"].fill_null(0) + seconds.pop("duration_s")
    return table.drop(name for name, _ in named.values()).with_columns(**seconds)


def _words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", name)


def _bound_column(table: pl.DataFrame, bound: str) -> tuple[str, float] | None:
    """Find the column whose name states this bound with a unit, and the seconds in that unit."""
    if bound in table.columns:
        return bound, 1.0
    found = []
    for name in table.columns:
        words = [word for word in _words_of(name) if word not in _FILLERS]
        if len(words) == 2 and words[0] in _BOUNDS[bound] and words[1] in _UNITS:
            found.append((name, _UNITS[words[1]]))
    if len(found) > 1 and bound != "duration_s":
        raise InputError(f"both {found[0][0]} and {found[1][0]} could be {bound}: rename one to that")
    return found[0] if found else None


def _refuse_vague_bounds(table: pl.DataFrame, understood: list[str]) -> None:
    """Refuse what looks like an interval but states no unit, since its labels would cover the whole file."""

    def vague(words: set[str]) -> list[str]:
        names = [name for name in table.columns if name not in understood and words & set(_words_of(name))]
        return [name for name in names if _is_bare(name) or _is_numeric(table[name])]

    starts = vague(_BOUNDS["start_s"])
    ends = vague(_BOUNDS["end_s"] | {"offset"})
    durations = [name for name in vague(_BOUNDS["duration_s"]) if _is_bare(name)]
    ends = [name for name in ends if name != ECG_OFFSET]
    bare = [name for name in (*starts, *ends) if _is_bare(name) and "offset" not in name]
    if starts and ends:
        suspects = [starts[0], ends[0]]
    elif understood or durations:
        suspects = bare + (durations if understood else [])
    else:
        suspects = [name for name in bare if _is_numeric(table[name]) and "onset" not in name]
    if suspects:
        raise InputError(
            f"it is not plain what {' and '.join(suspects)} hold. For an interval, give seconds from the "
            "recording's start as start_s and end_s; for covariates, choose names without start or end"
        )


def _is_bare(name: str) -> bool:
    return len([word for word in _words_of(name) if word not in _FILLERS]) == 1


def _is_numeric(cells: pl.Series) -> bool:
    values = numbers(cells)
    return values.count() > 0 and bool(is_missing(cells.filter(values.is_null())).all())


def _absent(table: pl.DataFrame) -> list[str]:
    return [name for name in FIXED if name not in table.columns and name != "split"]


def _blanked(cells: pl.Series) -> pl.Series:
    """Make null the marks of a missing value, such as NA. In a list of events, `none` is a value."""
    missing = is_missing(cells)
    if cells.name.endswith((EVENTS, INTERVALS)):
        missing &= (cells.str.to_lowercase() != "none").fill_null(True)
    return cells.set(missing, None)


def _typed_label(cells: pl.Series, observer: Observer) -> pl.Series:
    """Give numbers where all cells are, and otherwise text in which each class has its first spelling."""
    if not cells.count():
        return pl.Series(cells.name, [None] * len(cells))
    is_code = cells.str.contains(r"^0\d+$").any()  # as a number, 007 would lose its zeros
    if _is_numeric(cells) and not is_code:
        return without_sentinels(numbers(cells), observer)
    spellings = pl.DataFrame({"cell": cells, "word": plain_words(cells)})
    first = pl.when(pl.col("word").is_not_null()).then(pl.col("cell").first().over("word"))
    return spellings.select(first.alias(cells.name)).to_series()


def _check_cells(table: pl.DataFrame) -> None:
    unknown = sorted(set(table["polarity"].drop_nulls().unique()) - {"up", "down"})
    if unknown:
        raise InputError(f"the polarity column holds {unknown[0]!r}: use up or down")
    if not table[ECG_OFFSET].is_finite().all():
        raise InputError(f"the {ECG_OFFSET} column must hold finite numbers")
    ordered = pl.col("start_s").is_between(0, pl.col("end_s"), closed="left")
    wrong = table.filter(~ordered)["path"]
    if len(wrong):
        raise InputError(f"an interval of {wrong[0]} does not have 0 <= start_s < end_s")
