"""The kernel, in Halide: a window's raw samples to its status, scores, flags and embedding.

It allocates on the stack alone and calls no library, so it needs no runtime.
"""

from typing import NamedTuple

import halide as hl

from himae.engine.cosines import MOST_SAMPLES
from himae.engine.kernel.conditioning import condition
from himae.engine.kernel.encoder import encode
from himae.engine.kernel.parts import Builder, c, n, t
from himae.engine.kernel.verdict import flag, judge, score
from himae.engine.layout import EMBEDDING, FLAGS, OUTPUTS, SCORES, STATUS, WIDTH
from himae.engine.targets import InstructionSet
from himae.signal.windows import Status

NAN_BITS = 0x7FC00000


class Pipeline(NamedTuple):
    output: hl.Func
    arguments: list


def pipeline(isa: InstructionSet) -> Pipeline:
    """With empty tables, the windows are taken as conditioned. The results may end before the embedding."""
    k, raw, wave = Builder(isa), hl.ImageParam(hl.Float(64), 2, "raw"), hl.Func("wave")
    raw.dim(0).set_min(0).dim(1).set_min(0)
    samples = hl.clamp(raw.dim(0).extent(), 2, MOST_SAMPLES)
    wave[t, n] = hl.select(
        k.tables.dim(0).extent() > 0, condition(k, raw, samples)[t, n], hl.f32(raw[hl.min(t, samples - 1), n])
    )
    embedding = encode(k, wave)
    scores = score(k, embedding)
    flags = flag(k, scores)
    status = judge(k, raw, samples, flags)

    def bits(value: hl.Expr) -> hl.Expr:
        return hl.select(status == int(Status.GAP), NAN_BITS, hl.reinterpret(hl.Int(32), value))

    record, results = k.stage("record"), hl.Func("results")
    record[c, n] = hl.undef(hl.Int(32))
    output, feature = hl.RDom([(0, OUTPUTS)]).x, hl.RDom([(0, WIDTH)]).x
    parts = (
        (STATUS, output, status),
        (SCORES, output, bits(scores[output, n])),
        (FLAGS, output, hl.i32(flags[output, n])),
        (EMBEDDING, feature, bits(embedding[feature, n])),
    )
    for i, (start, word, value) in enumerate(parts):
        record[start + word, n] = value
        record.update(i).vectorize(word, k.lanes)
    record.bound(c, 0, EMBEDDING + WIDTH)
    results[c, n] = record[c, n]
    results.vectorize(c, k.lanes).output_buffer().dim(0).set_min(0).dim(1).set_min(0)
    k.place_under(results)
    return Pipeline(results, [raw, k.tables, k.weights])
