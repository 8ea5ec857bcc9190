"""Conditioning on tensors, wherever they are."""

from functools import lru_cache

import torch
from torch import Tensor

from himae.signal.conditioning import Conditioning, matrices


def condition(windows: Tensor, conditioning: Conditioning) -> Tensor:
    """`Conditioning.apply` for float32 windows (N, n) whose offset is small beside their pulse."""
    return to_unit_range(band_limit(windows, conditioning))


def to_unit_range(x: Tensor) -> Tensor:
    low, high = x.amin(1, keepdim=True), x.amax(1, keepdim=True)
    return (2 * x - high - low) / (high - low).clamp(min=1e-30)


def band_limit(windows: Tensor, conditioning: Conditioning) -> Tensor:
    """The linear steps alone."""
    analysis, synthesis = _matrices(conditioning, windows.shape[1], windows.device)
    return windows @ analysis @ synthesis


@lru_cache(maxsize=4)
def _matrices(conditioning: Conditioning, n: int, device: torch.device) -> list[Tensor]:
    return [torch.tensor(matrix, device=device) for matrix in matrices(conditioning, n)]
