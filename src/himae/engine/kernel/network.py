"""The encoder and the pulse head: a conditioned wave to the results that `himae.engine.layout` lists."""

from typing import NamedTuple

import halide as hl

from himae.engine import layout
from himae.engine.gelu import GELU_LOWEST
from himae.engine.kernel.builder import Builder, Pipeline, c, channel_block, large_stage, p, small_stage, t
from himae.engine.kernel.convolution import Convolved, FeatureMap, as_input, convolve, greatest, store
from himae.engine.kernel.heads import score
from himae.engine.kernel.maths import gelu
from himae.engine.layout import CONTEXT, FEATURES, LENGTH, OUTPUTS, PANEL, RESULTS, Layer, Network
from himae.engine.targets import Kernel
from himae.models.config import STATISTICS, VARIANCE_FLOOR

MEAN, MAXIMUM = STATISTICS.index("mean"), STATISTICS.index("max")


class Part(NamedTuple):
    """Values [c, t] that are laid out flat, one row `t` after another."""

    value: hl.Expr
    width: int
    rows: int = 1


def network_pipeline(kernel: Kernel) -> Pipeline:
    """Return the pipeline that writes every part of a window's results but its wave."""
    builder = Builder(kernel)
    network = layout.network(kernel.arithmetic, kernel.tiles)
    wave = hl.ImageParam(hl.Float(32), 1, "wave")
    wave.dim(0).set_bounds(0, LENGTH)
    outputs, has_pulse = hl.Param(hl.Int(32), "outputs"), hl.Param(hl.Bool(), "has_pulse")

    def if_pulse(part: Part) -> Part:
        """Halide skips the stages that only an unused branch reads."""
        return part._replace(value=hl.select(has_pulse, part.value, 0))

    last, pooled = _encode(builder, network, wave)
    frames, heart_rate, context = _pulse_head(builder, network, last, pooled[-1])
    embedding = [
        Part(statistics[c, t], width, len(STATISTICS))
        for statistics, width in zip(pooled, layout.ARCHITECTURE.widths, strict=True)
    ]
    features = _concatenate([*embedding, if_pulse(context)])
    parts = {
        "scores": Part(score(builder, features, network.linear, outputs)[c], OUTPUTS),
        "heart_rate_logits": if_pulse(heart_rate),
        "frames": if_pulse(frames),
        "features": Part(features[c], FEATURES),
    }
    results = _lay_out(hl.Func("results"), {RESULTS[name].start: part for name, part in parts.items()})
    results.output_buffer().dim(0).set_bounds(0, RESULTS["features"].stop)
    return Pipeline(results, [wave, builder.floats, builder.matrices, outputs, has_pulse])


