"""From beats to a waveform: each beat pushes blood into a vessel that drains slowly (a Windkessel)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from himae.simulation.rhythm import LEAD_S, Beats

GRID = 100  # Hz at which waves are made
INFLOW_S = np.arange(GRID + 20) / GRID


@dataclass(frozen=True)
class Person:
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
        def wave(peak: float, sharpness: float) -> NDArray:
            return (INFLOW_S / peak * np.exp(1 - INFLOW_S / peak)) ** sharpness

        inflow = (
            wave(rng.uniform(0.06, 0.14), rng.uniform(2, 4))  # ejection
            + rng.uniform(0.05, 0.45) * wave(rng.uniform(0.22, 0.32), rng.uniform(6, 14))  # reflection
            - rng.uniform(0, 0.25) * wave(rng.uniform(0.3, 0.36), 50)  # the valve closes
            + rng.uniform(0, 0.3) * wave(rng.uniform(0.42, 0.52), rng.uniform(10, 30))  # diastolic wave
        )
        return cls(
            inflow,
            drain_s=np.exp(rng.uniform(np.log(0.25), np.log(3))),
            filling_s=rng.uniform(0.15, 0.6),
            ventricular_strength=rng.uniform(0.1, 0.8),
            breathing_hz=rng.uniform(0.15, 0.35),
            breathing_depth=rng.uniform(0.01, 0.12),
        )


def render(beats: Beats, person: Person, seconds: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """The wave at 100 Hz, systole up, with a pulse about 1 high."""
    length, lead = int(np.ceil(seconds * GRID)) + 1, round(LEAD_S * GRID)
    before = np.diff(beats.times, prepend=2 * beats.times[0] - beats.times[1])
    strength = _stroke_volumes(beats, before, person) * rng.normal(1, 0.03, len(before))
    strength *= 1 + person.breathing_depth * np.sin(2 * np.pi * person.breathing_hz * beats.times)
    ejection = np.clip(np.sqrt(before * np.median(before)), 0.3, 1.2) ** 0.45  # fast hearts eject briefly

    steps = np.ceil(beats.times * GRID).astype(int)[:, None] + np.arange(len(INFLOW_S))
    since = (steps / GRID - beats.times[:, None]) / ejection[:, None]
    flows = np.interp(since, INFLOW_S, person.inflow, right=0) * (strength / ejection)[:, None]
    size = 1 << (length + lead).bit_length()
    inside = (steps >= -lead) & (steps < length)
    inflow = np.bincount(steps[inside] + lead, flows[inside], length + lead)
    response = 1 / (1 + 2j * np.pi * np.fft.rfftfreq(size, 1 / GRID) * person.drain_s)
    wave = np.fft.irfft(np.fft.rfft(inflow - inflow.mean(), size) * response)[lead : lead + length]

    height = np.max(np.cumsum(person.inflow * np.exp(-INFLOW_S / person.drain_s))) / (GRID * person.drain_s)
    breath = np.sin(2 * np.pi * person.breathing_hz * np.arange(length) / GRID + rng.uniform(0, 2 * np.pi))
    return wave / (0.6 * height) + person.breathing_depth * (
        2 * breath + coloured_noise(length, 0.02, 0.4, rng)
    )


def motion_bursts(length: int, share: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Bursts of a few seconds, several times the size of the pulse, over about `share` of the time."""
    if share <= 0:
        return np.zeros(length)
    activity = coloured_noise(length, 0.01, 0.12, rng)
    envelope = np.tanh(4 * np.maximum(activity - np.quantile(activity, max(1 - share, 0)), 0))
    jolts = coloured_noise(length, 0.3, 5, rng) * np.exp(0.6 * coloured_noise(length, 0.1, 1, rng))
    return 1.5 * envelope * jolts


def coloured_noise(
    length: int, low_hz: float, high_hz: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Noise of unit variance whose power falls as 1/f between two frequencies and vanishes outside them."""
    size = 1 << max(length, 1000).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / GRID)
    band = np.flatnonzero((hertz >= low_hz) & (hertz <= high_hz))
    spectrum = np.zeros(len(hertz), complex)
    spectrum[band] = rng.normal(size=2 * len(band)).view(complex) / np.sqrt(hertz[band])
    noise = np.fft.irfft(spectrum)
    return noise[:length] / noise.std()


def _stroke_volumes(beats: Beats, before: NDArray, person: Person) -> NDArray:
    """A beat ejects what has flowed in since the last one, and more if a weak one left some behind."""

    def filled(interval: NDArray | np.floating) -> NDArray:
        return -np.expm1(-np.maximum(interval - 0.22, 0.02) / person.filling_s)

    volume = filled(before) / filled(np.median(before))
    volume *= np.where(beats.kinds == "V", person.ventricular_strength, 1)
    return volume * (1 + 0.3 * np.clip(1 - np.roll(volume, 1), -0.3, 1))
