"""The window heads: features to scores."""

import halide as hl

from himae.engine.kernel.builder import Builder, c, p, small_stage
from himae.engine.kernel.maths import exp
from himae.engine.layout import FEATURES, HEAD_FIELDS, OUTPUTS, PANEL


def score(builder: Builder, features: hl.Func, start: int, outputs: hl.Param) -> hl.Func:
    """Return each output's probability or value. The linear layer's weights begin at `start`."""
    r = hl.RDom([(0, hl.clamp(outputs, 0, OUTPUTS)), (0, FEATURES // PANEL)])
    feature = r.y * PANEL + p
    partial = small_stage("partial")
    partial[p, c] = hl.f32(0)
    partial[p, r.x] += features[feature] * builder.floats[start + r.x * FEATURES + feature]
    partial.bound(p, 0, PANEL).vectorize(p).update().reorder(p, r.x, r.y).vectorize(p)

    def field(name: str, output: hl.Expr) -> hl.Expr:
        return builder.floats[HEAD_FIELDS[name] + output]

    share = hl.RDom([(0, PANEL)]).x
    logits = small_stage("logits")
    logits[c] = field("bias", c)
    logits[c] += partial[share, c]
    logits.update().reorder(share, c).atomic().vectorize(share)

    # A class competes with its head's other classes; a binary output, with a logit of 0.
    other = hl.RDom([(0, hl.clamp(outputs, 0, OUTPUTS))]).x
    is_rival = field("head", other) == field("head", c)
    odds = hl.sum(hl.select(is_rival, exp(logits[other] - logits[c]), 0)) + field("binary", c) * exp(
        -logits[c]
    )
    scores = small_stage("scores")
    scores[c] = hl.select(field("head", c) == 0, logits[c], 1 / odds)
    return scores.bound(c, 0, OUTPUTS).vectorize(c, builder.lanes)
