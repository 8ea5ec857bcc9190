"""How far a detector's heart rates, beats and intervals lie from a recording's reference."""

import numpy as np
import polars as pl
from timeline_sets import Case

from himae.stats.matching import match_events

TOLERANCE_S = 0.15
LEAST_TIMED_S = 30  # of a minute, for its RMSSD


def listed_rates(table: pl.DataFrame, start_s: np.ndarray) -> np.ndarray:
    """Return each 10 s window's mean rate, from rates listed by interval; NaN if those are too few."""
    rates = np.full(len(start_s), np.nan)
    starts, ends, values = table.select("start_s", "end_s", "heart_rate").to_numpy().T
    for i, start in enumerate(start_s):
        overlap = np.clip(np.minimum(ends, start + 10) - np.maximum(starts, start), 0, None)
        if overlap.sum() >= 5:
            rates[i] = np.average(values, weights=overlap)
    return rates


def rate_of(beats: np.ndarray, start_s: float, misses_beats: bool = False) -> float:
    """Return the mean rate of the beats in a 10 s window."""
    inside = beats[np.searchsorted(beats, start_s) : np.searchsorted(beats, start_s + 10)]
    intervals = np.diff(inside)
    if len(intervals) < 2:
        return np.nan
    if misses_beats:
        intervals = intervals[intervals < 1.5 * np.median(intervals)]
    return 60 / intervals.mean()


def aligned_reference(case: Case, found: np.ndarray) -> np.ndarray:
    """Return the reference, delayed to suit these beats best: once, or each minute if its clock is unsure."""
    delays = np.arange(*case.delays_s, 0.01)
    pieces = [case.beats]
    if case.clock_steps:
        pieces = np.split(case.beats, np.flatnonzero(np.diff(case.beats // 60)) + 1)
    beats = np.sort(np.concatenate([piece + _best_delay(piece, found, delays) for piece in pieces]))
    return beats[(beats >= 0) & (beats < case.recording.duration)]


def _best_delay(reference: np.ndarray, found: np.ndarray, delays: np.ndarray) -> float:
    if len(found) < 2:
        return 0
    delayed = reference + delays[:, None]
    nearest = found[np.searchsorted((found[1:] + found[:-1]) / 2, delayed)]
    closeness = np.clip(1 - np.abs(nearest - delayed) / TOLERANCE_S, 0, None)
    return delays[closeness.sum(axis=1).argmax()]


def beat_counts(reference: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return how many beats match, were found and are true, while the aligned reference lasts."""
    found = found[(found > reference[0] - TOLERANCE_S) & (found < reference[-1] + TOLERANCE_S)]
    matched, _ = match_events(found, reference, TOLERANCE_S)
    return np.array([len(matched), len(found), len(reference)])


def rmssd_by_minute(times: np.ndarray, intervals_ms: np.ndarray, minutes: int) -> np.ndarray:
    """Return each minute's RMSSD from the successive intervals that are known; NaN if those are too few."""
    changes = np.diff(intervals_ms, prepend=np.nan)
    rmssd = np.full(minutes, np.nan)
    for minute in range(minutes):
        usable = (times // 60 == minute) & np.isfinite(changes)
        if intervals_ms[usable].sum() >= 1000 * LEAST_TIMED_S:
            rmssd[minute] = np.sqrt(np.mean(changes[usable] ** 2))
    return rmssd


def intervals_of(times: np.ndarray) -> np.ndarray:
    """Return each beat's interval since the one before, in ms."""
    return 1000 * np.diff(times, prepend=np.nan)


def without_odd(intervals_ms: np.ndarray) -> np.ndarray:
    """Drop intervals over 20% from the median of the eleven around them, as users of a plain detector do."""
    padded = np.pad(intervals_ms, 5, constant_values=np.nan)
    usual = np.nanmedian(np.lib.stride_tricks.sliding_window_view(padded, 11), axis=1)
    return np.where(np.abs(intervals_ms / usual - 1) <= 0.2, intervals_ms, np.nan)
