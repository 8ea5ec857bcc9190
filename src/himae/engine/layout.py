"""The kernel's view of the encoder: its convolutions, and where their weights lie in one flat array."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from himae.config import Architecture
from himae.signal.winograd import TILE, transforms

LENGTH = 1000
WIDTHS = Architecture().widths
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


def stages() -> Iterator[tuple[Layer, ...]]:
    """Each stage's first convolution, second convolution and shortcut."""
    offset = 0
    for i, (inputs, width) in enumerate(pairwise((1, *WIDTHS))):
        layers = []
        for block, *shape in (
            ("main", 0, inputs, width, 5, 2),
            ("main", 3, width, width, 5, 1),
            ("shortcut", 0, inputs, width, 1, 2),
        ):
            layers.append(Layer(f"encoder.stages.{i}.{block}", *shape, offset))  # type: ignore[arg-type, call-arg]
            offset = layers[-1].end
        yield tuple(layers)


def pack(arrays: Mapping[str, NDArray]) -> NDArray[np.float32]:
    """A model folder's encoder tensors as the kernel's weights, aligned to a cache line."""
    layers = [layer for stage in stages() for layer in stage]
    spare = np.empty(layers[-1].end + PANEL, np.float32)
    packed = spare[-spare.ctypes.data // 4 % PANEL :][: layers[-1].end]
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
