"""Reading a prediction table and checking its cells."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import polars as pl

from himae.cohorts.parts import PARTS, SPELLINGS
from himae.errors import InputError
from himae.readers.tables import normalise_name, read_table

NAMES = ("task", "model", "regime", "split", "person_id", "sample_id")
VALUES = ("y_true", "y_score")
REQUIRED = (*NAMES, *VALUES)
EXTRA_RUNS = {"stage": "scale_s", "budget": "draw"}  # what marks a study's extra runs, and its detail
LARGEST = 1e100  # anything larger stands for infinity, and would overflow when squared
TRUTH = dict.fromkeys(("0", "no", "n", "false"), "0") | dict.fromkeys(("1", "yes", "y", "true"), "1")


def read_predictions(source: pl.DataFrame | str | PathLike[str], by: Sequence[str]) -> pl.DataFrame:
    """The required and study columns in fixed types, with `by` columns under `covariate(name)`."""
    name = source if isinstance(source, str | PathLike) else "The prediction table"
    try:
        if isinstance(source, str | PathLike):
            return _checked(read_table(source, text=(*NAMES, "fold"), expect=REQUIRED), by)
        return _checked(_in_polars(source).rename(normalise_name), by)
    except (InputError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name}: {str(error).splitlines()[0]}") from error


def covariate(name: str) -> str:
    return f"by {name}"


def _in_polars(table: Any) -> pl.DataFrame:
    if hasattr(table, "notna"):  # pandas, for whose text polars would need pyarrow
        table = table.astype(object).where(table.notna(), None).to_dict("list")
    return pl.DataFrame(table, strict=False)


def _checked(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    if missing := [name for name in (*REQUIRED, *by) if name not in table.columns]:
        raise InputError(f"there is no column {', '.join(missing)}. It has {', '.join(table.columns)}.")
    if table.is_empty():
        raise InputError("there are no rows under the header.")
    if nested := [name for name in (*REQUIRED, *by) if table.schema[name].is_nested()]:
        raise InputError(f"column {nested[0]} holds lists: give one value in each row.")

    covariates = [table[name].alias(covariate(name)) for name in by]
    extra_runs = {name: detail for name, detail in EXTRA_RUNS.items() if _marks_extra_runs(table, name)}
    take = table.drop_in_place  # so that each column of text is freed once it is coded
    split = _splits(take("split"))
    scored = split != "train"  # train rows only say who was trained on
    columns = [split, _coded(take("task")), _names(take("person_id"))]
    columns += [
        _coded(take("model"), scored),
        _coded(take("regime"), scored),
        _names(take("sample_id"), scored),
    ]
    columns += [_numbers(take(name), scored) for name in VALUES]
    if "fold" in table.columns and table["fold"].count():
        columns.append(_names(take("fold")))
    for name, detail in extra_runs.items():
        filled = table[name].is_not_null()
        columns.append(_numbers(table[name], filled))
        if detail in table.columns:
            columns.append(_numbers(table[detail], table[detail].is_not_null()).set(~filled, None))
    return pl.DataFrame([*columns, *covariates])


def _marks_extra_runs(table: pl.DataFrame, name: str) -> bool:
    """A column with one value for each window is the user's own covariate, such as a sleep stage."""
    if name not in table.columns:
        return False
    values = table.group_by("task", "person_id", "sample_id").agg(pl.col(name).n_unique())
    return (values[name] > 1).any()


def _names(column: pl.Series, needed: pl.Series | bool = True) -> pl.Series:
    text = column.cast(pl.String)
    if text.str.contains(r"^\s|\s$|[^[:ascii:]]").any():  # else spare a large table the copy
        text = text.str.strip_chars().str.normalize("NFC")
    _refuse_rows(text, (text.is_null() | (text == "")) & needed, "a name or id")
    return text


def _coded(column: pl.Series, needed: pl.Series | bool = True) -> pl.Series:
    """A column of a few names, in a byte or two for each row."""
    names = _names(column, needed)
    return names.cast(pl.Enum(_distinct(names)))


def _distinct(column: pl.Series) -> pl.Series:
    """In order of appearance. Long tables repeat their names, so each run is looked at once."""
    return column.filter(column.ne_missing(column.shift())).drop_nulls().unique(maintain_order=True)


def _splits(column: pl.Series) -> pl.Series:
    coded = _coded(column)
    found = {text: SPELLINGS.get(text.lower()) for text in _distinct(coded)}
    splits = coded.replace_strict(found, return_dtype=pl.Enum(PARTS))
    _refuse_rows(coded, splits.is_null(), "train, validation or test")
    return splits


def _numbers(column: pl.Series, needed: pl.Series) -> pl.Series:
    cells = column
    if not column.dtype.is_numeric():
        cells = column.cast(pl.String).str.strip_chars().str.to_lowercase().replace(TRUTH)
    numbers = cells.cast(pl.Float64, strict=False)
    _refuse_rows(column, ~(numbers.abs() < LARGEST).fill_null(False) & needed, "a finite number")
    return numbers


def _refuse_rows(column: pl.Series, wrong: pl.Series, wanted: str) -> None:
    if len(rows := wrong.arg_true()):
        value = column[rows[0]]
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        raise InputError(
            f"{column.name} is {'empty' if value in (None, '') else repr(value)} in data row {rows[0] + 1:,}"
            f"{others}: it must be {wanted}."
        )
