"""The kernel's view of a model: its layers, and where their weights and its results lie.

Both are flat arrays, and every offset counts 32-bit words. A matrix is stored in the order in which a product
reads it: [panel of columns][group of rows][column][row].
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from himae.engine.targets import FLOATS, Arithmetic, Tiles
from himae.engine.winograd import Transforms, transforms
from himae.models.config import (
    BEAT_OUTPUTS,
    FRAMES_PER_STEP,
    HEART_RATE_BINS,
    STATISTICS,
    Architecture,
    Config,
    Pooling,
    PulseShape,
)

ARCHITECTURE = Architecture()
PULSE = PulseShape()
LENGTH = 1000  # samples in a conditioned window
LAST_STEPS = 32  # in the last stage's feature map
FRAMES = 250  # those of the pulse head that lie within the window
ORDERS = 240  # terms of the cosine series with which a window is conditioned
OUTPUTS = 16  # the most that the kernel's heads may have
PANEL = 16  # columns whose weights lie together; one cache line

EVERYTHING = Pooling("all", STATISTICS)  # what the kernel pools
POOLED = EVERYTHING.width(ARCHITECTURE)
CONTEXT = 2 * PULSE.width
FEATURES = POOLED + CONTEXT

# The weights begin with two counts, a value of each field for each output, and a table for conditioning.
OUTPUT_COUNT = 0
HAS_PULSE = 1
HEAD_FIELDS = {
    name: OUTPUTS * row for row, name in enumerate(("bias", "head", "binary", "threshold", "gate"), start=1)
}
SYNTHESIS = OUTPUTS * (1 + len(HEAD_FIELDS))
FIRST_LAYER = SYNTHESIS + 2 * ORDERS * PANEL


def consecutive(**sizes: int) -> dict[str, slice]:
    """Lay parts of these sizes out one after another."""
    edges = pairwise(accumulate(sizes.values(), initial=0))
    return {name: slice(*edge) for name, edge in zip(sizes, edges, strict=True)}


RESULTS = consecutive(
    scores=OUTPUTS,
    heart_rate_logits=HEART_RATE_BINS,
    frames=LAST_STEPS * FRAMES_PER_STEP * len(BEAT_OUTPUTS),
    wave=LENGTH,
    features=FEATURES,
)
"""A window's results, as in `himae_outputs` of engine.h."""


