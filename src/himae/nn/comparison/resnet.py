"""ResNet-18 (He et al. 2016) in one dimension."""

from itertools import pairwise

from torch import Tensor, nn

from himae.nn.comparison.layers import conv_norm

KERNEL = 9  # as many taps as the original's 3 x 3, hence its 11.2M parameters
WIDTHS = (64, 64, 128, 256, 512)  # the stem, then the four stages


class ResNet(nn.Sequential):
    """The stem steps by 0.1 s and every stage halves the length, so the wide layers see few steps."""

    def __init__(self) -> None:
        super().__init__(
            conv_norm(1, WIDTHS[0], kernel=25, stride=5),
            nn.ReLU(),
            nn.MaxPool1d(3, stride=2, padding=1),
            *(
                nn.Sequential(_Block(inputs, outputs, stride=2), _Block(outputs, outputs, stride=1))
                for inputs, outputs in pairwise(WIDTHS)
            ),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
        )


class _Block(nn.Module):
    """The basic residual block."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_norm(inputs, outputs, KERNEL, stride), nn.ReLU(), conv_norm(outputs, outputs, KERNEL, gain=0)
        )
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu()
