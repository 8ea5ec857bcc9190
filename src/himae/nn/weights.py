"""Between PyTorch modules and a model folder's tensors."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from himae.errors import InputError
from himae.models.config import Architecture, Config
from himae.nn.autoencoder import Encoder, HiMAE
from himae.nn.heads import PooledEncoder, Predictor

AUTHORS_NAMES = {
    r"^model\.": "",
    r"^encoder_layers\.": "encoder.stages.",
    r"^decoder_layers\.": "decoder.",
    r"^final_deconv\.(0\.)?": "output.",
    r"\.(main_path|conv_block)\.": ".main.",
    r"\.upconv\.": ".up.",
}


def to_arrays(module: nn.Module) -> dict[str, NDArray]:
    """A module's tensors under the names that they have in a model folder."""
    return {
        name.removeprefix("embedder."): value.detach().cpu().numpy().copy()
        for name, value in module.state_dict().items()
        if not name.endswith("num_batches_tracked")
    }


def build(config: Config, arrays: Mapping[str, NDArray]) -> HiMAE | Predictor:
    """The module that `config` describes."""
    shape = config.architecture
    with torch.random.fork_rng(devices=[]):
        module = (
            Predictor(
                PooledEncoder(Encoder(shape), config.pooling), config.pooling.width(shape), config.heads
            )
            if config.heads
            else HiMAE(shape)
        )
    for name, value in module.state_dict().items():
        if (key := name.removeprefix("embedder.")) in arrays:
            value.copy_(torch.from_numpy(np.array(arrays[key])))
    return module.eval()


def read_authors_checkpoint(path: Path) -> tuple[Architecture, dict[str, NDArray]]:
    """The autoencoder in a Lightning checkpoint of the paper's authors. Only tensors are read from it."""
    try:
        checkpoint: Any = torch.load(path, map_location="cpu", weights_only=True)
        arrays = {}
        for name, value in checkpoint.get("state_dict", checkpoint).items():
            for pattern, ours in AUTHORS_NAMES.items():
                name = re.sub(pattern, ours, name)
            if not name.endswith("num_batches_tracked"):
                arrays[name] = value.float().numpy()
        firsts = [
            value for name, value in arrays.items() if re.fullmatch(r"encoder.stages.\d+.main.0.weight", name)
        ]
        _, in_channels, kernel = firsts[0].shape
    except Exception as error:  # torch.load fails in many ways on a file that is not a checkpoint
        raise InputError(
            f"{path} is not a HiMAE checkpoint that holds only tensors and plain values."
        ) from error
    return Architecture(tuple(len(first) for first in firsts), kernel, in_channels=in_channels), arrays
