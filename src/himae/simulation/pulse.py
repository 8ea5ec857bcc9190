"""From beats to a waveform: each beat pushes blood into a vessel that drains slowly (a Windkessel)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from himae.simulation.rhythm import LEAD_S, Beats

GRID = 100  # Hz at which waves are made
INFLOW_S = np.arange(GRID + 20) / GRID
BEATS_PER_PASS = 2048  # keeps the work in the processor's cache
BLOCK = 1 << 16  # samples that are drained at a time
LONGEST_NOISE = 1 << 20  # samples, or about 3 h; longer noise repeats


@dataclass(frozen=True)
class Person:
    """What shapes one person's pulse."""

    inflow: NDArray[np.float64]
    """Blood entering the tissue during one beat at 60 bpm, at the times `INFLOW_S`."""
    drain_s: float
    filling_s: float
    """How slowly the ventricle refills: the longer, the weaker an early beat."""
    ventricular_strength: float
    breathing_hz: float
    breathing_depth: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """Draw a person."""

        def wave(peak: float, sharpness: float) -> NDArray:
            return (INFLOW_S / peak * np.exp(1 - INFLOW_S / peak)) ** sharpness

        ejection = wave(rng.uniform(0.06, 0.14), rng.uniform(2, 4))
        reflection = rng.uniform(0.05, 0.45) * wave(rng.uniform(0.22, 0.32), rng.uniform(6, 14))
        valve_closure = rng.uniform(0, 0.25) * wave(rng.uniform(0.3, 0.36), 50)
        diastolic_wave = rng.uniform(0, 0.3) * wave(rng.uniform(0.42, 0.52), rng.uniform(10, 30))
        return cls(
            ejection + reflection - valve_closure + diastolic_wave,
            drain_s=np.exp(rng.uniform(np.log(0.25), np.log(3))),
            filling_s=rng.uniform(0.15, 0.6),
            ventricular_strength=rng.uniform(0.1, 0.8),
            breathing_hz=rng.uniform(0.15, 0.35),
            breathing_depth=rng.uniform(0.01, 0.12),
        )


def render(beats: Beats, person: Person, seconds: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Draw the wave at 100 Hz, systole up, with a pulse about 1 high."""
    length = int(np.ceil(seconds * GRID)) + 1
    lead = round(LEAD_S * GRID)
    inflow = _inflow(beats, person, lead + length, rng)
    wave = _drain(inflow - inflow.mean(), person.drain_s)[lead:]

    one_beat = np.cumsum(person.inflow * np.exp(-INFLOW_S / person.drain_s)) / (GRID * person.drain_s)
    wave /= 0.6 * one_beat.max()
    breath_phase = 2 * np.pi * person.breathing_hz / GRID * np.arange(length) + rng.uniform(0, 2 * np.pi)
    wave += person.breathing_depth * (2 * np.sin(breath_phase) + coloured_noise(length, 0.02, 0.4, rng))
    return wave


def motion_bursts(length: int, share: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Make bursts of a few seconds, several times the size of the pulse, over about `share` of the time."""
    if share <= 0:
        return np.zeros(length)
    unique = min(length, LONGEST_NOISE)
    activity = coloured_noise(unique, 0.01, 0.12, rng)
    at_rest = np.quantile(activity, max(1 - share, 0))
    envelope = np.tanh(4 * np.maximum(activity - at_rest, 0))
    jolts = coloured_noise(unique, 0.3, 5, rng) * np.exp(0.6 * coloured_noise(unique, 0.1, 1, rng))
    return np.resize(1.5 * envelope * jolts, length)


def coloured_noise(
    length: int, low_hz: float, high_hz: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Make noise of unit variance whose power falls as 1/f between two frequencies, and is 0 elsewhere."""
    size = min(1 << max(length, 1000).bit_length(), LONGEST_NOISE)
    hertz = np.fft.rfftfreq(size, 1 / GRID)
    band = np.flatnonzero((hertz >= low_hz) & (hertz <= high_hz))
    spectrum = np.zeros(len(hertz), complex)
    spectrum[band] = rng.normal(size=2 * len(band)).view(complex) / np.sqrt(hertz[band])
    noise = np.fft.irfft(spectrum)
    return np.resize(noise / noise.std(), length)


def _inflow(beats: Beats, person: Person, length: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Add up the blood that the beats eject, from `LEAD_S` before time 0."""
    intervals = np.diff(beats.times, prepend=2 * beats.times[0] - beats.times[1])
    strength = _stroke_volumes(beats, intervals, person) * rng.normal(1, 0.03, len(intervals))
    strength *= 1 + person.breathing_depth * np.sin(2 * np.pi * person.breathing_hz * beats.times)
    pace = np.sqrt(intervals * np.median(intervals))
    ejection = np.clip(pace, 0.3, 1.2) ** 0.45  # fast hearts eject briefly

    inflow = np.zeros(length)
    for first in range(0, len(intervals), BEATS_PER_PASS):
        part = slice(first, first + BEATS_PER_PASS)
        onsets = beats.times[part, None] + LEAD_S
        steps = np.ceil(onsets * GRID).astype(int) + np.arange(len(INFLOW_S))
        since = (steps / GRID - onsets) / ejection[part, None]
        flows = (
            np.interp(since, INFLOW_S, person.inflow, right=0) * (strength[part] / ejection[part])[:, None]
        )
        inside = (steps >= 0) & (steps < length)
        np.add.at(inflow, steps[inside], flows[inside])
    return inflow


def _drain(inflow: NDArray[np.float64], drain_s: float) -> NDArray[np.float64]:
    """Give the volume in a vessel that leaks: a first-order low-pass filter, applied by overlap-add."""
    block = min(len(inflow), BLOCK)
    size = 1 << block.bit_length()
    response = 1 / (1 + 2j * np.pi * np.fft.rfftfreq(size, 1 / GRID) * drain_s)
    volume = np.zeros(len(inflow) + size)
    for first in range(0, len(inflow), block):
        spectrum = np.fft.rfft(inflow[first : first + block], size)
        volume[first : first + size] += np.fft.irfft(spectrum * response)
    return volume[: len(inflow)]


def _stroke_volumes(beats: Beats, intervals: NDArray, person: Person) -> NDArray:
    """Let a beat eject what has flowed in since the last one, and more if a weak one left some behind."""

    def filled(interval: NDArray | np.floating) -> NDArray:
        return -np.expm1(-np.maximum(interval - 0.22, 0.02) / person.filling_s)

    volume = filled(intervals) / filled(np.median(intervals))
    volume *= np.where(beats.kinds == "V", person.ventricular_strength, 1)
    left_behind = np.clip(1 - np.roll(volume, 1), -0.3, 1)
    return volume * (1 + 0.3 * left_behind)
