"""Repairing timestamps while they arrive, from the latest of them alone."""

import numpy as np

from himae.signal.clock import Floats
from himae.signal.timing import fit_timeline

_CONTEXT_S = 120.0  # of rows that are kept once they are given out, since they tell jitter from holes
_MOST_CONTEXT_ROWS = 1 << 16
_HELD_S = 1.0  # of the latest rows, which wait for the stamps after them
_LARGEST_DRIFT_S, _SET_BACK_S = 0.1, 0.5
_SLEW = 0.001  # the share by which time runs faster or slower until a drift is made up


class Timekeeper:
    """Gives each row of a stream the seconds since the first, on a clock that is fitted as a file's is."""

    def __init__(self) -> None:
        self._stamps = np.empty(0)  # of the rows in the context, then of those that wait
        self._given = np.empty(0)  # the seconds that the rows in the context were given
        self._waiting = np.empty(0)
        self._usual_lateness: float | None = None

    def push(self, samples: Floats, stamps: Floats) -> tuple[Floats, Floats]:
        """Take rows, stamped in seconds, and return those whose time is now settled, with that time."""
        self._stamps = np.append(self._stamps, stamps)
        self._waiting = np.append(self._waiting, samples)
        waiting = self._stamps[len(self._given) :]
        if len(waiting) == 0 or np.ptp(waiting) < 2 * _HELD_S:
            return np.empty(0), np.empty(0)
        settled = np.flatnonzero(np.abs(waiting[-1] - waiting) >= _HELD_S)
        return self._give(int(settled[-1]) + 1)

    def finish(self) -> tuple[Floats, Floats]:
        """Return the rows that still wait."""
        return self._give(len(self._waiting))

    def _give(self, count: int) -> tuple[Floats, Floats]:
        if count == 0:
            return np.empty(0), np.empty(0)
        known = len(self._given)
        fitted = fit_timeline(self._stamps).seconds_of_rows(len(self._stamps))
        seconds = fitted[known : known + count]
        if known:
            elapsed = seconds - fitted[known - 1]
            seconds = self._given[-1] + elapsed * self._pace(elapsed[-1])
        samples, self._waiting = self._waiting[:count], self._waiting[count:]

        given = np.append(self._given, seconds)
        recent = np.cumsum(np.minimum(np.diff(given, append=given[-1]), 1.0)[::-1]) <= _CONTEXT_S
        dropped = len(given) - min(int(recent.sum()), _MOST_CONTEXT_ROWS)
        self._given, self._stamps = given[dropped:], self._stamps[dropped:]
        return samples, seconds

    def _pace(self, seconds: float) -> float:
        """Keep the small errors of successive fits from adding up over the next `seconds`."""
        recent = slice(len(self._given) // 2, len(self._given))
        lateness = float(np.median(self._stamps[recent] - self._given[recent]))
        if self._usual_lateness is None or abs(lateness - self._usual_lateness) > _SET_BACK_S:
            self._usual_lateness = lateness
        drift = lateness - self._usual_lateness
        if abs(drift) < _LARGEST_DRIFT_S:
            return 1.0
        return 1 + float(np.clip(drift / max(seconds, 1e-3), -_SLEW, _SLEW))
