import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from himae.stats.bootstrap import Bootstrap, interval
from himae.stats.calibration import calibration_slope, platt_scaling
from himae.stats.paired import clustered_mean_test, delong
from himae.stats.ranking import Ranking
from himae.stats.thresholds import (
    confusion,
    cross_validated_thresholds,
    threshold_at_sensitivity,
    threshold_at_specificity,
)


def clustered(seed, people=15, size=500, decimals=1):
    """Two equally good models, each with its own luck on each person. Rounding makes ties."""
    generator = np.random.default_rng(seed)
    person = np.r_[np.arange(people), generator.integers(people, size=size - people)]
    labels = generator.random(size) < generator.beta(1, 2, people)[person]
    luck = generator.normal(0, 0.7, (2, people, 2))[:, person, labels.astype(int)]
    return person, labels, (labels + luck + generator.normal(0, 0.7, (2, size))).round(decimals)


def difference(labels, scores):
    return Ranking(labels, scores[0]).placements() - Ranking(labels, scores[1]).placements()


def wins(labels, scores):
    """The M x N matrix of the AUROC's definition."""
    return (np.sign(scores[labels, None] - scores[~labels]) + 1) / 2


@pytest.mark.parametrize("decimals", [0, 2, 9])
def test_each_resample_has_the_areas_of_its_repeated_rows(decimals):
    person, labels, (scores, _) = clustered(decimals, decimals=decimals)
    bootstrap = Bootstrap.draw(person, 20)
    assert (bootstrap.weights.sum(0) == 15).all()
    for weights, *areas in zip(bootstrap.weights.T, *Ranking(labels, scores).areas(bootstrap), strict=True):
        rows = np.repeat(np.arange(len(person)), weights[person].astype(int))
        expected = [area(labels[rows], scores[rows]) for area in (roc_auc_score, average_precision_score)]
        assert areas == pytest.approx(expected, abs=1e-12)


def test_a_resample_with_one_class_has_no_auroc():
    bootstrap = Bootstrap.draw(np.arange(2), 100)
    auroc, _ = Ranking(np.array([0, 1]), np.array([0.2, 0.8])).areas(bootstrap)
    assert np.array_equal(auroc, np.where(bootstrap.weights[0] == 1, 1, np.nan), equal_nan=True)
    assert np.isnan(interval(auroc)).all()


