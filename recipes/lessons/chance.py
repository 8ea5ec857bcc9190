"""Random columns (N, 1) and noises, made on the default device."""

import math

import torch
from torch import Tensor

RATE = 50  # Hz at which waves are made; conditioning passes nothing above 12 Hz
LENGTH = 10 * RATE


def seconds() -> Tensor:
    return torch.arange(LENGTH) / RATE


def uniform(count: int, low: float | Tensor, high: float | Tensor) -> Tensor:
    return low + (high - low) * torch.rand(count, 1)


def log_uniform(count: int, low: float, high: float) -> Tensor:
    return uniform(count, math.log(low), math.log(high)).exp()


def coin(count: int, share: float) -> Tensor:
    return torch.rand(count, 1) < share


def pick(count: int, odds: Tensor | list[float]) -> Tensor:
    """(N,) indices."""
    edges = torch.as_tensor(odds, dtype=torch.float64).cumsum(0)
    return torch.searchsorted(edges, torch.rand(count, dtype=torch.float64) * edges[-1])


def wave(hertz: Tensor, times: Tensor) -> Tensor:
    """Sines of random phase."""
    return torch.sin(math.tau * (hertz * times + torch.rand(len(hertz), 1)))


def noise(count: int, low_hz: float | Tensor, high_hz: float | Tensor, slope: float | Tensor = 1) -> Tensor:
    """Windows of unit variance whose power falls as 1 / f ** slope inside a band."""
    hertz = torch.fft.rfftfreq(2 * LENGTH, 1 / RATE).clamp(min=0.025)
    gain = hertz ** (-slope / 2) * ((hertz >= low_hz) & (hertz <= high_hz))
    x = torch.fft.irfft(torch.randn(count, len(hertz), dtype=torch.complex64) * gain)
    return x[:, :LENGTH] / x.std(dim=1, keepdim=True)
