"""When the heart beats, and where each beat starts."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RHYTHMS = ("sinus", "pvc", "bigeminy", "pac", "af")
LEAD_S = 8.0  # beats before time 0, so that the signal has settled when it begins
REFRACTORY_S = 0.26


class Segment(NamedTuple):
    """A stretch of one rhythm at one heart rate."""

    rhythm: str
    start_s: float
    end_s: float
    heart_rate: float


@dataclass(frozen=True)
class Beats:
    """The true beats, from a few seconds before the recording until just after it.

    Attributes
    ----------
    times : numpy.ndarray
        Seconds at which each pulse begins to rise.
    kinds : numpy.ndarray
        ``N`` normal, ``V`` ventricular, ``S`` premature atrial, ``F`` conducted during atrial fibrillation.
    """

    times: NDArray[np.float64]
    kinds: NDArray[np.str_]

    def label(self, start: float, end: float) -> dict[str, float]:
        """Give the truth for one window.

        Parameters
        ----------
        start, end : float
            The window, in seconds.

        Returns
        -------
        dict
            ``pvc``, ``pac`` and ``af`` as 0 or 1, and ``heart_rate``.
        """
        first, last = np.searchsorted(self.times, (start, end))
        kinds = self.kinds[first:last].tolist()
        times = self.times[first:last]
        heart_rate = 60 * (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else np.nan
        return {
            "pvc": int("V" in kinds),
            "pac": int("S" in kinds),
            "af": int(2 * kinds.count("F") > len(kinds)),
            "heart_rate": heart_rate,
        }


class Heart:
    """One person's sinus node and ectopic foci."""

    def __init__(self, breathing_hz: float, rng: np.random.Generator) -> None:
        self.rng = rng
        self.breathing_hz = breathing_hz
        self.breathing_sway = rng.uniform(0, 0.07)
        self.pressure_sway = rng.uniform(0, 0.04)
        self.pressure_hz = rng.uniform(0.05, 0.12)
        self.pressure_phase = rng.uniform(0, math.tau)
        self.coupling = rng.uniform(0.48, 0.78)  # an early beat's interval, as a share of the usual one
        self.ectopy = rng.uniform(0.06, 0.2)  # the chance that a beat comes early
        self.irregularity = rng.uniform(0.2, 0.45)

    def next_beat(self, segment: Segment, now: float, kind: str, interval: float) -> tuple[str, float]:
        """Give the next beat's kind and interval, after a beat at `now` with this `kind` and `interval`."""
        period = 60 / segment.heart_rate
        sinus = self._sinus_interval(period, now)
        early = max(sinus * self.coupling * self.rng.normal(1, 0.03), REFRACTORY_S)
        if segment.rhythm == "af":
            spread = self.rng.lognormal(-(self.irregularity**2) / 2, self.irregularity)
            return "F", REFRACTORY_S + max(period - REFRACTORY_S, 0.05) * spread
        if kind == "V":  # the sinus node kept its pace, so the pause makes up for the early beat
            return "N", max(2 * sinus - interval, sinus)
        if kind == "S":  # the sinus node was reset, so the pause falls short
            return "N", sinus * self.rng.uniform(1.0, 1.2)
        if segment.rhythm == "bigeminy":
            return "V", early
        if segment.rhythm != "sinus" and self.rng.random() < self.ectopy:
            return "S" if segment.rhythm == "pac" else "V", early
        return "N", sinus

    def _sinus_interval(self, period: float, now: float) -> float:
        """Let breathing and blood-pressure waves sway the sinus node, the more so in a slow heart."""
        breathing = self.breathing_sway * math.sin(math.tau * self.breathing_hz * now)
        pressure = self.pressure_sway * math.sin(math.tau * self.pressure_hz * now + self.pressure_phase)
        sway = (breathing + pressure) * min(period, 1.2) ** 2
        return period * (1 + sway + self.rng.normal(0, 0.008))


def make_beats(segments: Sequence[Segment], breathing_hz: float, rng: np.random.Generator) -> Beats:
    """Run a random heart through the segments."""
    heart = Heart(breathing_hz, rng)
    changes = [segment.start_s for segment in segments[1:]]
    interval = 60 / segments[0].heart_rate
    now = -LEAD_S - rng.uniform(0, 2 * interval)
    kind = "N"
    times, kinds = [], []
    while now < segments[-1].end_s + 1:
        times.append(now)
        kinds.append(kind)
        kind, interval = heart.next_beat(segments[bisect_right(changes, now)], now, kind, interval)
        now += interval
    return Beats(np.array(times), np.array(kinds))
