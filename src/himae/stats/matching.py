"""Pairing detected events, such as beats, with reference events."""

import numpy as np


def match_events(
    found: np.ndarray, reference: np.ndarray, tolerance_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return indices into both sorted series of the events that are each other's nearest, and near enough."""
    if not len(found) or not len(reference):
        return np.empty(0, int), np.empty(0, int)
    partner = _nearest(reference, found)
    is_mutual = _nearest(found, reference)[partner] == np.arange(len(found))
    is_near = np.abs(reference[partner] - found) <= tolerance_s
    matched = np.flatnonzero(is_mutual & is_near)
    return matched, partner[matched]


def _nearest(times: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return np.searchsorted((times[:-1] + times[1:]) / 2, queries)
