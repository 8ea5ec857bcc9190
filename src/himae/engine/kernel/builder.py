"""What the kernel's parts share: its variables, its storage and its matrix product."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import halide as hl
import numpy as np

from himae.engine.layout import PANEL
from himae.engine.targets import FLOATS, Arithmetic, Kernel

RUN = 32  # rows that an fp32 product sums apart: long tiles amplify the rounding error of one long sum
TYPES = {np.float32: hl.Float(32), np.int16: hl.Int(16), np.int8: hl.Int(8), np.uint8: hl.UInt(8)}

c = hl.Var("channel")
t = hl.Var("time")
p = hl.Var("point")
lane = hl.Var("lane")
channel_block = hl.Var("channel_block")
time_block = hl.Var("time_block")


class Pipeline(NamedTuple):
    """A scheduled output and its arguments, in the order in which c/window.c passes them."""

    output: hl.Func
    arguments: list


@dataclass(frozen=True)
class Matrix:
    """Where a matrix lies in `constants`. Matrix `p` of a product is the p-th of this size from there."""

    constants: hl.ImageParam
    start: int | hl.Expr
    """In words."""
    inputs: int | hl.Expr
    outputs: int
    taps: int = 1
    arithmetic: Arithmetic = FLOATS

    def at(self, tap: hl.Expr, group: hl.Expr, member: int | hl.Expr = 0) -> hl.Expr:
        """Return the weight of column `c` for one member of a group of input channels."""
        size = self.arithmetic.group
        panel = p * (self.outputs // PANEL) + c // PANEL
        row = (panel * self.taps + tap) * (self.inputs // size) + group
        return self.constants[(self.start + row * PANEL + c % PANEL) * size + member]


Operand = Callable[[hl.Expr, hl.Expr], hl.Expr]
"""Gives what a matrix multiplies at step `t`, from an input channel and a tap."""


def constants(name: str, number: type[np.number] = np.float32) -> hl.ImageParam:
    """Return a flat argument that begins on a cache line."""
    argument = hl.ImageParam(TYPES[number], 1, name)
    argument.set_host_alignment(4 * PANEL).dim(0).set_min(0)
    return argument


def small_stage(name: str) -> hl.Func:
    """Return a stage that is computed once and kept on the stack."""
    return hl.Func(name).compute_root()


def large_stage(name: str) -> hl.Func:
    """Return a stage that is computed once and kept in the caller's scratch memory."""
    return hl.Func(name).compute_root().store_in(hl.MemoryType.Heap)


def once(value: hl.Expr) -> hl.Expr:
    """Compute a number once, however many loops read it."""
    stage = small_stage("once")
    stage[()] = value
    return stage[()]