@pytest.mark.parametrize("decimals", [0, 9])
def test_the_thinned_roc_curve_keeps_its_area(decimals):
    _, labels, (scores, _) = clustered(0, size=5000, decimals=decimals)
    false, true = Ranking(labels, scores).roc_curve()
    assert len(false) <= 200
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(labels, scores), abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_delong_matches_the_direct_formula_with_ties(seed):
    _, labels, scores = clustered(seed)
    pairs = np.array([wins(labels, each) for each in scores])
    m, n = pairs.shape[1:]
    covariance = np.cov(pairs.mean(2)) / m + np.cov(pairs.mean(1)) / n
    contrast = np.array([1, -1])
    z = contrast @ pairs.mean((1, 2)) / np.sqrt(contrast @ covariance @ contrast)
    assert delong(labels, difference(labels, scores)) == pytest.approx(2 * norm.sf(abs(z)), rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_clustered_delong_matches_obuchowskis_formula_with_ties(seed):
    person, labels, scores = clustered(seed)
    labels = np.where(person < 2, person == 0, labels)  # people with one class only
    pairs = np.array([wins(labels, each) for each in scores])
    auroc, (m, n), people = pairs.mean((1, 2)), pairs.shape[1:], np.unique(person)
    positive, negative = person[labels], person[~labels]
    v10 = np.array([pairs[:, positive == i].sum((1, 2)) / n - sum(positive == i) * auroc for i in people])
    v01 = np.array([pairs[:, :, negative == i].sum((1, 2)) / m - sum(negative == i) * auroc for i in people])
    i10, i01, i = len(set(positive)), len(set(negative)), len(people)
    s10, s01 = i10 / (i10 - 1) / m * v10.T @ v10, i01 / (i01 - 1) / n * v01.T @ v01
    s11 = i / (i - 1) * v10.T @ v01
    covariance = s10 / m + s01 / n + (s11 + s11.T) / (m * n)
    contrast = np.array([1, -1])
    z = contrast @ auroc / np.sqrt(contrast @ covariance @ contrast)
    assert delong(labels, difference(labels, scores), person) == pytest.approx(2 * norm.sf(abs(z)), rel=1e-9)


def test_only_the_clustered_tests_hold_their_five_percent():
    p_values = []
    for seed in range(1500):
        person, labels, scores = clustered(seed, people=139, size=4000, decimals=2)
        placed, errors = difference(labels, scores), np.abs(scores - labels)
        mean_test = clustered_mean_test(errors[0] - errors[1], person)
        p_values.append([delong(labels, placed, person), mean_test, delong(labels, placed)])
    auroc, mae, windows = np.mean(np.array(p_values) < 0.05, axis=0)
    assert 0.035 < auroc < 0.07
    assert 0.035 < mae < 0.07
    assert windows > 0.4


def test_intervals_cover_the_true_auroc():
    truth, covered = norm.cdf(1 / np.sqrt(4 * 0.7**2)), []
    for seed in range(300):
        person, labels, (scores, _) = clustered(seed, people=80, size=400, decimals=1)
        low, high = interval(Ranking(labels, scores).areas(Bootstrap.draw(person, 200, seed))[0])
        covered.append(low < truth < high)
    assert 0.9 < np.mean(covered) < 0.98


def test_equal_models_do_not_differ():
    person, labels, _ = clustered(0)
    same = np.zeros(len(labels))
    assert delong(labels, same, person) == delong(labels, same) == clustered_mean_test(same, person) == 1


@pytest.mark.parametrize("target", [0.55, 0.8, 0.95, 1])
@pytest.mark.parametrize("decimals", [0, 9])
def test_a_threshold_reaches_its_target_and_no_lower_one_does(target, decimals):
    _, labels, (scores, _) = clustered(1, decimals=decimals)
    threshold = threshold_at_specificity(labels, scores, target)
    assert np.mean(scores[~labels] < threshold) >= target
    assert np.mean(scores[~labels] < scores[scores < threshold].max()) < target


def test_thresholds_with_known_answers():
    assert (
        threshold_at_specificity(np.zeros(100), np.arange(100.0), 0.55) == 54.5
    )  # 0.55 * 100 > 55 in floats
    assert threshold_at_specificity(np.array([0, 0, 1]), np.ones(3), 0.95) > 1


def test_confusion_with_known_answers():
    labels, flags = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 0]), np.array([1, 1, 1, 0, 1, 1, 0, 0, 0, 0], bool)
    found = {name: r[0] for name, r in confusion(labels, flags, Bootstrap.draw(np.arange(10), 1)).items()}
    counts = {"tp": 3, "fp": 2, "fn": 1, "tn": 4}
    rates = {"sensitivity": 3 / 4, "specificity": 2 / 3, "ppv": 3 / 5, "npv": 4 / 5}
    assert found == pytest.approx(counts | rates | {"balanced_accuracy": 17 / 24, "youden": 5 / 12})


def test_calibration_slope_matches_refitting_each_resample():
    person, labels, (logits, _) = clustered(0, people=100, size=2000, decimals=9)
    bootstrap = Bootstrap.draw(person, 20)
    slopes = calibration_slope(labels, 1 / (1 + np.exp(-logits)), bootstrap)
    refitted = [
        LogisticRegression(C=1e12, tol=1e-10).fit(logits[:, None], labels, weights[person]).coef_.item()
        for weights in bootstrap.weights.T
    ]
    assert slopes[0] == pytest.approx(refitted[0], abs=1e-5)
    assert np.abs(slopes - refitted).mean() < np.std(refitted) / 5


@pytest.mark.parametrize("scores", [[0, 0, 1, 1], [0.5] * 4, [0.9, 0.8, 0.2, 0.1]])
def test_calibration_slope_is_undefined_without_overlap(scores):
    slopes = calibration_slope(np.array([0, 0, 1, 1]), np.array(scores), Bootstrap.draw(np.arange(4), 5))
    assert np.isnan(slopes).all()


def test_platt_scaling_undoes_a_distortion_and_survives_separation():
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 2, 20_000)
    labels = generator.random(len(logits)) < expit(logits)
    assert platt_scaling(labels, expit(2 * logits + 1)) == pytest.approx((0.5, -0.5), abs=0.05)
    slope, _ = platt_scaling(np.repeat([0, 1], 50), np.repeat([1e-9, 1.0], 50))
    assert 0 < slope < 1


def test_a_threshold_for_sensitivity_with_a_known_answer():
    assert threshold_at_sensitivity(np.ones(100), np.arange(100.0), 0.9) == 9.5


def test_a_cross_validated_threshold_never_saw_its_participant():
    person = np.repeat(np.arange(10), 3)
    scores = 2.0**person  # so that a sum says who is in it
    sums = cross_validated_thresholds(lambda _, seen: seen.sum() / 3, np.zeros(30), scores, person, 0, seed=0)
    for own, seen in zip(scores.astype(int), sums.astype(int).tolist(), strict=True):
        assert not own & seen
        assert seen.bit_count() == 8
