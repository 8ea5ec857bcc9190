"""A task's scored test windows with their resamples: what every table is computed from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from himae.evaluation.tasks import Method, Task
from himae.stats.bootstrap import FEWEST_CLUSTERS, Bootstrap, count_clusters, interval
from himae.stats.ranking import Ranking

Row = dict[str, Any]

FEW_PARTICIPANTS = 20  # in a class, below which intervals and tests are too optimistic


def estimate(name: str, replicates: np.ndarray, participants: int, bounds: str | None = None) -> Row:
    """Return the columns `name`, `<bounds>_low` and `<bounds>_high`; `bounds` defaults to `name`.

    The interval is empty where the value rests on too few `participants`.
    """
    low, high = interval(replicates) if participants >= FEWEST_CLUSTERS else (None, None)
    prefix = bounds or name
    return {name: float(replicates[0]), f"{prefix}_low": low, f"{prefix}_high": high}


class Pair(NamedTuple):
    """Two methods to compare, listed under one regime."""

    regime: str
    model: Method
    reference: Method

    @property
    def names(self) -> Row:
        """The columns that name it in a result table."""
        return {
            "regime": self.regime,
            "model": self.model.model,
            "reference": self.reference.model,
            "model_regime": self.model.regime,
            "reference_regime": self.reference.regime,
        }


@dataclass(frozen=True)
class ScoredSet:
    """Labels and scores, with resamples of the participants whom they belong to."""

    is_binary: bool
    labels: np.ndarray
    scores: dict[Method, np.ndarray]
    bootstrap: Bootstrap
    _areas: dict[Method, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, task: Task, resamples: int, seed: int) -> Self:
        """Take the test windows of a task, and draw the resamples."""
        person = task.test.windows["person_id"].rle_id().to_numpy().astype(np.intp)
        bootstrap = Bootstrap.draw(person, resamples, seed)
        return cls(task.is_binary, task.test.labels, task.test.scores, bootstrap)

    def subset(self, keep: np.ndarray) -> Self:
        """Keep some of the windows, with the same resamples."""
        scores = {method: self.scores[method][keep] for method in self.methods}
        return replace(self, labels=self.labels[keep], scores=scores, bootstrap=self.bootstrap.subset(keep))

    def per_participant(self) -> Self:
        """Give each participant one row: their mean score, and their mean measurement or highest class."""
        person = self.bootstrap.cluster
        windows = np.bincount(person)
        labels = np.bincount(person, self.labels) / windows
        if self.is_binary:
            labels = np.ceil(labels)
        scores = {one: _rounded(np.bincount(person, self.scores[one]) / windows) for one in self.methods}
        bootstrap = replace(self.bootstrap, cluster=np.arange(len(windows)))
        return type(self)(self.is_binary, labels, scores, bootstrap)

    @property
    def methods(self) -> list[Method]:
        """The models themselves, without a study's variants of them."""
        return [method for method in self.scores if method.is_main]

    def pairs(self, reference: str) -> list[Pair]:
        """Pair every model with the reference, regime by regime. A model with one regime stands in all."""
        regimes_of: dict[str, dict[str, Method]] = {}
        for method in self.methods:
            regimes_of.setdefault(method.model, {})[method.regime] = method
        theirs = regimes_of.pop(reference, {})
        pairs: dict[tuple[Method, Method], Pair] = {}
        for ours in regimes_of.values():
            for regime in ours | theirs:
                model = _in_regime(ours, regime)
                other = _in_regime(theirs, regime)
                if model and other:
                    pairs.setdefault((model, other), Pair(regime, model, other))
        order = [method.regime for method in self.methods]
        return sorted(pairs.values(), key=lambda pair: order.index(pair.regime))

    def ranking(self, method: Method) -> Ranking:
        """Rank the labels by one method's scores."""
        return Ranking(self.labels, self.scores[method])

    def areas(self, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """Return replicates of AUROC and AUPRC, which are computed once."""
        if method not in self._areas:
            self._areas[method] = self.ranking(method).areas(self.bootstrap)
        return self._areas[method]

    def errors(self, method: Method) -> np.ndarray:
        """Return prediction minus truth."""
        return self.scores[method] - self.labels

    @property
    def metric(self) -> str:
        """The name of the task's main figure."""
        return "auroc" if self.is_binary else "mae"

    def performance(self, method: Method) -> np.ndarray:
        """Return replicates of `metric`."""
        if self.is_binary:
            auroc, _ = self.areas(method)
            return auroc
        return self.bootstrap.mean(np.abs(self.errors(method)))

    @cached_property
    def size(self) -> Row:
        """The counts that every row reports, with a note when they are too small."""
        return {
            "participants": count_clusters(self.bootstrap.cluster),
            "windows": len(self.labels),
            "positives": int(self.labels.sum()) if self.is_binary else None,
            "note": self._note(),
        }

    @property
    def has_both_classes(self) -> bool:
        """Whether a binary task has a positive and a negative window."""
        return self._rarer_class[0] > 0

    @property
    def has_intervals(self) -> bool:
        """Whether each class has enough participants for an interval or a test."""
        return self._rarer_class[0] >= FEWEST_CLUSTERS

    def participants_with(self, label: int) -> int:
        """Count the participants who have a window of one class."""
        return count_clusters(self.bootstrap.cluster[self.labels == label])

    def estimate(self, name: str, replicates: np.ndarray, bounds: str | None = None) -> Row:
        """Return the columns of a value that rests on every class."""
        participants, _ = self._rarer_class
        return estimate(name, replicates, participants, bounds)

    @cached_property
    def _rarer_class(self) -> tuple[int, str]:
        """How many participants the rarer class has, and words for them."""
        if not self.is_binary:
            return count_clusters(self.bootstrap.cluster), "in all"
        return min(
            (self.participants_with(1), "with a positive label"),
            (self.participants_with(0), "with a negative label"),
        )

    def _note(self) -> str | None:
        count, who = self._rarer_class
        if count == 0:
            return f"One class only: no participant {who}."
        if count < FEWEST_CLUSTERS:
            return f"Too few participants for an interval: {count} {who}, and {FEWEST_CLUSTERS} are needed."
        if count < FEW_PARTICIPANTS:
            return f"Few participants ({count} {who}): intervals and p-values are optimistic."
        return None


def _in_regime(by_regime: dict[str, Method], regime: str) -> Method | None:
    if len(by_regime) == 1:
        return next(iter(by_regime.values()))
    return by_regime.get(regime)


def _rounded(means: np.ndarray) -> np.ndarray:
    """Keep 12 significant digits, so that equal means stay tied however many windows were summed."""
    mantissa, exponent = np.frexp(means)
    return np.ldexp(mantissa.round(12), exponent)
