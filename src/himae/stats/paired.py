"""Two-sided tests of the difference between two models that scored the same observations."""

import math

import numpy as np

from himae.stats.bootstrap import count_clusters


def delong(labels: np.ndarray, difference: np.ndarray, cluster: np.ndarray | None = None) -> float:
    """Return the p-value for equal AUROC, from the difference of two models' `Ranking.placements`.

    With `cluster` this is Obuchowski's test (Biometrics 53:567, 1997). Without, each observation is its own
    cluster, and the same formula is DeLong's (Biometrics 44:837, 1988).
    """
    labels = np.asarray(labels, bool)
    if cluster is None:
        cluster = np.arange(len(labels))
    with_positives = count_clusters(cluster[labels])
    with_negatives = count_clusters(cluster[~labels])
    if min(with_positives, with_negatives) < 2:
        return math.nan
    delta = difference[labels].mean()
    positive = np.bincount(cluster, (difference - delta) * labels) / labels.sum()
    negative = np.bincount(cluster, (difference - delta) * ~labels) / (~labels).sum()
    variance = (
        _unbiased(with_positives) * positive @ positive
        + _unbiased(with_negatives) * negative @ negative
        + 2 * _unbiased(count_clusters(cluster)) * positive @ negative
    )
    return _p_value(delta, variance)


def clustered_mean_test(difference: np.ndarray, cluster: np.ndarray) -> float:
    """Return the p-value for a mean difference of 0, with a cluster-robust variance."""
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
