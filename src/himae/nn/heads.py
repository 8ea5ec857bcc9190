"""From feature maps to an embedding, and from an embedding to scores."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from himae.models.config import VARIANCE_FLOOR, Head, Pooling
from himae.nn.autoencoder import Encoder


class PooledEncoder(nn.Module):
    """HiMAE behind the interface that every encoder shares: windows (B, 1, L) to embeddings (B, D)."""

    def __init__(self, encoder: Encoder, pooling: Pooling) -> None:
        super().__init__()
        self.encoder, self.pooling = encoder, pooling
        self.stages = pooling.stages(encoder.architecture)

    def forward(self, x: Tensor) -> Tensor:
        maps = self.encoder(x)
        return torch.cat([pool(maps[i], self.pooling.statistics) for i in self.stages], dim=1)


class Predictor(nn.Module):
    """Any encoder with linear heads. Gives each head's logits, or its value in the label's unit."""

    def __init__(self, embedder: nn.Module, width: int, heads: Sequence[Head]) -> None:
        super().__init__()
        self.embedder = embedder
        self.linear = nn.Linear(width, sum(len(head.outputs) for head in heads))

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.embedder(x))


def pool(features: Tensor, statistics: Sequence[str]) -> Tensor:
    """(B, C, L) to each statistic over time, (B, statistics * C)."""
    steps = features.float().transpose(1, 2)
    pooled = {"mean": steps.mean(dim=1)}
    if "std" in statistics:
        pooled["std"] = ((steps - pooled["mean"][:, None]).square().mean(dim=1) + VARIANCE_FLOOR).sqrt()
    if "max" in statistics:
        pooled["max"] = steps.amax(dim=1)
    return torch.cat([pooled[name] for name in statistics], dim=1)
