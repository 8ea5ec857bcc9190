"""The kernel, in Halide: conditioned windows to the mean, standard deviation and maximum of every stage.

Channels are innermost, so every operation is a vector over channels. It allocates on the stack alone and
calls no library, so it needs no runtime.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import halide as hl
import numpy as np

from himae.config import STATISTICS, VARIANCE_FLOOR
from himae.engine.layout import LENGTH, PANEL, WIDTH, Layer, stages
from himae.engine.targets import InstructionSet
from himae.signal.winograd import TILE, transforms

GELU_REACH, GELU_DEGREE = 5.0, 6
STACK = hl.MemoryType.Register  # Halide moves a large `Stack` array to the heap, but leaves this kind alone

c, t, p, n = (hl.Var(name) for name in ("channel", "time", "point", "window"))
co, ci, to, ti = (hl.Var(name) for name in ("co", "ci", "to", "ti"))


class Pipeline(NamedTuple):
    symbol: str
    output: hl.Func
    arguments: list


class Kernel:
    """The parts of a pipeline over windows `n`. `finish` places all that was made under its output."""

    def __init__(self, isa: InstructionSet) -> None:
        self.isa, self.stored = isa, list[hl.Func]()
        self.weights = hl.ImageParam(hl.Float(32), 1, "weights")
        self.weights.set_host_alignment(4 * PANEL).dim(0).set_min(0)

    def finish(self, result: hl.Expr, width: int) -> hl.Func:
        output = hl.Func("output")
        output[c, n] = result
        output.bound(c, 0, width).output_buffer().dim(1).set_min(0).set_stride(width)
        for stage in self.stored:
            stage.compute_at(output, n).store_in(STACK)
        return output

    def encode(self, windows: hl.Func | hl.ImageParam) -> hl.Func:
        x, length, pooled, filled = hl.Func("samples"), LENGTH, [], 0
        x[c, t, n] = windows[t, n]
        for first, second, shortcut in stages():
            half, width = -(-length // 2), first.outputs
            hidden = self.activated(width, half, [(first, x, length)])
            x, length = self.activated(width, half, [(second, hidden, half), (shortcut, x, length)]), half
            for statistic in self.pool(x, width, length):
                pooled.append((filled, width, statistic))
                filled += width

        joined = self.per_window(hl.Func("joined"))
        joined[c, n] = hl.undef(hl.Float(32))
        for i, (start, width, statistic) in enumerate(pooled):
            channel = hl.RDom([(0, width)]).x
            joined[start + channel, n] = statistic[channel, n]
            joined.update(i).vectorize(channel, self.isa.lanes)
        return joined

    def activated(self, width: int, length: int, terms: Sequence[tuple[Layer, hl.Func, int]]) -> hl.Func:
        """GELU of a sum of convolutions, each given as its layer, its input and that input's length."""
        y, block = self.per_window(hl.Func("activated")), min(self.isa.lanes * self.isa.vectors, width)
        convolved = [
            (self.direct if layer.direct else self.winograd)(
                layer, _padded(x, given), hl.LoopLevel(y, co), block
            )
            for layer, x, given in terms
        ]
        bias = reduce(add, (self.weights[layer.offset + c] for layer, *_ in terms))
        y[c, t, n] = _gelu(reduce(add, convolved) + bias)
        y.bound(c, 0, width).bound(t, 0, -(-length // TILE) * TILE)
        y.split(c, co, c, block).split(c, c, ci, self.isa.lanes).split(t, to, ti, TILE)
        return y.reorder(ci, ti, c, to, co).vectorize(ci).unroll(ti)

    def direct(self, layer: Layer, x: hl.Func, level: hl.LoopLevel, block: int) -> hl.Expr:
        gathered = self.per_window(hl.Func("gathered"))
        gathered[c, t, p, n] = x[
            c % layer.inputs, layer.stride * t + c // layer.inputs - layer.kernel // 2, n
        ]
        gathered.bound(c, 0, layer.rows).vectorize(c, min(layer.inputs, self.isa.lanes))
        if layer.inputs == 1:
            gathered.unroll(c)
        return self.product(layer, gathered, level, block)[c, t, 0, n]

    def winograd(self, layer: Layer, x: hl.Func, level: hl.LoopLevel, block: int) -> hl.Expr:
        matrices, spread = transforms(layer.taps), self.per_window(hl.Func("spread"))
        channel, first = c % layer.inputs, layer.stride * TILE * t + c // layer.inputs - layer.kernel // 2
        tile = [x[channel, first + layer.stride * i, n] for i in range(layer.points)]
        # Summing even and odd terms apart lets the rows of a point and of its negative share their work.
        rows = []
        for row in matrices.input:
            sign = np.sign(row[-3]) or 1
            even, odd = _dot(row[::2], tile[::2]), _dot(sign * row[1::2], tile[1::2])
            rows.append(even + odd if sign > 0 else even - odd)
        spread[c, t, p, n] = hl.mux(p, rows)
        spread.bound(c, 0, layer.rows).bound(p, 0, layer.points)
        spread.split(c, c, ci, self.isa.lanes).reorder(ci, p, c, t).vectorize(ci).unroll(p)

        product = self.product(layer, spread, level, block)
        at = [product[c, t // TILE, i, n] for i in range(layer.points)]
        pairs = range(1, layer.points - 1, 2)
        outputs = []
        for step, row in enumerate(matrices.output):
            terms = [at[0], *(at[i] - at[i + 1] if step % 2 else at[i] + at[i + 1] for i in pairs), at[-1]]
            outputs.append(_dot(row[[0, *pairs, -1]], terms))
        return hl.mux(t % TILE, outputs)

    def product(self, layer: Layer, x: hl.Func, level: hl.LoopLevel, block: int) -> hl.Func:
        """For each point, the matrix product of `x` and the layer's weights."""
        row, total = hl.RDom([(0, layer.rows)]).x, hl.Func("total")
        panel = (c // PANEL * layer.points + p) * layer.rows + row
        total[c, t, p, n] = hl.f32(0)
        total[c, t, p, n] += (
            x[row, t, p, n] * self.weights[layer.offset + layer.outputs + panel * PANEL + c % PANEL]
        )

        lanes, stored = self.isa.lanes, total.in_()
        stored.compute_at(level).store_in(STACK).bound_extent(c, block)
        stored.split(c, c, ci, lanes).split(t, to, ti, self.isa.steps, hl.TailStrategy.ShiftInwards)
        stored.reorder(ci, c, ti, to, p).vectorize(ci).unroll(c).unroll(ti)
        total.compute_at(stored, to).split(c, c, ci, lanes).vectorize(ci).unroll(c).unroll(t)
        total.update().split(c, c, ci, lanes).reorder(ci, c, t, row).vectorize(ci).unroll(c).unroll(t)
        total.update().unroll(row, layer.rows if layer.rows % 4 else 4)
        return total

    def pool(self, x: hl.Func, width: int, length: int) -> list[hl.Func]:
        step = hl.RDom([(0, length)]).x
        total, squares, highest = (self.per_window(hl.Func(name)) for name in ("sum", "squares", "highest"))
        total[c, n], squares[c, n], highest[c, n] = hl.f32(0), hl.f32(0), x[c, 0, n]
        mean, std = hl.Func("mean"), hl.Func("std")
        total[c, n] += x[c, step, n]
        mean[c, n] = total[c, n] / length
        squares[c, n] += (x[c, step, n] - mean[c, n]) * (x[c, step, n] - mean[c, n])
        std[c, n] = hl.sqrt(squares[c, n] / length + hl.f32(VARIANCE_FLOOR))
        highest[c, n] = hl.max(highest[c, n], x[c, step, n])
        for reduction in total, squares, highest:
            reduction.bound(c, 0, width).vectorize(c, self.isa.lanes)
            reduction.update().split(c, c, ci, min(width, 4 * self.isa.lanes)).reorder(ci, step, c).vectorize(
                ci
            )
        return [{"mean": mean, "std": std, "max": highest}[name] for name in STATISTICS]

    def per_window(self, stage: hl.Func) -> hl.Func:
        self.stored.append(stage)
        return stage


def embedding_pipeline(isa: InstructionSet) -> Pipeline:
    kernel, windows = Kernel(isa), hl.ImageParam(hl.Float(32), 2, "windows")
    windows.dim(1).set_min(0).set_stride(LENGTH)
    output = kernel.finish(kernel.encode(windows)[c, n], WIDTH)
    return Pipeline("himae_embed", output.vectorize(c, isa.lanes), [windows, kernel.weights])


def _padded(x: hl.Func, length: int) -> hl.Func:
    padded = hl.Func("padded")
    padded[c, t, n] = hl.select((t >= 0) & (t < length), x[c, hl.clamp(t, 0, length - 1), n], 0)
    return padded


def _dot(factors: Sequence[float], terms: Sequence[hl.Expr]) -> hl.Expr:
    return reduce(
        add,
        (term * hl.f32(float(factor)) for factor, term in zip(factors, terms, strict=True) if factor),
        hl.f32(0),
    )


def _gelu(x: hl.Expr) -> hl.Expr:
    """max(x, 0) - a P(a)^8 at a = |x|, where P^8 is fitted to the normal distribution's tail."""
    grid = np.linspace(0, GELU_REACH, 500)
    root = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in grid]) ** (1 / 8)
    a = hl.min(hl.abs(x), hl.f32(GELU_REACH))
    tail = reduce(
        lambda partial, k: partial * a + k,
        map(hl.f32, np.polyfit(grid, root, GELU_DEGREE, w=(grid + 0.1) * root**7 + 1e-4).tolist()),
    )
    for _ in range(3):
        tail *= tail
    return hl.max(x, 0) - a * tail
