"""Thresholds chosen on validation rows, and what they do to the test rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from himae.evaluation.cohort import Cohort, Pair, Row
from himae.evaluation.tasks import Run, Task
from himae.stats.thresholds import confusion, threshold_at_specificity

SECONDS_PER_DAY = 86_400


class OperatingPoints:
    """Flags the test windows of every run that has negative validation windows in each fold."""

    def __init__(self, task: Task, cohort: Cohort, targets: Sequence[float]) -> None:
        self.cohort, self.targets = cohort, targets
        self.thresholds: list[Row] = []
        self.flags: dict[tuple[Run, float], np.ndarray] = {}
        self._threshold: dict[tuple[Run, float], float | None] = {}  # None where it differs by fold

        test, validation, labels = task.test.folds(), task.validation.folds(), task.validation.labels
        usable = all(fold in validation and (labels[validation[fold]] == 0).any() for fold in test)
        self.runs = [run for run in cohort.runs if usable and run in task.validation.scores]
        for run in self.runs:
            for target in targets:
                flags = self.flags[run, target] = np.zeros(len(cohort.labels), bool)
                for fold, rows in test.items():
                    known = validation[fold]
                    chosen = _choose(labels[known], task.validation.scores[run][known], target)
                    flags[rows] = cohort.scores[run][rows] >= chosen["threshold"]
                    self.thresholds.append(run.names | {"fold": fold} | chosen)
                self._threshold[run, target] = chosen["threshold"] if len(test) == 1 else None

    def rows(self, pairs: list[Pair], window_s: float) -> Iterator[Row]:
        cohort, own_pair = (
            self.cohort,
            {pair.model: pair for pair in pairs if pair.regime == pair.model.regime},
        )
        for (run, target), flags in self.flags.items():
            measures = confusion(cohort.labels, flags, cohort.bootstrap)
            measures["false_alerts_per_day"] = (1 - measures["specificity"]) * SECONDS_PER_DAY / window_s
            row = run.names | {"target_specificity": target, "threshold": self._threshold[run, target]}
            for name, replicates in measures.items():
                row |= cohort.estimate(name, replicates)
            if run in own_pair and own_pair[run].reference in self.runs:
                row |= self._difference(own_pair[run], target)
            yield row | cohort.size

    def comparisons(self, pairs: list[Pair]) -> Iterator[Row]:
        for pair in pairs:
            if pair.model in self.runs and pair.reference in self.runs:
                yield from (self._difference(pair, target) | self.cohort.size for target in self.targets)

    def _difference(self, pair: Pair, target: float) -> Row:
        gained = self.flags[pair.reference, target].astype(float) - self.flags[pair.model, target]
        delta = self.cohort.bootstrap.total(gained * self.cohort.labels)
        return pair.names | {"target_specificity": target} | self.cohort.estimate("delta_tp", delta)


def _choose(labels: np.ndarray, scores: np.ndarray, target: float) -> Row:
    threshold, negatives = threshold_at_specificity(labels, scores, target), scores[labels == 0]
    return {
        "target_specificity": target,
        "threshold": threshold,
        "validation_specificity": np.mean(negatives < threshold),
        "validation_negatives": len(negatives),
    }
