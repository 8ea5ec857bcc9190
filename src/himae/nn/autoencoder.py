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
        (kernel,), (stride,) = self.kernel_size, self.stride
        if kernel == 1:  # oneDNN's strided 1x1 kernel corrupts memory when there are few channels
            return F.linear(x.permute(0, 2, 3, 1)[:, :, ::stride], self.weight[..., 0]).permute(0, 3, 1, 2)
        y = F.conv2d(x, _as_image(self.weight), stride=(1, stride), padding=(0, kernel // 2))
        return y if kernel % 2 else y[..., : (x.shape[-1] + stride - 1) // stride]


class UpConv(nn.ConvTranspose1d):
    """A transposed convolution, cropped to a given length."""

    def upsample(self, x: Tensor, length: int) -> Tensor:
        (kernel,), (stride,) = self.kernel_size, self.stride
        padding, extra = (0, (kernel - 1) // 2), (0, stride - 1)
        return F.conv_transpose2d(x, _as_image(self.weight), self.bias, (1, stride), padding, extra)[
            ..., :length
        ]


class EncoderStage(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.main = _two_convolutions(inputs, width, kernel, stride)
        self.shortcut = nn.Sequential(Conv(inputs, width, 1, stride), nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(self.main(x) + self.shortcut(x))


class DecoderStage(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.up = UpConv(inputs, width, kernel, stride)
        self.main = _two_convolutions(2 * width, width, kernel, 1)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return F.gelu(self.main(torch.cat([self.up.upsample(x, skip.shape[-1]), skip], dim=1)))


class Encoder(nn.Module):
    """Windows (B, C, L) to each stage's feature map (B, width, L / stride ** stage)."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.stages = nn.ModuleList(
            EncoderStage(inputs, width, architecture.kernel, architecture.stride)
            for inputs, width in pairwise((architecture.in_channels, *architecture.widths))
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        maps, x = [], _as_image(x)
        for stage in self.stages:
            x = stage(x)
            maps.append(x.squeeze(2))
        return maps


class HiMAE(nn.Module):
    """The masked autoencoder. Keywords set any field of `Architecture`, as in `HiMAE(kernel=7)`."""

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
        """The stages' feature maps for windows (B, C, L)."""
        return self.encoder(x)

    def decode(self, maps: list[Tensor], length: int) -> Tensor:
        *skips, y = map(_as_image, maps)
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            y = stage(y, skip)
        return self.output.upsample(y, length).squeeze(2).tanh()

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x), x.shape[-1])

    def draw_mask(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """(B, 1, L), true where a sample is hidden."""
        patch, ratio = self.architecture.patch, self.architecture.mask_ratio
        with generator.device if generator else x.device:
            return draw_mask(len(x), x.shape[-1], patch, ratio, generator).to(x.device)

    def reconstruct(self, x: Tensor, mask: Tensor) -> Tensor:
        return self(x.masked_fill(mask, 0))


def _two_convolutions(inputs: int, width: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        Conv(inputs, width, kernel, stride),
        nn.BatchNorm2d(width),
        nn.GELU(),
        Conv(width, width, kernel),
        nn.BatchNorm2d(width),
    )


def _as_image(x: Tensor) -> Tensor:
    return x.transpose(1, 2).contiguous().unsqueeze(1).permute(0, 3, 1, 2)
