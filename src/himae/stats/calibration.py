"""Whether scores can be read as probabilities."""

import numpy as np

from himae.stats.bootstrap import Bootstrap

EDGE = 1e-7  # keeps the logits of 0 and 1 finite
NEWTON_STEPS = 50


def equal_count_bins(values: np.ndarray, bins: int) -> np.ndarray:
    """Number the values by quantile. Equal values share a bin, so some numbers may go unused."""
    return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)


def calibration_slope(labels: np.ndarray, probabilities: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    """Replicates of the slope of a logistic regression on the logits: 1 is ideal, less is overconfident.

    Each resample takes one Newton step from the full fit, which needs only each cluster's summed gradient.
    NaN when the classes do not overlap, since the slope is then infinite.
    """
    clipped = np.clip(probabilities, EDGE, 1 - EDGE)
    logits = np.log(clipped / (1 - clipped))
    positive, negative = logits[labels == 1], logits[labels == 0]
    if positive.min() < negative.max() and negative.min() < positive.max():
        design = np.stack([np.ones_like(logits), (logits - logits.mean()) / logits.std()])
        coefficients = np.zeros(2)
        for _ in range(NEWTON_STEPS):
            fitted = (1 + np.tanh(coefficients @ design / 2)) / 2
            inverse = np.linalg.pinv((design * (fitted * (1 - fitted))) @ design.T)
            step = inverse @ (design @ (labels - fitted))
            if np.abs(step).max() < 1e-8:
                influence = inverse[1] @ design * (labels - fitted)
                return (coefficients[1] + bootstrap.total(influence)) / logits.std()
            coefficients += step
    return np.full(bootstrap.weights.shape[1], np.nan)
