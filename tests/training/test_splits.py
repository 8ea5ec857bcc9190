from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from himae import InputError, UsageError
from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import few_shot, k_folds, pretraining_split, single_split
from himae.cohorts.targets import encode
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


def test_few_shot_draws_keep_the_classes_and_differ(cohort):
    split = single_split(cohort, 0)
    first, second = (few_shot(cohort, split, 10, seed)["train"] for seed in (0, 1))
    assert len(first) == 8
    assert set(first) < set(split["train"])
    assert set(first) != set(second)
    assert 3 <= cohort.targets[first].sum() <= 5


@pytest.mark.parametrize(
    ("values", "kind", "classes", "targets"),
    [
        ([0, 1, None], "binary", ("0", "1"), [0, 1, np.nan]),
        (["Yes", "no", "YES"], "binary", ("no", "yes"), [1, 0, 1]),
        (["af", "sinus"], "binary", ("sinus", "af"), [1, 0]),
        (["Y", "0", "yes", "No"], "binary", ("0", "1"), [1, 0, 1, 0]),
        (["yes", "N/A", "No.", "no"], "binary", ("no", "yes"), [1, np.nan, 0, 0]),
        (["\u00e9", "e\u0301", "none"], "binary", ("none", "\u00e9"), [1, 1, 0]),
        ([61, 75, 88], "regression", (), [61, 75, 88]),
        ([2, 0, 5], "multiclass", ("0", "2", "5"), [1, 0, 2]),
        ([5.5, 6.1, 7.0], "regression", (), [5.5, 6.1, 7.0]),
        (list(range(60, 80)), "regression", (), list(range(60, 80))),
    ],
)
def test_the_kind_of_a_label_follows_from_its_values(values, kind, classes, targets):
    head, encoded = encode(pl.Series("label", values))
    assert (head.kind, head.classes) == (kind, classes)
    np.testing.assert_array_equal(encoded, targets)


def test_unusable_labels_are_explained(store):
    with pytest.raises(InputError, match="mixes numbers with 'unsure'"):
        encode(pl.Series("af", ["0", "1", "unsure"]))
    with pytest.raises(InputError, match="one value only"):
        encode(pl.Series("af", [1, 1]))
    with pytest.raises(UsageError, match="It has: af, rhythm"):
        Cohort.of(store, ["pvc"])
