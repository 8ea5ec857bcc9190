"""Between PyTorch modules and a model folder's tensors."""

from collections.abc import Mapping

import torch
from numpy.typing import NDArray
from torch import nn

from himae.models.config import Config
from himae.nn.autoencoder import Encoder, HiMAE
from himae.nn.heads import PooledEncoder, Predictor, PulsePredictor


def to_arrays(module: nn.Module) -> dict[str, NDArray]:
    """Copy a module's tensors, under the names that they have in a model folder."""
    return {
        name.removeprefix("embedder."): value.detach().cpu().numpy().copy()
        for name, value in module.state_dict().items()
        if not name.endswith("num_batches_tracked")
    }


def build(config: Config, arrays: Mapping[str, NDArray]) -> HiMAE | Predictor:
    """Build the module that `config` describes, in evaluation mode.

    An autoencoder leaves out the `pulse` and `tasks` tensors, which only pretraining reads.
    """
    with torch.random.fork_rng(devices=[]):  # the random start must not move the caller's seed
        module = _untrained(config)
    for name, value in module.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            value.copy_(torch.tensor(arrays[name.removeprefix("embedder.")]))
    return module.eval()


def encoder_of(module: HiMAE | Predictor) -> Encoder:
    """Find the encoder within a module that `build` made."""
    return next(part for part in module.modules() if isinstance(part, Encoder))


def _untrained(config: Config) -> HiMAE | Predictor:
    if not config.heads:
        return HiMAE(config.architecture)
    if config.pulse:
        return PulsePredictor(config)
    embedder = PooledEncoder(Encoder(config.architecture), config.pooling)
    return Predictor(embedder, config.feature_width, config.heads)
