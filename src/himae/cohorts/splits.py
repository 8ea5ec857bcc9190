"""Splits by participant: no person and no recording is ever on two sides."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort, column_named
from himae.cohorts.identity import OWNER, check_people, linked_people, refuse_copies, shared_signal
from himae.cohorts.parts import PARTS, checked_splits
from himae.cohorts.store import Store
from himae.errors import InputError, UsageError
from himae.observer import Observer

Split = dict[str, NDArray]
"""Window indices under `train`, `validation` and `test`."""

TRAIN, VALIDATION, TEST = range(len(PARTS))
UNUSED = len(PARTS)
TEST_SHARE = 0.15
VALIDATION_SHARE = 0.17  # of those who are not tested
FEW_SHOT_VALIDATION_SHARE = 0.2


def pretraining_split(store: Store, seed: int, observer: Observer) -> Split:
    """Follow the store's `split` column, or else deal people 80/10/10.

    Windows that name no participant, as in the authors' index, are held out by whole file.
    """
    runs = _runs(store)
    check_people(runs["person_id"])
    if runs["person_id"].has_nulls():
        observer.note("Some windows name no participant: their files are held out whole instead.")
    owners = runs["owner"].unique(maintain_order=True).to_list()
    if len(owners) < 2:
        raise InputError("Pretraining holds out whole participants, so it needs at least two: add person_id.")

    rng = np.random.default_rng(seed)
    given = runs["split"].count() > 0
    part_of = _given_parts(runs, rng) if given else _dealt_parts(owners, rng)
    part_of = _without_overlap(part_of, store, observer)
    parts = np.array([part_of.get(owner, UNUSED) for owner in runs["owner"]], np.int8)
    if given:
        parts[runs["split"].is_null().to_numpy()] = UNUSED
    if not (parts == TRAIN).any():
        raise InputError("Every training participant shares signal with a validation one: remove the copies.")
    of_window = np.repeat(parts, runs["windows"].to_numpy())
    return {name: np.flatnonzero(of_window == part).astype(np.uint32) for part, name in enumerate(PARTS)}


def single_split(cohort: Cohort, seed: int, column: str | None = None) -> Split:
    """Follow the user's split column, or else split about 70/15/15. Validation comes from train if absent."""
    name = column_named(cohort.rows, column) if column else "split"
    if name not in cohort.rows.columns or not cohort.rows[name].count():
        return _testing(cohort, _held_out(cohort, cohort.labelled, TEST_SHARE, seed), seed)
    given = checked_splits(cohort.rows.select("person_id", split=name))[cohort.labelled]
    _refuse_linked_apart(given.with_columns(group=cohort.groups(cohort.labelled)))
    parts = given["split"].to_numpy()
    return _completed(cohort, {part: cohort.labelled[parts == part] for part in PARTS}, seed)


def k_folds(cohort: Cohort, folds: int, seed: int) -> list[Split]:
    """Test everyone once. Each fold takes its validation participants from the rest."""
    people = cohort.groups(cohort.labelled).n_unique()
    if not 2 <= folds <= people:
        raise UsageError(f"With {people} participants, `folds=` is from 2 to {people}, not {folds}.")
    return [_testing(cohort, test, seed) for test in _stratified(cohort, cohort.labelled, folds, seed)]


