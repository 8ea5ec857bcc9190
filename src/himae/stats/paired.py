"""Two-sided tests of the difference between two models that scored the same observations."""

import math

import numpy as np

from himae.stats.bootstrap import count_clusters


def delong(labels: np.ndarray, difference: np.ndarray, cluster: np.ndarray | None = None) -> float:
    """The p-value for equal AUROC, from the difference of two models' `Ranking.placements`.

    With `cluster` this is Obuchowski's test (Biometrics 53:567, 1997). Without, each observation is its own
    cluster, and the same formula is DeLong's (Biometrics 44:837, 1988).
    """
    labels = np.asarray(labels, bool)
    cluster = np.arange(len(labels)) if cluster is None else cluster
    classes = labels, ~labels
    counts = [count_clusters(cluster[members]) for members in classes]
    if min(counts) < 2:
        return math.nan
    delta = difference[labels].mean()
    positive, negative = (np.bincount(cluster, (difference - delta) * m) / m.sum() for m in classes)
    variance = (
        _unbiased(counts[0]) * positive @ positive
        + _unbiased(counts[1]) * negative @ negative
        + 2 * _unbiased(count_clusters(cluster)) * positive @ negative
    )
    return _p_value(delta, variance)


def clustered_mean_test(difference: np.ndarray, cluster: np.ndarray) -> float:
    """The p-value for a mean difference of 0, with a cluster-robust variance."""
    count = count_clusters(cluster)
    if count < 2:
        return math.nan
    influence = np.bincount(cluster, difference - difference.mean()) / len(difference)
    return _p_value(difference.mean(), _unbiased(count) * float(influence @ influence))


def _unbiased(count: int) -> float:
    return count / (count - 1)


def _p_value(delta: float, variance: float) -> float:
    if variance <= 0:
        return float(delta == 0)
    return math.erfc(abs(delta) / math.sqrt(2 * variance))
