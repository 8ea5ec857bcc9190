"""Operating points: where each threshold comes from, and what it does to the test windows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from himae.evaluation.scored import Pair, Row, ScoredSet, estimate
from himae.evaluation.tasks import Method, Task
from himae.stats.bootstrap import TAIL, most_unseen_share, ratio
from himae.stats.thresholds import (
    confusion,
    cross_validated_thresholds,
    supports_target,
    threshold_at_specificity,
)

SECONDS_PER_DAY = 86_400
CLASS_OF_RATE = {"sensitivity": 1, "specificity": 0, "false_alerts_per_day": 0}  # these need one class only
COUNTS_OF_SHARE = {
    "sensitivity": ("tp", "fn"),
    "specificity": ("tn", "fp"),
    "ppv": ("tp", "fp"),
    "npv": ("tn", "fn"),
}

FalseAlerts = Callable[[Task, Method, np.ndarray], np.ndarray]
"""Given the threshold at each test window, how many false alerts begin there; NaN where none can be told."""


def flagged_negatives(task: Task, method: Method, thresholds: np.ndarray) -> np.ndarray:
    """Count every flagged negative window as one false alert."""
    return (task.test.scores[method] >= thresholds) & (task.test.labels == 0)


def rates(scored: ScoredSet, replicates: dict[str, np.ndarray], names: Sequence[str] = ()) -> Row:
    """Return the columns of the rates that are named, or of all that `confusion` gave.

    Each has an interval wherever the classes that it rests on allow one. A share of 0 or 1 is the same in
    every resample, so it gets the exact binomial interval.
    """
    row: Row = {}
    for name in names or replicates:
        if name in CLASS_OF_RATE:
            row |= estimate(name, replicates[name], scored.participants_with(CLASS_OF_RATE[name]))
        else:
            row |= scored.estimate(name, replicates[name])
        if name in COUNTS_OF_SHARE and row[name] in (0, 1) and row[f"{name}_low"] is not None:
            margin = most_unseen_share(sum(replicates[count][0] for count in COUNTS_OF_SHARE[name]))
            row[f"{name}_low"] = max(row[name] - margin, 0.0)
            row[f"{name}_high"] = min(row[name] + margin, 1.0)
    return row


@dataclass(frozen=True)
class OperatingPoint:
    """One way of flagging one method's test windows."""

    method: Method
    threshold_from: str
    """`model`, `validation` or `cross-validation`."""
    target: float | None
    """The specificity that the threshold was chosen for; None for the model's own."""
    thresholds: np.ndarray
    """At each test window. With folds they differ."""

    @property
    def names(self) -> Row:
        """The columns that name it in a result table."""
        return self.method.names | {"threshold_from": self.threshold_from, "target_specificity": self.target}

    def flags(self, scored: ScoredSet) -> np.ndarray:
        """Flag the test windows."""
        return scored.scores[self.method] >= self.thresholds


