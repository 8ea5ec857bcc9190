"""A seeded PPG simulator with true beat times and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import UsageError
from himae.signal.recording import Recording
from himae.signal.windows import whole_windows
from himae.simulation.ecg import render_ecg
from himae.simulation.pulse import GRID, Person, coloured_noise, motion_bursts, render
from himae.simulation.rhythm import RHYTHMS, Beats, Segment, make_beats

__all__ = ["RHYTHMS", "Beats", "Person", "Simulation", "simulate"]


@dataclass(frozen=True)
class Simulation:
    """A simulated recording, and the truth about it.

    Attributes
    ----------
    recording : Recording
        The PPG, with systole up.
    beats : Beats
        The true ``times`` and ``kinds`` of its beats.
    segments : tuple of Segment
        Each rhythm in turn, with its ``rhythm``, ``start_s``, ``end_s`` and ``heart_rate``.
    """

    recording: Recording
    beats: Beats
    segments: tuple[Segment, ...]

    def labels(self, seconds: float = 10.0) -> pl.DataFrame:
        """Give the truth for each window.

        Parameters
        ----------
        seconds : float
            The length of a window.

        Returns
        -------
        polars.DataFrame
            ``start_s``, ``pvc``, ``pac``, ``af`` and ``heart_rate``.
        """
        starts = whole_windows(self.recording.reach, seconds)
        rows = [{"start_s": start, **self.beats.label(start, start + seconds)} for start in starts]
        return pl.DataFrame(rows)

    def ecg(self, rate: float = 250.0) -> NDArray[np.float64]:
        """Draw a schematic ECG lead of the same beats, each R peak 0.2 s before its pulse begins.

        Parameters
        ----------
        rate : float
            Samples a second.

        Returns
        -------
        numpy.ndarray
            Millivolts, from the recording's first sample.
        """
        return render_ecg(self.beats, self.segments[-1].end_s, rate)


def simulate(
    seconds: float | Sequence[float] = 60.0,
    rhythm: str | Sequence[str] = "sinus",
    *,
    rate: float = 100.0,
    heart_rate: float | Sequence[float] | None = None,
    motion: float = 0.0,
    noise: float = 0.02,
    seed: int = 0,
    start: datetime | None = None,
) -> Simulation:
    """Simulate a recording of one person.

    Parameters
    ----------
    seconds : float or sequence of float
        The whole length, which several rhythms share equally, or the length of each.
    rhythm : str or sequence of str
        ``sinus``, ``pvc``, ``bigeminy``, ``pac`` or ``af``. Several follow one another.
    rate : float
        Samples a second.
    heart_rate : float or sequence of float, optional
        Beats a minute, from 20 to 240: one for all rhythms, or one for each. By default it is random.
    motion : float
        The share of the time spent moving.
    noise : float
        The sensor's noise, relative to the pulse.
    seed : int
        Picks the person, and all else that is random.
    start : datetime, optional
        The time of the first sample.

    Returns
    -------
    Simulation
        The recording, with its true beats and labels.

    Raises
    ------
    UsageError
        If a rhythm is unknown, or a length or a heart rate is out of range.

    Examples
    --------
    A paroxysm of 90 s:

    >>> simulation = himae.simulate([120, 90, 120], ["sinus", "af", "sinus"], rate=25)
    >>> simulation.labels()["af"].sum()
    9
    """
    rng = np.random.default_rng(seed)
    person = Person.random(rng)
    if heart_rate is None:
        heart_rate = rng.uniform(55, 90)
    segments = _segments(seconds, rhythm, heart_rate)
    duration = segments[-1].end_s
    beats = make_beats(segments, person.breathing_hz, rng)
    wave = render(beats, person, duration, rng)
    wave += motion_bursts(len(wave), motion, rng)
    wave += noise * coloured_noise(len(wave), 0.1, 12, rng)
    samples = np.interp(np.arange(round(duration * rate)) * GRID / rate, np.arange(len(wave)), wave)
    recording = Recording(samples, rate, polarity="up", name="simulated", source="simulator", start=start)
    return Simulation(recording, beats, segments)


def _segments(
    seconds: float | Sequence[float], rhythm: str | Sequence[str], heart_rate: float | Sequence[float]
) -> tuple[Segment, ...]:
    """Check the arguments, and lay the rhythms end to end."""
    if not np.size(rhythm) or not np.isin(rhythm, RHYTHMS).all():
        raise UsageError(f"The rhythms are {', '.join(RHYTHMS)}, not {rhythm!r}.")
    try:
        rhythms, lengths, rates = np.broadcast_arrays(np.atleast_1d(rhythm), seconds, heart_rate)
    except ValueError:
        raise UsageError(
            "`seconds=` and `heart_rate=` each take one value, or one for each rhythm."
        ) from None
    if not np.all((lengths > 0) & (rates >= 20) & (rates <= 240)):
        raise UsageError("A simulation needs a positive length and a heart rate from 20 to 240.")
    if np.ndim(seconds):
        edges = np.r_[0.0, np.cumsum(lengths)]
    else:
        edges = np.linspace(0, lengths[0], len(rhythms) + 1)
    return tuple(map(Segment, rhythms.tolist(), edges[:-1].tolist(), edges[1:].tolist(), rates.tolist()))
