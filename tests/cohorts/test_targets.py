import numpy as np
import polars as pl
import pytest

from himae import InputError, UsageError
from himae.cohorts.cohort import Cohort
from himae.cohorts.targets import encode, targets_for
from himae.models.config import Head


@pytest.mark.parametrize(
    ("values", "kind", "classes", "targets"),
    [
        ([0, 1, None], "binary", ("0", "1"), [0, 1, np.nan]),
        (["Yes", "no", "YES"], "binary", ("no", "yes"), [1, 0, 1]),
        (["af", "sinus"], "binary", ("sinus", "af"), [1, 0]),
        (["Y", "0", "yes", "No"], "binary", ("0", "1"), [1, 0, 1, 0]),
        (["yes", "N/A", "No.", "no"], "binary", ("no", "yes"), [1, np.nan, 0, 0]),
        (["\u00e9", "e\u0301", "none"], "binary", ("none", "\u00e9"), [1, 1, 0]),
        (["non-AF", "AF"], "binary", ("non-af", "af"), [0, 1]),
        (["smoker", "nonsmoker"], "binary", ("nonsmoker", "smoker"), [1, 0]),
        ([-1, 1], "binary", ("-1", "1"), [0, 1]),
        ([0, 1, -999, 99], "binary", ("0", "1"), [0, 1, np.nan, np.nan]),
        ([5.5, -1, 6.1, 7.0], "regression", (), [5.5, np.nan, 6.1, 7.0]),
        ([-0.5, -1, 0.4, -9999], "regression", (), [-0.5, -1, 0.4, np.nan]),
        (["098", "120", "999", "099", "135"], "regression", (), [98, 120, np.nan, 99, 135]),
        ([61, 75, 88], "regression", (), [61, 75, 88]),
        ([2, 0, 5], "multiclass", ("0", "2", "5"), [1, 0, 2]),
        ([5.5, 6.1, 7.0], "regression", (), [5.5, 6.1, 7.0]),
        (list(range(60, 80)), "regression", (), list(range(60, 80))),
    ],
)
def test_the_kind_of_a_label_follows_from_its_values(values, kind, classes, targets):
    head, encoded = encode(pl.Series("label", values, strict=False))
    assert (head.kind, head.classes) == (kind, classes)
    np.testing.assert_array_equal(encoded, targets)


def test_unusable_labels_are_explained(store):
    with pytest.raises(InputError, match="mixes numbers with 'unsure'"):
        encode(pl.Series("af", ["0", "1", "unsure"]))
    with pytest.raises(InputError, match="one value only"):
        encode(pl.Series("af", [1, 1]))
    with pytest.raises(UsageError, match="It has: af, rhythm"):
        Cohort.of(store, ["pvc"])
    with pytest.raises(InputError, match="-1 often stands for a missing value"):
        encode(pl.Series("af", [0, 1, -1]))
    with pytest.raises(UsageError, match="not a class"):
        Cohort.of(store, ["rhythm"], positive="flutter")


@pytest.mark.parametrize(
    "words",
    [("hypertensive", "normotensive"), ("AF", "other"), ("healthy", "not healthy"), ("notch", "smooth")],
)
def test_two_words_need_a_plain_negative_or_a_named_positive(words):
    values = pl.Series("label", words)
    with pytest.raises(UsageError, match="positive="):
        encode(values)
    assert encode(values, words[0])[1].tolist() == [1, 0]
    assert encode(values, ["other label=x", f"Label={words[1].upper()}"])[1].tolist() == [0, 1]


def test_a_positive_among_many_classes_stands_against_the_rest(store):
    cohort = Cohort.of(store, ["rhythm", "af"], positive="AF")
    assert cohort.heads[0] == Head("rhythm", "binary", ("not af", "af"))
    np.testing.assert_array_equal(cohort.targets[:, 0], cohort.targets[:, 1])


@pytest.mark.parametrize(
    ("values", "positive", "targets"),
    [
        ([0, 0, None], None, [0, 0, np.nan]),
        (["No", "yes"], None, [0, 1]),
        (["yes", "yes"], None, [1, 1]),
        (["sinus", "sinus"], None, [0, 0]),
        (["sinus", "sinus"], "AF", [0, 0]),
        (["AF", "sinus", "pvc"], None, [1, 0, 0]),
        (["case", "other"], "case", [1, 0]),
        ([1, 2], 1, [1, 0]),
        ([0, 1], "rhythm=vt", [0, 1]),
    ],
)
def test_targets_for_a_head_that_exists(values, positive, targets):
    head = Head("af", "binary", ("0", "1"))
    np.testing.assert_array_equal(targets_for(head, pl.Series("label", values), positive), targets)


@pytest.mark.parametrize(("values", "positive"), [(["a", "b"], None), ([1, 2], None), (["a", "b"], "c")])
def test_a_head_is_not_judged_on_classes_that_could_go_either_way(values, positive):
    with pytest.raises(UsageError, match="positive="):
        targets_for(Head("af", "binary", ("0", "1")), pl.Series("label", values), positive)