class OperatingPoints:
    """All the operating points of a task.

    A target is reached on the validation rows. A ready model, which has its own threshold and needs no
    validation rows, reaches it by cross-validation over the test participants.
    """

    def __init__(self, task: Task, scored: ScoredSet, targets: Sequence[float], seed: int) -> None:
        self.task = task
        self.scored = scored
        self.points: dict[tuple[Method, float | None], OperatingPoint] = {}
        self.chosen_on_validation: list[Row] = []
        for method in scored.methods:
            is_ready = method in task.test.own_thresholds
            if is_ready:
                self._add(method, "model", None, task.test.own_thresholds[method])
            for target in targets:
                if self._has_validation_negatives(method):
                    self._add(method, "validation", target, self._from_validation(method, target))
                elif is_ready and self._supports(target):
                    self._add(method, "cross-validation", target, self._cross_validated(method, target, seed))

    def main_point(self, method: Method) -> OperatingPoint | None:
        """Return the point at the model's own threshold, or else at the strictest target."""
        own = [point for point in self.points.values() if point.method == method]
        return max(own, key=lambda point: point.target or np.inf, default=None)

    def rows(self, pairs: list[Pair], window_s: float, false_alerts: FalseAlerts) -> Iterator[Row]:
        """Yield each point's counts and rates, and its difference from the reference in the same regime."""
        scored = self.scored
        pair_of = {pair.model: pair for pair in pairs if pair.regime == pair.model.regime}
        for point in self.points.values():
            replicates = confusion(scored.labels, point.flags(scored), scored.bootstrap)
            alerts = false_alerts(self.task, point.method, point.thresholds)
            known = np.isfinite(alerts)
            days = scored.bootstrap.total(known & (scored.labels == 0)) * window_s / SECONDS_PER_DAY
            replicates["false_alerts_per_day"] = ratio(
                scored.bootstrap.total(np.where(known, alerts, 0)), days
            )
            row = point.names | rates(scored, replicates) | scored.size
            if row["false_alerts_per_day_high"] == 0:  # the exact Poisson bound for a count of 0
                row["false_alerts_per_day_high"] = -np.log(TAIL) / days[0]
            if np.ptp(point.thresholds) == 0:
                row["threshold"] = point.thresholds[0]
            if point.method in pair_of:
                row |= self._difference(pair_of[point.method], point.target)
            yield row

    def comparisons(self, pairs: list[Pair]) -> Iterator[Row]:
        """Yield the difference in true positives of each pair, at each point that both have."""
        for pair in pairs:
            for method, target in self.points:
                if method == pair.model and (row := self._difference(pair, target)):
                    yield row | self.scored.size

    def notes(self) -> Iterator[Row]:
        """Say which models got no operating point."""
        left_out = [str(method) for method in self.scored.methods if not self.main_point(method)]
        if left_out:
            whom = f" for {', '.join(left_out)}" if self.points else ""
            where = " in every fold" if len(self.task.test.folds()) > 1 else ""
            yield {"note": f"No operating points{whom}: thresholds need negative validation rows{where}."}

    def _add(self, method: Method, source: str, target: float | None, thresholds: np.ndarray) -> None:
        self.points[method, target] = OperatingPoint(method, source, target, thresholds)

    def _has_validation_negatives(self, method: Method) -> bool:
        validation = self.task.validation
        is_negative = validation.labels == 0
        folds = {fold for fold, rows in validation.folds().items() if is_negative[rows].any()}
        return method in validation.scores and folds >= set(self.task.test.folds())

    def _supports(self, target: float) -> bool:
        negatives = self.scored.bootstrap.cluster[self.scored.labels == 0]
        return target < 1 and supports_target(negatives, target)

    def _from_validation(self, method: Method, target: float) -> np.ndarray:
        validation = self.task.validation
        validation_rows = validation.folds()
        thresholds = np.empty(len(self.scored.labels))
        for fold, test_rows in self.task.test.folds().items():
            labels = validation.labels[validation_rows[fold]]
            scores = validation.scores[method][validation_rows[fold]]
            threshold = threshold_at_specificity(labels, scores, target)
            thresholds[test_rows] = threshold
            negatives = scores[labels == 0]
            row = {
                "fold": fold,
                "target_specificity": target,
                "threshold": threshold,
                "validation_specificity": np.mean(negatives < threshold),
                "validation_negatives": len(negatives),
            }
            self.chosen_on_validation.append(method.names | row)
        return thresholds

    def _cross_validated(self, method: Method, target: float, seed: int) -> np.ndarray:
        choose = partial(threshold_at_specificity, target=target)
        scored = self.scored
        return cross_validated_thresholds(
            choose, scored.labels, scored.scores[method], scored.bootstrap.cluster, 0, seed
        )

    def _difference(self, pair: Pair, target: float | None) -> Row:
        """Return the reference's true positives minus the model's, or nothing if it lacks this point."""
        if (pair.reference, target) not in self.points:
            return {}
        scored = self.scored
        theirs = self.points[pair.reference, target].flags(scored)
        ours = self.points[pair.model, target].flags(scored)
        delta = scored.bootstrap.total((theirs.astype(float) - ours) * scored.labels)
        return pair.names | {"target_specificity": target} | scored.estimate("delta_tp", delta)
