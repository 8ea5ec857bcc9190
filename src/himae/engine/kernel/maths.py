"""Functions of a number, written out so that they vectorise and call no library."""

import math
from collections.abc import Sequence

import halide as hl

from himae.engine.gelu import FITS, tail
from himae.engine.targets import Precision


def gelu(x: hl.Expr, precision: Precision) -> hl.Expr:
    """Return GELU, as closely as this precision needs."""
    fit = FITS[precision]
    magnitude = hl.min(hl.abs(x), fit.reach)
    return hl.max(x, 0) - magnitude * tail(magnitude, fit)


def exp(x: hl.Expr) -> hl.Expr:
    """Return e to the power x, for x within 64 of zero. Halide's own calls libm on older processors."""
    log_2 = hl.f32(math.log(2))
    doublings = hl.clamp(x, -64, 64) / log_2
    exponent = hl.i32(doublings + 127.5)  # biased, as a float holds it
    rest = (doublings - hl.f32(exponent - 127)) * log_2
    series = hl.f32(1)
    for order in range(6, 0, -1):
        series = 1 + series * rest / order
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
