"""How an ECG's clock relates to a recording's.

From the place where the beats fit the pulses, the lag is followed through the whole recording, since clocks
wander and are sometimes set.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from himae.cohorts.ecg.search import FEWEST_BEATS, MATCH_S, Line, find_delay, find_line, to_nearest
from himae.errors import InputError

ROUGH_OFFSET_S = 10.0  # an offset that was read from two clocks may be this far out
BLOCK_S = 10.0
LAG_GRID_S = 0.02
LAG_BINS = 400  # on each side, so a clock may be set by up to 8 s
FOLLOWING_JITTER_S = 0.04
WANDER_COST, STEP_COST = 2.0, 40.0  # in matched beats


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

    A stated `offset_s` between the clocks serves where no fit stands out. Raises InputError if there is
    neither, or if the two contradict each other.
    """
    enough = min(len(beats), len(pulses)) >= FEWEST_BEATS
    line = find_line(beats, pulses) if enough else None
    if line is not None:
        found = _follow(line, beats, pulses)
        if offset_s is not None and np.abs(found.knots[1] - offset_s).min() > ROUGH_OFFSET_S:
            raise InputError(
                f"its beats fit the pulses at an offset of {found.offset_s:+.1f} s, and not at the stated "
                f"{offset_s:+.1f} s. Correct ecg_offset_s (the recording's time less the ECG's), or remove it"
            )
        return found
    if offset_s is None:
        raise InputError(
            "the offset between its clock and the recording's cannot be found from the beats. They may be "
            "from another recording, or the pulse too short, noisy or regular. If you know the offset, give "
            "it in a column ecg_offset_s (the recording's time less the ECG's; 0 for one clock)"
        )
    line = find_delay(beats, pulses, offset_s) if enough else None
    if line is not None:
        return _follow(line, beats, pulses)
    matched = _matched_share(beats + offset_s, pulses)
    return Alignment(offset_s, 0.0, matched, knots=(np.zeros(1), np.array([offset_s])))


def _matched_share(times: NDArray, pulses: NDArray) -> float:
    if len(pulses) < 2:
        return 0.0
    inside = times[(times >= pulses[0] - MATCH_S) & (times <= pulses[-1] + MATCH_S)]
    return float(np.mean(np.abs(to_nearest(inside, pulses)) <= MATCH_S)) if len(inside) else 0.0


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
    misses = to_nearest(beats + lags, pulses)
    matched = np.abs(misses) <= MATCH_S
    if matched.sum() < FEWEST_BEATS:
        return otherwise
    times, stretch = beats[matched], stretch[matched]
    centred = times - (np.bincount(stretch, times) / np.maximum(np.bincount(stretch), 1))[stretch]
    observed = (lags + misses)[matched]
    return float(centred @ (observed - observed[0]) / (centred @ centred))


def _remaining_miss(times: NDArray, pulses: NDArray) -> float:
    misses = to_nearest(times, pulses)
    matched = misses[np.abs(misses) <= MATCH_S]
    return float(np.median(matched)) if len(matched) else 0.0
