"""The heads, the gate and the hard rules."""

import math
from functools import reduce

import halide as hl
import numpy as np

from himae.engine.kernel.parts import Builder, c, n, p
from himae.engine.layout import HEAD_FIELDS, LINEAR, OUTPUTS, WIDTH
from himae.signal.windows import CLIPPED_SHARE, FLAT_SECONDS, LARGEST_SAMPLE, Status

LOG_2 = hl.f32(math.log(2))
CHAINS = 4  # sums that do not wait for one another


def score(k: Builder, embedding: hl.Func) -> hl.Func:
    """A class competes with its head's other classes; a binary output, with a logit of 0."""
    partial, logits, scores = (k.stage(name) for name in ("partial", "logits", "scores"))
    group, other = hl.RDom([(0, WIDTH // CHAINS)]).x, hl.RDom([(0, OUTPUTS)]).x
    partial[c, p, n] = hl.f32(0)
    partial[c, p, n] += (
        embedding[group * CHAINS + p, n] * k.weights[LINEAR + (group * CHAINS + p) * OUTPUTS + c]
    )
    partial.bound(c, 0, OUTPUTS).update().reorder(c, p, group).vectorize(c).unroll(p)
    logits[c, n] = sum((partial[c, i, n] for i in range(CHAINS)), _field(k, "bias", c))

    def odds(logit: hl.Expr) -> hl.Expr:
        return _exp(logit - logits[c, n])

    rivals = hl.sum(hl.select(_field(k, "head", other) == _field(k, "head", c), odds(logits[other, n]), 0))
    probability = 1 / (rivals + _field(k, "binary", c) * odds(hl.f32(0)))
    scores[c, n] = hl.select(_field(k, "head", c) == 0, logits[c, n], probability)
    return scores.bound(c, 0, OUTPUTS).vectorize(c, k.lanes)


def flag(k: Builder, scores: hl.Func) -> hl.Func:
    flags = hl.Func("flags")
    flags[c, n] = scores[c, n] >= _field(k, "threshold", c)
    return flags


def judge(k: Builder, raw: hl.ImageParam, samples: hl.Expr, flags: hl.Func) -> hl.Expr:
    """A 10 s window's status."""
    j, output = hl.RDom([(0, samples)]).x, hl.RDom([(0, OUTPUTS)]).x
    # Compared as bits, since the compiler may assume that a float is finite.
    magnitude = hl.u32(hl.reinterpret(hl.UInt(64), raw[j, n]) >> 32) & 0x7FFFFFFF
    largest = int(np.float64(LARGEST_SAMPLE).view(np.uint64)) >> 32
    low, high = k.once(hl.minimum(raw[j, n])), k.once(hl.maximum(raw[j, n]))
    at_rail = hl.max(hl.sum(hl.i32(raw[j, n] == low)), hl.sum(hl.i32(raw[j, n] == high)))
    runs = k.stage("runs")  # the current and the longest run of repeats
    runs[n] = (0, 0)
    run = hl.select((j > 0) & (raw[j, n] == raw[hl.max(j - 1, 0), n]), runs[n][0] + 1, 0)
    runs[n] = (run, hl.max(runs[n][1], run))
    reasons = {
        Status.GAP: hl.maximum(magnitude) >= largest,
        Status.FLAT: 100 * runs[n][1] >= round(10 * FLAT_SECONDS) * samples,
        Status.CLIPPED: 100 * at_rail > round(100 * CLIPPED_SHARE) * samples,
        Status.NOISY: hl.sum(_field(k, "gate", output) * hl.f32(~flags[output, n])) > 0,
    }
    cases = (part for status, applies in reasons.items() for part in (applies, int(status)))
    return k.once(hl.select(*cases, int(Status.OK)))


def _field(k: Builder, name: str, output: hl.Expr) -> hl.Expr:
    return k.weights[HEAD_FIELDS.index(name) * OUTPUTS + output]


def _exp(x: hl.Expr) -> hl.Expr:
    """Halide's own calls libm on older processors."""
    x = hl.clamp(x, -64, 64) / LOG_2
    power = hl.i32(x + 127.5)  # of 2, as a float's exponent holds it
    rest = (x - hl.f32(power - 127)) * LOG_2
    series = reduce(lambda partial, i: 1 + partial * rest / i, range(6, 0, -1), hl.f32(1))
    return series * hl.reinterpret(hl.Float(32), power << 23)
