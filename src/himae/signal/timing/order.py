"""Rows whose time steps back: either the stamps are wrong, or rows were shuffled or sent twice."""

import numpy as np

from himae.signal.clock import Floats, Indices

_TRIAL_ROWS, _CONTEXT_ROWS = 1 << 15, 1 << 12
_DROPPED = -2  # as a rank: next to no other


def restore_order(times: Floats, samples: Floats) -> tuple[Floats, Floats]:
    """Return the rows in the order of sampling.

    They are sorted only if that makes the waveform clearly smoother where the two orders differ.
    """
    steps_back = times[1:] < times[:-1]
    if not steps_back.any():
        return times, samples
    mostly_back = np.count_nonzero(steps_back) > 9 * np.count_nonzero(times[1:] > times[:-1])
    if mostly_back and times[-1] < times[0]:
        return times[::-1], samples[::-1]

    start = max(0, int(steps_back.argmax()) - _CONTEXT_ROWS)
    wave = samples[start : start + _TRIAL_ROWS]
    order = _sorted_rows(times[start : start + _TRIAL_ROWS], wave)
    if 2 * _roughness(wave[order], order) >= _roughness(wave, _ranks(order, len(wave))):
        return times, samples
    order = _sorted_rows(times, samples)
    return times[order], samples[order]


def _sorted_rows(times: Floats, samples: Floats) -> Indices:
    """Return row numbers in time order, without the second copy of a row that was sent twice."""
    order = np.argsort(times, kind="stable")
    tied = np.flatnonzero(np.diff(times[order]) == 0)
    earlier, later = order[tied], order[tied + 1]
    sent_twice = (later - earlier > 1) & (samples[earlier] == samples[later])
    return np.delete(order, tied[sent_twice] + 1)


def _ranks(order: Indices, length: int) -> Indices:
    ranks = np.full(length, _DROPPED)
    ranks[order] = np.arange(len(order))
    return ranks


def _roughness(wave: Floats, other_order: Indices) -> float:
    """Sum the curvature of `wave` at samples that have other neighbours in the other order."""
    either_kept = np.maximum(other_order[1:], other_order[:-1]) >= 0
    seam = (np.diff(other_order) != 1) & either_kept
    curvature = np.abs(np.diff(wave, 2))
    return float(np.nansum(curvature[seam[1:] | seam[:-1]]))
