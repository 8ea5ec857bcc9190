from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import himae
from himae import InputError
from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import few_shot, k_folds, pretraining_split, single_split
from himae.observer import QUIET


@pytest.fixture(scope="module")
def cohort(store):
    return Cohort.of(store, ["af"])


def people(cohort, split):
    return {part: set(cohort.rows["person_id"].gather(indices)) for part, indices in split.items()}


def assert_disjoint_and_whole(parts):
    assert sum(map(len, parts.values())) == len(set().union(*parts.values())) == 24


def test_pretraining_splits_people_80_10_10(store, cohort):
    parts = people(cohort, pretraining_split(store, 0, QUIET))
    assert_disjoint_and_whole(parts)
    assert [len(part) for part in parts.values()] == [20, 2, 2]
    # The bundled models' held-out people depend on this draw.
    rank = np.random.default_rng(0).permutation(24)
    assert parts["validation"] == {f"{i:03}" for i in np.flatnonzero(rank < 2)}
    assert parts["test"] == {f"{i:03}" for i in np.flatnonzero((rank == 2) | (rank == 3))}


def test_pretraining_honours_the_manifests_split(manifest, cohort, tmp_path):
    table = pl.read_csv(manifest, infer_schema=False).with_columns(
        path=f"{manifest.parent}/" + pl.col("path"),
        split=pl.Series(["Test"] * 6 + [None] * 2 + ["train"] * 16),
    )
    parts = people(cohort, pretraining_split(himae.prepare(table, tmp_path), 0, QUIET))
    assert parts["test"] == {f"{i:03}" for i in range(6)}
    assert parts["train"] | parts["validation"] == {f"{i:03}" for i in range(8, 24)}
    assert [len(parts["train"]), len(parts["validation"])] == [14, 2]


@pytest.mark.parametrize("seed", range(5))
def test_one_split_is_by_person_and_has_both_classes_everywhere(cohort, seed):
    split = single_split(cohort, seed)
    assert_disjoint_and_whole(people(cohort, split))
    assert all(0.3 < cohort.targets[indices].mean() < 0.7 for indices in split.values())
    assert 0.6 <= len(split["train"]) / 96 <= 0.75


def test_the_seed_picks_the_people(cohort):
    tests = [tuple(single_split(cohort, seed)["test"]) for seed in (0, 0, 1)]
    assert tests[0] == tests[1] != tests[2]


def test_folds_test_everyone_once(cohort):
    folds = k_folds(cohort, 4, 0)
    assert sorted(np.concatenate([fold["test"] for fold in folds])) == list(range(96))
    for fold in folds:
        assert_disjoint_and_whole(people(cohort, fold))
        assert cohort.targets[fold["test"]].mean() == 0.5


def test_the_users_split_is_kept_and_validation_comes_from_train(cohort):
    given = pl.when(pl.col("person_id") < "006").then(pl.lit("Test")).otherwise(pl.lit("train"))
    parts = people(cohort, single_split(replace(cohort, rows=cohort.rows.with_columns(split=given)), 0))
    assert parts["test"] == {f"{i:03}" for i in range(6)}
    assert parts["validation"]
    assert_disjoint_and_whole(parts)


def test_a_split_by_window_is_refused(cohort):
    rows = cohort.rows.with_columns(split=pl.Series(["train", "test"] * 48))
    with pytest.raises(InputError, match="two splits"):
        single_split(replace(cohort, rows=rows), 0)


def test_a_class_in_one_person_is_refused(cohort):
    with pytest.raises(InputError, match="several participants"):
        single_split(replace(cohort, targets=(np.arange(96) < 4)[:, None] * 1.0), 0)


def test_few_shot_draws_cover_validation_keep_the_classes_and_differ(cohort):
    split = single_split(cohort, 0)
    first, second = (few_shot(cohort, split, 10, seed)["train"] for seed in (0, 1))
    assert len(first) == 8
    assert sorted(cohort.targets[few_shot(cohort, split, 10, 0)["validation"], 0]) == [0, 1]
    assert set(first) < set(split["train"])
    assert set(first) != set(second)
    assert 3 <= cohort.targets[first].sum() <= 5
