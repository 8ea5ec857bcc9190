"""Whether scores can be read as probabilities, and making them so."""

import numpy as np
from scipy.special import expit, logit

from himae.stats.bootstrap import Bootstrap

EDGE = 1e-7  # keeps the logits of 0 and 1 finite
NEWTON_STEPS = 50


def equal_count_bins(values: np.ndarray, bins: int) -> np.ndarray:
    """Give each value the number of its quantile. Equal values share one, so some may go unused."""
    return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    """Return finite log odds."""
    return logit(np.clip(np.asarray(probabilities, float), EDGE, 1 - EDGE))


def calibration_slope(labels: np.ndarray, probabilities: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    """Return replicates of the slope of a logistic regression on the logits. Below 1 is overconfident.

    Each resample takes one Newton step from the full fit, which needs only each cluster's summed gradient.
    NaN when the classes do not overlap, since the slope is then infinite.
    """
    logits = logits_of(probabilities)
    undefined = np.full(bootstrap.weights.shape[1], np.nan)
    if not _classes_overlap(labels, logits):
        return undefined
    design = _standardised_design(logits)
    coefficients = _logistic_regression(design, labels)
    if coefficients is None:
        return undefined
    fitted = expit(coefficients @ design)
    influence = _inverse_hessian(design, fitted)[1] @ design * (labels - fitted)
    return (coefficients[1] + bootstrap.total(influence)) / logits.std()


def platt_scaling(labels: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """Return the slope and intercept that turn the scores' logits into calibrated ones.

    Platt's softened labels keep the slope finite where the classes do not overlap. Scores that are all the
    same give a slope of 0.
    """
    logits = logits_of(probabilities)
    positives = labels.sum()
    negatives = len(labels) - positives
    softened = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    coefficients = _logistic_regression(_standardised_design(logits), softened) if np.ptp(logits) else None
    if coefficients is None:
        return 0.0, float(logit(softened.mean()))
    slope = coefficients[1] / logits.std()
    return float(slope), float(coefficients[0] - slope * logits.mean())


def _classes_overlap(labels: np.ndarray, scores: np.ndarray) -> bool:
    positive = scores[labels == 1]
    negative = scores[labels == 0]
    if not len(positive) or not len(negative):
        return False
    return bool(positive.min() < negative.max() and negative.min() < positive.max())


def _standardised_design(values: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(values), (values - values.mean()) / values.std()])


def _logistic_regression(design: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Return the coefficients by Newton's method, or None if it does not converge."""
    coefficients = np.zeros(len(design))
    for _ in range(NEWTON_STEPS):
        fitted = expit(coefficients @ design)
        step = _inverse_hessian(design, fitted) @ (design @ (labels - fitted))
        if np.abs(step).max() < 1e-8:
            return coefficients
        coefficients += step
    return None


def _inverse_hessian(design: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    return np.linalg.pinv((design * (fitted * (1 - fitted))) @ design.T)
