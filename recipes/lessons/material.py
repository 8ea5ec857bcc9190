"""What lessons are made from, as arrays: the open corpus sorted by rule, and real beat sequences."""

from pathlib import Path

import numpy as np
import polars as pl

from himae.cohorts.splits import pretraining_split
from himae.cohorts.store import Store
from himae.observer import QUIET
from himae.signal.beats import FEATURES, beat_features, find_upstrokes
from himae.signal.conditioning import Conditioning
from himae.simulation import Person

MOST_FEET = 28
DONOR_SHARES = {"Empatica E4": 0.4, "Galaxy Watch4": 0.15, "bedside oximeter": 0.45}


def gather(corpus: Store, beats: Path, part: str) -> dict[str, np.ndarray]:
    """For the participants of `train`, `validation` or `test`."""
    rng = np.random.default_rng(0)
    return (
        _real(*sorted_windows(corpus, part))
        | beat_sequences(beats, part)
        | {
            "inflows": np.array([Person.random(rng).inflow for _ in range(3000)], np.float32),
            "pulseless": np.array([_pulseless(rng) for _ in range(8000)], np.float16),
        }
    )


def sorted_windows(store: Store, part: str) -> tuple[np.ndarray, pl.DataFrame]:
    """Windows, and their rows with beat features and `quality`: 1 clean, 0 spoilt, null in doubt.

    Training takes overlapping windows, and all of those of the Galaxy Watch, which is scarce.
    """
    rows = store.rows().with_row_index()[pretraining_split(store, 0, QUIET)[part]]
    hop = pl.when(device="Galaxy Watch4").then(2).otherwise(4) if part == "train" else 10
    rows = rows.filter(pl.col("start_s") % hop == 0)
    windows = store[rows["index"].to_numpy()]
    features = np.vstack([beat_features(block) for block in np.array_split(windows, 50)])
    rows = rows.with_columns(pl.DataFrame(features, FEATURES).fill_nan(None))
    c = pl.col
    steady = (c("shortest") > 0.76) & (c("longest") < 1.28) & (c("weakest") > 0.45) & (c("strongest") < 1.9)
    alike = (c("likeness") > 0.93) & (c("least_likeness") > 0.75)
    clean = steady & alike & c("rate").is_between(40, 150) & pl.Series([*map(_edges_covered, windows)])
    spoilt = (c("periodicity") < 0.6) & (
        (c("likeness") < 0.85) | (c("least_likeness") < 0.4) | (c("strongest") > 3)
    )
    quality = pl.when(clean).then(1).when(spoilt | c("rate").is_null()).then(0)
    return windows, rows.with_columns(quality=quality)


def feet(window: np.ndarray) -> list[int]:
    """The samples at which a clean window's pulses begin."""
    peaks, _ = find_upstrokes(window)
    return [peak - np.argmin(window[peak : peak - 25 : -1]) for peak in peaks[peaks > 25]]


def _real(windows: np.ndarray, rows: pl.DataFrame) -> dict[str, np.ndarray]:
    def odds(expression: pl.Expr) -> np.ndarray:
        return rows.select(expression.cast(pl.Float32).fill_null(0)).to_series().to_numpy()

    c = pl.col
    wrist, donor = c("site") == "wrist", (c("quality") == 1) & (c("rate") < 115)
    evenly = donor / donor.sum().over("person_id").clip(1) ** 0.7
    donor_odds = odds(evenly / evenly.sum().over("device") * c("device").replace_strict(DONOR_SHARES))
    donors = np.flatnonzero(donor_odds > 0)
    found = [feet(window) for window in windows[donors]]
    return {
        "windows": windows.astype(np.float16),
        "quality": rows["quality"].cast(pl.Float32).to_numpy(),
        "real_odds": np.ones(len(rows), np.float32),
        "wrist_odds": odds(wrist / pl.len().over("site", "quality") ** 0.7),
        "device_odds": odds(wrist / pl.len().over("device") ** 0.5),
        "motion_odds": odds(wrist & (c("quality") == 0) & (c("periodicity") < 0.35)),
        # Irregular pulses are rare, and most are in intensive care.
        "pulse_odds": odds(
            pl.when(wrist).then(c("quality").fill_null(1) / 3).otherwise(3 - 2.5 * c("quality").fill_null(0))
        ),
        "donors": donors,
        "donor_odds": donor_odds[donors],
        "feet": np.array([np.pad(one, (0, MOST_FEET - len(one))) / 999 for one in found], np.float32),
        "cycles": np.array([len(one) - 1 for one in found]),
    }


