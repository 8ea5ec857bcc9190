"""The kernel's view of the encoder: its convolutions, and where their weights lie in one flat array."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from himae.config import STATISTICS, Architecture, Pooling
from himae.signal.winograd import TILE, transforms

LENGTH = 1000
WIDTHS = Architecture().widths
EVERYTHING = Pooling("all", STATISTICS)  # what the kernel gives
WIDTH = EVERYTHING.width(Architecture())
PANEL = 16  # output channels whose weights lie together; one cache line
NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Layer:
    """A convolution with its batch norm folded in: a bias, then weights as [panel][point][row][PANEL]."""

    block: str
    index: int
    inputs: int
    outputs: int
    kernel: int
    stride: int
    offset: int

    @property
    def direct(self) -> bool:
        """Whether it is too small for Winograd's transforms to pay."""
        return self.inputs == 1 or self.kernel == 1

    @property
    def taps(self) -> int:
        """At stride 2, pairs of steps count as one step with twice the channels, so 5 taps become 3."""
        return -(-self.kernel // self.stride)

    @property
    def points(self) -> int:
        return 1 if self.direct else self.taps + TILE - 1

    @property
    def rows(self) -> int:
        return self.inputs * (self.kernel if self.direct else self.stride)

    @property
    def end(self) -> int:
        return self.offset + self.outputs * (1 + self.points * self.rows)


def stages() -> Iterator[tuple[Layer, Layer, Layer]]:
    """Each stage's first convolution, second convolution and shortcut."""
    offset = 0
    for i, (inputs, width) in enumerate(pairwise((1, *WIDTHS))):
        first = Layer(f"encoder.stages.{i}.main", 0, inputs, width, 5, 2, offset)
        second = Layer(first.block, 3, width, width, 5, 1, first.end)
        shortcut = Layer(f"encoder.stages.{i}.shortcut", 0, inputs, width, 1, 2, second.end)
        offset = shortcut.end
        yield first, second, shortcut


def aligned(size: int) -> NDArray[np.float32]:
    """Zeros that begin on a cache line, as the kernel's weights must."""
    spare = np.zeros(size + PANEL, np.float32)
    return spare[-spare.ctypes.data // 4 % PANEL :][:size]


def pack(arrays: Mapping[str, NDArray]) -> NDArray[np.float32]:
    """A model folder's encoder tensors as the kernel's weights."""
    layers = [layer for stage in stages() for layer in stage]
    packed = aligned(layers[-1].end)
    for layer in layers:
        norm = f"{layer.block}.{layer.index + 1}"
        scale = arrays[f"{norm}.weight"] / np.sqrt(arrays[f"{norm}.running_var"] + NORM_EPSILON)
        bias = arrays[f"{norm}.bias"] - scale * arrays[f"{norm}.running_mean"]
        weight = (arrays[f"{layer.block}.{layer.index}.weight"] * scale[:, None, None]).T  # (tap, in, out)
        if not layer.direct:
            padded = np.pad(weight, ((0, layer.taps * layer.stride - layer.kernel), (0, 0), (0, 0)))
            weight = transforms(layer.taps).filter @ padded.reshape(layer.taps, -1)
        panels = weight.reshape(layer.points, layer.rows, -1, PANEL).transpose(2, 0, 1, 3)
        packed[layer.offset : layer.offset + layer.outputs] = bias
        packed[layer.offset + layer.outputs : layer.end].reshape(panels.shape)[:] = panels
    return packed


@cache
def columns(pooling: Pooling) -> NDArray[np.intp]:
    """Where a pooling's values lie among those that the kernel gives."""
    starts = len(STATISTICS) * np.cumsum([0, *WIDTHS])
    return np.concatenate(
        [
            starts[stage] + STATISTICS.index(name) * WIDTHS[stage] + np.arange(WIDTHS[stage])
            for stage in pooling.stages(Architecture())
            for name in pooling.statistics
        ]
    )
