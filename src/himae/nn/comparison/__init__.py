"""The model card's comparison models, matched in family and size.

Each maps conditioned windows (B, 1, L) at 100 Hz to embeddings (B, D).
"""

from collections.abc import Callable
from functools import partial

from torch import nn

from himae.nn.comparison.efficientnet import EfficientNet
from himae.nn.comparison.mae1d import MAE1D
from himae.nn.comparison.papagei import PaPaGei, load_papagei
from himae.nn.comparison.resnet import ResNet

__all__ = ["MAE1D", "MODELS", "EfficientNet", "PaPaGei", "ResNet", "load_papagei"]

MODELS: dict[str, Callable[[], nn.Module]] = {
    "resnet": ResNet,
    "efficientnet": EfficientNet,
    "papagei": PaPaGei,
    "mae1d": MAE1D,
    "mae1d-110m": partial(MAE1D, width=768, depth=12, decoder_width=512, decoder_depth=8),  # ViT-Base
}
