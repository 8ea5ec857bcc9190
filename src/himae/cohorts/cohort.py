"""A store's windows with the labels that are to be learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.identity import check_distinct, check_people, linked_people
from himae.cohorts.store import Store
from himae.cohorts.targets import Positive, check_positive, encode
from himae.errors import InputError, UsageError
from himae.models.config import Head
from himae.observer import QUIET, Observer
from himae.readers.tables import normalise_name

RESERVED = ("recording", "person_id", "start_s", "split")


@dataclass(frozen=True)
class Cohort:
    """Labelled windows: the head that each label needs, and its targets."""

    store: Store
    rows: pl.DataFrame
    heads: tuple[Head, ...]
    targets: NDArray[np.float64]
    """(windows, heads): a class's number or a measurement, NaN where missing."""
    linked: dict[str, str]
    """People whose recordings overlap, each with the first of them. A split takes them for one."""

    @classmethod
    def of(
        cls, store: Store, labels: str | Sequence[str], positive: Positive = None, observer: Observer = QUIET
    ) -> Self:
        """Encode the columns `labels`, and refuse a cohort that no split could keep apart."""
        rows = store.rows()
        if rows["person_id"].has_nulls():
            raise InputError(
                "Some windows have no participant id, so a split would leak. "
                "Add person_id to the manifest, or /patient_ids to the HDF5 file."
            )
        if not labels:
            raise UsageError("Name at least one label with `labels=`.")
        check_people(rows["person_id"])
        linked = linked_people(check_distinct(store.fingerprints()))
        if linked:
            observer.note(f"The recordings of {len(linked):,} people overlap, so splits keep those together.")

        labels = [labels] if isinstance(labels, str) else labels
        names = dict.fromkeys(column_named(rows, label, hidden=RESERVED) for label in labels)
        heads, targets = zip(*(encode(rows[name], positive, observer) for name in names), strict=True)
        check_positive(positive, {name: head.classes for name, head in zip(names, heads, strict=True)})
        return cls(store, rows, heads, np.column_stack(targets), linked)

    @property
    def labelled(self) -> NDArray[np.intp]:
        """The indices of the windows that have any of the labels."""
        return np.flatnonzero(np.isfinite(self.targets).any(axis=1))

    def groups(self, indices: NDArray) -> pl.Series:
        """Say whose these windows are, with one name for people who are linked."""
        people = self.rows["person_id"].gather(indices)
        return people.replace(self.linked) if self.linked else people


def column_named(rows: pl.DataFrame, name: str, hidden: Sequence[str] = ()) -> str:
    """Find the column that a user means, whatever the letter case."""
    available = [column for column in rows.columns if column not in hidden]
    if normalise_name(name) not in available:
        raise UsageError(f"The data has no column {name!r} to use. It has: {', '.join(available) or 'none'}.")
    return normalise_name(name)
