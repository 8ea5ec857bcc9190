"""Conditioning on tensors, wherever they are."""

from functools import lru_cache

import torch
from torch import Tensor

from himae.signal.conditioning import Conditioning, matrices


def condition(windows: Tensor, conditioning: Conditioning) -> Tensor:
    """Do as `Conditioning.apply`, for float32 windows (N, n) whose offset is small beside their pulse."""
    return to_unit_range(band_limit(windows, conditioning))


def to_unit_range(x: Tensor) -> Tensor:
    """Scale the last dimension to [-1, 1]; a constant signal becomes zeros."""
    low, high = x.amin(-1, keepdim=True), x.amax(-1, keepdim=True)
    return (2 * x - high - low) / (high - low).clamp(min=1e-30)


def band_limit(windows: Tensor, conditioning: Conditioning) -> Tensor:
    """Apply the linear steps alone: detrend, filter and resample."""
    analysis, synthesis = _matrices(conditioning, windows.shape[1], windows.device)
    return windows @ analysis @ synthesis


def condition_any_length(signal: Tensor, rate: float, conditioning: Conditioning) -> Tensor:
    """Condition the last dimension as one window, however long, and whatever its offset and type.

    The matrices grow with the square of the length. A signal's cosine series is the spectrum of the signal
    joined to its mirror image, so an FFT gives the same result.
    """
    samples = signal.shape[-1]
    seconds = samples / rate
    length = round(seconds * conditioning.rate)
    exact = signal if signal.is_floating_point() else signal.long()
    x = (exact - exact[..., :1]).float()  # float32 cannot hold a pulse of 1,000 on counts of 2,000,000
    if conditioning.band:
        ramp = torch.linspace(-1, 1, samples, device=x.device)
        slope = (x * ramp).sum(-1, keepdim=True) / ramp.square().sum()
        x = x - slope * ramp
    gain = torch.tensor(conditioning.gain(samples + 1, seconds), dtype=x.dtype, device=x.device)
    spectrum = torch.fft.rfft(torch.cat([x, x.flip(-1)], dim=-1)) * gain
    return to_unit_range(torch.fft.irfft(spectrum, 2 * length)[..., :length])


@lru_cache(maxsize=4)
def _matrices(conditioning: Conditioning, n: int, device: torch.device) -> list[Tensor]:
    return [torch.tensor(matrix, device=device) for matrix in matrices(conditioning, n)]
