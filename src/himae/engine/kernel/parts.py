"""What the kernel's parts share: its variables, its storage and its matrix product."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

import halide as hl

from himae.engine.layout import PANEL
from himae.engine.targets import InstructionSet

STACK = hl.MemoryType.Register  # Halide moves a large `Stack` array to the heap, but leaves this kind alone
RUN = 32  # rows that a product sums apart: long tiles amplify the rounding error of one long sum

c, t, p, n = (hl.Var(name) for name in ("channel", "time", "point", "window"))
co, ci, to, group = (hl.Var(name) for name in ("co", "ci", "to", "group"))


class Builder:
    """Collects the stages that are computed once for each window `n`.

    A stage takes over the stack space of a finished one that is at least as large, so the large ones are
    rounded up to like sizes.
    """

    def __init__(self, isa: InstructionSet) -> None:
        self.isa, self.lanes, self.stages = isa, isa.lanes, list[hl.Func]()
        self.weights, self.tables = (hl.ImageParam(hl.Float(32), 1, name) for name in ("weights", "tables"))
        for constants in self.weights, self.tables:
            constants.set_host_alignment(4 * PANEL).dim(0).set_min(0)

    def stage(self, name: str) -> hl.Func:
        self.stages.append(hl.Func(name))
        return self.stages[-1]

    def lasting(self, name: str) -> hl.Func:
        """A small stage that is read much later. It must not take over a large one's space."""
        return self.stage(name).hoist_storage_root()

    def once(self, value: hl.Expr) -> hl.Expr:
        """One number for each window."""
        stage = self.stage("once")
        stage[n] = value
        return stage[n]

    def place_under(self, output: hl.Func) -> None:
        for stage in self.stages:
            stage.compute_at(output, n).store_in(STACK)

    def product(
        self,
        x: Callable[[hl.Expr], hl.Expr],
        constants: hl.ImageParam,
        start: int,
        rows: int | hl.Expr,
        width: int,
    ) -> hl.Func:
        """At each step `t`, `x` (a function of the row) times matrix `p` of those that begin at `start`."""
        run, count = (RUN, rows // RUN) if isinstance(rows, int) and rows % RUN == 0 else (rows, 1)
        step, runs = hl.RDom([(0, run)]).x, hl.RDom([(0, count)]).x
        row, partial, total = group * run + step, hl.Func("partial"), hl.Func("total")
        panel = (p * (width // PANEL) + c // PANEL) * rows + row
        partial[c, p, t, group, n] = hl.f32(0)
        partial[c, p, t, group, n] += x(row) * constants[start + panel * PANEL + c % PANEL]
        total[c, p, t, n] = hl.f32(0)
        total[c, p, t, n] += partial[c, p, t, runs, n]

        # Blocks of `vectors` x `steps` sums stay in registers, while the matrices are read straight through.
        stored = total.in_().bound(c, 0, width).align_storage(c, 1 << (width - 1).bit_length())
        stored.align_storage(t, 4)
        stored.split(c, co, c, math.gcd(self.lanes * self.isa.vectors, width))
        stored.split(t, to, t, self.isa.steps, hl.TailStrategy.ShiftInwards).reorder(c, t, to, co, p)
        total.compute_at(stored, to).update().reorder(c, t, runs)
        partial.compute_at(total, runs).update().reorder(c, t, step)
        for block in stored, total, total.update(), partial, partial.update():
            block.split(c, c, ci, self.lanes).vectorize(ci).unroll(c).unroll(t)
        if isinstance(run, int):
            partial.update().unroll(step, self.isa.unroll)
        self.stages.append(stored)
        return total


def dot(factors: Sequence[float], terms: Sequence[hl.Expr]) -> hl.Expr:
    """Terms with a factor of 1 come first, so that each of the others is one fused multiply-add."""
    pairs = sorted(zip(factors, terms, strict=True), key=lambda pair: pair[0] != 1)
    return reduce(add, (term * hl.f32(float(factor)) for factor, term in pairs if factor), hl.f32(0))
