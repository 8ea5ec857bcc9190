"""What the kernel's parts share: its variables, its storage and its matrix product."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import halide as hl
import numpy as np

from himae.engine.kernel.arm32 import add_dot_product
from himae.engine.layout import PANEL
from himae.engine.targets import FLOATS, NEON32_DOT, Arithmetic, Kernel

RUN = 32  # rows that an fp32 product sums apart: long tiles amplify the rounding error of one long sum
TYPES: dict[type, hl.Type] = {
    np.float32: hl.Float(32),
    np.int16: hl.Int(16),
    np.int8: hl.Int(8),
    np.uint8: hl.UInt(8),
}

c = hl.Var("channel")
t = hl.Var("time")
p = hl.Var("point")
lane = hl.Var("lane")
vector = hl.Var("vector")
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

    def at(self, lanes: int, tap: hl.Expr, group: hl.Expr, member: int | hl.Expr = 0) -> hl.Expr:
        """Return the weight in a `lane` of a `vector` of columns, for one member of a group of rows."""
        size = self.arithmetic.group
        first = vector * lanes
        panel = p * (self.outputs // PANEL) + first // PANEL
        row = (panel * self.taps + tap) * (self.inputs // size) + group
        return self.constants[(self.start + row * PANEL + first % PANEL + lane) * size + member]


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
        widest = self.lanes * self.kernel.vectors
        channels = math.gcd(widest, outputs)
        return channels, self.kernel.steps * widest // channels

    def product(self, operand: Operand, matrix: Matrix, steps: int) -> hl.Func:
        """Return the sums [c, p, t] of `operand` times `matrix`, for `steps` steps or more.

        They are computed once, unless the caller places them elsewhere.
        """
        if matrix.arithmetic == FLOATS:
            total = self._float_sums(operand, matrix)
        elif self.kernel.isa == NEON32_DOT:
            total = self._word_products(operand, matrix)
        elif matrix.arithmetic.has_dot_product:
            total = self._dot_products(operand, matrix)
        else:
            total = self._widening_sums(operand, matrix)

        stored = large_stage("product")
        if matrix.arithmetic.has_dot_product:
            stored[c, p, t] = total[c % self.lanes, c // self.lanes, p, t]
        else:
            stored[c, p, t] = sum(total[half, c % self.lanes, c // self.lanes, p, t] for half in range(2))
        channels, block_steps = self.block(matrix.outputs)
        stored.split(c, channel_block, c, channels, hl.TailStrategy.RoundUp)
        stored.split(t, time_block, t, min(block_steps, steps), hl.TailStrategy.RoundUp)
        stored.reorder(c, t, time_block, channel_block, p).align_bounds(c, channels)
        stored.split(c, c, lane, self.lanes).vectorize(lane).unroll(c).unroll(t)
        total.compute_at(stored, time_block)
        _in_registers(total)
        return stored

    def _float_sums(self, operand: Operand, matrix: Matrix) -> hl.Func:
        """Sum the rows in runs, and then the runs."""
        is_fixed = isinstance(matrix.inputs, int)
        is_divisible = is_fixed and matrix.inputs % RUN == 0
        length, count = (RUN, matrix.inputs // RUN) if is_divisible else (matrix.inputs, 1)
        member, runs = hl.RDom([(0, length)]).x, hl.RDom([(0, count), (0, matrix.taps)])
        run, tap = hl.Var("run"), hl.Var("tap")
        row = run * length + member
        partial, total = hl.Func("partial"), hl.Func("total")
        partial[lane, vector, p, t, run, tap] = hl.f32(0)
        partial[lane, vector, p, t, run, tap] += operand(row, tap) * matrix.at(self.lanes, tap, row)
        total[lane, vector, p, t] = hl.f32(0)
        total[lane, vector, p, t] += partial[lane, vector, p, t, runs.x, runs.y]

        total.bound(lane, 0, self.lanes).update().reorder(lane, vector, t, runs.x, runs.y)
        partial.compute_at(total, runs.x).update().reorder(lane, vector, t, member)
        _in_registers(partial)
        if is_fixed:
            partial.update().unroll(member, self.kernel.unroll)
        return total

    def _dot_products(self, operand: Operand, matrix: Matrix) -> hl.Func:
        """Sum each group of rows in one instruction."""
        size, unroll = matrix.arithmetic.group, self.kernel.unroll
        r = hl.RDom([(0, size), (0, unroll), (0, matrix.inputs // (size * unroll)), (0, matrix.taps)])
        member, group, turn, tap = r.x, r.z * unroll + r.y, r.z, r.w
        loaded, total, any_tap = hl.Func("loaded"), hl.Func("total"), hl.Var("tap")
        loaded[c, any_tap, p, t] = operand(c, any_tap)
        weight = matrix.at(self.lanes, tap, group, member)
        total[lane, vector, p, t] = 0
        total[lane, vector, p, t] += hl.i32(loaded[group * size + member, tap, p, t]) * weight

        total.bound(lane, 0, self.lanes).update().reorder(member, lane, vector, t, r.y, turn, tap)
        total.update().atomic().vectorize(member).unroll(r.y)
        if self.kernel.by_lane:
            _load_each_turn(loaded, total, turn)
        return total

    def _word_products(self, operand: Operand, matrix: Matrix) -> hl.Func:
        """Do the same on 32-bit ARM, with each group of rows as one word."""
        size, unroll = matrix.arithmetic.group, self.kernel.unroll
        words = replace(matrix, constants=self.floats, inputs=matrix.inputs // size, arithmetic=FLOATS)
        r = hl.RDom([(0, unroll), (0, words.inputs // unroll), (0, matrix.taps)])
        group, turn, tap = r.y * unroll + r.x, r.y, r.z
        loaded, total, any_tap = hl.Func("loaded"), hl.Func("total"), hl.Var("tap")
        loaded[c, any_tap, p, t] = hl.concat_bits(
            [operand(size * c + member, any_tap) for member in range(size)]
        )
        weight = hl.reinterpret(hl.Int(32), words.at(self.lanes, tap, group))
        total[lane, vector, p, t] = 0
        total[lane, vector, p, t] = add_dot_product(
            total[lane, vector, p, t], weight, loaded[group, tap, p, t]
        )

        total.bound(lane, 0, self.lanes).update().reorder(lane, vector, t, r.x, turn, tap).unroll(r.x)
        _load_each_turn(loaded, total, turn)
        return total

    def _widening_sums(self, operand: Operand, matrix: Matrix) -> hl.Func:
        """Add two groups' products in 16 bits, then neighbours in 32. So each column has two sums."""
        size, half = matrix.arithmetic.group, hl.Var("half")
        r = hl.RDom([(0, 2), (0, matrix.inputs // (2 * size)), (0, matrix.taps)])
        member, turn, tap = 2 * half + r.x, r.y, r.z
        loaded, total, any_tap = hl.Func("loaded"), hl.Func("total"), hl.Var("tap")
        loaded[c, any_tap, p, t] = operand(c, any_tap)
        first, second = (
            hl.i16(loaded[group * size + member, tap, p, t]) * matrix.at(self.lanes, tap, group, member)
            for group in (2 * turn, 2 * turn + 1)
        )
        total[half, lane, vector, p, t] = 0
        total[half, lane, vector, p, t] += hl.i32(first + second)

        total.bound(half, 0, 2).bound(lane, 0, self.lanes).vectorize(half)
        total.update().reorder(r.x, half, lane, vector, t, turn, tap).atomic().vectorize(r.x).vectorize(half)
        if self.kernel.by_lane:
            _load_each_turn(loaded, total, turn)
        return total


def _load_each_turn(loaded: hl.Func, sums: hl.Func, turn: hl.RVar) -> None:
    loaded.compute_at(sums, turn).store_in(hl.MemoryType.Register).vectorize(c).unroll(t)


def _in_registers(sums: hl.Func) -> None:
    for stage in sums, sums.update():
        stage.vectorize(lane).unroll(vector).unroll(t)
