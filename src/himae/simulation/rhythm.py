"""When the heart beats, and where each beat starts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RHYTHMS = ("sinus", "pvc", "bigeminy", "pac", "af")
LEAD_S = 8.0  # beats before time 0, so that the signal has settled when it begins
REFRACTORY_S = 0.26


@dataclass(frozen=True)
class Beats:
    times: NDArray[np.float64]
    """Seconds at which each pulse begins."""
    kinds: NDArray[np.str_]
    """N normal, V ventricular, S premature atrial, F conducted during atrial fibrillation."""

    def label(self, start: float, end: float) -> dict[str, float]:
        first, last = np.searchsorted(self.times, (start, end))
        kinds, times = self.kinds[first:last], self.times[first:last]
        return {
            "pvc": int("V" in kinds),
            "pac": int("S" in kinds),
            "af": int(2 * np.sum(kinds == "F") > len(kinds)),
            "heart_rate": 60 * (len(times) - 1) / np.ptp(times) if len(times) > 1 else np.nan,
        }


def make_beats(
    rhythms: Sequence[str], seconds: float, heart_rate: float, breathing_hz: float, rng: np.random.Generator
) -> Beats:
    period = 60 / heart_rate
    # Breathing and blood-pressure waves sway the sinus node, the more so in a slow heart.
    sway = rng.uniform((0.0, 0.0), (0.07, 0.04)) * min(period, 1.2) ** 2
    hertz, phase = np.array([breathing_hz, rng.uniform(0.05, 0.12)]), rng.uniform(0, 2 * np.pi)
    coupling, ectopy = rng.uniform(0.48, 0.78), rng.uniform(0.06, 0.2)
    irregularity = rng.uniform(0.2, 0.45)

    now, times, kinds = -LEAD_S - rng.uniform(0, 2 * period), [], ["N"]
    while now < seconds + 1:
        times.append(now)
        rhythm = rhythms[int(np.clip(now / seconds * len(rhythms), 0, len(rhythms) - 1))]
        interval = period * (1 + sway @ np.sin(2 * np.pi * hertz * now + (0, phase)) + rng.normal(0, 0.008))
        early = max(interval * coupling * rng.normal(1, 0.03), REFRACTORY_S)
        if rhythm == "af":
            slack = max(period - REFRACTORY_S, 0.05) * rng.lognormal(-(irregularity**2) / 2, irregularity)
            kind, interval = "F", REFRACTORY_S + slack
        elif kinds[-1] == "V":  # the sinus node kept its pace, so the pause makes up for the early beat
            kind, interval = "N", max(2 * interval - (now - times[-2]), interval)
        elif kinds[-1] == "S":  # the sinus node was reset, so the pause falls short
            kind, interval = "N", interval * rng.uniform(1.0, 1.2)
        elif rhythm == "bigeminy" or (rhythm != "sinus" and rng.random() < ectopy):
            kind, interval = "S" if rhythm == "pac" else "V", early
        else:
            kind = "N"
        now += interval
        kinds.append(kind)
    return Beats(np.array(times), np.array(kinds[:-1]))
