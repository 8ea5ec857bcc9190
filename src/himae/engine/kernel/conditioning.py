"""`Conditioning.apply`, with the tables of `himae.engine.cosines`. Point 0 holds cosines, and 1 sines."""

import halide as hl

from himae.engine import cosines
from himae.engine.cosines import BLOCKS, ORDERS
from himae.engine.kernel.parts import Builder, c, n, p, t
from himae.engine.layout import LENGTH, PANEL


def condition(k: Builder, raw: hl.ImageParam, samples: hl.Expr) -> hl.Func:
    return _scaled(k, _wave(k, _series(k, raw, samples)))


def _series(k: Builder, raw: hl.ImageParam, samples: hl.Expr) -> hl.Func:
    half, given = cosines.offsets_in_block(samples), hl.RDom([(0, samples)]).x
    centred, folded, series = (k.stage(name) for name in ("centred", "folded", "series"))
    centred[t, n] = hl.f32(0)
    centred[given, n] = hl.f32(raw[given, n] - raw[0, n])
    centred.bound_storage(t, cosines.MOST_SAMPLES)
    later, earlier = (centred[(2 * t + 1) * half + offset, n] for offset in (c, -1 - c))
    folded[c, p, t, n] = hl.mux(p, [later + earlier, later - earlier])
    folded.bound(p, 0, 2).reorder(p, c).unroll(p).bound_storage(c, cosines.MOST_SAMPLES // (2 * BLOCKS))

    blocks = k.product(lambda row: folded[row, p, t, n], k.tables, cosines.RAW_OFFSETS, half, ORDERS)
    r = hl.RDom([(0, 2), (0, BLOCKS)])
    series[c, n] = hl.f32(0)
    series[c, n] += blocks[c, r.x, r.y, n] * k.tables[cosines.RAW_MIDDLES + (r.x * BLOCKS + r.y) * ORDERS + c]
    series.bound(c, 0, ORDERS).vectorize(c, k.lanes).update().vectorize(c, k.lanes).reorder(c, r.x, r.y)
    level = hl.Func("level")
    level[c, n] = series[c, n] - series[0, n] * k.tables[cosines.TREND + c]
    return level


def _wave(k: Builder, series: hl.Func) -> hl.Func:
    turned, wave = k.stage("turned"), k.stage("wave")
    turned[c, p, t, n] = series[c, n] * k.tables[cosines.WAVE_MIDDLES + (p * BLOCKS + t) * ORDERS + c]
    turned.vectorize(c, k.lanes).align_storage(c, 256)
    parts = k.product(lambda row: turned[row, p, t, n], k.tables, cosines.WAVE_OFFSETS, ORDERS, PANEL)
    r = hl.RDom([(0, PANEL), (0, BLOCKS)])
    even, odd, middle = parts[r.x, 0, r.y, n], parts[r.x, 1, r.y, n], (2 * r.y + 1) * PANEL
    wave[t, n] = hl.undef(hl.Float(32))
    wave[middle + r.x, n] = even + odd
    wave[middle - 1 - r.x, n] = even - odd
    for i in 0, 1:
        wave.update(i).allow_race_conditions().vectorize(r.x, k.lanes)
    return wave


def _scaled(k: Builder, wave: hl.Func) -> hl.Func:
    lanes, extremes, scaled = 8, k.stage("extremes"), k.stage("scaled")
    step, lane = hl.RDom([(0, LENGTH // lanes)]).x, hl.RDom([(0, lanes)]).x
    value = wave[step * lanes + c, n]
    extremes[c, n] = (wave[c, n], wave[c, n])
    extremes[c, n] = (hl.min(extremes[c, n][0], value), hl.max(extremes[c, n][1], value))
    extremes.vectorize(c).update().vectorize(c)
    low, high = k.once(hl.minimum(extremes[lane, n][0])), k.once(hl.maximum(extremes[lane, n][1]))
    scaled[t, n] = (wave[t, n] - (high + low) / 2) * k.once(2 / hl.max(high - low, hl.f32(1e-37)))
    return scaled.vectorize(t, lanes)
