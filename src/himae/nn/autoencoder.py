"""HiMAE: a residual convolutional encoder and a mirrored decoder, joined by skips.

Inside, signals are (B, C, 1, L) images with channels last in memory, which suits PyTorch's fastest kernels.
The parameters keep the shapes of 1-D layers.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from himae.models.config import Architecture
from himae.nn.masking import draw_mask


class Conv(nn.Conv1d):
    """A convolution with no bias whose output has ceil(L / stride) steps."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Convolve an image (B, C, 1, L)."""
        (kernel,), (stride,) = self.kernel_size, self.stride
        if kernel == 1:  # oneDNN's strided 1x1 kernel corrupts memory when there are few channels
            steps = x.permute(0, 2, 3, 1)[:, :, ::stride]
            return F.linear(steps, self.weight[..., 0]).permute(0, 3, 1, 2)
        y = F.conv2d(x, _as_image(self.weight), stride=(1, stride), padding=(0, kernel // 2))
        if kernel % 2 == 0:  # its padding can give one step too many
            return y[..., : (x.shape[-1] + stride - 1) // stride]
        return y


class UpConv(nn.ConvTranspose1d):
    """A transposed convolution, cropped to a given length."""

    def upsample(self, x: Tensor, length: int) -> Tensor:
        """Stretch an image (B, C, 1, L) to `length` steps."""
        (kernel,), (stride,) = self.kernel_size, self.stride
        padding, extra = (0, (kernel - 1) // 2), (0, stride - 1)
        y = F.conv_transpose2d(x, _as_image(self.weight), self.bias, (1, stride), padding, extra)
        return y[..., :length]


class EncoderStage(nn.Module):
    """A residual block of two convolutions, the first of them strided."""

    def __init__(self, inputs: int, width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.main = _two_convolutions(inputs, width, kernel, stride)
        self.shortcut = nn.Sequential(Conv(inputs, width, 1, stride), nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        """Shorten and widen an image (B, C, 1, L)."""
        return F.gelu(self.main(x) + self.shortcut(x))


class DecoderStage(nn.Module):
    """A transposed convolution, then two convolutions that also read the encoder's stage of that length."""

    def __init__(self, inputs: int, width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.up = UpConv(inputs, width, kernel, stride)
        self.main = _two_convolutions(2 * width, width, kernel, 1)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        """Bring an image (B, C, 1, L) to the length and width of `skip`."""
        upsampled = self.up.upsample(x, skip.shape[-1])
        return F.gelu(self.main(torch.cat([upsampled, skip], dim=1)))


class Encoder(nn.Module):
    """The stages of the encoder, with random weights.

    Parameters
    ----------
    architecture : Architecture
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.stages = nn.ModuleList(
            EncoderStage(inputs, width, architecture.kernel, architecture.stride)
            for inputs, width in pairwise((architecture.in_channels, *architecture.widths))
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """Turn conditioned windows (B, C, L) into each stage's map (B, width, L / stride ** stage)."""
        maps = []
        x = _as_image(x)
        for stage in self.stages:
            x = stage(x)
            maps.append(x.squeeze(2))
        return maps


class HiMAE(nn.Module):
    """The paper's masked autoencoder, with random weights. `Model.module` gives one with trained weights.

    It takes conditioned windows (B, C, L), which span [-1, 1].

    Parameters
    ----------
    architecture : Architecture, optional
        By default, the paper's.
    **changes
        Any field of `Architecture`.

    Examples
    --------
    >>> network = himae.nn.HiMAE(kernel=7)
    >>> x = torch.zeros(2, 1, 1000)
    >>> network.reconstruct(x, network.draw_mask(x)).shape
    torch.Size([2, 1, 1000])
    """

    def __init__(self, architecture: Architecture | None = None, **changes: Any) -> None:
        super().__init__()
        self.architecture = shape = replace(architecture or Architecture(), **changes)
        self.encoder = Encoder(shape)
        self.decoder = nn.ModuleList(
            DecoderStage(inputs, width, shape.kernel, shape.stride)
            for inputs, width in pairwise(reversed(shape.widths))
        )
        self.output = UpConv(shape.widths[0], shape.in_channels, shape.kernel, shape.stride)

    def encode(self, x: Tensor) -> list[Tensor]:
        """Compute each stage's feature map (B, width, steps) for windows (B, C, L)."""
        return self.encoder(x)

    def decode(self, maps: list[Tensor], length: int) -> Tensor:
        """Turn the stages' feature maps into windows (B, C, length)."""
        *skips, y = map(_as_image, maps)
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            y = stage(y, skip)
        return self.output.upsample(y, length).squeeze(2).tanh()

    def forward(self, x: Tensor) -> Tensor:
        """Encode and decode windows (B, C, L)."""
        return self.decode(self.encode(x), x.shape[-1])

    def draw_mask(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Draw a pretraining mask (B, 1, L) for these windows, true where a sample is hidden."""
        patch, ratio = self.architecture.patch, self.architecture.mask_ratio
        with generator.device if generator else x.device:
            return draw_mask(len(x), x.shape[-1], patch, ratio, generator).to(x.device)

    def reconstruct(self, x: Tensor, mask: Tensor) -> Tensor:
        """Predict the samples that `mask` hides, and keep the others."""
        return torch.where(mask, self(x.masked_fill(mask, 0)), x)


def _two_convolutions(inputs: int, width: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        Conv(inputs, width, kernel, stride),
        nn.BatchNorm2d(width),
        nn.GELU(),
        Conv(width, width, kernel),
        nn.BatchNorm2d(width),
    )


def _as_image(x: Tensor) -> Tensor:
    """View (B, C, L) as (B, C, 1, L), with channels last in memory."""
    return x.transpose(1, 2).contiguous().unsqueeze(1).permute(0, 3, 1, 2)