def _encode(builder: Builder, network: Network, wave: hl.ImageParam) -> tuple[FeatureMap, list[hl.Func]]:
    """Return the last feature map, ready as an input, and every stage's statistics."""
    padding = network.stages[0].first.padding
    samples = large_stage("samples")  # the wave as one channel, with zeros on either side
    every = hl.RDom([(0, LENGTH)]).x
    samples[c, t] = hl.f32(0)
    samples[0, every] = wave[every]
    samples.bound(c, 0, 1).vectorize(t, PANEL).update().vectorize(every, 8)

    x = FeatureMap(samples, 1, LENGTH)
    pooled = []
    for first, second, shortcut in network.stages:
        length = -(-x.length // first.stride)
        hidden = _activate(builder, convolve(builder, first, x), first, length)
        hidden = as_input(builder, hidden, padding, GELU_LOWEST)
        summed = convolve(builder, second, hidden) + convolve(builder, shortcut, x)
        y = _activate(builder, summed, second, length)
        x, statistics = _pool_and_prepare(builder, y, padding, GELU_LOWEST)
        pooled.append(statistics)
    return x, pooled


def _pulse_head(
    builder: Builder, network: Network, last: FeatureMap, last_statistics: hl.Func
) -> tuple[Part, Part, Part]:
    """Return the frames, the heart-rate logits and the context."""
    hidden = _activate(builder, convolve(builder, network.project, last), network.project, last.length)
    lowest = GELU_LOWEST
    for layer in network.context:
        convolved = convolve(builder, layer, as_input(builder, hidden, layer.padding, lowest))
        hidden = _activate(builder, convolved, layer, last.length, residual=hidden)
        lowest += GELU_LOWEST
    hidden, statistics = _pool_and_prepare(builder, hidden, 0, lowest)
    frames = store(builder, convolve(builder, network.frames, hidden), network.frames.outputs, last.length)

    context = Part(statistics[c, hl.mux(t, [MEAN, MAXIMUM])], hidden.width, CONTEXT // hidden.width)
    joined = _concatenate([Part(last_statistics[c, MEAN], last.width), context])
    one_step = hl.Func("one_step")
    one_step[c, t] = joined[c]
    summary = as_input(builder, FeatureMap(one_step, network.heart_rate.inputs, 1), 0, lowest)
    heart_rate = store(builder, convolve(builder, network.heart_rate, summary), network.heart_rate.outputs, 1)
    return (
        Part(frames.values[c, t], frames.width, frames.length),
        Part(heart_rate.values[c, t], heart_rate.width),
        context,
    )


def _activate(
    builder: Builder, convolved: Convolved, layer: Layer, length: int, residual: FeatureMap | None = None
) -> FeatureMap:
    """Store GELU of a convolution, added to any `residual`."""

    def activation(value: hl.Expr, step: hl.Expr) -> hl.Expr:
        activated = gelu(value, builder.kernel.arithmetic.precision)
        return activated if residual is None else residual.values[c, step] + activated

    return store(builder, convolved, layer.outputs, length, activation)


def _pool_and_prepare(
    builder: Builder, x: FeatureMap, padding: int, lowest: float
) -> tuple[FeatureMap, hl.Func]:
    """Return a feature map as the next layer's input, and its statistics [c, p].

    Halide forbids padding a stage once another reads it, so the statistics are defined last.
    """
    pooled = small_stage("pooled")
    if builder.kernel.arithmetic.precision == "fp32":
        prepared = as_input(builder, x, padding, lowest)
        _pool(builder, x, pooled)
        return prepared, pooled
    _pool(builder, x, pooled)
    highest = greatest(lambda channel: pooled[channel, MAXIMUM], x.width)
    return as_input(builder, x, padding, lowest, highest), pooled


def _pool(builder: Builder, x: FeatureMap, pooled: hl.Func) -> None:
    """Define each statistic `p` of each channel over time."""
    channels = min(x.width, 4 * builder.lanes)
    chains = (
        4 * builder.lanes // channels
    )  # a narrow map is summed in several, which do not wait on each other
    step = hl.RDom([(0, x.length // chains)]).x
    value = x.values[c, step * chains + p]
    assert x.length % chains == 0

    first_pass = hl.Func("first_pass")
    first_pass[c, p] = (hl.f32(0), x.values[c, 0])
    first_pass[c, p] = (first_pass[c, p][0] + value, hl.max(first_pass[c, p][1], value))
    mean = sum(first_pass[c, chain][0] for chain in range(chains)) / x.length
    maximum = first_pass[c, 0][1]
    for chain in range(1, chains):
        maximum = hl.max(maximum, first_pass[c, chain][1])

    squares = hl.Func("squares")
    squares[c, p] = hl.f32(0)
    squares[c, p] += (value - mean) * (value - mean)
    variance = sum(squares[c, chain] for chain in range(chains)) / x.length

    statistics = {"mean": mean, "std": hl.sqrt(variance + hl.f32(VARIANCE_FLOOR)), "max": maximum}
    pooled[c, p] = hl.mux(p, [statistics[name] for name in STATISTICS])
    pooled.bound(c, 0, x.width).bound(p, 0, len(STATISTICS)).split(c, channel_block, c, channels)
    pooled.reorder(c, p, channel_block).vectorize(c).unroll(p)
    for reduction in first_pass, squares:
        reduction.compute_at(pooled, channel_block).vectorize(c).unroll(p)
        reduction.update().reorder(c, p, step).vectorize(c).unroll(p)


def _concatenate(parts: list[Part]) -> hl.Func:
    placed, start = {}, 0
    for part in parts:
        placed[start] = part
        start += part.width * part.rows
    return _lay_out(large_stage("joined"), placed)


def _lay_out(flat: hl.Func, parts: dict[int, Part]) -> hl.Func:
    """Define `flat` as each part at its offset."""
    flat[c] = hl.undef(hl.Float(32))
    for update, (start, part) in enumerate(parts.items()):
        values = hl.Func("values")
        values[c, t] = part.value
        r = hl.RDom([(0, part.width), (0, part.rows)])
        flat[start + r.y * part.width + r.x] = values[r.x, r.y]
        flat.update(update).allow_race_conditions().vectorize(r.x, PANEL)
    return flat
