"""Measuring timestamps: the sample period, the jitter, and the jumps that last."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from himae.signal.clock import Floats, Indices
from himae.signal.timing.packets import are_even, packet_starts, stamped_rows, thinned

LARGEST_CORRECTION = 1.0
"""Seconds. A longer step back is a restart, which no window may span."""

_CHUNK, _MARGIN = 1 << 17, 1 << 12  # stamps surveyed at once, and the context on each side
_HORIZON = 32  # packets for which a jump must last
_COARSEST_TICK = 0.017  # seconds; the Windows clock ticks every 15.6 ms
_BLOCK = 256  # steps over which a local rate is measured


@dataclass(frozen=True, eq=False)
class Survey:
    """What a run of timestamps shows."""

    period: float
    jitter: float
    rows: Indices
    """Some of the rows whose stamp is their own time."""
    jump_rows: Indices
    """The rows ahead of which time jumps."""
    jumps: Floats
    """By how many seconds."""
    periods: Floats
    """The sample period at each jump."""


def survey_stamps(times: Floats) -> Survey | None:
    """Survey any number of stamps, a chunk at a time. None if they do not advance."""
    chunks = (_survey_chunk(times, start) for start in range(0, len(times), _CHUNK))
    surveys = [survey for survey in chunks if survey and survey.period > 0]
    if len(surveys) <= 1:
        return surveys[0] if surveys else None
    return Survey(
        period=float(np.median([survey.period for survey in surveys])),
        jitter=float(np.median([survey.jitter for survey in surveys])),
        rows=np.concatenate([survey.rows for survey in surveys]),
        jump_rows=np.concatenate([survey.jump_rows for survey in surveys]),
        jumps=np.concatenate([survey.jumps for survey in surveys]),
        periods=np.concatenate([survey.periods for survey in surveys]),
    )


def _survey_chunk(times: Floats, start: int) -> Survey | None:
    """Survey a chunk in its context, and keep what lies in the chunk itself."""
    first = max(0, min(start - _MARGIN, len(times) - _CHUNK))
    survey = _survey(times[first : start + _CHUNK + _MARGIN])
    if survey is None:
        return None
    rows = survey.rows + first
    jump_rows = survey.jump_rows + first
    own_rows = (start <= rows) & (rows < start + _CHUNK)
    own_jumps = (start <= jump_rows) & (jump_rows < start + _CHUNK)
    return replace(
        survey,
        rows=rows[own_rows],
        jump_rows=jump_rows[own_jumps],
        jumps=survey.jumps[own_jumps],
        periods=survey.periods[own_jumps],
    )


def _survey(times: Floats) -> Survey | None:
    if len(times) < 2:
        return None
    if are_even(np.diff(times)):
        period = float(times[-1] - times[0]) / (len(times) - 1)
        rows = np.arange(0, len(times), _stride(len(times), period))
        return Survey(period, 0.0, rows, np.empty(0, np.int64), np.empty(0), np.empty(0))
    starts = packet_starts(times)
    return _survey_packets(times, starts) if len(starts) > 1 else None


def _survey_packets(times: Floats, starts: Indices) -> Survey | None:
    """Survey untidy stamps. Where each row has its own, it is a packet of one."""
    packed = len(starts) < 0.7 * len(times)
    rows = stamped_rows(times, starts)
    steps, sizes = np.diff(times[rows]), np.diff(rows)
    period = float(np.median(thinned(steps / sizes)))
    if period <= 0:
        return None
    periods = np.full(len(steps), period) if packed else _local_periods(steps / sizes, period)
    excess = steps - sizes * periods
    jitter = _jitter(excess, period, float(np.median(thinned(steps))))
    plain = np.abs(excess) <= jitter
    if plain.any():  # a median is off by up to one tick of a coarse clock, and a mean is not
        scale = max(0.5, float((steps * plain).sum() / (sizes * periods * plain).sum()))
        period *= scale
        periods *= scale
        excess = steps - sizes * periods

    if packed:
        sudden = np.abs(excess) > max(jitter, period) / 2
        # The first and last packet may be cut short, which only looks like a jump.
        full_size = max(np.median(sizes), starts[1], len(times) - starts[-1])
        sudden[[0, -1]] &= steps[[0, -1]] > full_size * period + jitter
    else:
        sudden = np.abs(excess) > jitter
    # Where stamps wander, a whole packet of rows may share one error, so a jump must last longer.
    horizon = 8 * _HORIZON if jitter > period and not packed else _HORIZON
    jumped = _lasting(np.flatnonzero(sudden), excess, period, horizon)

    points = rows[1:-1] if packed and len(rows) > 4 else rows
    points = points[:: _stride(len(points), period * len(times) / len(rows))]
    return Survey(period, jitter, points, starts[jumped + 1], excess[jumped], periods[jumped])


def _stride(count: int, seconds_apart: float) -> int:
    """Return the step that leaves about two points a second, and at least a few hundred in all."""
    return max(1, int(min(count / 300, 0.5 / seconds_apart)))


def _local_periods(steps: Floats, period: float) -> Floats:
    """Give `period` at every step, except in stretches where the sensor clearly ran at another rate."""
    padded = np.pad(steps, (0, -len(steps) % _BLOCK), mode="reflect" if len(steps) > 1 else "edge")
    sample = np.sort(padded.reshape(-1, _BLOCK)[:, ::8], axis=1)
    low, local, high = sample[:, [8, 16, 23]].T  # the quartiles of 32
    change = np.abs(local - period)
    changed = (change > period / 4) & (high - low < change / 2) & (local > 0)
    return np.repeat(np.where(changed, local, period), _BLOCK)[: len(steps)]


def _jitter(excess: Floats, period: float, usual_step: float) -> float:
    """Find the largest step that is noise. Holes only make stamps late, so the early ones measure it."""
    jitter = period / 2
    early = -excess[(excess < -period / 4) & (excess > -max(LARGEST_CORRECTION, usual_step))]
    if len(early) >= max(2, len(excess) / 2000):
        jitter = max(jitter, 2 * float(np.quantile(thinned(early), 0.9)))
    tick = float(np.quantile(thinned(excess), 0.98))
    if tick < _COARSEST_TICK:
        jitter = max(jitter, 1.5 * tick)
    return jitter


def _lasting(candidates: Indices, excess: Floats, period: float, horizon: int) -> Indices:
    """Keep the steps after which every stamp is later than every stamp before, or every one earlier."""
    if len(candidates) == 0:
        return candidates
    lateness = np.pad(np.cumsum(np.append(0, excess)), horizon - 1, mode="edge")
    spans = sliding_window_view(lateness, horizon)
    before, after = spans[candidates], spans[candidates + horizon]
    later = after.min(axis=1) - before.max(axis=1)
    earlier = before.min(axis=1) - after.max(axis=1)
    return candidates[np.maximum(later, earlier) > period / 4]
