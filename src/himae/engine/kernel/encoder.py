"""Conditioned samples to the mean, standard deviation and maximum of every stage.

Channels are innermost, so every operation is a vector over channels.
"""

import math
from functools import reduce
from operator import add

import halide as hl
import numpy as np

from himae.engine.kernel.parts import Builder, c, ci, co, dot, n, p, t
from himae.engine.layout import LENGTH, PANEL, WIDTHS, Layer, stages
from himae.engine.winograd import transforms
from himae.models.config import STATISTICS, VARIANCE_FLOOR

GELU_REACH, GELU_DEGREE = 5.0, 5
MARGIN = 2  # zeros before a feature map, and after the last tile that reads it


def encode(k: Builder, wave: hl.Func) -> hl.Func:
    x, length, pooled = k.stage("samples"), LENGTH, []
    x[c, t, n] = hl.select((t >= 0) & (t < LENGTH), wave[hl.clamp(t, 0, LENGTH - 1), n], 0)
    for first, second, shortcut in stages(k.isa.tiles):
        length = -(-length // 2)
        hidden = _activated(k, first, length, _convolved(k, first, x))
        x = _activated(k, second, length, _convolved(k, second, hidden) + _convolved(k, shortcut, x))
        pooled.append(_pooled(k, x, second.outputs, length))

    joined, start = k.stage("joined"), 0
    joined[c, n] = hl.undef(hl.Float(32))
    for i, (width, statistics) in enumerate(zip(WIDTHS, pooled, strict=True)):
        r = hl.RDom([(0, width), (0, len(STATISTICS))])
        joined[start + r.y * width + r.x, n] = statistics[r.x, r.y, n]
        joined.update(i).allow_race_conditions().vectorize(r.x, k.lanes)
        start += len(STATISTICS) * width
    return joined


def _activated(k: Builder, layer: Layer, length: int, value: hl.Expr) -> hl.Func:
    """GELU of `value`, between the zeros that pad the next convolution."""
    plain, y = hl.Func("plain"), k.stage("activated")
    plain[c, t, n] = value
    tiles = hl.RDom([(0, layer.tile), (0, -(-length // layer.tile))])
    step, every = tiles.y * layer.tile + tiles.x, hl.RDom([(0, length)]).x
    before = hl.RDom([(-MARGIN, MARGIN)]).x
    after = hl.RDom([(length, -length % 16 + MARGIN)]).x
    y[c, t, n] = hl.undef(hl.Float(32))
    y[c, step, n] = plain[c, step, n]
    y[c, every, n] = _gelu(y[c, every, n])
    y[c, before, n] = hl.f32(0)
    y[c, after, n] = hl.f32(0)
    y.bound(c, 0, layer.outputs)
    y.update(0).split(c, c, ci, k.lanes).reorder(ci, tiles.x, c, tiles.y).vectorize(ci).unroll(tiles.x)
    y.update(1).split(c, c, ci, min(layer.outputs, 4 * k.lanes)).reorder(ci, c, every).vectorize(ci)
    for i in 2, 3:
        y.update(i).vectorize(c, k.lanes)
    return y


def _convolved(k: Builder, layer: Layer, x: hl.Func) -> hl.Expr:
    bias, start, first = k.weights[layer.offset + c], layer.matrix(0), layer.stride * t - layer.kernel // 2
    if layer.inputs == 1:
        assert layer.outputs == PANEL
        taps = (x[0, first + i, n] * k.weights[start + i * PANEL + c] for i in range(layer.kernel))
        return reduce(add, taps, bias)
    if layer.direct:
        product = k.product(lambda row: x[row, first, n], k.weights, start, layer.inputs, layer.outputs)
        return bias + product[c, 0, t, n]
    return bias + _winograd(k, layer, x)


def _winograd(k: Builder, layer: Layer, x: hl.Func) -> hl.Expr:
    """A point and its negative share their work in both transforms: even and odd terms are summed apart."""
    matrices, points, spread = transforms(layer.taps, layer.tile), len(layer.rows), k.stage("spread")
    pairs = range(1, points - 1, 2)
    first = layer.stride * layer.tile * t + c // layer.inputs - layer.kernel // 2
    tile = [x[c % layer.inputs, first + layer.stride * i, n] for i in range(points)]
    rows = [dot(matrices.input[0], tile)]
    for row in matrices.input[pairs]:
        even, odd = dot(row[::2], tile[::2]), dot(row[1::2], tile[1::2])
        rows += [even + odd, even - odd]
    spread[c, p, t, n] = hl.mux(p, [*rows, dot(matrices.input[-1], tile)])
    spread.bound(c, 0, layer.rows[0]).bound(p, 0, points).align_storage(t, 4)
    spread.split(c, c, ci, k.lanes).reorder(ci, p, c, t).vectorize(ci).unroll(p)

    at: list[hl.Expr] = []
    for count in dict.fromkeys(layer.rows):
        done = len(at)
        product = k.product(
            lambda row, done=done: spread[row, done + p, t, n],  # type: ignore[misc]
            k.weights,
            layer.matrix(done),
            count,
            layer.outputs,
        )
        at += [product[c, i, t // layer.tile, n] for i in range(layer.rows.count(count))]
    outputs = []
    for step, row in enumerate(matrices.output):
        terms = [at[0], *(at[i] - at[i + 1] if step % 2 else at[i] + at[i + 1] for i in pairs), at[-1]]
        outputs.append(dot(row[[0, *pairs, -1]], terms))
    return hl.mux(t % layer.tile, outputs)


def _pooled(k: Builder, x: hl.Func, width: int, length: int) -> hl.Func:
    """Each statistic `p`. As one stage, they come before the next feature map, which frees this one."""
    step, pooled = hl.RDom([(0, length)]).x, k.lasting("pooled")
    first, squares = hl.Func("first"), hl.Func("squares")
    first[c, n], squares[c, n] = (hl.f32(0), x[c, 0, n]), hl.f32(0)
    first[c, n] = (first[c, n][0] + x[c, step, n], hl.max(first[c, n][1], x[c, step, n]))
    mean = first[c, n][0] / length
    squares[c, n] += (x[c, step, n] - mean) * (x[c, step, n] - mean)
    values = {
        "mean": mean,
        "std": hl.sqrt(squares[c, n] / length + hl.f32(VARIANCE_FLOOR)),
        "max": first[c, n][1],
    }
    pooled[c, p, n] = hl.mux(p, [values[name] for name in STATISTICS])
    pooled.bound(c, 0, width).bound(p, 0, len(STATISTICS)).split(c, co, c, min(width, 4 * k.lanes))
    pooled.reorder(c, p, co).vectorize(c).unroll(p)
    for reduction in first, squares:
        reduction.compute_at(pooled, co).vectorize(c).update().reorder(c, step).vectorize(c)
    return pooled


def _gelu(x: hl.Expr) -> hl.Expr:
    """max(x, 0) - a P(a)^16 at a = |x|, where P^16 is fitted to the normal distribution's tail."""
    grid = np.linspace(0, GELU_REACH, 500)
    root = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in grid]) ** (1 / 16)
    a = hl.min(hl.abs(x), hl.f32(GELU_REACH))
    tail = reduce(
        lambda partial, k: partial * a + k,
        map(hl.f32, np.polyfit(grid, root, GELU_DEGREE, w=(grid + 0.1) * root**15 + 1e-6).tolist()),
    )
    for _ in range(4):
        tail *= tail
    return hl.max(x, 0) - a * tail
