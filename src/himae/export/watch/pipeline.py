"""Raw counts to status, scores and flags: the engine's encoder, with what a desktop leaves to NumPy."""

import halide as hl

from himae.engine.kernel import Kernel, Pipeline, c, n, t
from himae.engine.layout import LENGTH, WIDTH
from himae.engine.targets import InstructionSet
from himae.export.watch.blob import AT, ORDERS, OUTPUTS, TURN
from himae.signal.windows import CLIPPED_SHARE, FLAT_SECONDS, Status

RESULTS = 1 + 2 * OUTPUTS  # the 32-bit words of a himae_result
NAN_BITS = 0x7FC00000


class Screener(Kernel):
    def __init__(self, isa: InstructionSet) -> None:
        super().__init__(isa)
        self.counts = hl.ImageParam(hl.Int(32), 2, "counts")
        self.counts.dim(0).set_min(0).dim(1).set_min(0)
        self.sign = hl.Param(hl.Int(32), "sign")
        self.samples = hl.clamp(self.counts.dim(0).extent(), 2, LENGTH)
        self.sample = hl.RDom([(0, self.samples)]).x

    def pipeline(self) -> Pipeline:
        scores, flags = self.scores(self.encode(self.conditioned())), hl.Func("flags")
        flags[c, n] = scores[c, n] >= self.field("threshold", c)
        output = hl.RDom([(0, OUTPUTS)]).x
        failed = self.reduced(hl.sum(self.field("gate", output) * hl.f32(~flags[output, n])))
        flat, clipped = self.hard_rules()
        status = self.reduced(
            hl.select(flat, int(Status.FLAT), clipped, int(Status.CLIPPED), failed > 0, int(Status.NOISY), 0)
        )
        ok, i = status == 0, (c - 1) % OUTPUTS
        score = hl.select(ok, hl.reinterpret(hl.Int(32), scores[i, n]), NAN_BITS)
        result = hl.select(c == 0, status, c <= OUTPUTS, score, hl.i32(ok & flags[i, n]))
        return Pipeline("himae_kernel", self.finish(result, RESULTS), [self.counts, self.sign, self.weights])

    def conditioned(self) -> hl.Func:
        """`Conditioning.apply`, with its matrices looked up in a table of cosines to save 3 MB."""
        j, size, x = self.sample, hl.f32(self.samples), hl.Func("centred")
        x[t, n] = hl.f32((hl.f64(self.counts[t, n]) - hl.f64(self.counts[0, n])) * self.sign)
        ramp = hl.f32(j) - (size - 1) / 2
        mean, slope = (
            self.reduced(hl.sum(x[j, n]) / size),
            self.reduced(hl.sum(x[j, n] * ramp) * 12 / (size * (size * size - 1))),
        )
        half_step = hl.i32(TURN / 4 / size + 0.5)  # of a raw sample, in the table's steps

        series, wave, scaled = (self.per_window(hl.Func(name)) for name in ("series", "wave", "scaled"))
        series[c, n] = hl.f32(0)
        series[c, n] += (x[j, n] - mean - slope * ramp) * self.cosine(c * (2 * j + 1) * half_step)
        series.bound(c, 0, ORDERS).update().vectorize(c, self.isa.lanes).reorder(c, j)
        order = hl.RDom([(0, ORDERS)]).x
        wave[t, n] = hl.f32(0)
        wave[t, n] += (
            series[order, n]
            * self.field("gain", order)
            * self.cosine(order * (TURN // (2 * LENGTH) * t + half_step))
        )
        wave.bound(t, 0, LENGTH).update().vectorize(t, 4).reorder(t, order)

        step = hl.RDom([(0, LENGTH)]).x
        low, high = self.reduced(hl.minimum(wave[step, n])), self.reduced(hl.maximum(wave[step, n]))
        scaled[t, n] = (2 * wave[t, n] - high - low) / hl.max(high - low, hl.f32(1e-30))
        return scaled.bound(t, 0, LENGTH)

    def hard_rules(self) -> tuple[hl.Expr, hl.Expr]:
        j, x = self.sample, self.counts
        low, high = self.reduced(hl.minimum(x[j, n])), self.reduced(hl.maximum(x[j, n]))
        at_rail = self.reduced(hl.max(hl.sum(hl.i32(x[j, n] == low)), hl.sum(hl.i32(x[j, n] == high))))
        runs = self.per_window(hl.Func("runs"))  # the current and the longest run of repeats
        runs[n] = (0, 0)
        run = hl.select((j > 0) & (x[j, n] == x[hl.max(j - 1, 0), n]), runs[n][0] + 1, 0)
        runs[n] = (run, hl.max(runs[n][1], run))
        return 100 * runs[n][1] >= round(10 * FLAT_SECONDS) * self.samples, 100 * at_rail > round(
            100 * CLIPPED_SHARE
        ) * self.samples

    def scores(self, embedding: hl.Func) -> hl.Func:
        """A class competes with its head's other classes; a binary output, with a logit of 0."""
        logits, scores = (self.per_window(hl.Func(name)) for name in ("logits", "scores"))
        feature, other = hl.RDom([(0, WIDTH)]).x, hl.RDom([(0, OUTPUTS)]).x
        logits[c, n] = self.field("bias", c)
        logits[c, n] += embedding[feature, n] * self.field("linear", feature * OUTPUTS + c)
        logits.bound(c, 0, OUTPUTS).update().vectorize(c)

        def odds(logit: hl.Expr) -> hl.Expr:
            """exp by repeated squaring: Halide's own calls libm on older processors."""
            x = hl.clamp(logit - logits[c, n], -32, 32) / 128
            power = 1 + x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4)))
            for _ in range(7):
                power *= power
            return power

        rivals = hl.sum(
            hl.select(self.field("head", other) == self.field("head", c), odds(logits[other, n]), 0)
        )
        probability = 1 / (rivals + self.field("binary", c) * odds(hl.f32(0)))
        scores[c, n] = hl.select(self.field("head", c) == 0, logits[c, n], probability)
        return scores.bound(c, 0, OUTPUTS)

    def reduced(self, value: hl.Expr) -> hl.Expr:
        """One number for each window, computed once."""
        stage = self.per_window(hl.Func("reduced"))
        stage[n] = value
        return stage[n]

    def field(self, name: str, index: hl.Expr) -> hl.Expr:
        return self.weights[AT[name] + index]

    def cosine(self, steps: hl.Expr) -> hl.Expr:
        return self.field("cosine", steps % TURN)
