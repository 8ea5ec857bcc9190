"""How good a head is: the score that chooses between fits, and the figures that report the chosen one."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from himae.evaluation.labels import one_against_rest
from himae.evaluation.operating import rates
from himae.evaluation.scored import Row, ScoredSet
from himae.evaluation.tasks import Method
from himae.models.config import Head
from himae.stats.bootstrap import Bootstrap, interval
from himae.stats.ranking import Ranking
from himae.stats.thresholds import confusion

Scores = Mapping[str, NDArray]
"""Each output's scores, by its name."""

TRAINED = Method("model", "trained")


def selection_score(heads: Sequence[Head], scores: Scores, targets: NDArray) -> float:
    """Return one number to choose by: the mean over heads of the share of the way from chance to perfect."""
    shares = []
    for head, truth in zip(heads, targets.T, strict=True):
        known = np.isfinite(truth)
        skills = [
            _skill(head, labels[known], values[known])
            for _, labels, values in one_against_rest(head, scores, truth)
            if _can_judge(head, labels[known])
        ]
        if skills:
            shares.append(np.mean(skills))
    return float(np.mean(shares)) if shares else 0.0


def figures(heads: Sequence[Head], scores: Scores, targets: NDArray, people: NDArray) -> dict[str, Row]:
    """Return `auroc` (the mean over classes) or `mae` of each head that these windows can judge.

    A binary head also gets its sensitivity and specificity. Each has a 95% interval over `people`.
    """
    results = {}
    for head, truth in zip(heads, targets.T, strict=True):
        tasks = _scored_sets(head, scores, truth, people)
        if not tasks:
            continue
        rarest = min(tasks, key=lambda task: task.has_intervals)
        row = rarest.estimate(rarest.metric, _mean_performance(tasks))
        if head.threshold is not None:
            counts = confusion(rarest.labels, rarest.scores[TRAINED] >= head.threshold, rarest.bootstrap)
            row |= rates(rarest, counts, ["sensitivity", "specificity"])
        results[head.name] = without_nan(row)
    return results


def is_clearly_better(head: Head, new: Scores, old: Scores, truth: NDArray, people: NDArray) -> bool:
    """Tell whether the 95% interval over `people` of a head's gain in AUROC or MAE lies above 0."""
    ours, theirs = (_scored_sets(head, scores, truth, people) for scores in (new, old))
    if not ours or not all(task.has_intervals for task in ours):
        return False
    difference = _mean_performance(ours) - _mean_performance(theirs)
    least_gain, _ = interval(-difference if head.kind == "regression" else difference)
    return least_gain > 0


def without_nan(row: Row) -> Row:
    """Make undefined values None, since JSON has no NaN."""
    return {name: None if value is None or np.isnan(value) else value for name, value in row.items()}


def _scored_sets(head: Head, scores: Scores, truth: NDArray, people: NDArray) -> list[ScoredSet]:
    """Return the labelled windows once for each output that they can judge, with the same resamples."""
    known = np.isfinite(truth)
    if not known.any():
        return []
    _, person = np.unique(people[known], return_inverse=True)
    bootstrap = Bootstrap.draw(person)
    return [
        ScoredSet(head.kind != "regression", labels[known], {TRAINED: values[known].astype(float)}, bootstrap)
        for _, labels, values in one_against_rest(head, scores, truth)
        if _can_judge(head, labels[known])
    ]


def _mean_performance(tasks: list[ScoredSet]) -> NDArray:
    return np.mean([task.performance(TRAINED) for task in tasks], axis=0)


def _can_judge(head: Head, truth: NDArray) -> bool:
    return len(np.unique(truth)) >= (1 if head.kind == "regression" else 2)


def _skill(head: Head, truth: NDArray, scores: NDArray) -> float:
    if head.kind == "regression":
        guessing_error = np.abs(truth - np.median(truth)).mean() or 1
        return 1 - np.abs(scores - truth).mean() / guessing_error
    auroc = Ranking(truth, scores).placements()[truth == 1].mean()
    return 2 * auroc - 1