class Builder:
    """Builds stages with the schedule of one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.lanes = kernel.isa.lanes
        self.floats = constants("floats")
        self.matrices = constants("matrices", kernel.arithmetic.weights)
        """The same weights as `floats`, seen as the type that the kernel multiplies."""

    def block(self, outputs: int) -> tuple[int, int]:
        """Return how many channels and steps of a product stay in registers together."""
        per_vector = self.lanes if self.kernel.arithmetic.has_dot_product else self.lanes // 2
        channels = math.gcd(per_vector * self.kernel.vectors, outputs)
        return channels, self.kernel.steps * self.kernel.vectors * per_vector // channels

    def product(self, operand: Operand, matrix: Matrix, steps: int) -> hl.Func:
        """Return the sums [c, p, t] of `operand` times `matrix`, for `steps` steps or more.

        They are computed once, unless the caller places them elsewhere.
        """
        channels, block_steps = self.block(matrix.outputs)
        stored = large_stage("product")
        if matrix.arithmetic == FLOATS:
            stored[c, p, t] = self._float_sums(operand, matrix, stored)
        elif matrix.arithmetic.has_dot_product:
            stored[c, p, t] = self._dot_products(operand, matrix, stored)
        else:
            stored[c, p, t] = self._widening_sums(operand, matrix, stored)
        stored.split(c, channel_block, c, channels, hl.TailStrategy.RoundUp)
        stored.split(t, time_block, t, min(block_steps, steps), hl.TailStrategy.RoundUp)
        stored.reorder(c, t, time_block, channel_block, p)
        self._in_registers(stored)
        return stored

    def _float_sums(self, operand: Operand, matrix: Matrix, consumer: hl.Func) -> hl.Expr:
        """Sum the rows in runs, and then the runs."""
        is_fixed = isinstance(matrix.inputs, int)
        is_divisible = is_fixed and matrix.inputs % RUN == 0
        length, count = (RUN, matrix.inputs // RUN) if is_divisible else (matrix.inputs, 1)
        member, runs = hl.RDom([(0, length)]).x, hl.RDom([(0, count), (0, matrix.taps)])
        run, tap = hl.Var("run"), hl.Var("tap")
        channel = run * length + member
        partial, total = hl.Func("partial"), hl.Func("total")
        partial[c, p, t, run, tap] = hl.f32(0)
        partial[c, p, t, run, tap] += operand(channel, tap) * matrix.at(tap, channel)
        total[c, p, t] = hl.f32(0)
        total[c, p, t] += partial[c, p, t, runs.x, runs.y]

        total.compute_at(consumer, time_block).update().reorder(c, t, runs.x, runs.y)
        partial.compute_at(total, runs.x).update().reorder(c, t, member)
        self._in_registers(total, total.update(), partial, partial.update())
        if is_fixed:
            partial.update().unroll(member, self.kernel.unroll)
        return total[c, p, t]

    def _dot_products(self, operand: Operand, matrix: Matrix, consumer: hl.Func) -> hl.Expr:
        """Sum each group of rows in one instruction."""
        size, unroll = matrix.arithmetic.group, self.kernel.unroll
        r = hl.RDom([(0, size), (0, unroll), (0, matrix.inputs // (size * unroll)), (0, matrix.taps)])
        member, group, turn, tap = r.x, r.z * unroll + r.y, r.z, r.w
        loaded, total, which = hl.Func("loaded"), hl.Func("total"), hl.Var("tap")
        loaded[c, which, p, t] = operand(c, which)
        total[c, p, t] = 0
        total[c, p, t] += hl.i32(loaded[group * size + member, tap, p, t]) * matrix.at(tap, group, member)

        total.compute_at(consumer, time_block)
        total.update().reorder(member, c, t, r.y, turn, tap).atomic().vectorize(member).unroll(r.y)
        self._in_registers(total, total.update())
        if self.kernel.by_lane:
            loaded.compute_at(total, turn).store_in(hl.MemoryType.Register).vectorize(c).unroll(t)
        return total[c, p, t]

    def _widening_sums(self, operand: Operand, matrix: Matrix, consumer: hl.Func) -> hl.Expr:
        """Add two groups' products in 16 bits, then neighbouring lanes in 32. A channel has two sums."""
        size, half = matrix.arithmetic.group, hl.Var("half")
        r = hl.RDom([(0, 2), (0, matrix.inputs // (2 * size)), (0, matrix.taps)])
        member, tap = 2 * half + r.x, r.z
        first, second = (
            hl.i16(operand(group * size + member, tap)) * matrix.at(tap, group, member)
            for group in (2 * r.y, 2 * r.y + 1)
        )
        total = hl.Func("total")
        total[half, c, p, t] = 0
        total[half, c, p, t] += hl.i32(first + second)

        total.compute_at(consumer, time_block).bound(half, 0, 2)
        total.update().reorder(r.x, half, c, t, r.y, tap).atomic().vectorize(r.x)
        for stage in total, total.update():
            stage.vectorize(half).split(c, c, lane, self.lanes // 2).vectorize(lane).unroll(c).unroll(t)
        return total[0, c, p, t] + total[1, c, p, t]

    def _in_registers(self, *stages: hl.Func | hl.Stage) -> None:
        for stage in stages:
            stage.split(c, c, lane, self.lanes).vectorize(lane).unroll(c).unroll(t)
