"""Every rhythm on every sensor: simulated and real wrist pulses, on simulated and real beat sequences."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import bilinear, butter, lfilter

from himae.signal.simulator import Beats, Person, make_beats, render
from himae.signal.simulator.pulse import INFLOW_S, coloured_noise
from himae.signal.simulator.rhythm import LEAD_S

from .wrists import cycles

RHYTHMS = {"sinus": 0.24, "pvc": 0.24, "bigeminy": 0.06, "pac": 0.18, "af": 0.28}


class BeatBank:
    """Ten-second stretches of the VitalDB beat sequences, by rhythm."""

    def __init__(self, path: Path, part: str) -> None:
        beats = pl.read_parquet(path).sort("case", "time_ms")
        fold = pl.col("case").rank("dense") % 8
        beats = beats.filter({"validation": fold == 0, "test": fold == 1, "train": fold > 1}[part])
        self.times = (beats["time_ms"] / 1000 + beats["case"].rank("dense").cast(float) * 1e6).to_numpy()
        fibrillating = (beats["rhythm"] == "AFIB/AFL").fill_null(False).to_numpy()
        self.kinds = np.where(
            fibrillating & (beats["beat"] != "V").to_numpy(), "F", beats["beat"].to_numpy()
        ).astype("U1")
        interval = np.diff(self.times, prepend=0)
        known = (
            beats["rhythm"].is_in(["N", "AFIB/AFL", "SR-mPAC-BT", "SR-mPVC-BT"]).fill_null(False).to_numpy()
        )
        faulty = (
            beats["bad_signal"].to_numpy()
            | (self.kinds == "U")
            | ~known
            | (interval < 0.24)
            | (interval > 2.5)
        )
        first, last = np.searchsorted(self.times, [self.times - 5, self.times + 12])
        end = np.searchsorted(self.times, self.times + 9)

        own = np.arange(len(end))

        def within(flags: np.ndarray, start: np.ndarray = own, stop: np.ndarray = end) -> np.ndarray:
            total = np.r_[0, np.cumsum(flags)]
            return total[np.minimum(stop, len(flags))] - total[start]

        usable = (within(faulty, first, last + 1) == 0) & (last < len(interval))
        count, (v, s, f) = end - own, (within(self.kinds == kind) for kind in "VSF")
        # The source puts flutter with fibrillation, but flutter can be as regular as a sinus rhythm.
        uneven = within(np.abs(np.diff(interval, prepend=0)) > 0.06 * interval) > 0.5 * count
        rhythms = {
            "sinus": v + s + f == 0,
            "pvc": (v > 0) & (v < 0.3 * count) & (s + f == 0),
            "bigeminy": (v >= 0.3 * count) & (v <= 0.6 * count) & (s + f == 0),
            "pac": (s > 0) & (v + f == 0),
            "af": (f == count) & uneven,
        }
        self.starts = {name: np.flatnonzero(usable & chosen) for name, chosen in rhythms.items()}

    def draw(self, rhythm: str, rng: np.random.Generator) -> Beats:
        start = self.times[rng.choice(self.starts[rhythm])] - rng.uniform(0, 1)
        first, last = np.searchsorted(self.times, (start - 4, start + 12))
        return Beats(
            (self.times[first : last + 1] - start) * rng.uniform(0.85, 1.15), self.kinds[first : last + 1]
        )


def draw_beats(rhythm: str, bank: BeatBank, rng: np.random.Generator) -> Beats:
    if rng.random() < (0.3 if rhythm == "sinus" else 0.65):
        return bank.draw(rhythm, rng)
    low, high = {"sinus": (26, 205), "af": (45, 180)}.get(rhythm, (42, 135))
    return make_beats(
        [rhythm], 10, np.exp(rng.uniform(np.log(low), np.log(high))), rng.uniform(0.15, 0.35), rng
    )


def deep_breathing(rng: np.random.Generator) -> Beats:
    """A fit heart at rest: slow, and swinging widely but smoothly with each breath."""
    period, hertz, swing = 60 / rng.uniform(42, 80), rng.uniform(0.08, 0.26), rng.uniform(0.06, 0.2)
    times, phase = [-LEAD_S - rng.uniform(0, 2)], rng.uniform(0, 2 * np.pi)
    while times[-1] < 11:
        phase += rng.normal(0, 0.25)
        times.append(
            times[-1]
            + period * (1 + swing * np.sin(2 * np.pi * hertz * times[-1] + phase) + rng.normal(0, 0.02))
        )
    return Beats(np.array(times), np.full(len(times), "N"))


def ringing(wave: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Through the narrow band-pass of a hobby sensor, which follows each pulse with a dip and an echo."""
    omega = 2 * np.pi * rng.uniform(1.5, 3.5)
    wave = lfilter(*bilinear([1, 0, 0], [1, omega / rng.uniform(0.5, 1.3), omega**2], fs=100), wave - wave[0])
    return lfilter(*butter(2, rng.uniform(3, 7), fs=100), wave)


