"""Running a module over many windows."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

BATCH = {"cpu": 32, "cuda": 1024}  # on a CPU, small enough for the feature maps to stay in cache


@torch.no_grad()
def run_in_batches(
    forward: Callable[[Tensor], Tensor | tuple[Tensor, ...]], windows: NDArray[np.float32], device: str
) -> list[NDArray[np.float32]]:
    """Pass conditioned (N, L) windows through a network that is on `device`, and join each of its outputs."""
    parts = []
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 keeps only three digits
        for start in range(0, max(len(windows), 1), BATCH[device]):
            batch = torch.tensor(windows[start : start + BATCH[device], None], device=device)
            outputs = forward(batch.float())
            if isinstance(outputs, Tensor):
                outputs = (outputs,)
            parts.append([output.float().cpu().numpy() for output in outputs])
    return [np.concatenate(output) for output in zip(*parts, strict=True)]
