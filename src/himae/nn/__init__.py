"""PyTorch modules: the backbone, the autoencoder, pooling and heads, and the comparison models."""

from himae.errors import naming_extras

with naming_extras():
    from himae.nn.autoencoder import Encoder, HiMAE
    from himae.nn.backbone import Backbone
    from himae.nn.heads import PooledEncoder, Predictor

__all__ = ["Backbone", "Encoder", "HiMAE", "PooledEncoder", "Predictor"]
