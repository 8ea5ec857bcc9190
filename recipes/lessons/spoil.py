"""Motion on every rhythm."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.nn.conditioning import band_limit
from himae.signal.conditioning import Conditioning
from himae.training.augment import sometimes

from .chance import RATE, coin, log_uniform, noise, pick, seconds, uniform


def everyday(x: Tensor, motion: Tensor) -> Tensor:
    """An artefact for each window, of no particular size."""
    count = len(x)
    from_centre = seconds() - uniform(count, -0.3, 10.3)

    def bell(shortest: float, longest: float) -> Tensor:
        return (-((from_centre / log_uniform(count, shortest, longest)) ** 2)).exp()

    jolts = noise(count, 0.2, log_uniform(count, 1.5, 12), uniform(count, 0, 2))
    kinds = {
        motion * bell(0.4, 20): 0.56,  # a real moving wrist, throughout or in a burst
        jolts * (0.6 * noise(count, 0.1, 1)).exp() * bell(0.3, 20): 0.16,
        noise(count, 0.3, 12, uniform(count, 0, 1)): 0.06,  # hiss
        (from_centre * log_uniform(count, 2, 100)).tanh(): 0.08,  # a step
        (from_centre > 0) * (x + 3 * torch.randn(count, 1)): 0.04,  # a step of the gain
        bell(0.02, 0.4) + 1e-6 * jolts: 0.07,  # a spike
        x * bell(1, 4): 0.03,  # the strap presses or loosens
    }
    return torch.stack(list(kinds))[pick(count, list(kinds.values())), torch.arange(count)]


def strides(x: Tensor, motion: Tensor, cadence: Tensor) -> Tensor:
    """A walker's or runner's arm: it swings once in two steps, and jolts with each."""
    count = len(x)
    hertz = cadence / 120 * (1 + log_uniform(count, 0.003, 0.04) * noise(count, 0.02, 0.7))
    phase = math.tau * hertz.cumsum(1) / RATE
    swing = sum(
        weight
        * torch.randn(count, 1)
        * (1 + sometimes(count, 0.5, 0.8) * noise(count, 0.02, 0.8))
        * torch.sin(n * phase + uniform(count, 0, math.tau))
        for n, weight in enumerate((0.8, 1, 0.25, 0.25, 0.06, 0.06), 1)
    )
    swing /= swing.std(1, keepdim=True)
    loose = motion.where(
        coin(count, 0.5), noise(count, 0.2, log_uniform(count, 2, 10), uniform(count, 0.5, 2))
    )
    loose = log_uniform(count, 0.05, 1.5) * loose / loose.std(1, keepdim=True)
    return swing * (1 + sometimes(count, 0.5) * x) + loose


def added(x: Tensor, artefact: Tensor, size: Tensor) -> Tensor:
    """`size` is the artefact's worst second against the pulse, both as RMS after conditioning."""
    pulse, seen = band_limit(x, Conditioning()), band_limit(artefact, Conditioning())
    worst = F.avg_pool1d(seen[:, None].square(), 100, 10).amax(2).sqrt() + 1e-9
    return x + artefact * torch.randn_like(size).sign() * size * pulse.std(1, keepdim=True) / worst