def simulated(beats: Beats, rng: np.random.Generator) -> np.ndarray:
    wave = render(beats, Person.random(rng), 10, rng)
    if rng.random() < 0.15:  # a hobby sensor or a monitor that high-passes hard
        wave = lfilter(*butter(rng.integers(1, 3), rng.uniform(0.5, 1.8), "highpass", fs=100), wave - wave[0])
    return wave[:1000]


def through_windkessel(beats: Beats, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Find the inflow that would have made the donor's mean pulse, and let the simulator beat with it."""
    pulses = cycles(donor)
    length = round(np.median([len(pulse) for pulse in pulses]))
    pulse = np.mean([_resized(pulse, length) for pulse in pulses], axis=0)
    person = Person.random(rng)
    drain_s = rng.uniform(0.4, 2.5)
    inflow = np.gradient(pulse) * 100 + pulse / drain_s
    inflow -= inflow[round(0.8 * length) : round(0.95 * length)].mean()
    inflow *= np.clip((1 - np.arange(length) / length) / 0.15, 0, 1)
    at_60_bpm = np.interp(INFLOW_S * (length / 100) ** 0.45, np.arange(length) / 100, inflow, right=0)
    return render(beats, replace(person, inflow=at_60_bpm, drain_s=drain_s), 10, rng)[:1000]


def spliced(beats: Beats, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The donor's pulses end to end, each stretched to its interval and sized by the one before."""
    pulses, edges = cycles(donor), np.rint((beats.times + LEAD_S + 6) * 100).astype(int)
    intervals = np.diff(edges)
    sizes = (np.r_[intervals[:1], intervals[:-1]] / np.median(intervals)) ** rng.uniform(0, 0.9)
    sizes = np.minimum(sizes, 1.4) * np.where(beats.kinds[:-1] == "V", rng.uniform(0.2, 0.9), 1)
    kept, style, first = rng.uniform(0, 0.6), rng.integers(3), rng.integers(len(pulses))
    wave = np.zeros(edges[-1] + 2500)
    for i, (start, length, size) in enumerate(zip(edges, intervals, sizes, strict=False)):
        pulse = pulses[(first + i) % len(pulses)] * size
        if style:  # systole keeps its length and diastole gives way
            systole = round(min(kept * len(pulse), 0.7 * length))
            pulse = np.r_[pulse[:systole], _resized(pulse[systole:], length - systole)]
        else:  # each pulse is kept whole, and a quick successor rides on it
            pulse = _resized(pulse, round(np.sqrt(len(pulse) * np.clip(np.median(intervals), 30, 150))))
        wave[start : start + len(pulse)] += pulse
    start = round((LEAD_S + 6) * 100)
    window = wave[start : start + 1000]
    return window + rng.uniform(0, 0.12) * np.ptp(window) * coloured_noise(1000, 0.05, 0.5, rng)


def _resized(values: np.ndarray, length: int) -> np.ndarray:
    return np.interp(np.arange(length) * len(values) / length, np.arange(len(values)), values)
