"""Signals that must get no score: a sensor off the wrist, test waves, and pulses sampled too slowly."""

import math

import torch
from torch import Tensor

from himae.training.augment import sampled, sometimes
from himae.training.synthetic.artefacts import jolts, strides
from himae.training.synthetic.sampling import (
    LENGTH,
    SECONDS,
    coin,
    log_uniform,
    noise,
    one_of,
    sample_times,
    sine,
    standardised,
    uniform,
)
from himae.training.synthetic.sensors import altered


def pulseless(count: int) -> Tensor:
    """Windows with no heart in them."""
    x = one_of((0.25, _off_wrist(count)), (0.3, _test_wave(count)), (0.45, _accelerometer(count)))
    return x * torch.randn(count, 1).sign()


def undersampled(x: Tensor) -> Tensor:
    """Pulses kept at a few samples a second, as some rings store them, and interpolated back."""
    count = len(x)
    rate = uniform(count, 2, 5.5)
    shift = torch.rand(count, 1)
    position = sample_times() * rate + shift
    knot = position.floor()

    def at_knot(offset: int) -> Tensor:
        return sampled(x, (knot + offset - shift) / rate / SECONDS)

    linear = torch.lerp(at_knot(0), at_knot(1), position - knot)
    return torch.where(coin(count, 0.8), linear, at_knot(0))


def _off_wrist(count: int) -> Tensor:
    """Hiss, drift, settling and the last bit of a converter, alone or together."""
    times = sample_times()
    white = torch.randn(count, LENGTH)
    parts = (
        white,
        noise(count, 0.02, 12, uniform(count, 0.5, 3)),
        sine(uniform(count, 0.01, 0.38), times),
        (0.3 * white).round(),
        torch.exp(-times / uniform(count, 1, 9)),
        sine(uniform(count, 3.8, 12), times),
    )
    x = one_of(*((1.0, part) for part in parts)) + 1e-4 * white
    for part in parts:
        x = x + part * log_uniform(count, 0.001, 1) * coin(count, 0.25)
    return x


def _test_wave(count: int) -> Tensor:
    """Make a lamp's flicker, mains hum aliased to a heart's rate, a signal generator or a counter."""
    times = sample_times()
    phase = log_uniform(count, 0.35, 4.5) * times + torch.rand(count, 1)
    overtone = sometimes(count, 0.15, 0.3) * torch.sin(2 * math.tau * phase + uniform(count, 0, math.tau))
    duty = torch.where(coin(count, 0.6), 0.5, uniform(count, 0.1, 0.9))
    x = one_of(
        (0.55, torch.sin(math.tau * phase) + overtone),
        (0.17, (phase % 1 < duty).float()),
        (0.18, phase % 1),
        (0.10, (phase % 1 - 0.5).abs()),
    )
    hiss = log_uniform(count, 0.003, 0.3) * coin(count, 0.75) * torch.randn(count, LENGTH)
    return standardised(x) + hiss + sometimes(count, 0.1, 0.3) * noise(count, 0.02, 0.4)


def _accelerometer(count: int) -> Tensor:
    """Strides or gestures, with the uneven peaks of a heel's impact."""
    restless = jolts(count)
    x = standardised(strides(uniform(count, 75, 190), restless))
    x = x + sometimes(count, 0.7) * x * x + sometimes(count, 0.12, 0.7) * noise(count, 2, 12, 0)
    return torch.where(coin(count, 0.9), altered(x), restless)
