"""Choosing a threshold, and what flagging the scores at or above it achieves."""

import math
from collections.abc import Callable

import numpy as np

from himae.stats.bootstrap import Bootstrap, count_clusters, ratio

FOLDS = 5
FEWEST_PARTICIPANTS = 2 * FOLDS  # of the class that sets a threshold


def threshold_at_specificity(labels: np.ndarray, scores: np.ndarray, target: float) -> float:
    """Return the most sensitive cut that leaves at least `target` of the negatives below it.

    It lies midway between two scores, so rounding does not move a score across it. Needs one negative.
    """
    negatives = scores[labels == 0]
    needed = max(1, math.ceil(round(target * len(negatives), 6)))
    last = np.partition(negatives, needed - 1)[needed - 1]
    higher = scores[scores > last]
    midway = last / 2 + higher.min() / 2 if len(higher) else last
    return float(max(midway, np.nextafter(last, np.inf)))


def threshold_at_sensitivity(labels: np.ndarray, scores: np.ndarray, target: float) -> float:
    """Return the most specific cut that leaves at least `target` of the positives above it."""
    return -threshold_at_specificity(1 - labels, -scores, target)


def fewest_windows(target: float) -> int:
    """Return how many windows, all judged rightly, show with 95% confidence that a rate reaches `target`."""
    return math.ceil(math.log(0.05) / math.log(target))


def supports_target(person: np.ndarray, target: float) -> bool:
    """Tell whether the windows of one class, given by their participants' numbers, can set a threshold."""
    return len(person) >= fewest_windows(target) and count_clusters(person) >= FEWEST_PARTICIPANTS


def cross_validated_thresholds(
    choose: Callable[[np.ndarray, np.ndarray], float],
    labels: np.ndarray,
    scores: np.ndarray,
    person: np.ndarray,
    deciding_class: int,
    seed: int,
) -> np.ndarray:
    """Give each window the threshold that `choose(labels, scores)` picks without its participant's fold.

    The participants with `deciding_class`, which sets the threshold, are spread evenly over the folds.
    """
    people = np.random.default_rng(seed).permutation(person.max() + 1)
    has_class = np.bincount(person, labels == deciding_class) > 0
    people = people[np.argsort(has_class[people], kind="stable")]
    fold_of = np.empty(len(people), int)
    fold_of[people] = np.arange(len(people)) % FOLDS
    fold = fold_of[person]
    thresholds = [choose(labels[fold != number], scores[fold != number]) for number in range(FOLDS)]
    return np.array(thresholds)[fold]


def confusion(labels: np.ndarray, flags: np.ndarray, bootstrap: Bootstrap) -> dict[str, np.ndarray]:
    """Return replicates of the four counts and of the rates made from them."""
    labels = np.asarray(labels, bool)
    tp = bootstrap.total(flags & labels)
    fp = bootstrap.total(flags & ~labels)
    fn = bootstrap.total(~flags & labels)
    tn = bootstrap.total(~flags & ~labels)
    sensitivity = ratio(tp, tp + fn)
    specificity = ratio(tn, tn + fp)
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
