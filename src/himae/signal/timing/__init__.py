"""From the timestamps that devices write to a clock that can be trusted.

Most sensors sample evenly; it is the stamps that jitter, repeat over a packet or arrive in bursts. So a stamp
that is late or early counts only if those after it stay so. Such jumps are holes or clock corrections. With
them taken out, the rest is one straight line, or a few where the rate drifts.

A converter that is polled in a loop is the opposite case: its stamps are right, and its samples are uneven.
Those are interpolated onto an even clock.
"""

from dataclasses import dataclass, field

import numpy as np

from himae.errors import InputError
from himae.signal.clock import MAX_DAYS, MIN_RATE, Clock, Floats, Indices, check_length, check_span
from himae.signal.timing.line import fit_clock
from himae.signal.timing.survey import LARGEST_CORRECTION, survey_stamps

_BRIEF_SECONDS = 0.1
BRIEF_SAMPLES = 8
"""A jump up to this many samples, or up to 0.1 s, stands for lost samples; a longer one is a hole."""

_UNEVEN_SHARE = 0.03  # of samples lost or windows spoilt, beyond which the sampling itself may be uneven
_WINDOW_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Timeline:
    """A clock, and how to make the samples that it counts from the rows that were stamped."""

    clock: Clock
    origin: float = 0.0
    """When the first sample was taken, on the scale of the stamps."""
    lost: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """The rows ahead of which a sample was lost, once for each such sample."""
    positions: Floats | None = None
    """Where each row lies among the clock's samples, if the rows are uneven."""

    def fill(self, rows: Floats) -> Floats:
        """Return the samples that the clock counts. NaN stands in for lost ones."""
        if self.positions is not None:
            return np.interp(np.arange(self.clock.positions[-1]), self.positions, rows)
        return np.insert(rows, self.lost, np.nan) if len(self.lost) else rows

    def seconds_of_rows(self, count: int) -> Floats:
        """Return the time of each of the `count` rows on the clock."""
        positions = self.positions
        if positions is None:
            rows = np.arange(count, dtype=np.float64)
            positions = rows + np.searchsorted(self.lost, rows, "right")
        return np.interp(positions, self.clock.positions, self.clock.times)


def fit_timeline(times: Floats) -> Timeline:
    """Fit the timeline of rows stamped with `times`: finite seconds, in the order of sampling."""
    span = float(np.ptp(times))
    if not span <= MAX_DAYS * 86400:
        check_span(span, f" after sample {np.abs(np.diff(times)).argmax() + 1:,}")
    timeline = _evenly_sampled(times)
    if _fits_badly(timeline) and _could_be_polled(times):
        return _interpolated(times)
    return timeline


def _evenly_sampled(times: Floats) -> Timeline:
    """Take the jumps out of the stamps, as lost samples or holes, and fit a line to what is left."""
    survey = survey_stamps(times)
    if survey is None:
        raise InputError("its timestamps do not advance: correct them, or remove them and give `rate=`")
    jumps = survey.jumps
    missing = np.rint(jumps / survey.periods).astype(np.int64)
    brief = (missing > 0) & ((missing <= BRIEF_SAMPLES) | (jumps <= _BRIEF_SECONDS))
    lost_so_far = np.append(0, np.cumsum(missing * brief))
    jumped_so_far = np.append(0, np.cumsum(jumps * ~brief))
    length = len(times) + int(lost_so_far[-1])
    check_length(length)

    jumps_passed = np.searchsorted(survey.jump_rows, survey.rows, side="right")
    positions = (survey.rows + lost_so_far[jumps_passed]).astype(np.float64)
    straightened = times[survey.rows] - jumped_so_far[jumps_passed]
    tolerance = max(survey.period, survey.jitter)
    clock, origin = fit_clock(positions, straightened, length, survey.period, tolerance)
    if abs(origin - times[0]) <= survey.period:
        origin = float(times[0])

    is_hole = ~brief & ((jumps > 0) | (jumps < -LARGEST_CORRECTION))
    holes = (survey.jump_rows + lost_so_far[1:])[is_hole]
    lost = np.repeat(survey.jump_rows[brief], missing[brief])
    return Timeline(clock.with_holes(holes, np.maximum(jumps[is_hole], 0)), origin, lost)


def _fits_badly(timeline: Timeline) -> bool:
    """Say whether even sampling would need many lost samples, or many sharp changes of rate."""
    clock = timeline.clock
    if len(timeline.lost) > _UNEVEN_SHARE * clock.positions[-1]:
        return True
    if len(clock.positions) == 2:
        return False
    counts, seconds = np.diff(clock.positions), np.diff(clock.times)
    periods = seconds[counts > 0] / counts[counts > 0]
    changes = np.count_nonzero(np.abs(np.diff(periods)) > 0.05 * periods[1:])
    return bool(changes * _WINDOW_SECONDS > _UNEVEN_SHARE * seconds[counts > 0].sum())


def _could_be_polled(times: Floats) -> bool:
    """Say whether each row has a time of its own, and they lie close enough to hold a waveform."""
    steps = np.diff(times)
    return bool(steps.min() >= 0 and np.mean(steps > 0) > 0.9 and np.quantile(steps, 0.98) <= 1.05 / MIN_RATE)


def _interpolated(times: Floats) -> Timeline:
    """Lay an even clock over uneven rows, at about their usual rate."""
    steps = np.diff(times)
    is_hole = steps > _BRIEF_SECONDS
    rate = float(np.ceil(1 / max(np.median(steps), steps[~is_hole].mean() / 2)))
    advances = np.where(is_hole, 1, steps * rate)
    positions = np.append(0, np.cumsum(advances))
    length = int(positions[-1] + 1e-6) + 1
    check_length(length)
    holes = np.ceil(positions[1:][is_hole] - 1e-6)
    holes, which = np.unique(np.minimum(holes, length - 1), return_inverse=True)
    pauses = np.bincount(which, steps[is_hole] - 1 / rate)
    clock = Clock.steady(length, rate).with_holes(holes, pauses)
    return Timeline(clock, float(times[0]), positions=positions)
