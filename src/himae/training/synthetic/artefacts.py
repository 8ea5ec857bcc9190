"""Motion: of daily life, and of walking and running."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.nn.conditioning import band_limit
from himae.signal.conditioning import Conditioning
from himae.training.augment import sometimes
from himae.training.synthetic.sampling import RATE, coin, log_uniform, noise, one_of, sample_times, uniform

STRIDE_HARMONICS = (0.8, 1, 0.25, 0.3, 0.08, 0.12, 0.03, 0.05)  # the second is the step


def jolts(count: int) -> Tensor:
    """Restless noise, whose size comes and goes."""
    band = noise(count, 0.2, log_uniform(count, 1.5, 12), uniform(count, 0, 2))
    return band * (0.6 * noise(count, 0.1, 1)).exp()


def everyday(x: Tensor, motion: Tensor) -> Tensor:
    """Make an artefact of no particular size for each window `x`, often made of a window of real `motion`."""
    count = len(x)
    from_centre = sample_times() - uniform(count, -0.3, 10.3)

    def burst(shortest_s: float, longest_s: float) -> Tensor:
        return (-((from_centre / log_uniform(count, shortest_s, longest_s)) ** 2)).exp()

    hiss = noise(count, 0.3, 12, uniform(count, 0, 1))
    step = (from_centre * log_uniform(count, 2, 100)).tanh()
    gain_step = (from_centre > 0) * (x + 3 * torch.randn(count, 1))
    spike = burst(0.02, 0.4) + 1e-6 * hiss
    strap_pressure = x * burst(1, 4)
    return one_of(
        (0.52, motion * burst(0.4, 30)),
        (0.18, jolts(count) * burst(0.3, 30)),
        (0.10, hiss),
        (0.07, step),
        (0.04, gain_step),
        (0.06, spike),
        (0.03, strap_pressure),
    )


def strides(cadence: Tensor, motion: Tensor) -> Tensor:
    """Simulate a runner's arm: it swings once in two steps, unless it is held, and jolts with each."""
    count = len(cadence)
    steadiness = torch.where(coin(count, 0.25), 0.15, 1.0)  # a treadmill, or a metronome
    wobble = steadiness * log_uniform(count, 0.003, 0.04) * noise(count, 0.02, 0.7)
    phase = math.tau * (cadence / 120 * (1 + wobble)).cumsum(1) / RATE
    swings = torch.where(coin(count, 0.7), 1, sometimes(count, 0.25))
    x = torch.zeros_like(phase)
    for order, weight in enumerate(STRIDE_HARMONICS, 1):
        size = weight * torch.randn(count, 1) * (swings if order % 2 else 1)
        size = size * (1 + steadiness * sometimes(count, 0.5, 0.8) * noise(count, 0.02, 0.8))
        x += size * torch.sin(order * phase + uniform(count, 0, math.tau))
    loose = torch.where(coin(count, 0.5), motion, noise(count, 0.2, log_uniform(count, 2, 10), 1))
    loose = steadiness * log_uniform(count, 0.05, 1.5) * loose / loose.std(1, keepdim=True)
    return x / x.std(1, keepdim=True) + loose


def steady_wave(per_minute: Tensor) -> Tensor:
    """Simulate one regular movement, whose few overtones can make it look just like a pulse."""
    count = len(per_minute)
    wobble = log_uniform(count, 0.0005, 0.03) * noise(count, 0.02, 0.7)
    phase = math.tau * (per_minute / 60 * (1 + wobble)).cumsum(1) / RATE + uniform(count, 0, math.tau)
    decay = uniform(count, 0.1, 0.6)
    x = torch.sin(phase)
    for order in (2, 3, 4):
        size = decay ** (order - 1) * uniform(count, 0.4, 1.2)
        x += size * torch.sin(order * phase + uniform(count, 0, math.tau))
    return x * (1 + sometimes(count, 0.35) * noise(count, 0.02, 0.4))


def scaled(artefact: Tensor, x: Tensor, size: Tensor) -> Tensor:
    """Scale an artefact, with either sign, until its worst second has `size` times the RMS of `x`."""
    pulse, seen = band_limit(x, Conditioning()), band_limit(artefact, Conditioning())
    worst = F.avg_pool1d(seen[:, None].square(), 100, 10).amax(2).sqrt() + 1e-9
    return artefact * torch.randn_like(size).sign() * size * pulse.std(1, keepdim=True) / worst
