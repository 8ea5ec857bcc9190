"""Splits by participant: nobody's windows are ever on two sides."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort, column_named
from himae.cohorts.parts import PARTS, checked_splits
from himae.cohorts.store import Store
from himae.errors import InputError, UsageError
from himae.observer import Observer

Split = dict[str, NDArray]
"""Window indices under `train`, `validation` and `test`."""


def pretraining_split(store: Store, seed: int, observer: Observer) -> Split:
    """80/10/10. Windows that name no participant, as in the authors' index, are held out by whole file."""
    groups: dict[tuple[str | None, str | None], int] = {}
    codes = []
    for name in store.shards:
        file = pl.when(pl.col("person_id").is_null()).then("recording")
        runs = store.shard_rows(name, ["person_id", "recording"]).select(pl.struct("person_id", file).rle())
        for run in runs.to_series():
            code = groups.setdefault(tuple(run["value"].values()), len(groups))
            codes.append(np.full(run["len"], code, np.int32))
    if len(groups) < 2:
        raise InputError("Pretraining holds out whole participants, so it needs at least two: add person_id.")
    if any(person is None for person, _ in groups):
        observer.note("Some windows name no participant: their files are held out whole instead.")
    held_out = max(round(len(groups) / 10), 1)
    rank = np.random.default_rng(seed).permutation(len(groups))
    part = np.select([rank < held_out, rank < min(2 * held_out, len(groups) - 1)], [1, 2]).astype(np.int8)
    of_window = part[np.concatenate(codes)]
    return {name: np.flatnonzero(of_window == i).astype(np.uint32) for i, name in enumerate(PARTS)}


def single_split(cohort: Cohort, seed: int, column: str | None = None) -> Split:
    """The user's split column, else about 70/15/15. Validation is taken from train if absent."""
    name = column_named(cohort.rows, column) if column else "split"
    if name in cohort.rows.columns and cohort.rows[name].count():
        given = checked_splits(cohort.rows.select("person_id", split=name))["split"].to_numpy()
        split = {part: cohort.labelled[given[cohort.labelled] == part] for part in PARTS}
    else:
        test = _held_out(cohort, cohort.labelled, 0.15, seed)
        split = {"train": np.setdiff1d(cohort.labelled, test), "validation": test[:0], "test": test}
    return _completed(cohort, split, seed)


def k_folds(cohort: Cohort, folds: int, seed: int) -> list[Split]:
    """Everyone is tested once. Each fold takes its validation participants from the rest."""
    people = cohort.rows["person_id"].gather(cohort.labelled).n_unique()
    if not 2 <= folds <= people:
        raise UsageError(
            f"With {people} participants, the number of folds is from 2 to {people}, not {folds}."
        )
    return [
        _completed(
            cohort, {"train": np.setdiff1d(cohort.labelled, test), "validation": test[:0], "test": test}, seed
        )
        for test in _stratified(cohort, cohort.labelled, folds, seed)
    ]


def few_shot(cohort: Cohort, split: Split, budget: int, seed: int) -> Split:
    """The split with `budget` training windows, drawn so that each class keeps its share."""
    train = np.random.default_rng([seed, budget]).permutation(split["train"])
    strata = pl.DataFrame({"stratum": _strata(cohort, train)})
    spread = strata.select((pl.int_range(pl.len()) / pl.len()).over("stratum")).to_series().to_numpy()
    return split | {"train": np.sort(train[np.argsort(spread, kind="stable")[:budget]])}


def _completed(cohort: Cohort, split: Split, seed: int) -> Split:
    if not len(split["validation"]):
        validation = _held_out(cohort, split["train"], 0.17, seed)
        split = split | {"train": np.setdiff1d(split["train"], validation), "validation": validation}
    for part in ("train", "validation"):
        for head, values in zip(cohort.heads, cohort.targets[split[part]].T, strict=True):
            if len(np.unique(values[np.isfinite(values)])) < (1 if head.kind == "regression" else 2):
                raise InputError(
                    f"The {part} participants have fewer than two values of {head.name}. "
                    "Each class needs several participants; add some, or choose the split yourself."
                )
    return split


def _held_out(cohort: Cohort, indices: NDArray, share: float, seed: int) -> NDArray:
    """About `share` of the windows, as whole participants."""
    parts = _stratified(cohort, indices, round(1 / share), seed)
    sizes = np.cumsum([len(part) for part in parts[:-1]])
    return np.sort(np.concatenate(parts[: 1 + np.argmin(np.abs(sizes - share * len(indices)))]))


def _stratified(cohort: Cohort, indices: NDArray, parts: int, seed: int) -> list[NDArray]:
    """Deal participants into parts of like make-up: the largest first, each where it is most needed."""
    people, person = np.unique(cohort.rows["person_id"].gather(indices).to_numpy(), return_inverse=True)
    if len(people) < 2:
        raise InputError("A split by participant needs at least three participants with labels.")
    parts = min(parts, len(people))
    blocks = [np.zeros(len(indices), int), *_classes(cohort, indices).T]
    shares = np.hstack([_shares(person, classes) for classes in blocks])
    rng = np.random.default_rng(seed)
    filled, part_of = np.zeros((parts, shares.shape[1])), np.empty(len(people), int)
    for i in np.argsort(-shares.max(axis=1) * rng.uniform(0.5, 1, len(people))):
        part_of[i] = np.argmin(filled @ shares[i])
        filled[part_of[i]] += shares[i]
    # In random order, since the first are held out, except that parts which lack a class come last.
    order = sorted(rng.permutation(parts), key=lambda part: np.sum(filled[part] == 0))
    return [indices[part_of[person] == part] for part in order]


def _shares(person: NDArray, classes: NDArray) -> NDArray:
    """(people, classes): the share of each class's windows that each person holds."""
    _, classes = np.unique(classes, return_inverse=True)
    counts = np.zeros((person.max() + 1, classes.max() + 1))
    np.add.at(counts, (person, classes), 1)
    return counts / counts.sum(axis=0)


def _classes(cohort: Cohort, indices: NDArray) -> NDArray:
    """Each label as a class: measurements by quartile, and -1 where missing."""
    targets = cohort.targets[indices].copy()
    for head, values in zip(cohort.heads, targets.T, strict=True):
        if head.kind == "regression" and (known := np.isfinite(values)).any():
            values[known] = np.digitize(values[known], np.quantile(values[known], (0.25, 0.5, 0.75)))
    return np.nan_to_num(targets, nan=-1).astype(int)


def _strata(cohort: Cohort, indices: NDArray) -> NDArray:
    return np.unique(_classes(cohort, indices), axis=0, return_inverse=True)[1]
