"""EfficientNet-B2 (Tan and Le 2019) in one dimension."""

from torch import Tensor, nn

from himae.nn.comparison.layers import conv_norm

STEM_WIDTH = 32
EMBEDDING_WIDTH = 1408
STAGES = (  # width, blocks, expansion, kernel, stride
    (16, 2, 1, 5, 2),
    (24, 3, 6, 5, 2),
    (48, 3, 6, 9, 2),
    (88, 4, 6, 5, 2),
    (120, 4, 6, 9, 1),
    (208, 5, 6, 9, 2),
    (352, 2, 6, 5, 1),
)


class EfficientNet(nn.Sequential):
    """B2's widths and depths, behind a stem that steps by 0.05 s."""

    def __init__(self) -> None:
        blocks, inputs = [], STEM_WIDTH
        for outputs, count, expansion, kernel, stride in STAGES:
            for index in range(count):
                block_stride = stride if index == 0 else 1
                blocks.append(_InvertedResidual(inputs, outputs, expansion, kernel, block_stride))
                inputs = outputs
        super().__init__(
            conv_norm(1, STEM_WIDTH, kernel=25, stride=5),
            nn.SiLU(),
            *blocks,
            conv_norm(inputs, EMBEDDING_WIDTH, kernel=1),
            nn.SiLU(),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
        )


class _InvertedResidual(nn.Module):
    """Expand, filter each channel, gate the channels (squeeze and excitation), project."""

    def __init__(self, inputs: int, outputs: int, expansion: int, kernel: int, stride: int) -> None:
        super().__init__()
        wide, squeezed = inputs * expansion, inputs // 4
        self.is_residual = stride == 1 and inputs == outputs
        self.expand = nn.Sequential(conv_norm(inputs, wide, 1), nn.SiLU()) if expansion > 1 else nn.Identity()
        self.filter = nn.Sequential(conv_norm(wide, wide, kernel, stride, groups=wide), nn.SiLU())
        self.gate = nn.Sequential(
            nn.Linear(wide, squeezed), nn.SiLU(), nn.Linear(squeezed, wide), nn.Sigmoid()
        )
        self.project = conv_norm(wide, outputs, 1, gain=0 if self.is_residual else 1)

    def forward(self, x: Tensor) -> Tensor:
        wide = self.filter(self.expand(x))
        gains = self.gate(wide.mean(-1)).unsqueeze(-1)
        branch = self.project(wide * gains)
        return x + branch if self.is_residual else branch
