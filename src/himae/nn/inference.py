"""Running a module over many windows."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from himae.nn.devices import pick_device

BATCH = {"cpu": 32, "cuda": 1024}  # on a CPU, small enough for the feature maps to stay in cache


@torch.no_grad()
def run(module: nn.Module, windows: NDArray[np.float32], device: str = "cpu") -> NDArray[np.float32]:
    """The module's outputs for conditioned (N, L) windows."""
    device = pick_device(device)
    module.to(device).eval()
    batches = torch.from_numpy(windows)[:, None].split(BATCH[device])
    return np.concatenate([module(batch.to(device)).float().cpu().numpy() for batch in batches])
