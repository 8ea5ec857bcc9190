"""Which column of a cohort holds the truth for which head."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort
from himae.cohorts.store import Store
from himae.cohorts.targets import Positive
from himae.errors import InputError, UsageError
from himae.models.config import Config, Head
from himae.observer import Observer
from himae.readers.tables import normalise_name


def label_columns(labels: str | Sequence[str]) -> dict[str, str]:
    """Map each head's name to its column, from labels written as `COLUMN` or as `HEAD=COLUMN`."""
    columns: dict[str, str] = {}
    for label in [labels] if isinstance(labels, str) else labels:
        head, _, column = label.rpartition("=")
        column = normalise_name(column).removesuffix("_events")
        head = normalise_name(head) or column
        if columns.setdefault(head, column) != column:
            raise UsageError(f"Both {columns[head]} and {column} are given as the label of {head}: keep one.")
    return columns


def cohort_of(store: Store, columns: dict[str, str], positive: Positive, observer: Observer) -> Cohort:
    """Encode the columns of `label_columns`, with a head of the given name for each."""
    if len(set(columns.values())) < len(columns):
        raise UsageError("A column is given as the label of two heads: name each once.")
    cohort = Cohort.of(store, list(columns.values()), positive, observer)
    heads = [
        head if name == column else replace(head, name=name)
        for head, (name, column) in zip(cohort.heads, columns.items(), strict=True)
    ]
    return replace(cohort, heads=tuple(heads))


def shown_heads(config: Config) -> list[Head]:
    """List the heads whose scores `screen` gives: all but those for quality and polarity."""
    return [head for head in config.heads if head.name not in (config.gate, config.polarity)]


def head_to_judge(config: Config, name: str, column: str) -> Head:
    """Find the ready head that a label is for."""
    heads = {head.name: head for head in shown_heads(config)}
    if not heads:
        raise UsageError("This model has no heads: use the model screen, or add some with himae train.")
    if name not in heads:
        raise UsageError(
            f"The model has no head {name}; its heads are {', '.join(heads)}. Say which the label is for, "
            f'as in `labels="HEAD={column}"`, or learn it with himae train.'
        )
    return heads[name]


def require_people(rows: pl.DataFrame) -> None:
    """Refuse windows that name no participant."""
    if "person_id" not in rows.columns or rows["person_id"].has_nulls():
        raise InputError(
            "Some windows have no participant id, and every interval is over participants. "
            "Add person_id to the manifest, or /patient_ids to the HDF5 file."
        )


def one_against_rest(
    head: Head, scores: Mapping[str, NDArray], truth: NDArray
) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield each output's name, truth and scores. A class's truth is 1 for it, and 0 for the others."""
    for number, name in enumerate(head.outputs):
        own_truth = truth
        if head.kind == "multiclass":
            own_truth = np.where(np.isnan(truth), np.nan, truth == number)
        yield name, own_truth, scores[name]
