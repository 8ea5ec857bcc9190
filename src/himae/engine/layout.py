"""The kernel's view of a model: its layers, and where their weights lie in one flat array.

A matrix is stored as [panel][row][PANEL], which is the order in which a product reads it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.engine.targets import Tiles
from himae.engine.winograd import transforms
from himae.models.config import STATISTICS, Architecture, Config, Pooling

LENGTH = 1000
WIDTHS = Architecture().widths
EVERYTHING = Pooling("all", STATISTICS)  # what the kernel pools
WIDTH = EVERYTHING.width(Architecture())
PANEL = 16  # columns whose weights lie together; one cache line
OUTPUTS = 16  # the most that a model's heads may have
NORM_EPSILON = 1e-5

# The weights begin with the heads: these fields with a value for each output, then the linear layer.
HEAD_FIELDS = ("bias", "head", "binary", "threshold", "gate")
LINEAR = len(HEAD_FIELDS) * OUTPUTS

# A window's results, in 32-bit words: where each part begins.
STATUS, SCORES, FLAGS, EMBEDDING = range(0, 4 * OUTPUTS, OUTPUTS)


@dataclass(frozen=True)
class Layer:
    """A convolution with its batch norm folded in: a bias, then a matrix for each of Winograd's points."""

    block: str
    index: int
    inputs: int
    outputs: int
    kernel: int
    stride: int
    tile: int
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
    def rows(self) -> list[int]:
        """Of each matrix. The last point's is the last tap, which at stride 2 has only the even steps."""
        if self.direct:
            return [self.inputs * self.kernel]
        return [self.inputs * self.stride] * (self.taps + self.tile - 2) + [self.inputs]

    def matrix(self, point: int) -> int:
        return self.offset + self.outputs * (1 + sum(self.rows[:point]))

    @property
    def end(self) -> int:
        return self.matrix(len(self.rows))


def stages(tiles: Tiles) -> Iterator[tuple[Layer, Layer, Layer]]:
    """Each stage's first convolution, second convolution and shortcut."""
    offset = LINEAR + WIDTH * OUTPUTS
    for i, (inputs, width) in enumerate(pairwise((1, *WIDTHS))):
        first = Layer(f"encoder.stages.{i}.main", 0, inputs, width, 5, 2, tiles[i], offset)
        second = Layer(first.block, 3, width, width, 5, 1, tiles[i], first.end)
        shortcut = Layer(f"encoder.stages.{i}.shortcut", 0, inputs, width, 1, 2, 1, second.end)
        offset = shortcut.end
        yield first, second, shortcut


def size(tiles: Tiles) -> int:
    return list(stages(tiles))[-1][-1].end


def aligned(size: int) -> NDArray[np.float32]:
    """Zeros that begin on a cache line, as the kernel's weights must."""
    spare = np.zeros(size + PANEL, np.float32)
    return spare[-spare.ctypes.data // 4 % PANEL :][:size]


def panels(matrices: NDArray) -> NDArray:
    """(..., rows, columns) as (..., panels, rows, PANEL)."""
    return matrices.reshape(*matrices.shape[:-1], -1, PANEL).swapaxes(-2, -3)


def pack(arrays: Mapping[str, NDArray], tiles: Tiles, config: Config | None = None) -> NDArray[np.float32]:
    """A model folder's tensors as the kernel's weights, with the heads if they fit."""
    packed = aligned(size(tiles))
    for layer in (layer for stage in stages(tiles) for layer in stage):
        _pack_layer(packed, arrays, layer)
    if config and 0 < len(config.outputs) <= OUTPUTS:
        _pack_heads(packed, arrays, config)
    return packed


@cache
def columns(pooling: Pooling) -> NDArray[np.intp]:
    """Where a pooling's values lie among those that the kernel pools."""
    starts = len(STATISTICS) * np.cumsum([0, *WIDTHS])
    return np.concatenate(
        [
            starts[stage] + STATISTICS.index(name) * WIDTHS[stage] + np.arange(WIDTHS[stage])
            for stage in pooling.stages(Architecture())
            for name in pooling.statistics
        ]
    )


def _pack_layer(packed: NDArray[np.float32], arrays: Mapping[str, NDArray], layer: Layer) -> None:
    norm = f"{layer.block}.{layer.index + 1}"
    scale = arrays[f"{norm}.weight"] / np.sqrt(arrays[f"{norm}.running_var"] + NORM_EPSILON)
    packed[layer.offset : layer.matrix(0)] = arrays[f"{norm}.bias"] - scale * arrays[f"{norm}.running_mean"]
    weight = (arrays[f"{layer.block}.{layer.index}.weight"] * scale[:, None, None]).T  # (tap, in, out)
    if layer.direct:
        packed[layer.matrix(0) : layer.end] = panels(weight.reshape(-1, layer.outputs)).ravel()
        return
    padded = np.pad(weight, ((0, layer.taps * layer.stride - layer.kernel), (0, 0), (0, 0)))
    taps = np.ascontiguousarray(panels(padded.reshape(layer.taps, -1, layer.outputs)), np.float64)
    for point, factors in enumerate(transforms(layer.taps, layer.tile).filter):
        matrix = np.einsum("t,t...", factors, taps)[:, : layer.rows[point]]
        packed[layer.matrix(point) : layer.matrix(point + 1)] = matrix.ravel()


def _pack_heads(packed: NDArray[np.float32], arrays: Mapping[str, NDArray], config: Config) -> None:
    heads = [(number, head) for number, head in enumerate(config.heads, 1) for _ in head.outputs]
    fields: dict[str, Any] = {
        "bias": arrays["linear.bias"],
        "head": [0 if head.kind == "regression" else number for number, head in heads],
        "binary": [head.kind == "binary" for _, head in heads],
        "threshold": [np.inf if head.threshold is None else head.threshold for _, head in heads],
        "gate": [head.name == config.gate and head.threshold is not None for _, head in heads],
    }
    table = packed[: LINEAR + WIDTH * OUTPUTS].reshape(-1, OUTPUTS)
    table[HEAD_FIELDS.index("threshold")] = np.inf
    table[: len(HEAD_FIELDS), : len(heads)] = [fields[name] for name in HEAD_FIELDS]
    np.add.at(table[len(HEAD_FIELDS) :, : len(heads)], columns(config.pooling), arrays["linear.weight"].T)
