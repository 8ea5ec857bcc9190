"""Reading a prediction table and checking its cells."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from himae.cohorts.parts import PARTS, SPELLINGS, TRUTH
from himae.cohorts.targets import targets_for
from himae.errors import InputError
from himae.evaluation.labels import label_columns
from himae.models.config import Head
from himae.readers.tables import normalise_name, read_table

NAMES = ("task", "model", "regime", "split", "person_id", "sample_id")
VALUES = ("y_true", "y_score")
REQUIRED = (*NAMES, *VALUES)
OWN_THRESHOLD = "own_threshold"  # the optional column of a ready model's threshold
READY = "ready"  # the regime of a model that is used as it came
VARIANTS = {"stage": "scale_s", "budget": "draw"}  # what marks a study's variant of a model, and its detail
SCREENED = {"recording", "start_s", "status"}  # the columns that the output of `screen` always has
LARGEST = 1e100  # anything larger stands for infinity, and would overflow when squared


def read_predictions(
    source: pl.DataFrame | str | PathLike[str], by: Sequence[str], labels: str | Sequence[str] = ()
) -> pl.DataFrame:
    """Return the required and optional columns in fixed types, with `by` columns under `covariate(name)`."""
    is_file = isinstance(source, str | PathLike)
    try:
        if isinstance(source, str | PathLike):
            table = read_table(source, text=(*NAMES, "fold"), expect=REQUIRED)
        else:
            table = _in_polars(source).rename(normalise_name)
        if labels or ("y_score" not in table.columns and set(table.columns) >= SCREENED):
            model = Path(str(source)).stem if is_file else "himae"
            table = _from_screening(table, label_columns(labels), model)
        return _checked(table, by)
    except (InputError, pl.exceptions.PolarsError) as error:
        name = source if is_file else "The prediction table"
        raise InputError(f"{name}: {str(error).splitlines()[0]}") from error


def covariate(name: str) -> str:
    """Return the name under which a column to break results down by is kept, apart from the others."""
    return f"by {name}"


def _in_polars(table: Any) -> pl.DataFrame:
    if hasattr(table, "notna"):  # pandas, for whose text polars would need pyarrow
        table = table.astype(object).where(table.notna(), None).to_dict("list")
    return pl.DataFrame(table, strict=False)


def _from_screening(table: pl.DataFrame, truth_of: dict[str, str], model: str) -> pl.DataFrame:
    """Turn the scored and labelled rows of `screen`'s output into test rows, with a task for each label."""
    truth_of = _truth_columns(table, truth_of)
    _require_columns(table, ["person_id", *truth_of, *truth_of.values()])
    table = table.with_columns(
        model=pl.lit(model), regime=pl.lit(READY), split=pl.lit("test"), sample_id=pl.int_range(pl.len())
    )
    tasks = []
    for score, truth in truth_of.items():
        rows = table.with_columns(task=pl.lit(score), y_true=truth, y_score=score)
        if f"{score}_flag" in table.columns:
            classes = targets_for(Head(score, "binary", ("0", "1")), table[truth])
            rows = rows.with_columns(y_true=pl.Series(classes, nan_to_null=True))
            lowest_flagged = pl.col(score).filter(pl.col(f"{score}_flag") == 1).min()
            rows = rows.with_columns(lowest_flagged.fill_null(1).alias(OWN_THRESHOLD))
        tasks.append(rows.drop_nulls(VALUES))
    return pl.concat(tasks, how="diagonal_relaxed")


def _truth_columns(table: pl.DataFrame, given: dict[str, str]) -> dict[str, str]:
    """Map each score to its truth. By default that is `NAME_label`, as `screen` calls a manifest's label."""
    carried = {name: f"{name}_label" for name in table.columns if f"{name}_label" in table.columns}
    named = {score: truth for score, truth in given.items() if truth != score}
    known = carried | named
    wanted = given or carried
    if not wanted or not known.keys() >= wanted.keys():
        raise InputError(
            'for the output of screen, name a score and the column of its truth: `labels="af=af_true"`. '
            "Or give the manifest to himae validate."
        )
    return {score: known[score] for score in wanted}


