"""A task's test set with its resamples: what every table is computed from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from himae.evaluation.tasks import Run, Task
from himae.stats.bootstrap import Bootstrap, count_clusters, interval
from himae.stats.ranking import Ranking

Row = dict[str, Any]

FEWEST = 5  # participants in each class, below which there is no interval and no test
FEW = 20  # and below which they are too optimistic


class Pair(NamedTuple):
    """Two runs to compare, listed under one regime."""

    regime: str
    model: Run
    reference: Run

    @property
    def names(self) -> Row:
        return {
            "regime": self.regime,
            "model": self.model.model,
            "reference": self.reference.model,
            "model_regime": self.model.regime,
            "reference_regime": self.reference.regime,
        }


@dataclass(frozen=True)
class Cohort:
    is_binary: bool
    labels: np.ndarray
    scores: dict[Run, np.ndarray]
    bootstrap: Bootstrap
    _areas: dict[Run, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, task: Task, resamples: int, seed: int) -> Self:
        person = task.test.windows["person_id"].rle_id().to_numpy().astype(np.intp)
        return cls(
            task.is_binary, task.test.labels, task.test.scores, Bootstrap.draw(person, resamples, seed)
        )

    def subset(self, keep: np.ndarray) -> Self:
        scores = {run: self.scores[run][keep] for run in self.runs}
        return replace(self, labels=self.labels[keep], scores=scores, bootstrap=self.bootstrap.subset(keep))

    def per_participant(self) -> Self:
        """One row each: the mean score, against the mean measurement or whether any window is positive."""
        person = self.bootstrap.cluster
        windows = np.bincount(person)
        labels = np.bincount(person, self.labels) / windows
        scores = {run: _rounded(np.bincount(person, self.scores[run]) / windows) for run in self.runs}
        bootstrap = replace(self.bootstrap, cluster=np.arange(len(windows)))
        return type(self)(self.is_binary, np.ceil(labels) if self.is_binary else labels, scores, bootstrap)

    @property
    def runs(self) -> list[Run]:
        return [run for run in self.scores if run.is_main]

    def pairs(self, reference: str) -> list[Pair]:
        """Every model against the reference, regime by regime. A model with one regime stands in all."""
        regimes: dict[str, dict[str, Run]] = {}
        for run in self.runs:
            regimes.setdefault(run.model, {})[run.regime] = run
        theirs, pairs = regimes.pop(reference, {}), dict[tuple[Run, Run], Pair]()
        for ours in regimes.values():
            for regime in ours | theirs:
                model, other = _in_regime(ours, regime), _in_regime(theirs, regime)
                if model and other:
                    pairs.setdefault((model, other), Pair(regime, model, other))
        order = [run.regime for run in self.runs]
        return sorted(pairs.values(), key=lambda pair: order.index(pair.regime))

    def ranking(self, run: Run) -> Ranking:
        return Ranking(self.labels, self.scores[run])

    def areas(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        if run not in self._areas:
            self._areas[run] = self.ranking(run).areas(self.bootstrap)
        return self._areas[run]

    def errors(self, run: Run) -> np.ndarray:
        return self.scores[run] - self.labels

    @property
    def metric(self) -> str:
        return "auroc" if self.is_binary else "mae"

    def performance(self, run: Run) -> np.ndarray:
        """Replicates of `metric`."""
        return self.areas(run)[0] if self.is_binary else self.bootstrap.mean(np.abs(self.errors(run)))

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
    def has_intervals(self) -> bool:
        return self._scarcest[0] >= FEWEST

    def estimate(self, name: str, replicates: np.ndarray, bounds: str | None = None) -> Row:
        """The columns `name`, `<bounds>_low` and `<bounds>_high`; `bounds` defaults to `name`."""
        low, high = interval(replicates) if self.has_intervals else (None, None)
        return {name: float(replicates[0]), f"{bounds or name}_low": low, f"{bounds or name}_high": high}

    @cached_property
    def _scarcest(self) -> tuple[int, str]:
        """How many participants the rarer class has, and words for them."""
        person = self.bootstrap.cluster
        if not self.is_binary:
            return count_clusters(person), "in all"
        return min(
            (count_clusters(person[self.labels == 1]), "with a positive label"),
            (count_clusters(person[self.labels == 0]), "with a negative label"),
        )

    def _note(self) -> str | None:
        count, who = self._scarcest
        if count == 0:
            return f"One class only: no participant {who}."
        if count < FEWEST:
            return f"Too few participants for an interval: {count} {who}, and {FEWEST} are needed."
        if count < FEW:
            return f"Few participants ({count} {who}): intervals and p-values are optimistic."
        return None


def _in_regime(runs: dict[str, Run], regime: str) -> Run | None:
    return next(iter(runs.values())) if len(runs) == 1 else runs.get(regime)


def _rounded(means: np.ndarray) -> np.ndarray:
    """Keep 12 significant digits, so that equal means stay tied however many windows were summed."""
    mantissa, exponent = np.frexp(means)
    return np.ldexp(mantissa.round(12), exponent)
