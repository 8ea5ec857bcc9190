"""Real PPG whose beats are known from a concurrent ECG."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from torch import Tensor

from himae.signal.recording import Recording
from himae.training.synthetic.rhythms import ATRIAL, BEATS, FIBRILLATING, VENTRICULAR, Beats
from himae.training.synthetic.sampling import (
    RATE,
    SECONDS,
    log_uniform,
    pick,
    sample_times,
    standardised,
    uniform,
)
from himae.training.synthetic.sensors import altered, refiltered
from himae.training.synthetic.sequences import KIND, balanced, count_between
from himae.training.synthetic.targets import Targets, at_upstrokes, of_beats, only_where

SPAN_S = 13  # an excerpt, which holds a window at any speed
DELAYS_S = np.arange(0.3, 1.45, 0.01)  # from the R peak to the pulse; some monitors hold it for a second
NEAR_S = 0.12
AGREES = 0.75  # the share of the rising slope that lies near beats, in a clean excerpt


@dataclass(frozen=True)
class Annotated:
    """Recordings laid end to end at `RATE`, their beats, and the excerpts that can be drawn."""

    signal: Tensor
    times: Tensor
    """Of each beat's pulse, in seconds along `signal`."""
    kinds: Tensor
    starts: Tensor
    """Of each excerpt, in seconds along `signal`."""
    weights: Tensor
    clean: Tensor
    """Whether an excerpt's pulses follow its beats. The others still teach beats and heart rate in noise."""
    rhythm_known: Tensor

    @classmethod
    def of(cls, recordings: Mapping[str, Recording], beats: pl.DataFrame) -> Self:
        """From evenly sampled recordings, systole up, and their beats as `Sequences.of` takes them."""
        signals, tables, excerpts, offset_s = [], [], [], 0.0
        for number, (name, recording) in enumerate(recordings.items()):
            signal = resampled(recording)
            own = beats.filter(record=name).sort("time_s")
            own = own.with_columns(
                pl.col("time_s").cast(pl.Float64) + pulse_delay(signal, own["time_s"].to_numpy())
            )
            own = own.filter(pl.col("time_s") < len(signal) / RATE)
            excerpts.append(_excerpts(signal, own).with_columns(pl.col("start_s") + offset_s, record=number))
            tables.append(own.select(pl.col("time_s") + offset_s, kind=KIND))
            signals.append(np.nan_to_num(signal))
            offset_s += len(signal) / RATE
        table, drawn = pl.concat(tables), pl.concat(excerpts)
        return cls(
            signal=torch.tensor(np.concatenate(signals)).float(),
            times=torch.tensor(table["time_s"].to_numpy()),
            kinds=torch.tensor(table["kind"].to_numpy()),
            starts=torch.tensor(drawn["start_s"].to_numpy()),
            weights=torch.tensor(_weights(drawn)),
            clean=torch.tensor(drawn["clean"].to_numpy()),
            rhythm_known=torch.tensor(drawn["rhythm_known"].to_numpy()),
        )

    def draw(self, count: int) -> tuple[Tensor, Targets]:
        """Windows played a little faster or slower and through other sensors, and their targets."""
        chosen = pick(count, self.weights)
        speed = log_uniform(count, 0.8, 1.2)
        start = self.starts[chosen, None] + uniform(count, 0, SPAN_S - SECONDS * speed)
        position = (start + speed * sample_times()) * RATE
        left = position.long()
        x = torch.lerp(self.signal[left], self.signal[left + 1], (position - left).float())
        index = torch.searchsorted(self.times, start) + torch.arange(BEATS) - 3
        index = index.clamp(0, len(self.times) - 1)
        times = ((self.times[index] - start) / speed).float()
        x = altered(refiltered(standardised(x), 0.2))
        targets = of_beats(at_upstrokes(Beats(times, self.kinds[index].long()), x, -0.12, 0.12))
        targets = only_where(self.rhythm_known[chosen, None], targets, "rhythm", "af")
        return x, only_where(
            self.clean[chosen, None], targets, "rhythm", "pvc", "af", "quality", "upright", "clean"
        )


