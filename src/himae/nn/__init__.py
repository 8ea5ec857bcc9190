"""PyTorch modules: the autoencoder, its masks, pooling and heads, and the comparison models."""

from himae.nn.autoencoder import Encoder, HiMAE
from himae.nn.heads import PooledEncoder, Predictor

__all__ = ["Encoder", "HiMAE", "PooledEncoder", "Predictor"]
