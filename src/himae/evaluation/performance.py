"""Rows that say how well each model does, and whether two differ."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from himae.evaluation.cohort import Cohort, Pair, Row
from himae.stats.calibration import calibration_slope, equal_count_bins
from himae.stats.paired import clustered_mean_test, delong

CALIBRATION_BINS = 10


def auroc(cohort: Cohort) -> Iterator[Row]:
    for run in cohort.runs:
        roc, precision_recall = cohort.areas(run)
        areas = cohort.estimate("auroc", roc, "ci") | cohort.estimate("auprc", precision_recall)
        yield run.names | areas | cohort.size


def auroc_comparisons(cohort: Cohort, pairs: list[Pair]) -> Iterator[Row]:
    placements = cache(lambda run: cohort.ranking(run).placements())
    for pair in pairs:
        difference = placements(pair.reference) - placements(pair.model)
        row = _difference(cohort, pair) | {"p_value_windows": delong(cohort.labels, difference)}
        if cohort.has_intervals:
            row["p_value"] = delong(cohort.labels, difference, cohort.bootstrap.cluster)
        yield row


def regression(cohort: Cohort) -> Iterator[Row]:
    for run in cohort.runs:
        errors = cohort.errors(run)
        yield (
            run.names
            | cohort.estimate("mae", cohort.performance(run), "ci")
            | cohort.estimate("rmse", np.sqrt(cohort.bootstrap.mean(errors**2)))
            | cohort.estimate("bias", cohort.bootstrap.mean(errors))
            | cohort.size
        )


def regression_comparisons(cohort: Cohort, pairs: list[Pair]) -> Iterator[Row]:
    for pair in pairs:
        row = _difference(cohort, pair)
        if cohort.has_intervals:
            difference = np.abs(cohort.errors(pair.reference)) - np.abs(cohort.errors(pair.model))
            row["p_value"] = clustered_mean_test(difference, cohort.bootstrap.cluster)
        yield row


def roc_curves(cohort: Cohort) -> Iterator[Row]:
    for run in cohort.runs:
        for false, true in zip(*cohort.ranking(run).roc_curve(), strict=True):
            yield run.names | {"false_positive_rate": false, "sensitivity": true}


def calibration(cohort: Cohort) -> Iterator[Row]:
    labels, bootstrap = cohort.labels, cohort.bootstrap
    for run in cohort.runs:
        scores = cohort.scores[run]
        row = run.names | cohort.size | {"prevalence": labels.mean()}
        if not _are_probabilities(scores):
            yield row | {"note": "No calibration: the scores are not probabilities between 0 and 1."}
            continue
        yield (
            row
            | cohort.estimate("brier", bootstrap.mean((scores - labels) ** 2))
            | cohort.estimate("slope", calibration_slope(labels, scores, bootstrap))
            | {"mean_score": scores.mean()}
        )


def calibration_curves(cohort: Cohort) -> Iterator[Row]:
    for run in cohort.runs:
        if _are_probabilities(scores := cohort.scores[run]):
            bins = equal_count_bins(scores, CALIBRATION_BINS)
            for number in np.flatnonzero(np.bincount(bins)):
                keep = np.flatnonzero(bins == number)
                observed = cohort.bootstrap.subset(keep).mean(cohort.labels[keep])
                row = run.names | {"mean_score": scores[keep].mean(), "windows": len(keep)}
                yield row | cohort.estimate("observed", observed)


def _difference(cohort: Cohort, pair: Pair) -> Row:
    delta = cohort.performance(pair.reference) - cohort.performance(pair.model)
    return pair.names | cohort.estimate(f"delta_{cohort.metric}", delta, "ci") | cohort.size


def _are_probabilities(scores: np.ndarray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)
