"""Putting an ECG's beats on a PPG recording's clock, by the pattern of their intervals.

A short stretch of beats is slid along the other series to find likely offsets and drifts. One must fit
clearly better than all the others, including itself shifted by a beat. From there the lag is followed
through the whole recording, since clocks wander and are sometimes set.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from scipy.stats import rankdata

from himae.errors import InputError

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

BLOCK_S = 10.0
LAG_GRID_S = 0.02
LAG_BINS = 400  # on each side, so a clock may be set by up to 8 s
FOLLOWING_JITTER_S = 0.04
WANDER_COST, STEP_COST = 2.0, 40.0  # in matched beats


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


@dataclass(frozen=True)
class Alignment:
    """How an ECG's clock relates to a recording's.

    Attributes
    ----------
    offset_s : float
        A pulse's time in the recording, less its beat's time in the ECG, at the first beat that both hold.
        It includes the pulse's travel to the sensor.
    drift_ppm : float
        By how many millionths the recording's clock runs faster.
    matched : float
        The share of the beats within the recording that have a pulse within 0.1 s.
    steps : int
        How often a clock jumped.
    """

    offset_s: float
    drift_ppm: float
    matched: float
    steps: int = 0
    knots: tuple[NDArray, NDArray] = field(default=(np.zeros(1), np.zeros(1)), repr=False, compare=False)
    """ECG times, and the lag at each."""

    def __str__(self) -> str:
        steps = f", {self.steps} jumps of a clock" if self.steps else ""
        return (
            f"offset {self.offset_s:+.3f} s, drift {self.drift_ppm:+.0f} ppm{steps}; "
            f"{self.matched:.0%} of the beats have a pulse"
        )

    @property
    def figures(self) -> dict[str, float]:
        """Its attributes, rounded for a table."""
        return {
            "offset_s": round(self.offset_s, 3),
            "drift_ppm": round(self.drift_ppm, 1),
            "matched": round(self.matched, 3),
            "steps": self.steps,
        }

    def to_recording(self, times: NDArray) -> NDArray:
        """Convert the ECG's times to seconds from the recording's start."""
        return times + np.interp(times, *self.knots)


def align(beats: NDArray, pulses: NDArray, offset_s: float | None = None) -> Alignment:
    """Find how the rising times of an ECG's `beats` relate to those of a recording's `pulses`.

    Given the `offset_s` between the clocks, only the pulse's delay and the drift are sought, and this never
    fails. Otherwise it raises InputError unless one fit stands out.
    """
    enough = min(len(beats), len(pulses)) >= FEWEST_BEATS
    if offset_s is not None:
        line = _find_delay(beats, pulses, offset_s) if enough else None
        if line is None:
            matched = _matched_share(beats + offset_s, pulses)
            return Alignment(offset_s, 0.0, matched, knots=(np.zeros(1), np.array([offset_s])))
        return _follow(line, beats, pulses)
    line = _find_line(beats, pulses) if enough else None
    if line is None:
        raise InputError(
            "the offset between its clock and the recording's cannot be found from the beats. They may be "
            "from another recording, or the pulse too short, noisy or regular. If you know the offset, give "
            "it in a column ecg_offset_s (the recording's time less the ECG's; 0 for one clock)"
        )
    return _follow(line, beats, pulses)


def _find_line(beats: NDArray, pulses: NDArray) -> Line | None:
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
    misses = _misses(times, pulses)[PREDICTING_BEATS:]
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


def _find_delay(beats: NDArray, pulses: NDArray, offset_s: float) -> Line | None:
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
        misses = _misses(line(near), others)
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
    density = np.exp(-0.5 * (_misses(times, others) / jitter) ** 2) / (jitter * np.sqrt(2 * np.pi))
    running = np.log(STRAY_SHARE + (1 - STRAY_SHARE) * density * interval).cumsum(axis=1)
    return float((running - np.minimum(np.minimum.accumulate(running, axis=1), 0)).max())


def _misses(times: NDArray, others: NDArray) -> NDArray:
    """Give the seconds from each time to the nearest of the others."""
    later = np.clip(np.searchsorted(others, times), 1, len(others) - 1)
    before, after = others[later - 1] - times, others[later] - times
    return np.where(-before < after, before, after)


def _matched_share(times: NDArray, pulses: NDArray) -> float:
    if len(pulses) < 2:
        return 0.0
    inside = times[(times >= pulses[0] - MATCH_S) & (times <= pulses[-1] + MATCH_S)]
    return float(np.mean(np.abs(_misses(inside, pulses)) <= MATCH_S)) if len(inside) else 0.0


def _follow(line: Line, beats: NDArray, pulses: NDArray) -> Alignment:
    """Follow the lag outward from where `line` was found, and correct its drift on the way."""
    first, last = line.inverse()(pulses[[0, -1]])
    reach = 900.0
    while True:
        shared = beats[(beats >= max(first, line.at - reach) - 1) & (beats <= min(last, line.at + reach) + 1)]
        departures, stretch = _departures(line(shared), pulses, int(np.searchsorted(shared, line.at)))
        lags = line(shared) - shared + departures
        line = line._replace(drift=_common_drift(shared, lags, stretch, pulses, line.drift))
        if reach >= max(line.at - first, last - line.at):
            break
        reach *= 4
        first, last = line.inverse()(pulses[[0, -1]])

    # Beats before and after the recording keep the lag of its first and last one.
    lags += _remaining_miss(shared + lags, pulses)
    matched = _matched_share(shared + lags, pulses)
    return Alignment(float(lags[0]), 1e6 * float(line.drift), matched, int(stretch[-1]), (shared, lags))


def _departures(times: NDArray, pulses: NDArray, anchor: int) -> tuple[NDArray, NDArray]:
    """Find how far the pulses lie from each time, and number the stretches between jumps of that distance."""
    block = ((times - times[0]) // BLOCK_S).astype(int)
    matches = _matches_by_lag(times, block, pulses)
    start = block[min(anchor, len(block) - 1)]
    path = np.concatenate([_best_path(matches[start::-1])[:0:-1], _best_path(matches[start:])])
    jumps = np.abs(np.diff(path, prepend=path[0])) > 1
    return (path[block] - LAG_BINS) * LAG_GRID_S, jumps.cumsum()[block]


def _matches_by_lag(times: NDArray, block: NDArray, pulses: NDArray) -> NDArray:
    """Count, for each block and each lag, the times that then fall on a pulse."""
    matches = np.zeros((block[-1] + 1, 2 * LAG_BINS + 1), np.float32)
    pulse = np.searchsorted(pulses, times - LAG_BINS * LAG_GRID_S)
    ends = np.searchsorted(pulses, times + LAG_BINS * LAG_GRID_S)
    for _ in range((ends - pulse).max()):
        paired = pulse < ends
        lag = np.rint((pulses[pulse[paired]] - times[paired]) / LAG_GRID_S).astype(int) + LAG_BINS
        np.add.at(matches, (block[paired], lag), np.float32(1))
        pulse += 1
    width = FOLLOWING_JITTER_S / LAG_GRID_S
    return gaussian_filter1d(matches, width, axis=1, mode="constant") * np.float32(width * np.sqrt(2 * np.pi))


def _best_path(matches: NDArray) -> NDArray:
    """Choose each block's lag, from none in the first, for the most matches less the cost of changes."""
    lags = np.arange(matches.shape[1])
    total = np.where(lags == LAG_BINS, 0.0, -np.inf)
    came_from = np.empty(matches.shape, np.int16)
    for block in range(1, len(matches)):
        padded = np.concatenate([[-np.inf], total - WANDER_COST, [-np.inf]])
        ways = np.stack([total, padded[:-2], padded[2:], np.full(len(lags), total.max() - STEP_COST)])
        way = ways.argmax(axis=0)
        came_from[block] = np.choose(way, (lags, lags - 1, lags + 1, total.argmax()))
        total = ways.max(axis=0) + matches[block]
    path = np.full(len(matches), total.argmax())
    for block in range(len(matches) - 1, 0, -1):
        path[block - 1] = came_from[block, path[block]]
    return path


def _common_drift(
    beats: NDArray, lags: NDArray, stretch: NDArray, pulses: NDArray, otherwise: float
) -> float:
    """Fit one slope to the lags of the matched beats, with an offset of its own for each stretch."""
    misses = _misses(beats + lags, pulses)
    matched = np.abs(misses) <= MATCH_S
    if matched.sum() < FEWEST_BEATS:
        return otherwise
    times, stretch = beats[matched], stretch[matched]
    centred = times - (np.bincount(stretch, times) / np.maximum(np.bincount(stretch), 1))[stretch]
    observed = (lags + misses)[matched]
    return float(centred @ (observed - observed[0]) / (centred @ centred))


def _remaining_miss(times: NDArray, pulses: NDArray) -> float:
    misses = _misses(times, pulses)
    matched = misses[np.abs(misses) <= MATCH_S]
    return float(np.median(matched)) if len(matched) else 0.0
