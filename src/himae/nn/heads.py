"""From feature maps to an embedding, and from an embedding to scores."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from himae.models.config import VARIANCE_FLOOR, Config, Head, Pooling
from himae.nn.autoencoder import Encoder
from himae.nn.pulse import PulseHead, PulseOutputs


class PooledEncoder(nn.Module):
    """HiMAE behind the interface that every encoder shares: conditioned windows to embeddings.

    Parameters
    ----------
    encoder : Encoder
    pooling : Pooling
        The stages to pool, and the statistics to take over time.
    """

    def __init__(self, encoder: Encoder, pooling: Pooling) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = pooling
        self.stages = pooling.stages(encoder.architecture)

    def forward(self, x: Tensor) -> Tensor:
        """Turn windows (B, C, L) into embeddings (B, D)."""
        return self.pool(self.encoder(x))

    def pool(self, maps: list[Tensor]) -> Tensor:
        """Turn the feature maps of all stages into embeddings (B, D)."""
        return torch.cat([pool(maps[i], self.pooling.statistics) for i in self.stages], dim=1)


class Predictor(nn.Module):
    """Any encoder with linear heads.

    Parameters
    ----------
    embedder : torch.nn.Module
        From conditioned windows (B, 1, L) to embeddings (B, D).
    width : int
        D.
    heads : sequence of Head
    """

    def __init__(self, embedder: nn.Module, width: int, heads: Sequence[Head]) -> None:
        super().__init__()
        self.embedder = embedder
        self.linear = nn.Linear(width, sum(len(head.outputs) for head in heads))

    def forward(self, x: Tensor) -> Tensor:
        """Give each head's logits, or its value in the label's unit: (B, outputs)."""
        return self.linear(self.embedder(x))


class PulsePredictor(Predictor):
    """HiMAE with the pulse head, whose context the linear heads read after the embedding.

    Parameters
    ----------
    config : Config
        Of a model with heads and a pulse head.
    """

    embedder: PooledEncoder

    def __init__(self, config: Config) -> None:
        assert config.pulse is not None
        embedder = PooledEncoder(Encoder(config.architecture), config.pooling)
        super().__init__(embedder, config.feature_width, config.heads)
        self.pulse = PulseHead(config.architecture.widths[-1], config.pulse)

    def forward(self, x: Tensor) -> Tensor:
        """Give each head's logits, or its value in the label's unit: (B, outputs)."""
        return self.with_pulse(x)[0]

    def with_pulse(self, x: Tensor) -> tuple[Tensor, PulseOutputs]:
        """Give what `forward` gives, and the pulse head's outputs."""
        features, pulse = self.features(x)
        return self.linear(features), pulse

    def features(self, x: Tensor) -> tuple[Tensor, PulseOutputs]:
        """Give what the linear heads read, and the pulse head's outputs."""
        maps = self.embedder.encoder(x)
        pulse = self.pulse(maps[-1])
        return torch.cat([self.embedder.pool(maps), pulse.context], dim=1), pulse


def pool(features: Tensor, statistics: Sequence[str]) -> Tensor:
    """Take each statistic over time: (B, C, L) to (B, statistics * C)."""
    steps = features.float().transpose(1, 2)
    pooled = {"mean": steps.mean(dim=1)}
    if "std" in statistics:
        variance = (steps - pooled["mean"][:, None]).square().mean(dim=1)
        pooled["std"] = (variance + VARIANCE_FLOOR).sqrt()
    if "max" in statistics:
        pooled["max"] = steps.amax(dim=1)
    return torch.cat([pooled[name] for name in statistics], dim=1)
