"""How good a head is: the score that chooses between fits, and the figures that report the chosen one."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from himae.evaluation.labels import one_against_rest
from himae.evaluation.operating import rates
from himae.evaluation.scored import Row, ScoredSet
from himae.evaluation.tasks import Method
from himae.models.config import Head
from himae.stats.bootstrap import Bootstrap
from himae.stats.ranking import Ranking
from himae.stats.thresholds import confusion

Scores = Mapping[str, NDArray]
"""Each output's scores, by its name."""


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
        known = np.isfinite(truth)
        if _can_judge(head, truth[known]):
            _, person = np.unique(people[known], return_inverse=True)
            known_scores = {name: scores[name][known].astype(float) for name in head.outputs}
            row = _head_figures(head, known_scores, truth[known], Bootstrap.draw(person))
            results[head.name] = without_nan(row)
    return results


def without_nan(row: Row) -> Row:
    """Make undefined values None, since JSON has no NaN."""
    return {name: None if value is None or np.isnan(value) else value for name, value in row.items()}


def _head_figures(head: Head, scores: Scores, truth: NDArray, bootstrap: Bootstrap) -> Row:
    method = Method(head.name, "trained")
    tasks = [
        ScoredSet(head.kind != "regression", labels, {method: values}, bootstrap)
        for _, labels, values in one_against_rest(head, scores, truth)
        if _can_judge(head, labels)
    ]
    replicates = np.mean([task.performance(method) for task in tasks], axis=0)
    rarest = min(tasks, key=lambda task: task.has_intervals)
    row = rarest.estimate(rarest.metric, replicates)
    if head.threshold is not None:
        counts = confusion(truth, scores[head.name] >= head.threshold, bootstrap)
        row |= rates(rarest, {name: counts[name] for name in ("sensitivity", "specificity")})
    return row


def _can_judge(head: Head, truth: NDArray) -> bool:
    return len(np.unique(truth)) >= (1 if head.kind == "regression" else 2)


def _skill(head: Head, truth: NDArray, scores: NDArray) -> float:
    if head.kind == "regression":
        guessing_error = np.abs(truth - np.median(truth)).mean() or 1
        return 1 - np.abs(scores - truth).mean() / guessing_error
    auroc = Ranking(truth, scores).placements()[truth == 1].mean()
    return 2 * auroc - 1
