"""Finding where an ECG's beats lie among a recording's pulses, by the pattern of their intervals.

A short stretch of beats is slid along the other series to find likely offsets and drifts. One must fit
clearly better than all the others, including itself shifted by a beat.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.signal import find_peaks
from scipy.stats import rankdata

FEWEST_BEATS = 20
MATCH_S = 0.1  # a beat with a pulse this near is matched
PULSE_DELAY_S = (-0.1, 1.5)  # after the R peak; a bedside monitor's filters add up to a second

PROBE_BEATS = 128
MOST_PROBES = 12
SEARCH_GRID_S = 0.025
DRIFTS = np.linspace(-0.01, 0.01, 21)  # a sensor's nominal rate can be off by this much
CANDIDATES = 12
CONTEXT_BEATS = 640
JITTERS_S = np.array([0.008, 0.016, 0.03, 0.06])  # of a pulse around its beat, from a still finger to a run
STRAY_SHARE = 0.3  # of beats and pulses, which match nothing
LEAST_LEAD = 25.0  # of the best fit over its rival, as a log likelihood ratio
LEAST_RELATIVE_LEAD = 0.08
DECISIVE_RELATIVE_LEAD = 0.35
PREDICTING_BEATS = 6
LEAST_STANDARD_ERRORS = 3.5


class Line(NamedTuple):
    """A steady relation between two clocks: the lag at one moment, and its growth in each second."""

    at: float
    lag: float
    drift: float

    def __call__(self, times: NDArray) -> NDArray:
        """Convert times to the other clock."""
        return times + self.lag + self.drift * (times - self.at)

    def inverse(self) -> "Line":
        """Give the line that converts back."""
        return Line(self.at + self.lag, -self.lag, -self.drift / (1 + self.drift))


def find_line(beats: NDArray, pulses: NDArray) -> Line | None:
    """Search all offsets, with probes from the series that spans less time."""
    if np.ptp(pulses) >= np.ptp(beats):
        found = _search(beats, pulses)
    else:
        found = ((lead, line.inverse()) for lead, line in _search(pulses, beats))
    for lead, line in found:
        if lead >= DECISIVE_RELATIVE_LEAD or _shares_surprises(line, beats, pulses):
            return line
    return None


def _shares_surprises(line: Line, beats: NDArray, pulses: NDArray) -> bool:
    """Say whether the pulses also follow what earlier intervals do not predict of each beat's interval.

    Two steady hearts of one rate and breathing can keep in step by chance, but not in this.
    """
    times = line(_around(beats, line.at, CONTEXT_BEATS))
    history = sliding_window_view(np.diff(times), PREDICTING_BEATS + 1)
    earlier = np.column_stack([history[:, :-1], np.ones(len(history))])
    surprises = history[:, -1] - earlier @ np.linalg.lstsq(earlier, history[:, -1])[0]
    misses = to_nearest(times, pulses)[PREDICTING_BEATS:]
    matched = np.abs(misses) <= MATCH_S
    # From one matched beat to the next, since a premature beat may have no pulse.
    of_beats = np.diff(np.append(0, surprises.cumsum())[matched])
    of_pulses = of_beats + np.diff(misses[matched])
    close = np.diff(np.flatnonzero(matched)) <= 2
    # A signed-rank test, so that a few huge intervals, as at a hole in the ECG, decide nothing.
    agreements = (np.sign(of_beats) * np.sign(of_pulses))[close]
    weights = rankdata(np.abs(of_beats[close]))
    return bool(agreements @ weights > LEAST_STANDARD_ERRORS * np.linalg.norm(weights))


def _around(times: NDArray, moment: float, count: int) -> NDArray:
    middle = int(np.searchsorted(times, moment))
    return times[max(middle - count // 2, 0) : middle + count // 2]


def _search(times: NDArray, others: NDArray) -> Iterator[tuple[float, Line]]:
    """Yield, probe by probe, each line that fits clearly better than its rivals, after its relative lead."""
    count = min(-(-len(times) // PROBE_BEATS), MOST_PROBES)
    for first in np.linspace(0, max(len(times) - PROBE_BEATS, 0), count).astype(int):
        probe = times[first : first + PROBE_BEATS]
        fits = [_refined(line, times, others) for line in _candidates(probe, others)]
        if not fits:
            continue
        _, best = max(fits)
        interval = float(np.median(np.diff(probe)))
        for shift in (-2, -1, 1, 2):
            fits.append(_refined(best._replace(lag=best.lag + shift * interval), times, others))
        evidence, best = max(fits)
        rival = max((other for other, line in fits if abs(line.lag - best.lag) > 2 * MATCH_S), default=0.0)
        if evidence - rival >= max(LEAST_LEAD, LEAST_RELATIVE_LEAD * evidence):
            yield 1 - rival / evidence, best


def find_delay(beats: NDArray, pulses: NDArray, offset_s: float) -> Line | None:
    """Find the pulse's delay on a clock that is known, from the first beats that show it."""
    beats = beats[(beats + offset_s >= pulses[0]) & (beats + offset_s <= pulses[-1])]
    delays = np.arange(*PULSE_DELAY_S, MATCH_S)
    for first in range(0, min(len(beats), MOST_PROBES * CONTEXT_BEATS), CONTEXT_BEATS):
        at = float(np.median(beats[first : first + PROBE_BEATS]))
        evidence, best = max(_refined(Line(at, offset_s + delay, 0.0), beats, pulses) for delay in delays)
        if evidence >= 2 * LEAST_LEAD:
            return best
    return None


