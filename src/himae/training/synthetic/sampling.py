"""Random columns (N, 1) and noises, made on the default device."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

SECONDS = 10
RATE = 50  # Hz at which waves are made; conditioning passes nothing above 12 Hz
LENGTH = SECONDS * RATE


def sample_times() -> Tensor:
    """Return the time of each sample of a window, in seconds."""
    return torch.arange(LENGTH) / RATE


def uniform(count: int, low: float | Tensor, high: float | Tensor) -> Tensor:
    """Draw a column of values between two bounds."""
    return low + (high - low) * torch.rand(count, 1)


def log_uniform(count: int, low: float, high: float) -> Tensor:
    """Draw a column of values between two bounds, even in their logarithm."""
    return uniform(count, math.log(low), math.log(high)).exp()


def coin(count: int, share: float) -> Tensor:
    """Draw a column that is true in about `share` of its rows."""
    return torch.rand(count, 1) < share


def pick(count: int, weights: Tensor | Sequence[float]) -> Tensor:
    """(N,) indices, drawn in proportion to `weights`."""
    edges = torch.as_tensor(weights, dtype=torch.float64).cumsum(0)
    return torch.searchsorted(edges, torch.rand(count, dtype=torch.float64) * edges[-1])


def one_of(*options: tuple[float, Tensor]) -> Tensor:
    """For each row, that row of one of the options, which come with their weights."""
    weights, waves = zip(*options, strict=True)
    count = len(waves[0])
    return torch.stack(waves)[pick(count, weights), torch.arange(count)]


def sine(hertz: Tensor, times: Tensor) -> Tensor:
    """Sines of random phase."""
    return torch.sin(math.tau * (hertz * times + torch.rand(len(hertz), 1)))


def noise(count: int, low_hz: float | Tensor, high_hz: float | Tensor, slope: float | Tensor = 1) -> Tensor:
    """Windows of unit variance whose power falls as 1 / f ** slope inside a band."""
    hertz = torch.fft.rfftfreq(2 * LENGTH, 1 / RATE).clamp(min=0.025)
    gain = hertz ** (-slope / 2) * ((hertz >= low_hz) & (hertz <= high_hz))
    x = torch.fft.irfft(torch.randn(count, len(hertz), dtype=torch.complex64) * gain)
    return x[:, :LENGTH] / x.std(dim=1, keepdim=True)


def standardised(x: Tensor, part: slice = slice(None)) -> Tensor:
    """Each row centred, and about as large as a conditioned window, judging by `part` of it."""
    spread, centre = torch.std_mean(x[:, part], dim=1, keepdim=True)
    return (x - centre) / (2 * spread + 1e-9)
