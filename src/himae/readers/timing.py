"""From the timestamps that devices write to a clock that can be trusted.

Sensors sample evenly; it is the stamps that jitter, repeat over a packet or arrive in bursts. So a stamp
that is late or early counts only if those after it stay so. Such jumps are holes or clock corrections. With
them taken out, the rest is one straight line, or a few where the rate drifts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from himae.errors import InputError
from himae.signal.recording import MAX_DAYS, Clock, Floats, Indices, check_length, check_rate, check_span

_CHUNK, _MARGIN = 1 << 17, 1 << 12  # stamps surveyed at once, and the context on each side
_HORIZON = 32  # packets for which a jump must last
_COARSEST_TICK = 0.017  # seconds; the Windows clock ticks every 15.6 ms
_LARGEST_CORRECTION = 1.0  # seconds; a longer step back is a restart, which no window may span
_POINTS_PER_KNOT = 9
_REMEMBERED = 2048  # the least number of points that stand for the stamps that a stream has dropped


@dataclass(frozen=True, eq=False)
class Timeline:
    """A clock, and the rows ahead of which a sample was lost (once for each lost sample)."""

    clock: Clock
    lost: Indices

    def fill(self, samples: Floats) -> Floats:
        """The samples that the clock counts: NaN stands in for the lost ones."""
        return np.insert(samples, self.lost, np.nan) if len(self.lost) else samples


class _Survey(NamedTuple):
    rows: Indices  # rows whose stamp is their own time
    jump_rows: Indices  # rows ahead of which time jumps
    jumps: Floats  # by how many seconds
    periods: Floats  # the sample period at each jump
    period: float
    jitter: float


def restore_order(times: Floats, samples: Floats) -> tuple[Floats, Floats]:
    """Rows in the order of sampling.

    Time that steps back means either wrong stamps or rows that were shuffled or sent twice. The waveform
    tells which: rows are sorted only if that makes it clearly smoother where the two orders differ.
    """
    back = times[1:] < times[:-1]
    if not back.any():
        return times, samples
    if times[-1] < times[0] and np.count_nonzero(back) > 9 * np.count_nonzero(times[1:] > times[:-1]):
        return times[::-1], samples[::-1]
    start = max(0, int(back.argmax()) - _MARGIN)
    wave = samples[start : start + _CHUNK // 4]
    order = _sorted_rows(times[start : start + len(wave)], wave)
    if 2 * _roughness(wave[order], order) >= _roughness(wave, _ranks(order, len(wave))):
        return times, samples
    order = _sorted_rows(times, samples)
    return times[order], samples[order]


def typical_step(times: Floats) -> float:
    """Roughly the time from one sample to the next, in the unit of `times`; 0 if time never advances."""
    starts = _packet_starts(times)
    if len(starts) < 2:
        return 0.0
    return abs(float(np.median(np.diff(times[starts]) / np.diff(starts))))


def fit_timeline(times: Floats) -> Timeline:
    """The timeline of samples stamped with `times`: finite seconds, in the order of sampling."""
    return Timekeeper().fit(times)


class Timekeeper:
    """Fits a stream's latest stamps as the end of one long recording, of which it keeps a few points."""

    def __init__(self) -> None:
        self._past = np.empty((2, 0))  # positions, and times with the jumps taken out
        self._start = np.zeros(3)  # what came before the first row, as `_Straightened.place` gives it

    def fit(self, times: Floats) -> Timeline:
        """Positions count from the first of these samples, and times from the start of the stream."""
        self._latest = latest = _Straightened(times)
        before, _, paused = self._start
        positions, seconds = np.hstack([self._past, latest.points + self._start[:2, None]])
        clock = _fit(positions, seconds, int(before) + latest.length, latest.period, latest.tolerance)
        holes, pauses = latest.holes + before, latest.pauses
        if not before:
            return Timeline(clock.with_holes(holes, pauses), latest.lost)
        return Timeline(clock.with_holes(np.r_[0, holes], np.r_[paused, pauses]).after(before), latest.lost)

    def forget(self, times: Floats) -> Timeline:
        """`fit`, for the same stamps as last time without the first ones, and from any origin."""
        old, back = self._latest, len(times) // 2  # the two are matched far from either end
        points = np.hstack([self._past, old.points + self._start[:2, None]])
        self._start += old.place(len(old.times) - back) - _Straightened(times).place(len(times) - back)
        spacing = 1 << (int(self._start[0]) // (2 * _REMEMBERED)).bit_length()
        points = points[:, points[0] < self._start[0]]
        self._past = points[:, np.unique(points[0] // spacing, return_index=True)[1]]
        return self.fit(times)


class _Straightened:
    """Stamps with their jumps taken out: brief ones as lost samples, and the others as holes."""

    def __init__(self, times: Floats) -> None:
        if (span := float(np.ptp(times))) > MAX_DAYS * 86400:
            check_span(span, f" after sample {np.abs(np.diff(times)).argmax() + 1:,}")
        surveys = [_survey_chunk(times, start) for start in range(0, len(times), _CHUNK)]
        found = [survey for survey in surveys if survey and survey.period > 0]
        if not found:
            raise InputError("its timestamps do not advance: correct them, or remove them and give --rate")
        rows, jump_rows, jumps, periods = (np.concatenate([survey[i] for survey in found]) for i in range(4))
        self.period = float(np.median([survey.period for survey in found]))
        self.tolerance = max(self.period, float(np.median([survey.jitter for survey in found])))

        missing = np.rint(jumps / periods).astype(np.int64)
        brief = (missing > 0) & ((missing <= 8) | (jumps <= 0.1))
        changes = np.array([missing * brief, -jumps * ~brief, np.maximum(jumps, 0) * ~brief])
        self.times, self._jump_rows, self._so_far = (
            times,
            jump_rows,
            np.pad(changes, ((0, 0), (1, 0))).cumsum(1),
        )
        self.length = len(times) + int(self._so_far[0, -1])
        check_length(self.length)

        holes = ~brief & ((jumps > 0) | (jumps < -_LARGEST_CORRECTION))
        self.holes, self.pauses = (jump_rows + self._so_far[0, 1:])[holes], changes[2, holes]
        self.points, self.lost = self.place(rows)[:2], np.repeat(jump_rows[brief], missing[brief])

    def place(self, rows: Indices | int) -> Floats:
        """The samples before a row, lost ones included; its time without jumps; the holes' seconds so far."""
        lost, shift, paused = self._so_far[:, np.searchsorted(self._jump_rows, rows, side="right")]
        return np.array([rows + lost, self.times[rows] + shift, paused])


def _sorted_rows(times: Floats, samples: Floats) -> Indices:
    """Row numbers in time order, without the second copy of a row that was sent twice."""
    order = np.argsort(times, kind="stable")
    tied = np.flatnonzero(np.diff(times[order]) == 0)
    earlier, later = order[tied], order[tied + 1]
    return np.delete(order, tied[(later - earlier > 1) & (samples[earlier] == samples[later])] + 1)


def _ranks(order: Indices, length: int) -> Indices:
    ranks = np.full(length, -2)
    ranks[order] = np.arange(len(order))
    return ranks


def _roughness(wave: Floats, other_order: Indices) -> float:
    """The summed curvature of `wave` at samples that have other neighbours in the other order."""
    seam = (np.diff(other_order) != 1) & (np.maximum(other_order[1:], other_order[:-1]) >= 0)
    return float(np.nansum(np.abs(np.diff(wave, 2))[seam[1:] | seam[:-1]]))


def _packet_starts(times: Floats) -> Indices:
    """The rows that open a packet: a stretch of rows stamped at, or almost at, the same moment."""
    steps = np.diff(times)
    if len(steps) == 0:
        return np.zeros(1, dtype=np.int64)
    low, usual, high = np.quantile(_thinned(steps), [0.25, 0.5, 0.75])
    # Even steps for more than 150 rows may be a usable stretch between holes, however close together.
    lag = min(75 if high - low < usual / 2 else 1024, max(1, len(steps) // 2))
    if len(steps) < 4 * lag and len(steps) > 64:  # most lags would span a lone hole
        times = np.cumsum(np.append(0, np.minimum(steps, 4 * np.sort(np.abs(steps))[-3])))
    pace = np.median(_thinned(times[lag:]) - _thinned(times[:-lag])) / lag
    together = abs(pace) * (0.25 if usual < pace / 4 else 0.06)
    return np.flatnonzero(np.append(True, np.abs(steps) > together))


def _thinned(values: Floats) -> Floats:
    """A few thousand of the values, in stretches, so that no packet length aliases."""
    if len(values) < 8192:
        return values
    return values[: len(values) // 256 * 256].reshape(-1, 256)[:: len(values) // 4096].ravel()


def _survey_chunk(times: Floats, start: int) -> _Survey | None:
    first = max(0, min(start - _MARGIN, len(times) - _CHUNK))
    survey = _survey(times[first : start + _CHUNK + _MARGIN])
    if survey is None:
        return None
    rows, jump_rows = survey.rows + first, survey.jump_rows + first
    own = (start <= jump_rows) & (jump_rows < start + _CHUNK)
    rows = rows[(start <= rows) & (rows < start + _CHUNK)]
    return _Survey(rows, jump_rows[own], survey.jumps[own], survey.periods[own], *survey[4:])


def _survey(times: Floats) -> _Survey | None:
    steps = np.diff(times)
    if len(steps) and steps.max() < 1.45 * steps.min():
        period = float(times[-1] - times[0]) / len(steps)
        rows = np.arange(0, len(times), _stride(len(times), period))
        return _Survey(rows, rows[:0], steps[:0].copy(), steps[:0].copy(), period, 0.0)

    starts = _packet_starts(times)
    if len(starts) < 2:
        return None
    packets = len(starts) < 0.7 * len(times)
    rows = _stamped_rows(times, starts)
    steps, sizes = np.diff(times[rows]), np.diff(rows)
    period = float(np.median(_thinned(steps / sizes)))
    if period <= 0:
        return None
    periods = np.full(len(steps), period) if packets else _local_periods(steps / sizes, period)
    excess = steps - sizes * periods
    jitter = _jitter(excess, period, float(np.median(_thinned(steps))))
    plain = np.abs(excess) <= jitter
    if plain.any():  # a median is off by up to one tick of a coarse clock, and a mean is not
        scale = max(0.5, float((steps * plain).sum() / (sizes * periods * plain).sum()))
        period, periods = period * scale, periods * scale
        excess = steps - sizes * periods

    sudden = np.abs(excess) > (max(jitter, period) / 2 if packets else jitter)
    if packets:  # the first and last packet may be cut short, which only looks like a jump
        full = max(np.median(sizes), np.diff(starts, append=len(times))[[0, -1]].max())
        sudden[[0, -1]] &= steps[[0, -1]] > full * period + jitter
    # Where stamps wander, a whole packet of rows may share one error, so a jump must last longer.
    horizon = 8 * _HORIZON if jitter > period and not packets else _HORIZON
    jumped = _lasting(np.flatnonzero(sudden), excess, period, horizon)
    points = rows[1:-1] if packets and len(rows) > 4 else rows
    points = points[:: _stride(len(points), period * len(times) / len(rows))]
    return _Survey(points, starts[jumped + 1], excess[jumped], periods[jumped], period, jitter)


def _stride(count: int, seconds_apart: float) -> int:
    """The step that leaves about two points a second, and at least a few hundred in all."""
    return max(1, int(min(count / 300, 0.5 / seconds_apart)))


def _stamped_rows(times: Floats, starts: Indices) -> Indices:
    """The first row of each packet, or the last if the stamps clearly fit those better."""
    if len(starts) < 6 or len(starts) == len(times):
        return starts
    steps, sizes = np.diff(times[starts])[1:-1], np.diff(starts)
    period, usual = np.median(_thinned(steps / sizes[1:-1])), abs(np.median(_thinned(steps)))
    first, last = (np.minimum(np.abs(steps - n * period), usual).sum() for n in (sizes[1:-1], sizes[2:]))
    return np.append(starts[1:], len(times)) - 1 if last < 0.7 * first else starts


def _local_periods(steps: Floats, period: float) -> Floats:
    """`period` at every step, except in stretches where the sensor clearly ran at another rate."""
    blocks = np.pad(steps, (0, -len(steps) % 256), mode="reflect" if len(steps) > 1 else "edge")
    low, local, high = np.sort(blocks.reshape(-1, 256)[:, ::8], axis=1)[:, [8, 16, 23]].T
    changed = (np.abs(local - period) > period / 4) & (high - low < np.abs(local - period) / 2) & (local > 0)
    return np.repeat(np.where(changed, local, period), 256)[: len(steps)]


def _jitter(excess: Floats, period: float, usual_step: float) -> float:
    """The largest step that is noise. Holes only make stamps late, so the early ones measure it."""
    early = -excess[(excess < -period / 4) & (excess > -max(_LARGEST_CORRECTION, usual_step))]
    recurring = len(early) >= max(2, len(excess) / 2000)
    tick = float(np.quantile(_thinned(excess), 0.98))
    return max(
        period / 2,
        2 * float(np.quantile(_thinned(early), 0.9)) if recurring else 0,
        1.5 * tick if tick < _COARSEST_TICK else 0,
    )


def _lasting(candidates: Indices, excess: Floats, period: float, horizon: int) -> Indices:
    """The steps after which every stamp is later than every stamp before, or every one earlier."""
    if len(candidates) == 0:
        return candidates
    lateness = np.pad(np.cumsum(np.append(0, excess)), horizon - 1, mode="edge")
    spans = np.lib.stride_tricks.sliding_window_view(lateness, horizon)
    before, after = spans[candidates], spans[candidates + horizon]
    later, earlier = after.min(axis=1) - before.max(axis=1), before.min(axis=1) - after.max(axis=1)
    return candidates[np.maximum(later, earlier) > period / 4]


def _fit(positions: Floats, times: Floats, length: int, period: float, tolerance: float) -> Clock:
    """The simplest clock that passes within `tolerance` seconds of the typical points."""
    if len(positions) >= 4 * _POINTS_PER_KNOT:
        groups = np.arange(len(positions) // _POINTS_PER_KNOT * _POINTS_PER_KNOT).reshape(
            -1, _POINTS_PER_KNOT
        )
        median = np.argsort((times - positions * period)[groups], axis=1)[:, _POINTS_PER_KNOT // 2]
        positions, times = positions[groups[:, 0] + median], times[groups[:, 0] + median]

    centred = positions - positions.mean()
    slope = float(np.sum(centred * (times - times.mean())) / np.sum(centred**2)) if len(times) > 1 else period
    residual = times - times.mean() - slope * centred
    if slope > 0 and np.abs(residual).max() <= tolerance:
        doubt = max(slope / 4, 3 * residual.std() * np.sqrt(12 / len(times)), np.ptp(residual))
        rate = _roundest(1 / slope, min(0.005, doubt / (length * slope)))
        check_rate(rate)
        return Clock.steady(length, rate)

    knots = _corners(positions, times, tolerance)
    positions, times = positions[knots], np.maximum.accumulate(times[knots])
    slopes = np.diff(times) / np.diff(positions)
    begin, end = times[0] - positions[0] * slopes[0], times[-1] + (length - positions[-1]) * slopes[-1]
    rate = float(f"{length / max(end - begin, 1e-9):.6g}")
    check_rate(rate)
    inner = np.round(np.append(times[1:-1], end) - begin, 4)
    return Clock(rate, np.concatenate([[0], positions[1:-1], [length]]), np.append(0, inner))


def _roundest(rate: float, doubt: float) -> float:
    """The rate with the fewest decimals among those within the relative `doubt`."""
    rounded = (round(rate, decimals) for decimals in range(9))
    return next((candidate for candidate in rounded if abs(candidate - rate) <= doubt * rate), rate)


def _corners(positions: Floats, times: Floats, tolerance: float) -> list[int]:
    """The points that a polyline needs to stay within `tolerance` of all (Douglas and Peucker)."""
    corners, pending = [0], [len(times) - 1]
    while pending:
        low, high = corners[-1], pending[-1]
        chord = np.interp(positions[low:high], positions[[low, high]], times[[low, high]])
        error = np.abs(times[low:high] - chord)
        if error.max() <= tolerance:
            corners.append(pending.pop())
        else:
            margin = max(1, (high - low) // 16)  # bounds the depth, and so the time
            pending.append(low + margin + int(error[margin : len(error) - margin + 1].argmax()))
    return corners