def pulse_delay(signal: NDArray, beats_s: NDArray) -> float:
    """Seconds from a beat to the steepest rise of its pulse.

    In a steady rhythm a delay of one beat more fits almost as well; only uneven intervals tell them apart.
    """
    at = (beats_s[:, None] + DELAYS_S) * RATE
    slope = _relative_slope(signal)
    return float(DELAYS_S[np.interp(at, np.arange(len(slope)), slope).mean(axis=0).argmax()])


def resampled(recording: Recording) -> NDArray[np.float64]:
    """Resample a recording to `RATE`, centred and about as large as a conditioned window."""
    smooth = gaussian_filter1d(recording.samples, 0.3 * recording.rate / RATE)
    at = np.arange(0, len(smooth) - 1, recording.rate / RATE)
    signal = np.interp(at, np.arange(len(smooth)), smooth)
    return (signal - np.nanmean(signal)) / (2 * np.nanstd(signal) + 1e-9)


def _relative_slope(signal: NDArray) -> NDArray[np.float64]:
    """Compute the slope against its size nearby, so that a burst of motion outweighs nothing."""
    slope = np.nan_to_num(gaussian_filter1d(signal, 0.025 * RATE, order=1))
    return slope / np.sqrt(uniform_filter1d(slope**2, 4 * RATE).clip(1e-12))


def _excerpts(signal: NDArray, beats: pl.DataFrame) -> pl.DataFrame:
    """Make an excerpt every second, but none with a doubtful beat, a hole or a flat line."""
    times, clock = beats["time_s"].to_numpy(), np.arange(len(signal)) / RATE
    start = np.arange(2, len(signal) // RATE - SPAN_S - 2, dtype=float)
    kinds = beats.select(KIND).to_series().to_numpy()
    doubtful = (beats["kind"] == "U").to_numpy()

    def over_samples(values: NDArray) -> NDArray:
        return count_between(clock, values, start, start + SPAN_S)

    def over_beats(flags: NDArray, margin_s: float = 0) -> NDArray:
        return count_between(times, flags, start - margin_s, start + SPAN_S + margin_s)

    rise = _relative_slope(signal).clip(0) ** 2
    near_beat = count_between(times, np.ones(len(times)), clock - NEAR_S, clock + NEAR_S) > 0
    agreement = over_samples(rise * near_beat) / over_samples(rise).clip(1e-9)
    moving = np.abs(np.diff(signal, prepend=0)) > 1e-5
    usable = (over_beats(doubtful, 0.3) == 0) & (over_samples(moving) > 0.85 * SPAN_S * RATE)
    usable &= (over_samples(np.isnan(signal)) == 0) & (over_beats(np.ones(len(times))) >= 5)
    clean = agreement > AGREES
    usable &= clean.mean() > 0.2  # else the delay is not to be trusted
    # Counted in the middle, which every window of the excerpt holds.
    holds = {
        name: over_beats(kinds == kind, -3) > 0
        for name, kind in {"pvc": VENTRICULAR, "pac": ATRIAL, "af": FIBRILLATING}.items()
    }
    rhythm_known = over_beats(beats["af"].is_null().to_numpy()) == 0
    return pl.DataFrame({"start_s": start, "clean": clean, "rhythm_known": rhythm_known, **holds}).filter(
        usable
    )


def _weights(excerpts: pl.DataFrame) -> NDArray[np.float64]:
    """Early beats are rare, so their excerpts are drawn more often."""
    clean, pvc, pac, af, record = (
        excerpts[name].to_numpy() for name in ("clean", "pvc", "pac", "af", "record")
    )
    groups = (
        (0.24, clean & pvc & ~af),
        (0.08, clean & pvc & af),
        (0.16, clean & pac & ~pvc),
        (0.20, clean & af & ~pvc),
        (0.24, clean & ~(pvc | pac | af)),
        (0.08, ~clean),
    )
    return np.sum([share * balanced(members, record) for share, members in groups], axis=0)
