"""Choosing a threshold, and what flagging the scores at or above it achieves."""

import math

import numpy as np

from himae.stats.bootstrap import Bootstrap, ratio


def threshold_at_specificity(labels: np.ndarray, scores: np.ndarray, target: float) -> float:
    """The most sensitive cut that leaves at least `target` of the negatives below it.

    It lies midway between two scores, so rounding does not move a score across it. Needs one negative.
    """
    negatives = scores[labels == 0]
    needed = max(1, math.ceil(round(target * len(negatives), 6)))
    last = np.partition(negatives, needed - 1)[needed - 1]
    higher = scores[scores > last]
    midway = last / 2 + higher.min() / 2 if len(higher) else last
    return float(max(midway, np.nextafter(last, np.inf)))


def confusion(labels: np.ndarray, flags: np.ndarray, bootstrap: Bootstrap) -> dict[str, np.ndarray]:
    """Replicates of the four counts and of the rates made from them."""
    labels = np.asarray(labels, bool)
    tp, fp, fn, tn = map(
        bootstrap.total, (flags & labels, flags & ~labels, ~flags & labels, ~flags & ~labels)
    )
    sensitivity, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    return {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "youden": sensitivity + specificity - 1,
    }
