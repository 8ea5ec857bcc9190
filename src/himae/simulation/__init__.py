"""A seeded PPG simulator with true beat times and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from himae.errors import UsageError
from himae.signal.recording import Recording
from himae.signal.windows import whole_windows
from himae.simulation.pulse import GRID, Person, coloured_noise, motion_bursts, render
from himae.simulation.rhythm import RHYTHMS, Beats, make_beats

__all__ = ["RHYTHMS", "Beats", "Person", "Simulation", "make_beats", "render", "simulate"]


@dataclass(frozen=True)
class Simulation:
    recording: Recording
    beats: Beats

    def labels(self, seconds: float = 10.0) -> pl.DataFrame:
        """The truth for each window: `start_s`, `pvc`, `pac`, `af` and `heart_rate`."""
        starts = whole_windows(self.recording.reach, seconds)
        return pl.DataFrame(
            [{"start_s": start, **self.beats.label(start, start + seconds)} for start in starts]
        )


def simulate(
    seconds: float = 60.0,
    rhythm: str | Sequence[str] = "sinus",
    *,
    rate: float = 100.0,
    heart_rate: float | None = None,
    motion: float = 0.0,
    noise: float = 0.02,
    seed: int = 0,
) -> Simulation:
    """A recording of one person, whom `seed` picks. Several rhythms share the time equally, in order.

    `motion` is the share of the time spent moving; `noise` is the sensor's, relative to the pulse.
    """
    rhythms = [rhythm] if isinstance(rhythm, str) else list(rhythm)
    if not rhythms or not set(rhythms) <= set(RHYTHMS):
        raise UsageError(f"The rhythms are {', '.join(RHYTHMS)}, not {rhythm!r}.")
    if not seconds > 0 or not 20 <= (60 if heart_rate is None else heart_rate) <= 240:
        raise UsageError("A simulation needs a positive length and a heart rate from 20 to 240.")
    rng = np.random.default_rng(seed)
    person = Person.random(rng)
    beats = make_beats(rhythms, seconds, heart_rate or rng.uniform(55, 90), person.breathing_hz, rng)
    wave = render(beats, person, seconds, rng)
    wave += motion_bursts(len(wave), motion, rng)
    wave += noise * coloured_noise(len(wave), 0.1, 12, rng)
    samples = np.interp(np.arange(round(seconds * rate)) / rate, np.arange(len(wave)) / GRID, wave)
    return Simulation(Recording(samples, rate, polarity="up", name="simulated", source="simulator"), beats)