def few_shot(cohort: Cohort, split: Split, budget: int, seed: int) -> Split:
    """Keep `budget` labelled windows in all, a fifth of them for validation. Each class keeps its share."""
    rng = np.random.default_rng([seed, budget])
    classes = len(np.unique(_strata(cohort, split["validation"])))
    wanted = max(round(FEW_SHOT_VALIDATION_SHARE * budget), min(classes, budget // 2))
    validation = _drawn(cohort, split["validation"], wanted, rng)
    train = _drawn(cohort, split["train"], budget - len(validation), rng)
    return split | {"train": train, "validation": validation}


def _runs(store: Store) -> pl.DataFrame:
    """Give `person_id`, `owner`, `split` and the number of `windows` of each run of like windows."""
    runs = []
    for name in store.shards:
        rows = store.shard_rows(name, ["person_id", "recording", "split"])
        split = pl.col("split") if "split" in rows.columns else pl.lit(None)
        runs.append(rows.select(run=pl.struct("person_id", OWNER, split=split.cast(pl.String)).rle()))
    return pl.concat(runs).unnest("run").unnest("value").rename({"len": "windows"})


def _dealt_parts(owners: list[str], rng: np.random.Generator) -> dict[str, int]:
    """Hold out a tenth twice. The bundled models' test people depend on every step of this."""
    held_out = max(round(len(owners) / 10), 1)
    rank = rng.permutation(len(owners))
    tested = rank < min(2 * held_out, len(owners) - 1)
    parts = np.select([rank < held_out, tested], [VALIDATION, TEST], TRAIN)
    return dict(zip(owners, parts.tolist(), strict=True))


def _given_parts(runs: pl.DataFrame, rng: np.random.Generator) -> dict[str, int]:
    """Read the user's split. If it has no validation people, a tenth of the training people serve."""
    given = checked_splits(runs.select("split", person_id="owner")).drop_nulls()
    part_of = {owner: PARTS.index(split) for split, owner in given.rows()}
    trained = [owner for owner, part in part_of.items() if part == TRAIN]
    has_validation = VALIDATION in part_of.values()
    if len(trained) < (1 if has_validation else 2):
        raise InputError("The split column must name a training participant, and another for validation.")
    if not has_validation:
        for index in rng.permutation(len(trained))[: max(round(len(trained) / 10), 1)]:
            part_of[trained[index]] = VALIDATION
    return part_of


def _without_overlap(part_of: dict[str, int], store: Store, observer: Observer) -> dict[str, int]:
    """Of people who share signal, keep those of the earliest part, unless nobody would then validate."""
    shared = shared_signal(store.fingerprints())
    refuse_copies(shared)
    linked = {owner: group for owner, group in linked_people(shared).items() if owner in part_of}
    kept_part: dict[str, int] = {}
    for owner, group in linked.items():
        kept_part[group] = min(kept_part.get(group, UNUSED), part_of[owner])
    validating = [owner for owner, part in part_of.items() if part == VALIDATION]
    if all(owner in linked and kept_part[linked[owner]] == TRAIN for owner in validating):
        kept_part[linked[validating[0]]] = VALIDATION
    leaking = {owner for owner, group in linked.items() if part_of[owner] != kept_part[group]}
    if leaking:
        observer.note(
            f"{len(leaking):,} people share signal with another part of the split, and are not used."
        )
    return {owner: part for owner, part in part_of.items() if owner not in leaking}


def _refuse_linked_apart(given: pl.DataFrame) -> None:
    parts = given.drop_nulls().unique(["group", "split"], maintain_order=True)
    apart = parts.filter(pl.col("group").is_duplicated()).sort("group")["person_id"]
    if len(apart):
        raise InputError(
            f"The recordings of {apart[0]} and {apart[1]} overlap, but they are in two splits, so the split "
            "would leak. Give both one person_id, and one split."
        )


def _drawn(cohort: Cohort, indices: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Draw `count` windows: one of each class first, and then each class in proportion."""
    shuffled = rng.permutation(indices)
    strata = pl.DataFrame({"stratum": _strata(cohort, shuffled)})
    place_in_class = strata.select((pl.int_range(pl.len()) / pl.len()).over("stratum")).to_series()
    return np.sort(shuffled[np.argsort(place_in_class.to_numpy(), kind="stable")[:count]])


def _testing(cohort: Cohort, test: NDArray, seed: int) -> Split:
    """Make the split that tests these windows."""
    split = {"train": np.setdiff1d(cohort.labelled, test), "validation": test[:0], "test": test}
    return _completed(cohort, split, seed)


def _completed(cohort: Cohort, split: Split, seed: int) -> Split:
    """Add validation people if there are none, and check that there is something to learn and to tune on."""
    if not len(split["validation"]):
        validation = _held_out(cohort, split["train"], VALIDATION_SHARE, seed, both_classes=True)
        split = split | {"train": np.setdiff1d(split["train"], validation), "validation": validation}
    for part in ("train", "validation"):
        lacking = _lacking(cohort, split[part])
        if lacking:
            raise InputError(
                f"The {part} participants have fewer than two values of {lacking}. "
                "Each class needs several participants; add some, or choose the split yourself."
            )
    return split


def _lacking(cohort: Cohort, indices: NDArray) -> str | None:
    """Name a label of which these windows hold one class only, or no measurement."""
    for head, values in zip(cohort.heads, cohort.targets[indices].T, strict=True):
        needed = 1 if head.kind == "regression" else 2
        if len(np.unique(values[np.isfinite(values)])) < needed:
            return head.name
    return None


def _held_out(
    cohort: Cohort, indices: NDArray, share: float, seed: int, both_classes: bool = False
) -> NDArray:
    """Take about `share` of the windows, as whole participants, or more to get `both_classes`."""
    parts = _stratified(cohort, indices, round(1 / share), seed)
    sizes = np.cumsum([len(part) for part in parts[:-1]])
    count = 1 + np.argmin(np.abs(sizes - share * len(indices)))
    taken = np.concatenate(parts[:count])
    for part in parts[count:] if both_classes else ():
        wider = np.concatenate([taken, part])
        helps = _lacking(cohort, wider) != _lacking(cohort, taken)
        if helps and not _lacking(cohort, np.setdiff1d(indices, wider)):
            taken = wider
    return np.sort(taken)


def _stratified(cohort: Cohort, indices: NDArray, parts: int, seed: int) -> list[NDArray]:
    """Deal participants into parts of like make-up: the largest first, each where it is most needed."""
    people, person = np.unique(cohort.groups(indices).to_numpy(), return_inverse=True)
    if len(people) < 2:
        raise InputError("A split by participant needs at least three participants with labels.")
    parts = min(parts, len(people))
    one_class = np.zeros(len(indices), int)  # which balances the parts' sizes
    shares = np.hstack([_shares(person, classes) for classes in (one_class, *_classes(cohort, indices).T)])

    rng = np.random.default_rng(seed)
    jittered_size = shares.max(axis=1) * rng.uniform(0.5, 1, len(people))
    filled = np.zeros((parts, shares.shape[1]))
    part_of = np.empty(len(people), int)
    for i in np.argsort(-jittered_size):
        part_of[i] = np.argmin(filled @ shares[i])
        filled[part_of[i]] += shares[i]
    # In random order, since the first are held out, except that parts which lack a class come last.
    order = sorted(rng.permutation(parts), key=lambda part: np.sum(filled[part] == 0))
    return [indices[part_of[person] == part] for part in order]


def _shares(person: NDArray, classes: NDArray) -> NDArray:
    """Give the share of each class's windows that each person holds, as (people, classes)."""
    _, classes = np.unique(classes, return_inverse=True)
    counts = np.zeros((person.max() + 1, classes.max() + 1))
    np.add.at(counts, (person, classes), 1)
    return counts / counts.sum(axis=0)


def _classes(cohort: Cohort, indices: NDArray) -> NDArray:
    """Give each label as a class: measurements by quartile, and -1 where missing."""
    targets = cohort.targets[indices].copy()
    for head, values in zip(cohort.heads, targets.T, strict=True):
        known = np.isfinite(values)
        if head.kind == "regression" and known.any():
            values[known] = np.digitize(values[known], np.quantile(values[known], (0.25, 0.5, 0.75)))
    return np.nan_to_num(targets, nan=-1).astype(int)


def _strata(cohort: Cohort, indices: NDArray) -> NDArray:
    """Give each window a number for its combination of classes."""
    return np.unique(_classes(cohort, indices), axis=0, return_inverse=True)[1]
