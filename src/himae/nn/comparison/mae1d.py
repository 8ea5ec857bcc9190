"""A transformer masked autoencoder (He et al. 2022) over patches of a waveform."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from himae.errors import InputError

HEAD_WIDTH = 64


class MAE1D(nn.Module):
    """`forward` embeds whole windows; `draw_mask` and `reconstruct` pretrain the encoder.

    Parameters
    ----------
    width, depth : int
        The encoder's values for each token, a multiple of 64, and its layers.
    decoder_width, decoder_depth : int
        The same for the decoder.
    patch : int
        The samples in a token.
    mask_ratio : float
        The share of tokens that pretraining hides.
    """

    def __init__(
        self,
        width: int = 256,
        depth: int = 8,
        decoder_width: int = 128,
        decoder_depth: int = 2,
        patch: int = 25,
        mask_ratio: float = 0.75,
    ) -> None:
        super().__init__()
        self.patch, self.mask_ratio = patch, mask_ratio
        self.to_tokens = nn.Linear(patch, width)
        self.encoder = _transformer(width, depth)
        self.to_decoder = nn.Linear(width, decoder_width)
        self.mask_token = nn.Parameter(0.02 * torch.randn(decoder_width))
        # Attention takes long to find a patch's neighbours, and until then predicts a flat line.
        self.neighbours = nn.Conv1d(decoder_width, decoder_width, kernel_size=5, padding=2)
        self.decoder = _transformer(decoder_width, decoder_depth)
        self.to_samples = nn.Linear(decoder_width, patch)

    def forward(self, x: Tensor) -> Tensor:
        """Turn conditioned windows (B, 1, L) into embeddings (B, width)."""
        return self.encoder(self._tokens(x)).mean(1)

    def draw_mask(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Hide (True) the same number of random whole patches in every window."""
        batch, _, length = x.shape
        patches = math.ceil(length / self.patch)
        device = x.device if generator is None else generator.device
        ranks = torch.rand(batch, 1, patches, generator=generator, device=device).argsort(-1)
        hidden = ranks < int(patches * self.mask_ratio)
        return hidden.repeat_interleave(self.patch, -1)[..., :length].to(x.device)

    def reconstruct(self, x: Tensor, mask: Tensor) -> Tensor:
        """Predict the hidden samples from the patches that `mask` leaves wholly visible; keep the others."""
        visible = ~self._patches(mask).any(-1)
        if visible.sum(1).diff().any():
            raise InputError("MAE1D needs as many visible patches in every window: use its draw_mask.")
        visible_tokens = self._tokens(x)[visible].unflatten(0, (len(x), -1))
        encoded = self.to_decoder(self.encoder(visible_tokens))
        blanks = self.mask_token.to(encoded.dtype).expand(*visible.shape, -1)
        filled = _with_positions(blanks.masked_scatter(visible.unsqueeze(-1), encoded))
        decoded = self.decoder(filled + self.neighbours(filled.mT).mT)
        prediction = self.to_samples(decoded).reshape(len(x), 1, -1)[..., : x.shape[-1]]
        return torch.where(mask, prediction, x)

    def _patches(self, x: Tensor) -> Tensor:
        """Cut (B, 1, L) into (B, patches, patch), the last one filled with zeros."""
        return functional.pad(x, (0, -x.shape[-1] % self.patch)).reshape(x.shape[0], -1, self.patch)

    def _tokens(self, x: Tensor) -> Tensor:
        return _with_positions(self.to_tokens(self._patches(x)))


def _transformer(width: int, depth: int) -> nn.Sequential:
    # nn.TransformerEncoder would start every layer from the same weights.
    layers = (
        nn.TransformerEncoderLayer(
            width,
            width // HEAD_WIDTH,
            4 * width,
            dropout=0,
            activation="gelu",
            batch_first=True,
            norm_first=True,
        )
        for _ in range(depth)
    )
    return nn.Sequential(*layers, nn.LayerNorm(width))


def _with_positions(tokens: Tensor) -> Tensor:
    """Add fixed sinusoidal positions, with periods for dozens of tokens and weak enough not to drown them."""
    _, count, width = tokens.shape
    frequencies = torch.logspace(0, -2, width // 2, device=tokens.device)
    angles = torch.arange(count, device=tokens.device).unsqueeze(1) * frequencies
    return tokens + 0.2 * torch.cat([angles.sin(), angles.cos()], dim=1)
