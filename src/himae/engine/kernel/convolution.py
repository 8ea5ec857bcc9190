"""Feature maps and the convolutions between them. Channels are innermost, so vectors run over channels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import halide as hl
import numpy as np

from himae.engine.kernel.builder import (
    TYPES,
    Builder,
    Matrix,
    c,
    channel_block,
    lane,
    large_stage,
    once,
    p,
    small_stage,
    t,
)
from himae.engine.kernel.maths import nearest_integer, weighted_sum
from himae.engine.layout import PANEL, Layer
from himae.engine.targets import FLOATS

LEVELS = 255  # steps between the least and the greatest byte
OVERHANG = 16  # a tile may end at the next multiple of this many steps


@dataclass(frozen=True)
class FeatureMap:
    """Values [c, t]. If they are quantised, each stands for (value - `zero`) * `scale`."""

    values: hl.Func
    width: int
    length: int
    scale: hl.Expr | None = None
    zero: hl.Expr | None = None


@dataclass(frozen=True)
class Convolved:
    """A convolution's value at [c, t], before it is stored."""

    value: hl.Expr
    products: tuple[hl.Func, ...] = ()
    """Direct products, which can be computed block by block as `value` is stored."""
    tile: int = 1

    def __add__(self, other: "Convolved") -> "Convolved":
        return Convolved(self.value + other.value, self.products + other.products, max(self.tile, other.tile))


