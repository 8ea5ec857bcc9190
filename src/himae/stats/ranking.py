"""Everything that depends only on the order of the scores, from one sort."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from himae.stats.bootstrap import Bootstrap, ratio

LEVELS_AT_ONCE = 64  # with 1,000 resamples, a block then stays in the processor's cache


class Ranking:
    """Binary labels, ranked from the highest score down. Equal scores share a rank."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        self.labels = np.asarray(labels, bool)
        distinct, self.rank = np.unique(-scores, return_inverse=True)
        self.positives = np.bincount(self.rank[self.labels], minlength=len(distinct))
        self.negatives = np.bincount(self.rank[~self.labels], minlength=len(distinct))

    def areas(self, bootstrap: Bootstrap) -> tuple[np.ndarray, np.ndarray]:
        """Return replicates of AUROC and of AUPRC (average precision).

        Both change only at the *levels*, the ranks that hold a positive. A sparse product gives the weight
        that each level adds in every resample, and one pass down the levels sums both areas.
        """
        is_level = self.positives > 0
        levels = int(is_level.sum())
        level: np.ndarray = (is_level.cumsum() - is_level)[self.rank]  # the first at or below each score

        def by_level(keep: np.ndarray) -> sparse.csr_array:
            cells = level[keep], bootstrap.cluster[keep]
            return sparse.csr_array((np.ones(len(cells[0])), cells), (levels + 1, len(bootstrap.weights)))

        positives = by_level(self.labels)
        negatives = by_level(~self.labels)
        ties = by_level(~self.labels & is_level[self.rank])
        hits, misses, lost_pairs, precisions = np.zeros((4, bootstrap.weights.shape[1]))
        for start, stop in pairwise([*range(0, levels, LEVELS_AT_ONCE), levels]):
            found = positives[start:stop] @ bootstrap.weights
            true = _running_total(found.copy(), hits)
            false = _running_total(negatives[start:stop] @ bootstrap.weights, misses)
            hits, misses = true[-1], false[-1]
            lost_pairs += np.einsum("lr,lr->r", found, false)
            if ties.indptr[stop] > ties.indptr[start]:
                lost_pairs -= np.einsum("lr,lr->r", found, ties[start:stop] @ bootstrap.weights) / 2
            flagged = true + false
            precision = np.divide(true, np.maximum(flagged, 1, out=flagged), out=flagged)
            precisions += np.einsum("lr,lr->r", found, precision)
        pairs = hits * bootstrap.total(~self.labels)
        return 1 - ratio(lost_pairs, pairs), ratio(precisions, hits)

    def placements(self) -> np.ndarray:
        """Return the share of the other class that each observation is rightly ordered with (ties half)."""
        positives_above = _share_above(self.positives)
        negatives_above = _share_above(self.negatives)
        return np.where(self.labels, 1 - negatives_above[self.rank], positives_above[self.rank])

    def roc_curve(self, points: int = 200) -> tuple[np.ndarray, np.ndarray]:
        """Return false and true positive rates: about `points` corners, evenly spread along the curve."""
        false = np.cumsum(np.r_[0, self.negatives]) / self.negatives.sum()
        true = np.cumsum(np.r_[0, self.positives]) / self.positives.sum()
        after = np.searchsorted(false + true, np.linspace(0, 2, points // 2))
        keep = np.union1d(after, np.maximum(after - 1, 0))  # both ends of a long run of ties
        return false[keep], true[keep]


def _share_above(counts: np.ndarray) -> np.ndarray:
    return ratio(np.cumsum(counts) - counts / 2, counts.sum())


def _running_total(rows: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Sum down the rows, in place. `np.cumsum` is not vectorised along this axis."""
    for row in rows:
        start = np.add(row, start, out=row)
    return rows
