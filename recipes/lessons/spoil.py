"""Motion on every rhythm, and signals with no pulse in them."""

import numpy as np

from himae.signal.conditioning import Conditioning
from himae.signal.simulator.pulse import coloured_noise, motion_bursts

SECONDS = np.arange(1000) / 100


def spoil(
    window: np.ndarray, motion: np.ndarray, running: bool, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Add an artefact of any size. Also gives that size: its worst second against the pulse, both as RMS."""
    match 4 if running else rng.choice(4, p=(0.68, 0.12, 0.1, 0.1)):
        case 0:  # a real moving wrist, throughout or in a burst
            artefact = motion * (np.exp(-(((SECONDS - rng.uniform(0, 10)) / rng.uniform(0.4, 6)) ** 2)))
        case 1:
            artefact = motion_bursts(1000, rng.uniform(0.2, 1), rng)
        case 2:  # a gain step
            artefact = 1.0 * (rng.uniform(0.2, 9.8) < SECONDS)
        case 3:  # a spike
            artefact = np.exp(-(((SECONDS - rng.uniform(0, 10)) / rng.uniform(0.01, 0.15)) ** 2))
        case _:  # a runner's arm: its swing, and the stride at twice that rate
            phase = 2 * np.pi * rng.uniform(0.75, 1.55) * SECONDS + 0.2 * coloured_noise(1000, 0.05, 0.5, rng)
            artefact = sum(rng.random() / n * np.sin(n * phase + rng.uniform(0, 7)) for n in (1, 2, 4))
            artefact = (
                artefact * (1 + 0.3 * coloured_noise(1000, 0.05, 1, rng)) + rng.uniform(0, 1.5) * motion
            )
    artefact = Conditioning().apply(artefact[None])[0]
    artefact -= np.median(artefact)
    worst = np.sqrt(np.convolve(artefact**2, np.full(100, 0.01), "valid").max()) + 1e-6
    size = np.exp(rng.uniform(np.log(0.1), np.log(3 if running else 2 if rng.random() < 0.7 else 30)))
    spoilt = window + rng.choice((-1, 1)) * artefact * size * window.std() / worst
    return spoilt, size


def pulseless(rng: np.random.Generator) -> np.ndarray:
    """What a sensor gives off the wrist, at the sensor's own rate: noise, drift, flicker and mains hum."""
    rate = rng.choice([15, 20, 25, 25, 32, 50, 64, 100, 100, 125, 128, 250])
    t = np.arange(10 * rate) / rate
    white = rng.normal(size=len(t))
    hum = np.sin(
        2 * np.pi * (rng.choice((50, 60, 100, 120)) + rng.normal(0, 0.05) * rng.integers(2)) * t
        + rng.uniform(0, 7)
    )
    drift = np.sin(2 * np.pi * rng.uniform(0.01, 0.35) * t + rng.uniform(0, 7))
    tone = np.sin(2 * np.pi * rng.choice((4, 3.7 * 3.2 ** rng.random()), p=(0.1, 0.9)) * t)
    parts = [
        white,
        white.cumsum() / np.sqrt(rate),
        hum,
        drift,
        tone,
        np.rint(white * 0.3),
        np.exp(-t / rng.uniform(1, 9)),
    ]
    weights = np.exp(rng.uniform(-7, 0, len(parts))) * (rng.random(len(parts)) < 0.3)
    weights[rng.integers(len(parts))] = 1
    return Conditioning().apply((weights @ parts + 1e-6 * white)[None])[0]