def _require_columns(table: pl.DataFrame, names: Sequence[str]) -> None:
    missing = [name for name in names if name not in table.columns]
    if missing and "path" in table.columns and "y_score" in missing:
        raise InputError("this is a manifest, and holds no predictions. Give it to himae validate.")
    if missing:
        raise InputError(f"there is no column {', '.join(missing)}. It has {', '.join(table.columns)}.")


def _checked(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    _require_columns(table, [*REQUIRED, *by])
    if table.is_empty():
        raise InputError("there are no rows under the header.")
    if nested := [name for name in (*REQUIRED, *by) if table.schema[name].is_nested()]:
        raise InputError(f"column {nested[0]} holds lists: give one value in each row.")

    covariates = [table[name].alias(covariate(name)) for name in by]
    optional = _optional_columns(table)
    take = table.drop_in_place  # so that each column of text is freed once it is coded
    split = _splits(take("split"))
    scored = split != "train"  # train rows only say who was trained on
    required = [
        split,
        _coded(take("task")),
        _names(take("person_id")),
        _coded(take("model"), scored),
        _coded(take("regime"), scored),
        _names(take("sample_id"), scored),
        _numbers(take("y_true"), scored),
        _numbers(take("y_score"), scored),
    ]
    return pl.DataFrame([*required, *optional, *covariates])


def _optional_columns(table: pl.DataFrame) -> list[pl.Series]:
    columns = []
    if "fold" in table.columns and table["fold"].count():
        columns.append(_names(table["fold"]))
    if OWN_THRESHOLD in table.columns:
        columns.append(_numbers_where_filled(table[OWN_THRESHOLD]))
    for name, detail in VARIANTS.items():
        if _marks_variants(table, name):
            columns.append(_numbers_where_filled(table[name]))
            if detail in table.columns:
                columns.append(_numbers_where_filled(table[detail]).set(table[name].is_null(), None))
    return columns


def _marks_variants(table: pl.DataFrame, name: str) -> bool:
    """Tell a study's column from the user's own, such as a sleep stage, which has one value for a window."""
    if name not in table.columns:
        return False
    values = table.group_by("task", "person_id", "sample_id").agg(pl.col(name).n_unique())
    return (values[name] > 1).any()


def _names(column: pl.Series, needed: pl.Series | bool = True) -> pl.Series:
    text = column.cast(pl.String)
    if text.str.contains(r"^\s|\s$|[^[:ascii:]]").any():  # else spare a large table the copy
        text = text.str.strip_chars().str.normalize("NFC")
    is_empty = text.is_null() | (text == "")
    _refuse_rows(text, is_empty & needed, "a name or id")
    return text


def _coded(column: pl.Series, needed: pl.Series | bool = True) -> pl.Series:
    """Hold a column of a few names in a byte or two for each row."""
    names = _names(column, needed)
    return names.cast(pl.Enum(_distinct(names)))


def _distinct(column: pl.Series) -> pl.Series:
    """List the values in order of appearance. Long tables repeat them, so each run is looked at once."""
    return column.filter(column.ne_missing(column.shift())).drop_nulls().unique(maintain_order=True)


def _splits(column: pl.Series) -> pl.Series:
    coded = _coded(column)
    found = {text: SPELLINGS.get(text.lower()) for text in _distinct(coded)}
    splits = coded.replace_strict(found, return_dtype=pl.Enum(PARTS))
    _refuse_rows(coded, splits.is_null(), "train, validation or test")
    return splits


def _numbers_where_filled(column: pl.Series) -> pl.Series:
    return _numbers(column, column.is_not_null())


def _numbers(column: pl.Series, needed: pl.Series) -> pl.Series:
    cells = column
    if not column.dtype.is_numeric():
        cells = column.cast(pl.String).str.strip_chars().str.to_lowercase().replace(TRUTH)
    numbers = cells.cast(pl.Float64, strict=False)
    is_finite = (numbers.abs() < LARGEST).fill_null(False)
    _refuse_rows(column, ~is_finite & needed, "a finite number")
    return numbers


def _refuse_rows(column: pl.Series, wrong: pl.Series, wanted: str) -> None:
    rows = wrong.arg_true()
    if not len(rows):
        return
    value = column[rows[0]]
    shown = "empty" if value in (None, "") else repr(value)
    others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
    raise InputError(f"{column.name} is {shown} in data row {rows[0] + 1:,}{others}: it must be {wanted}.")
