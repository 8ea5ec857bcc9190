"""Filling the masked samples of raw windows with the autoencoder.

Filtering across a hole would distort the samples around it. So the network gets the visible samples less a
baseline that is found from them alone, and the baseline is added to its prediction.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

BASELINE_SECONDS = 0.4  # a Gaussian of this SD keeps what conditioning would remove, and little of a pulse

Network = Callable[[NDArray[np.float32]], NDArray[np.float32]]


def fill_masked(network: Network, raw: NDArray, mask: NDArray[np.bool_], rate: float) -> NDArray[np.float64]:
    """Predict (N, L) windows where `mask` is true. One with under two visible samples gets NaN there."""
    filled = np.where(mask, np.nan, raw.astype(np.float64))
    rows = np.flatnonzero(mask.any(axis=1) & (np.sum(~mask, axis=1) >= 2))
    if not len(rows):
        return filled
    hidden, width = mask[rows], BASELINE_SECONDS * rate
    trend = np.array([_trend(window) for window in filled[rows]])
    signal = filled[rows] - trend

    baseline = np.array([_baseline(window, width) for window in signal])
    first_guess = np.where(hidden, baseline + _predict(network, signal - baseline), signal)
    baseline = gaussian_filter1d(first_guess, width)  # a hole's edges no longer pull it up or down
    prediction = trend + baseline + _predict(network, signal - baseline)
    filled[rows] = np.where(hidden, prediction, filled[rows])
    return filled


def _trend(window: NDArray) -> NDArray:
    """Fit a line to the samples that are not NaN."""
    visible = np.flatnonzero(~np.isnan(window))
    return np.polynomial.Polynomial.fit(visible, window[visible], 1)(np.arange(len(window)))


def _baseline(window: NDArray, width: float) -> NDArray:
    """Smooth the samples that are not NaN, and carry the result straight across the holes."""
    visible = ~np.isnan(window)
    total = gaussian_filter1d(np.nan_to_num(window), width)[visible]
    weight = gaussian_filter1d(visible.astype(float), width)[visible]
    return np.interp(np.arange(len(window)), np.flatnonzero(visible), total / weight)


def _predict(network: Network, pulse: NDArray) -> NDArray:
    """Scale the visible samples to [-1, 1] with zeros between them, as in pretraining, and scale back."""
    low, high = np.nanmin(pulse, axis=1, keepdims=True), np.nanmax(pulse, axis=1, keepdims=True)
    middle = (high + low) / 2
    half_range = np.maximum((high - low) / 2, np.finfo(np.float32).tiny)
    scaled = np.nan_to_num((pulse - middle) / half_range)
    return middle + half_range * network(scaled.astype(np.float32))
