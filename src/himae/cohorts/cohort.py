"""Labelled windows: which head each label needs, and its targets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.labels import is_measurement
from himae.cohorts.store import Store
from himae.errors import InputError, UsageError
from himae.evaluation.predictions import TRUTH
from himae.models.config import Head
from himae.readers.tables import normalise_name

RESERVED = ("recording", "person_id", "start_s", "split")
NEGATIVE = re.compile(r"0|n|false|neg.*|no|no[ _nt].*|absent|normal|healthy|control|n?sr|sinus.*")
UNKNOWN = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")  # but not none or -, which can name a class
MOST_TEXT_CLASSES = 100


@dataclass(frozen=True)
class Cohort:
    store: Store
    rows: pl.DataFrame
    heads: tuple[Head, ...]
    targets: NDArray[np.float64]
    """(windows, heads): a class's number or a measurement, NaN where missing."""

    @classmethod
    def of(cls, store: Store, labels: str | Sequence[str]) -> Self:
        rows, labels = store.rows(), [labels] if isinstance(labels, str) else labels
        if rows["person_id"].has_nulls():
            raise InputError(
                "Some windows have no participant id, so a split would leak. "
                "Add person_id to the manifest, or /patient_ids to the HDF5 file."
            )
        if not labels:
            raise UsageError("Name at least one label with --label.")
        names = dict.fromkeys(column_named(rows, label, hidden=RESERVED) for label in labels)
        heads, targets = zip(*(_encode(rows[name]) for name in names), strict=True)
        return cls(store, rows, heads, np.column_stack(targets))

    @property
    def labelled(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.isfinite(self.targets).any(axis=1))


def column_named(rows: pl.DataFrame, name: str, hidden: Sequence[str] = ()) -> str:
    """The column that a user means, whatever the letter case."""
    available = [column for column in rows.columns if column not in hidden]
    if normalise_name(name) not in available:
        raise UsageError(f"The data has no column {name!r} to use. It has: {', '.join(available) or 'none'}.")
    return normalise_name(name)


def _encode(values: pl.Series) -> tuple[Head, NDArray]:
    name = "status_label" if values.name == "status" else values.name  # the screening table has a status
    if values.dtype.is_numeric():
        values = values.set(~values.cast(float).is_finite().fill_null(True), None)
    if is_measurement(values):
        return Head(name, "regression"), values.cast(float).to_numpy()
    if values.dtype.is_numeric():
        classes = [f"{value:g}" for value in values.drop_nulls().unique().sort()]
        codes = values.rank("dense").cast(float) - 1
    else:
        values = values.cast(pl.String).str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        values = values.set(values.is_in(UNKNOWN).fill_null(True), None)
        if values.drop_nulls().is_in(list(TRUTH)).all() and values.drop_nulls().n_unique() > 2:
            values = values.replace(TRUTH)
        classes = values.drop_nulls().unique().sort().to_list()
        _refuse_mixed(name, classes)
        if len(classes) == 2:
            classes.sort(key=lambda value: not NEGATIVE.fullmatch(value))
        codes = values.replace_strict(classes, range(len(classes)), default=None, return_dtype=pl.Float64)
    if len(classes) < 2:
        raise InputError(
            f"The label {name} has {'one value only' if classes else 'no values'}: nothing to learn."
        )
    return Head(name, "binary" if len(classes) == 2 else "multiclass", tuple(classes)), codes.to_numpy()


def _refuse_mixed(name: str, classes: list[str]) -> None:
    """A stray word among numbers would silently turn a measurement or a 0/1 label into many classes."""
    values = pl.Series(classes, dtype=pl.String)
    words = values.filter(values.cast(float, strict=False).is_null())
    if 0 < len(words) <= len(classes) / 2 and len(classes) > 2:
        raise InputError(f"The label {name} mixes numbers with {words[0]!r}. Leave a missing value empty.")
    if len(classes) > MOST_TEXT_CLASSES:
        raise InputError(
            f"The label {name} has {len(classes)} different values; the limit is {MOST_TEXT_CLASSES}."
        )
