"""Rows that say how well each model does, and whether two differ."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from himae.evaluation.scored import Pair, Row, ScoredSet
from himae.evaluation.tasks import are_probabilities
from himae.stats.calibration import calibration_slope, equal_count_bins
from himae.stats.paired import clustered_mean_test, delong

CALIBRATION_BINS = 10
AGREEMENT_POINTS = 1000  # at most, in a Bland-Altman plot
COVARIATES = "covariates"  # the baseline's name; the model NAME+covariates reads both NAME and them


def auroc(scored: ScoredSet) -> Iterator[Row]:
    """Yield each model's areas under the ROC and precision-recall curves."""
    for method in scored.methods:
        roc, precision_recall = scored.areas(method)
        areas = scored.estimate("auroc", roc, "ci") | scored.estimate("auprc", precision_recall)
        yield method.names | areas | scored.size


def regression(scored: ScoredSet) -> Iterator[Row]:
    """Yield each model's mean absolute error, root mean square error and bias."""
    for method in scored.methods:
        errors = scored.errors(method)
        yield (
            method.names
            | scored.estimate("mae", scored.performance(method), "ci")
            | scored.estimate("rmse", np.sqrt(scored.bootstrap.mean(errors**2)))
            | scored.estimate("bias", scored.bootstrap.mean(errors))
            | scored.size
        )


def comparisons(scored: ScoredSet, pairs: list[Pair]) -> Iterator[Row]:
    """Yield each pair's difference in the task's metric, reference minus model, with its tests."""
    placements = cache(lambda method: scored.ranking(method).placements())
    person = scored.bootstrap.cluster
    for pair in pairs:
        delta = scored.performance(pair.reference) - scored.performance(pair.model)
        row = pair.names | scored.estimate(f"delta_{scored.metric}", delta, "ci") | scored.size
        if scored.is_binary:
            difference = placements(pair.reference) - placements(pair.model)
            row["p_value_windows"] = delong(scored.labels, difference)
            p_value = delong(scored.labels, difference, person)
        else:
            difference = np.abs(scored.errors(pair.reference)) - np.abs(scored.errors(pair.model))
            p_value = clustered_mean_test(difference, person)
        row["p_value"] = p_value if scored.has_intervals else None
        yield row


def added_value(scored: ScoredSet, level: str) -> Iterator[Row]:
    """Yield what each model gains with the covariates over the covariates alone. Above 0, PPG adds."""
    pairs = [pair for pair in scored.pairs(COVARIATES) if pair.model.model.endswith(f"+{COVARIATES}")]
    for pair, comparison in zip(pairs, comparisons(scored, pairs), strict=True):
        together = scored.performance(pair.model)
        alone = scored.performance(pair.reference)
        gain = together - alone if scored.is_binary else alone - together
        values = {"level": level, "metric": scored.metric, "together": together[0], "alone": alone[0]}
        yield comparison | values | scored.estimate("gain", gain, "ci")


def agreement(scored: ScoredSet) -> Iterator[Row]:
    """Yield Bland and Altman's bias and 95% limits of agreement."""
    for method in scored.methods:
        errors = scored.errors(method)
        bias = scored.bootstrap.mean(errors)
        variance = scored.bootstrap.mean(errors**2) - bias**2
        margin = 1.96 * np.sqrt(np.maximum(variance, 0))
        yield (
            method.names
            | scored.estimate("bias", bias)
            | scored.estimate("lower_limit", bias - margin)
            | scored.estimate("upper_limit", bias + margin)
            | scored.size
        )


def agreement_points(scored: ScoredSet) -> Iterator[Row]:
    """Yield the points of a Bland-Altman plot, for evenly spaced windows."""
    count = len(scored.labels)
    shown = np.linspace(0, count - 1, min(count, AGREEMENT_POINTS)).round().astype(int)
    for summary, method in zip(agreement(scored), scored.methods, strict=True):
        for score, label in zip(scored.scores[method][shown], scored.labels[shown], strict=True):
            yield summary | {"mean": (score + label) / 2, "difference": score - label}


def roc_curves(scored: ScoredSet) -> Iterator[Row]:
    """Yield the corners of each model's ROC curve."""
    for method in scored.methods:
        for false, true in zip(*scored.ranking(method).roc_curve(), strict=True):
            yield method.names | {"false_positive_rate": false, "sensitivity": true}


def calibration(scored: ScoredSet) -> Iterator[Row]:
    """Yield each model's Brier score and calibration slope."""
    for method in scored.methods:
        scores = scored.scores[method]
        row = method.names | scored.size | {"prevalence": scored.labels.mean()}
        if not are_probabilities(scores):
            yield row | {"note": "No calibration: the scores are not probabilities between 0 and 1."}
            continue
        yield (
            row
            | scored.estimate("brier", scored.bootstrap.mean((scores - scored.labels) ** 2))
            | scored.estimate("slope", calibration_slope(scored.labels, scores, scored.bootstrap))
            | {"mean_score": scores.mean()}
        )


def calibration_curves(scored: ScoredSet) -> Iterator[Row]:
    """Yield the mean score and the share of positives in bins of equal count."""
    for method in scored.methods:
        scores = scored.scores[method]
        if not are_probabilities(scores):
            continue
        bins = equal_count_bins(scores, CALIBRATION_BINS)
        for number in np.flatnonzero(np.bincount(bins)):
            keep = np.flatnonzero(bins == number)
            observed = scored.bootstrap.subset(keep).mean(scored.labels[keep])
            row = method.names | {"mean_score": scores[keep].mean(), "windows": len(keep)}
            yield row | scored.estimate("observed", observed)