@dataclass(frozen=True)
class Layer:
    """A convolution with its batch norm folded in.

    Its words are a bias for each channel; in int8, each channel's scale and the sum of its weights; then one
    matrix, or one for each of Winograd's points.
    """

    name: str
    """Of its tensors in a model folder."""
    inputs: int
    outputs: int
    arithmetic: Arithmetic
    offset: int
    norm: str | None = None
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    tile: int = 1

    @property
    def is_quantised(self) -> bool:
        """Whether it multiplies integers."""
        return self.arithmetic != FLOATS

    @property
    def padding(self) -> int:
        """How many steps it reads on either side."""
        return self.dilation * (self.kernel // 2)

    @property
    def taps(self) -> int:
        """Of Winograd's filter. At stride 2, a pair of steps counts as one, so 5 taps become 3."""
        return -(-self.kernel // self.stride)

    @property
    def transforms(self) -> Transforms:
        """Winograd's matrices for this layer."""
        return transforms(self.taps, self.tile, self.is_quantised)

    @property
    def rows(self) -> list[int]:
        """Of each matrix. Winograd's last one is the last tap, which at stride 2 has only the even steps."""
        if self.tile == 1:
            return [self.inputs * self.kernel]
        return [self.inputs * self.stride] * (self.taps + self.tile - 2) + [self.inputs]

    @property
    def scales(self) -> int:
        """Where each channel's scale begins."""
        return self.offset + self.outputs

    @property
    def weight_sums(self) -> int:
        """Where the sum of each channel's weights begins."""
        return self.offset + 2 * self.outputs

    def matrix(self, index: int) -> int:
        """Return where a matrix begins."""
        vectors = 3 if self.is_quantised else 1
        return self.offset + self.outputs * (vectors + sum(self.rows[:index]) // self.arithmetic.group)

    @property
    def end(self) -> int:
        """Where the next layer begins."""
        return self.matrix(len(self.rows))


class Stage(NamedTuple):
    """One residual block of the encoder."""

    first: Layer
    second: Layer
    shortcut: Layer


@dataclass(frozen=True)
class Network:
    """The encoder and the pulse head, whose place stays empty in a model that has none."""

    stages: tuple[Stage, ...]
    project: Layer
    context: tuple[Layer, ...]
    frames: Layer
    heart_rate: Layer

    @property
    def encoder_layers(self) -> list[Layer]:
        """In the order of their weights."""
        return [layer for stage in self.stages for layer in stage]

    @property
    def pulse_layers(self) -> list[Layer]:
        """In the order of their weights."""
        return [self.project, *self.context, self.frames, self.heart_rate]

    @property
    def linear(self) -> int:
        """Where the heads' weights begin: `FEATURES` for each output. They end the array."""
        return self.heart_rate.end


@cache
def network(arithmetic: Arithmetic, tiles: Tiles) -> Network:
    """Lay the layers out for one kind of kernel."""
    layers: list[Layer] = []

    def add(name: str, inputs: int, outputs: int, **options: Any) -> Layer:
        offset = layers[-1].end if layers else FIRST_LAYER
        if inputs == 1:  # the wave itself stays in fp32, and is too narrow for Winograd's method to pay
            options["tile"] = 1
            layers.append(Layer(name, inputs, outputs, FLOATS, offset, **options))
        else:
            layers.append(Layer(name, inputs, outputs, arithmetic, offset, **options))
        return layers[-1]

    stages = []
    kernel, stride = ARCHITECTURE.kernel, ARCHITECTURE.stride
    for i, (inputs, width) in enumerate(pairwise((1, *ARCHITECTURE.widths))):
        main, side = f"encoder.stages.{i}.main", f"encoder.stages.{i}.shortcut"
        first = add(f"{main}.0", inputs, width, norm=f"{main}.1", kernel=kernel, stride=stride, tile=tiles[i])
        second = add(f"{main}.3", width, width, norm=f"{main}.4", kernel=kernel, tile=tiles[i])
        shortcut = add(f"{side}.0", inputs, width, norm=f"{side}.1", stride=stride)
        stages.append(Stage(first, second, shortcut))

    last, width = ARCHITECTURE.widths[-1], PULSE.width
    project = add("pulse.project", last, width)
    context = tuple(
        add(f"pulse.context.{i}", width, width, kernel=PULSE.kernel, dilation=dilation)
        for i, dilation in enumerate(PULSE.dilations)
    )
    frames = add("pulse.frames", width, FRAMES_PER_STEP * len(BEAT_OUTPUTS))
    heart_rate = add("pulse.heart_rate", last + CONTEXT, HEART_RATE_BINS)
    return Network(tuple(stages), project, context, frames, heart_rate)


def aligned(size: int) -> NDArray[np.float32]:
    """Return zeros that begin on a cache line, as the kernel's weights and tables must."""
    spare = np.zeros(size + PANEL, np.float32)
    skipped = -spare.ctypes.data // spare.itemsize % PANEL
    return spare[skipped : skipped + size]


def panels(matrix: NDArray, group: int = 1) -> NDArray:
    """Flatten a matrix (rows, columns) in the order in which a product reads it."""
    rows, columns = matrix.shape
    return matrix.reshape(rows // group, group, columns // PANEL, PANEL).transpose(2, 0, 3, 1).ravel()


@cache
def embedding_columns(pooling: Pooling) -> NDArray[np.intp]:
    """Return where a pooling's values lie among the kernel's features."""
    widths = ARCHITECTURE.widths
    starts = len(STATISTICS) * np.cumsum([0, *widths])
    return np.concatenate(
        [
            starts[stage] + STATISTICS.index(name) * widths[stage] + np.arange(widths[stage])
            for stage in pooling.stages(ARCHITECTURE)
            for name in pooling.statistics
        ]
    )


def feature_columns(config: Config) -> NDArray[np.intp]:
    """Return where the values that a model's heads read lie among the kernel's features."""
    embedding = embedding_columns(config.pooling)
    return np.concatenate([embedding, np.arange(POOLED, FEATURES)]) if config.pulse else embedding
