"""The encoder for other people's training loops: raw signal in, features out."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from himae.errors import InputError, UsageError
from himae.models.config import Pooling
from himae.nn.autoencoder import Encoder
from himae.nn.conditioning import condition_any_length
from himae.nn.heads import PooledEncoder
from himae.signal.conditioning import Conditioning


class Backbone(nn.Module):
    """HiMAE's encoder with its conditioning inside. `Model.backbone` gives one with trained weights.

    It takes raw signal of any length, offset and scale, with systole up: (B, L) or (B, channels, L). Each
    channel of each example is conditioned on its own.

    Parameters
    ----------
    encoder : Encoder
    conditioning : Conditioning
    pooling : Pooling
    rate : float
        Of the input, in Hz.

    Attributes
    ----------
    width : int
        The number of values in an embedding.
    channels : int
        Of the input.

    Examples
    --------
    >>> backbone = himae.load("base").backbone(rate=25)
    >>> classifier = torch.nn.Sequential(backbone, torch.nn.Linear(backbone.width, 2)).train()
    >>> classifier(torch.randn(8, 750)).shape
    torch.Size([8, 2])
    """

    def __init__(self, encoder: Encoder, conditioning: Conditioning, pooling: Pooling, rate: float) -> None:
        super().__init__()
        if not 0 < rate < torch.inf:
            raise UsageError(f"`rate=` is the number of samples in a second, not {rate}.")
        self.embedder = PooledEncoder(encoder, pooling)
        self.conditioning = conditioning
        self.rate = rate
        self.width = pooling.width(encoder.architecture)
        self.channels = encoder.architecture.in_channels

    def forward(self, x: Tensor) -> Tensor:
        """Compute embeddings, as `Model.embed` does.

        Parameters
        ----------
        x : Tensor of shape (B, L) or (B, channels, L)

        Returns
        -------
        Tensor of shape (B, width)

        Raises
        ------
        InputError
            If `x` has another shape, or lasts under a second.
        """
        return self.embedder(self._conditioned(x))

    def feature_maps(self, x: Tensor) -> list[Tensor]:
        """Compute the features of each step of each stage.

        Parameters
        ----------
        x : Tensor of shape (B, L) or (B, channels, L)

        Returns
        -------
        list of Tensor of shape (B, stage's width, steps)
            With the card's encoder, step j of stage k, counted from 1, is centred at j * 2**k / 100 s.

        Raises
        ------
        InputError
            If `x` has another shape, or lasts under a second.
        """
        return self.embedder.encoder(self._conditioned(x))

    def _conditioned(self, x: Tensor) -> Tensor:
        signal = x[:, None] if x.ndim == 2 else x
        if signal.ndim != 3 or signal.shape[1] != self.channels or signal.shape[2] < max(self.rate, 2):
            raise InputError(
                f"Expected (B, {self.channels}, L) with at least a second at {self.rate:g} Hz, "
                f"not {tuple(x.shape)}. Set `channels=` and `rate=` where the backbone is made."
            )
        conditioned = condition_any_length(signal, self.rate, self.conditioning)
        return conditioned.to(next(self.parameters()).dtype)


def widened(encoder: Encoder, channels: int) -> Encoder:
    """Copy an encoder with more input channels. Their weights start at 0, so its features are unchanged."""
    added = channels - encoder.architecture.in_channels
    if added < 0:
        raise UsageError(f"`channels=` must be at least {encoder.architecture.in_channels}, not {channels}.")
    state = encoder.state_dict()
    for name in ("stages.0.main.0.weight", "stages.0.shortcut.0.weight"):
        state[name] = nn.functional.pad(state[name], (0, 0, 0, added))
    with torch.random.fork_rng(devices=[]):
        wider = Encoder(replace(encoder.architecture, in_channels=channels))
    wider.load_state_dict(state)
    return wider
