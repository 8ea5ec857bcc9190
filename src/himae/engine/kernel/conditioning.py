"""`Conditioning.apply` for one window, with the tables of `himae.engine.cosines`."""

import halide as hl

from himae.engine import cosines
from himae.engine.cosines import BLOCKS
from himae.engine.kernel.builder import (
    Builder,
    Matrix,
    Pipeline,
    c,
    channel_block,
    constants,
    large_stage,
    once,
    small_stage,
    t,
)
from himae.engine.layout import LENGTH, ORDERS, PANEL, SYNTHESIS
from himae.engine.targets import Kernel

Complex = tuple[hl.Expr, hl.Expr]


def conditioning_pipeline(kernel: Kernel) -> Pipeline:
    """Return the pipeline from raw samples to the conditioned wave."""
    builder, tables = Builder(kernel), constants("tables")
    raw = hl.ImageParam(hl.Float(64), 1, "raw")
    raw.dim(0).set_min(0)
    samples = hl.clamp(raw.dim(0).extent(), 2, cosines.MOST_SAMPLES)
    series = _analyse(builder, _detrend(raw, samples), samples, tables)
    wave = _synthesise(builder, series, tables)
    return Pipeline(_to_unit_range(wave), [raw, tables, builder.floats])


def _detrend(raw: hl.ImageParam, samples: hl.Expr) -> hl.Func:
    """Return the samples without their offset and slope, and zeros after them."""
    given = hl.RDom([(0, samples)]).x
    centred = large_stage("centred")
    centred[t] = hl.f32(0)
    centred[given] = hl.f32(raw[given] - raw[0])
    centred.vectorize(t, PANEL).update().vectorize(given, PANEL)

    count = hl.f32(samples)
    ramp = hl.Func("ramp")
    ramp[t] = hl.f32(t) - (count - 1) / 2
    position = hl.RDom([(0, (samples + PANEL - 1) // PANEL)]).x * PANEL + c
    moments = small_stage("moments")
    moments[c] += centred[position] * ramp[position]
    moments.vectorize(c).update().vectorize(c)
    slope = once(hl.sum(moments[hl.RDom([(0, PANEL)]).x]) * 12 / (count * (count * count - 1)))

    level = large_stage("level")
    level[t] = hl.select(t < samples, centred[t] - slope * ramp[t], 0)
    return level.vectorize(t, PANEL)


def _analyse(builder: Builder, level: hl.Func, samples: hl.Expr, tables: hl.ImageParam) -> hl.Func:
    """Return the window's cosine series, weighted by the gain."""
    half = cosines.offsets_in_block(samples)
    later, earlier = level[(2 * t + 1) * half + c], level[(2 * t + 1) * half - 1 - c]
    folded = large_stage("folded")
    folded[c, t] = (later + earlier, later - earlier)
    folded.vectorize(c, 4, hl.TailStrategy.RoundUp)
    folded.bound_storage(c, cosines.offsets_in_block(cosines.MOST_SAMPLES))  # a fixed stride spares registers
    cos_offsets = Matrix(tables, cosines.RAW_OFFSETS, half, ORDERS)
    sin_offsets = Matrix(tables, cosines.RAW_OFFSETS + half * ORDERS, half, ORDERS)
    even = builder.product(lambda offset, _: folded[offset, t][0], cos_offsets, BLOCKS)
    odd = builder.product(lambda offset, _: folded[offset, t][1], sin_offsets, BLOCKS)

    # Horner's rule sums the blocks, the last one first, with each turned by its distance from the first.
    r = hl.RDom([(0, BLOCKS)]).x
    block = BLOCKS - 1 - r
    total = hl.Func("total")
    total[c] = (hl.f32(0), hl.f32(0))
    real, imaginary = _times((total[c][0], total[c][1]), _phasor(tables, "raw_turn"))
    total[c] = (even[c, 0, block] + real, odd[c, 0, block] + imaginary)
    series = small_stage("series")
    series[c] = _times((total[c][0], total[c][1]), _phasor(tables, "raw_first"))[0]

    series.bound(c, 0, ORDERS).split(c, channel_block, c, PANEL).vectorize(c)
    total.compute_at(series, channel_block).vectorize(c).update().reorder(c, r).vectorize(c)
    for product in even, odd:
        product.compute_at(series, channel_block).store_in(hl.MemoryType.Stack)
    return series


def _synthesise(builder: Builder, series: hl.Func, tables: hl.ImageParam) -> hl.Func:
    """Return the series' value at each conditioned sample."""
    block = hl.RDom([(1, BLOCKS - 1)]).x
    turned = large_stage("turned")
    turned[c, t] = (hl.undef(hl.Float(32)), hl.undef(hl.Float(32)))
    turned[c, 0] = tuple(series[c] * part for part in _phasor(tables, "wave_first"))
    turned[c, block] = _times(
        (turned[c, block - 1][0], turned[c, block - 1][1]), _phasor(tables, "wave_turn")
    )
    turned.bound(c, 0, ORDERS).update(0).vectorize(c, builder.lanes)
    turned.update(1).reorder(c, block).vectorize(c, builder.lanes)

    cos_offsets = Matrix(builder.floats, SYNTHESIS, ORDERS, PANEL)
    sin_offsets = Matrix(builder.floats, SYNTHESIS + ORDERS * PANEL, ORDERS, PANEL)
    even = builder.product(lambda order, _: turned[order, t][0], cos_offsets, BLOCKS)
    odd = builder.product(lambda order, _: turned[order, t][1], sin_offsets, BLOCKS)

    r = hl.RDom([(0, PANEL), (0, BLOCKS)])
    offset, middle = r.x, (2 * r.y + 1) * PANEL
    wave = large_stage("wave")
    wave[t] = hl.undef(hl.Float(32))
    wave[middle + offset] = even[offset, 0, r.y] - odd[offset, 0, r.y]
    wave[middle - 1 - offset] = even[offset, 0, r.y] + odd[offset, 0, r.y]
    for update in range(2):
        wave.update(update).allow_race_conditions().vectorize(offset, builder.lanes)
    return wave


def _to_unit_range(wave: hl.Func) -> hl.Func:
    """Scale to [-1, 1]; a constant wave becomes zeros."""
    lanes = 8  # divides the length
    value = wave[hl.RDom([(0, LENGTH // lanes)]).x * lanes + c]
    extremes = small_stage("extremes")
    extremes[c] = (wave[c], wave[c])
    extremes[c] = (hl.min(extremes[c][0], value), hl.max(extremes[c][1], value))
    extremes.vectorize(c).update().vectorize(c)
    each = hl.RDom([(0, lanes)]).x
    low, high = once(hl.minimum(extremes[each][0])), once(hl.maximum(extremes[each][1]))
    scaled = hl.Func("scaled")
    scaled[t] = (wave[t] - (high + low) / 2) * once(2 / hl.max(high - low, hl.f32(1e-37)))
    scaled.output_buffer().dim(0).set_bounds(0, LENGTH)
    return scaled.vectorize(t, lanes)


def _phasor(tables: hl.ImageParam, name: str) -> Complex:
    start = cosines.PHASORS[name].start
    return tables[start + c], tables[start + ORDERS + c]


def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