def _candidates(probe: NDArray, others: NDArray) -> list[Line]:
    """List the lines under which most of the probe's times fall on one of the others."""
    middle = float(np.median(probe))
    margin = np.ptp(probe) * (1 + DRIFTS[-1]) + 1
    origin = others[0] - margin
    occupied = np.zeros(round((np.ptp(others) + 2 * margin) / SEARCH_GRID_S), np.uint8)
    for nearby in (-1, 0, 1):
        occupied[np.rint((others - origin) / SEARCH_GRID_S).astype(int) + nearby] = 1

    shifts = len(occupied) - round(margin / SEARCH_GRID_S)
    most_hits = np.zeros(shifts, np.uint8)
    best_drift = np.zeros(shifts, np.float32)
    for drift in sorted(DRIFTS, key=abs):
        hits = np.zeros(shifts, np.uint8)
        for step in np.rint((probe - probe[0]) * (1 + drift) / SEARCH_GRID_S).astype(int):
            hits += occupied[step : step + shifts]
        best_drift[hits > most_hits] = drift
        np.maximum(most_hits, hits, out=most_hits)

    peaks, _ = find_peaks(most_hits, distance=round(2 * MATCH_S / SEARCH_GRID_S))
    lines = []
    for peak in peaks[np.argsort(most_hits[peaks], kind="stable")[-CANDIDATES:]]:
        drift = float(best_drift[peak])
        lag = origin + peak * SEARCH_GRID_S - probe[0] + drift * (middle - probe[0])
        lines.append(Line(middle, lag, drift))
    return lines


def _refined(line: Line, times: NDArray, others: NDArray) -> tuple[float, Line]:
    """Fit a line to ever more of the times around its moment, and weigh the evidence for it."""
    for count in (PROBE_BEATS, PROBE_BEATS, 2 * PROBE_BEATS, CONTEXT_BEATS, CONTEXT_BEATS):
        near = _around(times, line.at, count)
        misses = to_nearest(line(near), others)
        weights = np.exp(-0.5 * (2 * misses / MATCH_S) ** 2)
        if weights.sum() < FEWEST_BEATS / 2:
            return 0.0, line
        design = np.column_stack([np.ones(len(near)), near - line.at])
        lag, drift = np.linalg.lstsq(design * weights[:, None], misses * weights)[0]
        line = Line(line.at, line.lag + lag, line.drift + drift)
    return _evidence(line(near), others), line


def _evidence(times: NDArray, others: NDArray) -> float:
    """Give the log likelihood ratio, against chance, of the run of times that best matches the others."""
    later = np.clip(np.searchsorted(others, times), 1, len(others) - 1)
    interval = np.minimum(others[later] - others[later - 1], np.median(np.diff(times)))
    jitter = JITTERS_S[:, None]
    density = np.exp(-0.5 * (to_nearest(times, others) / jitter) ** 2) / (jitter * np.sqrt(2 * np.pi))
    running = np.log(STRAY_SHARE + (1 - STRAY_SHARE) * density * interval).cumsum(axis=1)
    return float((running - np.minimum(np.minimum.accumulate(running, axis=1), 0)).max())


def to_nearest(times: NDArray, others: NDArray) -> NDArray:
    """Give the seconds from each time to the nearest of the others."""
    later = np.clip(np.searchsorted(others, times), 1, len(others) - 1)
    before, after = others[later - 1] - times, others[later] - times
    return np.where(-before < after, before, after)
