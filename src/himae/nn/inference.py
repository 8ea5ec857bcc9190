"""Running a module over many windows."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from himae.engine.inference import Engine, fits
from himae.models.config import Config
from himae.nn.devices import pick_device
from himae.nn.heads import PooledEncoder, Predictor
from himae.nn.weights import to_arrays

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


@torch.no_grad()
def run(module: nn.Module, windows: NDArray[np.float32], device: str = "cpu") -> NDArray[np.float32]:
    """The module's outputs for conditioned (N, L) windows, by the native engine where it can."""
    device = pick_device(device)
    module.to(device).eval()
    embedder = module.embedder if isinstance(module, Predictor) else module
    if (
        device == "cpu"
        and type(embedder) is PooledEncoder
        and fits(Config(embedder.encoder.architecture), windows.shape[1])
    ):
        embeddings = Engine(to_arrays(embedder), Config()).embed(windows, embedder.pooling)
        return (
            module.linear(torch.from_numpy(embeddings)).numpy()
            if isinstance(module, Predictor)
            else embeddings
        )
    batches = torch.from_numpy(windows)[:, None].split(BATCH[device])
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 keeps only three digits
        return np.concatenate([module(batch.to(device)).float().cpu().numpy() for batch in batches])
