"""Kernel-5 convolution as Winograd F(4, 5): 8 multiplications for 4 outputs in place of 20.

It pays on a CPU that trains in fp32, once a layer is wide enough for the transforms to be cheap beside it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.signal.winograd import TILE, transforms

KERNEL, POINTS = 5, 8
LEAST_WIDTH = 32
INPUT, FILTER, OUTPUT = (
    torch.tensor(matrix, dtype=torch.float32, device="cpu") for matrix in transforms(KERNEL)
)


def pays(x: Tensor, weight: Tensor) -> bool:
    plain_cpu = x.device.type == "cpu" and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return plain_cpu and weight.shape[2] == KERNEL and min(weight.shape[:2]) >= LEAST_WIDTH


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """(B, C, 1, L) with channels last, padded to keep its length, at stride 1."""
    batch, channels, _, length = x.shape
    tiles = -(-length // TILE)
    padded = F.pad(x.permute(0, 2, 3, 1).squeeze(1), (0, 0, 2, tiles * TILE + 2 - length))
    quads = padded.view(batch, tiles + 1, TILE, channels).permute(2, 0, 1, 3)
    inputs = INPUT @ torch.cat([quads[:, :, :-1], quads[:, :, 1:]]).view(POINTS, -1)
    filters = FILTER @ weight.permute(2, 1, 0).reshape(KERNEL, -1)
    products = inputs.view(POINTS, -1, channels) @ filters.view(POINTS, channels, -1)
    y = (OUTPUT @ products.view(POINTS, -1)).view(TILE, batch, tiles, -1).permute(1, 2, 0, 3)
    return y.reshape(batch, 1, tiles * TILE, -1)[:, :, :length].contiguous().permute(0, 3, 1, 2)