def convolve(builder: Builder, layer: Layer, x: FeatureMap) -> Convolved:
    """Apply a layer to a feature map that `as_input` has prepared."""
    first = layer.stride * t - layer.padding
    steps = -(-x.length // layer.stride)
    if layer.inputs == 1:
        weights = [builder.floats[layer.matrix(0) + tap * PANEL + c] for tap in range(layer.kernel)]
        terms = (x.values[0, first + tap] * weight for tap, weight in enumerate(weights))
        return Convolved(sum(terms, builder.floats[layer.offset + c]))
    if layer.tile > 1:
        return Convolved(_finish(builder, layer, x, _winograd(builder, layer, x, steps)), tile=layer.tile)
    matrix = Matrix(
        builder.matrices, layer.matrix(0), layer.inputs, layer.outputs, layer.kernel, layer.arithmetic
    )
    product = builder.product(
        lambda channel, tap: x.values[channel, first + layer.dilation * tap], matrix, steps
    )
    return Convolved(_finish(builder, layer, x, hl.f32(product[c, 0, t])), (product,))


def store(
    builder: Builder,
    convolved: Convolved,
    width: int,
    length: int,
    activation: Callable[[hl.Expr, hl.Expr], hl.Expr] = lambda value, step: value,
) -> FeatureMap:
    """Store a convolution's result, after an `activation` of its value at a step."""
    channels, steps = builder.block(width)
    tile = convolved.tile if convolved.tile > 1 else min(steps, length)
    r = hl.RDom([(0, tile), (0, -(-length // tile))])
    step = r.y * tile + r.x
    plain, y = hl.Func("plain"), large_stage("map")
    plain[c, t] = convolved.value
    y[c, t] = hl.undef(hl.Float(32))
    y.bound(c, 0, width)
    if convolved.tile == 1:
        y[c, step] = activation(plain[c, step], step)
        y.update().split(c, channel_block, c, channels).reorder(c, r.x, r.y, channel_block).vectorize(c)
        for product in convolved.products:
            product.compute_at(y, r.y).store_in(hl.MemoryType.Stack)
        return FeatureMap(y, width, length)

    # Winograd's output transform takes all the registers, so the activation gets a pass of its own.
    every = hl.RDom([(0, length)]).x
    y[c, step] = plain[c, step]
    y[c, every] = activation(y[c, every], every)
    y.update(0).split(c, c, lane, builder.lanes).reorder(lane, r.x, c, r.y).vectorize(lane).unroll(r.x)
    y.update(1).split(c, c, lane, min(width, 4 * builder.lanes)).reorder(lane, c, every).vectorize(lane)
    return FeatureMap(y, width, length)


def as_input(
    builder: Builder, x: FeatureMap, padding: int, lowest: float, highest: hl.Expr | None = None
) -> FeatureMap:
    """Give a feature map the type that the kernel multiplies, and `padding` zeros on either side.

    In int8 its range, from `lowest` to `highest` (by default its own maximum), is spread over all bytes.
    """
    if builder.kernel.arithmetic != FLOATS:
        x = _quantise(builder, x, lowest, _maximum(builder, x) if highest is None else highest)
    if padding:
        zero = hl.cast(x.values.type(), 0 if x.zero is None else x.zero)
        for start, count in (-padding, padding), (x.length, -x.length % OVERHANG + padding):
            x.values[c, hl.RDom([(start, count)]).x] = zero
            x.values.update(x.values.num_update_definitions() - 1).vectorize(c, PANEL)
    return x


def _quantise(builder: Builder, x: FeatureMap, lowest: float, highest: hl.Expr) -> FeatureMap:
    """Zero must be a whole level, which can cost one level of the range."""
    number = builder.kernel.arithmetic.activations
    least_level = 0 if number is np.uint8 else -128
    scale = once((hl.max(highest, 0) - hl.f32(lowest)) / (LEVELS - 1))
    inverse = once(1 / scale)
    zero = once(hl.i32(hl.f32(-lowest) * inverse + 0.5) + least_level)
    every = hl.RDom([(0, x.length)]).x
    levels = large_stage("levels")
    levels[c, t] = hl.undef(TYPES[number])
    levels[c, every] = hl.cast(TYPES[number], nearest_integer(x.values[c, every] * inverse, zero))
    levels.bound(c, 0, x.width).update().reorder(c, every).vectorize(c, PANEL)
    return replace(x, values=levels, scale=scale, zero=zero)


def _maximum(builder: Builder, x: FeatureMap) -> hl.Expr:
    lanes = min(x.width, 4 * builder.lanes)
    r = hl.RDom([(0, x.width // lanes), (0, x.length)])
    maxima = small_stage("maxima")
    maxima[c] = hl.f32(0)
    maxima[c] = hl.max(maxima[c], x.values[r.x * lanes + c, r.y])
    maxima.vectorize(c).update().vectorize(c)
    return greatest(lambda channel: maxima[channel], lanes)


def greatest(value: Callable[[hl.Expr], hl.Expr], width: int) -> hl.Expr:
    """Return the greatest of a value for each channel, or 0 if that is greater."""
    channel = hl.RDom([(0, width)]).x
    result = small_stage("greatest")
    result[()] = hl.f32(0)
    result[()] = hl.max(result[()], value(channel))
    result.update().atomic().vectorize(channel, PANEL)
    return result[()]


def _finish(builder: Builder, layer: Layer, x: FeatureMap, sums: hl.Expr) -> hl.Expr:
    """Add the bias, after undoing any quantisation."""
    bias = builder.floats[layer.offset + c]
    if not layer.is_quantised:
        return bias + sums
    factor = builder.floats[layer.scales + c] * x.scale
    line = small_stage("line")
    line[c] = (factor, bias - factor * hl.f32(x.zero) * builder.floats[layer.weight_sums + c])
    line.vectorize(c, builder.lanes)
    return sums * line[c][0] + line[c][1]


def _winograd(builder: Builder, layer: Layer, x: FeatureMap, steps: int) -> hl.Expr:
    """Return the convolution's sums by Winograd's method.

    A point and its negative share their work in both transforms, where even and odd terms are summed apart.
    """
    spread = _transform_input(builder, layer, x)

    def from_point(first: int, row: hl.Expr, tap: hl.Expr) -> hl.Expr:
        return spread[row, first + p, t]

    sums: list[hl.Expr] = []
    for rows in dict.fromkeys(layer.rows):  # one product for all the points whose matrices are alike
        done = len(sums)
        matrix = Matrix(
            builder.matrices, layer.matrix(done), rows, layer.outputs, arithmetic=layer.arithmetic
        )
        product = builder.product(partial(from_point, done), matrix, -(-steps // layer.tile))
        sums += [hl.f32(product[c, point, t // layer.tile]) for point in range(layer.rows.count(rows))]

    pairs = range(1, len(sums) - 1, 2)
    outputs = []
    for step, factors in enumerate(layer.transforms.output):
        paired = [sums[i] - sums[i + 1] if step % 2 else sums[i] + sums[i + 1] for i in pairs]
        outputs.append(weighted_sum(factors[[0, *pairs, -1]], [sums[0], *paired, sums[-1]]))
    return hl.mux(t % layer.tile, outputs)


def _transform_input(builder: Builder, layer: Layer, x: FeatureMap) -> hl.Func:
    """Return each tile `t` at each point `p`. At stride 2, the odd steps follow the even ones as channels."""
    matrix = layer.transforms.input
    first = layer.stride * layer.tile * t + c // layer.inputs - layer.padding
    tile = [x.values[c % layer.inputs, first + layer.stride * i] for i in range(len(matrix))]
    points = [weighted_sum(matrix[0], tile)]
    for factors in matrix[1:-1:2]:
        even, odd = weighted_sum(factors[::2], tile[::2]), weighted_sum(factors[1::2], tile[1::2])
        points += [even + odd, even - odd]
    points.append(weighted_sum(matrix[-1], tile))

    lanes = min(builder.lanes * layer.arithmetic.group, layer.inputs)
    spread = large_stage("spread")
    spread[c, p, t] = hl.mux(p, points)
    spread.bound(c, 0, layer.rows[0]).bound(p, 0, len(points))
    return spread.split(c, c, lane, lanes).reorder(lane, p, c, t).vectorize(lane).unroll(p)
