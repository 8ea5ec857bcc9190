"""The cluster bootstrap, as weights: a resample only says how often each cluster counts.

A statistic comes back as a vector of *replicates*: its value on the data, then on each resample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

TAIL = 0.025  # on each side of an interval
LEAST_DEFINED = 0.9  # an interval needs the statistic to exist in this share of the resamples
FEWEST_CLUSTERS = 5  # below which there is no interval and no test


@dataclass(frozen=True)
class Bootstrap:
    """How often each cluster counts in each resample."""

    cluster: np.ndarray  # (observations,) the row of `weights` that each belongs to
    weights: np.ndarray  # (clusters, 1 + resamples); the first column is all ones

    @classmethod
    def draw(cls, cluster: np.ndarray, resamples: int = 1000, seed: int = 0) -> Self:
        """Resample clusters, numbered from 0, with replacement."""
        count = int(cluster.max()) + 1
        generator = np.random.default_rng(seed)
        times = np.ones((1 + resamples, count), np.uint8)
        for row in times[1:]:
            row[:] = np.bincount(generator.integers(count, size=count), minlength=count)
        return cls(cluster, np.ascontiguousarray(times.T, dtype=float))

    def subset(self, keep: np.ndarray) -> Self:
        """Keep some of the observations, with the same resamples."""
        return type(self)(self.cluster[keep], self.weights)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return replicates of the sum of one value for each observation."""
        return np.bincount(self.cluster, values, len(self.weights)) @ self.weights

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return replicates of the mean of one value for each observation."""
        return ratio(self.total(values), self.total(np.ones(len(values))))


def ratio(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """Divide, giving NaN where `bottom` is 0."""
    return np.divide(top, np.where(np.equal(bottom, 0), np.nan, bottom))


def interval(replicates: np.ndarray) -> tuple[float, float]:
    """Return the 95% percentile interval, or NaNs if too few resamples have a value."""
    resampled = replicates[1:]
    defined = resampled[np.isfinite(resampled)]
    if len(defined) < max(1, LEAST_DEFINED * len(resampled)):
        return np.nan, np.nan
    low, high = np.quantile(defined, [TAIL, 1 - TAIL])
    return float(low), float(high)


def most_unseen_share(trials: float) -> float:
    """Return the exact 95% interval's upper end for a share of 0 in `trials`, where resamples cannot vary."""
    return float(1 - TAIL ** (1 / trials))


def count_clusters(cluster: np.ndarray) -> int:
    """Count the clusters that hold an observation."""
    return int(np.count_nonzero(np.bincount(cluster)))
