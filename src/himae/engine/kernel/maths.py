"""Functions of a number, written out so that they vectorise and call no library."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import halide as hl
import numpy as np

from himae.engine.targets import Precision

GELU_LOWEST = -0.1705  # just under the least value of GELU and of its approximations


class TailFit(NamedTuple):
    """The normal distribution's tail up to `reach`, as a polynomial that is squared several times."""

    reach: float
    degree: int
    squarings: int
    evenness: int
    """1 spreads GELU's error evenly. 0 keeps it smallest near zero, where most activations lie."""


TAIL_FITS = {"fp32": TailFit(5.0, 5, 4, evenness=1), "int8": TailFit(3.5, 3, 2, evenness=0)}


def gelu(x: hl.Expr, precision: Precision) -> hl.Expr:
    """Return max(x, 0) - a Q(a) at a = |x|, where Q is the normal distribution's tail."""
    reach, degree, squarings, evenness = TAIL_FITS[precision]
    power = 2**squarings
    grid = np.linspace(0, reach, 500)
    root = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in grid]) ** (1 / power)
    sensitivity = (grid + 0.1) ** evenness * root ** (power - 1) + 1e-6
    magnitude = hl.min(hl.abs(x), hl.f32(reach))
    tail = _polynomial(np.polyfit(grid, root, degree, w=sensitivity).tolist(), magnitude)
    for _ in range(squarings):
        tail *= tail
    return hl.max(x, 0) - magnitude * tail


def exp(x: hl.Expr) -> hl.Expr:
    """Return e to the power x, for x within 64 of zero. Halide's own calls libm on older processors."""
    log_2 = hl.f32(math.log(2))
    doublings = hl.clamp(x, -64, 64) / log_2
    exponent = hl.i32(doublings + 127.5)  # biased, as a float holds it
    rest = (doublings - hl.f32(exponent - 127)) * log_2
    series = _polynomial([1 / math.factorial(order) for order in range(6, -1, -1)], rest)
    return series * hl.reinterpret(hl.Float(32), exponent << 23)


def nearest_integer(x: hl.Expr, offset: hl.Expr) -> hl.Expr:
    """Return round(x) + offset in the low 16 bits, where a float of about 1.5 x 2^23 keeps its units."""
    return hl.reinterpret(hl.Int(32), x + hl.f32(offset + (3 << 22)))


def weighted_sum(factors: Sequence[float], terms: Sequence[hl.Expr]) -> hl.Expr:
    """Return the sum of products. Factors of 1 come first, so each other term is one fused multiply-add."""
    number = (terms[0] + terms[1]).type()
    total = hl.cast(number, 0)
    for factor, term in sorted(zip(factors, terms, strict=True), key=lambda pair: pair[0] != 1):
        if factor:
            total += term * hl.cast(number, hl.f32(float(factor)))
    return total


def _polynomial(coefficients: Sequence[float], x: hl.Expr) -> hl.Expr:
    """Evaluate by Horner's rule, the highest power first."""
    value = hl.f32(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + hl.f32(coefficient)
    return value
