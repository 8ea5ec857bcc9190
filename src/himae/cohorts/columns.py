"""A manifest's cells, read as text, and then typed by the role that each column's name gives it."""

import numpy as np
import polars as pl

from himae.cohorts.bounds import with_bounds
from himae.cohorts.identity import check_people
from himae.cohorts.parts import checked_splits
from himae.cohorts.targets import plain_words, without_sentinels
from himae.cohorts.times import holds_numbers, listed_times, read_numbers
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
                row = (table[name] == cell).arg_true()[0] + 1
                raise InputError(f"in {name} of data row {row}, {error}") from error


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
    if holds_numbers(cells) and not is_code:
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