def _edges_covered(window: np.ndarray) -> bool:
    peaks, _ = find_upstrokes(window)
    return bool(len(peaks) > 4 and max(peaks[0], len(window) - peaks[-1]) < 1.3 * np.median(np.diff(peaks)))


def beat_sequences(path: Path, part: str) -> dict[str, np.ndarray]:
    """Every beat's interval and kind, and the beats from which ten usable seconds follow."""
    c, fold = pl.col, pl.col("case").rank("dense") % 8
    beats = pl.read_parquet(path).sort("case", "time_ms")
    beats = beats.filter({"validation": fold == 0, "test": fold == 1, "train": fold > 1}[part])
    times = (beats["time_ms"] / 1000 + beats["case"].rank("dense").cast(float) * 1e6).to_numpy()
    intervals = np.diff(times, prepend=0)
    kind = pl.when(beat="V").then(1).when(rhythm="AFIB/AFL").then(3).when(beat="S").then(2).otherwise(0)
    understood = (
        c("rhythm").is_in(["N", "AFIB/AFL", "SR-mPAC-BT", "SR-mPVC-BT", "SVTA", "VT"]).fill_null(False)
    )
    kinds, faulty = (
        beats.select(column).to_series().to_numpy()
        for column in (kind, c("bad_signal") | (c("beat") == "U") | ~understood)
    )
    own, (first, end, last) = (
        np.arange(len(times)),
        np.searchsorted(times, [times - 4, times + 9, times + 13]),
    )

    def within(flags: np.ndarray, start: np.ndarray = own, stop: np.ndarray = end) -> np.ndarray:
        total = np.r_[0, np.cumsum(flags)]
        return total[np.minimum(stop, len(flags))] - total[start]

    usable = within(faulty | (intervals < 0.24) | (intervals > 2.5), first, last + 1) == 0
    v, s, f = (within(kinds == kind) for kind in (1, 2, 3))
    runs = within((beats["rhythm"].is_in(["SVTA", "VT"])).fill_null(False).to_numpy()) > 0
    # The source puts flutter with fibrillation, but flutter can be as regular as a sinus rhythm.
    uneven = within(np.abs(np.diff(intervals, prepend=0)) > 0.06 * intervals) > 0.5 * (end - own)
    shares = (
        (v + s + f == 0, 0.12),
        ((v > 0) & (f == 0) & ~runs, 0.28),
        ((s > 0) & (v + f == 0) & ~runs, 0.22),
        ((f + v == end - own) & (f > 3 * v) & uneven, 0.28),
        (runs & (f == 0), 0.1),
    )
    case, odds = beats["case"].rank("dense").to_numpy().astype(int), np.zeros(len(times))
    for chosen, share in shares:
        chosen = chosen & usable & (last < len(times))
        evenly = chosen / np.bincount(case, chosen).clip(1)[case] ** 0.5
        odds += share * evenly / evenly.sum()
    return {
        "intervals": intervals.clip(0.24, 2.5).astype(np.float32),
        "kinds": kinds.astype(np.int8),
        "starts": np.flatnonzero(odds),
        "start_odds": odds[odds > 0].astype(np.float32),
    }


def _pulseless(rng: np.random.Generator) -> np.ndarray:
    """What a sensor gives off the wrist, at the sensor's own rate: noise, drift, flicker and mains hum."""
    rate = rng.choice([15, 20, 25, 25, 32, 50, 64, 100, 100, 125, 128, 250])
    t = np.arange(10 * rate) / rate
    white = rng.normal(size=len(t))
    hum = np.sin(
        2 * np.pi * (rng.choice((50, 60, 100, 120)) + rng.normal(0, 0.05) * rng.integers(2)) * t
        + rng.uniform(0, 7)
    )
    drift = np.sin(2 * np.pi * rng.uniform(0.01, 0.35) * t + rng.uniform(0, 7))
    tone = np.sin(2 * np.pi * rng.choice((4, 3.7 * 3.2 ** rng.random()), p=(0.1, 0.9)) * t)
    parts = [
        white,
        white.cumsum() / np.sqrt(rate),
        hum,
        drift,
        tone,
        np.rint(white * 0.3),
        np.exp(-t / rng.uniform(1, 9)),
    ]
    weights = np.exp(rng.uniform(-7, 0, len(parts))) * (rng.random(len(parts)) < 0.3)
    weights[rng.integers(len(parts))] = 1
    return Conditioning().apply((weights @ parts + 1e-6 * white)[None])[0]
