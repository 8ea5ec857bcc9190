"""The layer that ResNet and EfficientNet share."""

from torch import nn


def conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int = 1, *, groups: int = 1, gain: float = 1.0
) -> nn.Sequential:
    """Build a centred convolution and batch normalisation, whose scale starts at `gain`.

    A residual branch that ends in a gain of 0 starts as the identity, which speeds up early training.
    """
    norm = nn.BatchNorm1d(outputs)
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(
        nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), norm
    )
