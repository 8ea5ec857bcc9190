"""Batches of windows of every kind, with their targets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from himae.nn.conditioning import condition
from himae.signal.conditioning import Conditioning
from himae.training.augment import sometimes, stretched
from himae.training.synthetic import artefacts, pulses, rhythms
from himae.training.synthetic.annotated import Annotated
from himae.training.synthetic.corpus import Corpus
from himae.training.synthetic.pulseless import pulseless, undersampled
from himae.training.synthetic.rhythms import Beats
from himae.training.synthetic.sampling import (
    SECONDS,
    coin,
    log_uniform,
    pick,
    sample_times,
    standardised,
    uniform,
)
from himae.training.synthetic.sensors import altered, refiltered
from himae.training.synthetic.sequences import Sequences
from himae.training.synthetic.targets import (
    SHAPES,
    Targets,
    at_upstrokes,
    known,
    of_beats,
    of_no_pulse,
    of_rhythm,
    only_where,
    with_artefact,
)

SHARES = {
    "modelled": 13,
    "deconvolved": 13,
    "spliced": 9,
    "resting": 3,
    "runners": 10,
    "marchers": 5,
    "unreadable": 1,
    "real": 7,
    "pulseless": 4,
    "undersampled": 1,
    "masked": 3,
}
"""The parts of a batch that need only a corpus. Each but `masked` is a method of `Mixture`."""
REAL_SEQUENCES = 0.4  # the share of replayed beat sequences that are real, where there are any
SPOILT = 0.42  # the share of replayed windows that get an artefact
FLIPPED = 0.04  # the share of windows with beats that are shown upside down


class Examples(NamedTuple):
    """Windows, and what is true of them."""

    windows: Tensor
    targets: Targets

    def rows(self, index: slice) -> "Examples":
        """Make some of the examples."""
        targets = {name: values[index].contiguous() for name, values in self.targets.items()}
        return Examples(self.windows[index].contiguous(), targets)


@dataclass(frozen=True)
class Patients:
    """Real conditioned windows with a rhythm for each, as its place in `RHYTHMS`, and their weights."""

    windows: Tensor
    rhythms: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Mixture:
    """What examples are made from. Only the corpus is required."""

    corpus: Corpus
    sequences: Sequences | None = None
    ecg: Annotated | None = None
    cohort: Patients | None = None

    def to(self, device: torch.device) -> Self:
        """Move every tensor to `device`."""
        return _moved(self, device)

    @torch.no_grad()
    def draw(self, counts: Mapping[str, int]) -> Examples:
        """Conditioned windows: so many from each of the methods below, in that order."""
        with self.corpus.windows.device:
            parts = [getattr(self, kind)(count) for kind, count in counts.items() if count]
            x = condition(torch.cat([part.windows for part in parts]), Conditioning())
        targets = {name: torch.cat([part.targets[name] for part in parts]) for name in SHAPES}
        return Examples(x.nan_to_num(), targets)

    def modelled(self, count: int) -> Examples:
        """Pulses of any shape, on any rhythm."""
        return self._spoilt(_played(self._beats(count), pulses.modelled), SPOILT)

    def deconvolved(self, count: int) -> Examples:
        """Real people's pulse shapes, on any rhythm."""
        return self._spoilt(self._replayed(self._beats(count), pulses.deconvolved), SPOILT)

    def spliced(self, count: int) -> Examples:
        """Real pulses with their own noise, on any rhythm."""
        return self._spoilt(self._replayed(self._beats(count), pulses.spliced), SPOILT)

    def resting(self, count: int) -> Examples:
        """Slow hearts, which can pass for AF when they swing with deep breathing, or for bigeminy."""
        return self._spoilt(self._any_pulses(rhythms.invented(count, uniform(count, 34, 75))), 0.2)

    def bigeminy(self, count: int) -> Examples:
        """Hearts in which every other beat is ventricular, which can pass for slow ones with two humps."""
        return self._spoilt(self._any_pulses(rhythms.bigeminy(count)), 0.2)

    def runners(self, count: int) -> Examples:
        """Make a pulse under the strides of a walker or a runner."""
        running = coin(count, 0.6)
        cadence = torch.where(running, uniform(count, 135, 190), uniform(count, 85, 135))
        heart_rate = torch.where(running, uniform(count, 90, 195), uniform(count, 60, 165))
        x, targets = self._any_pulses(rhythms.invented(count, heart_rate))
        size = log_uniform(count, 0.2, 7)
        strides = artefacts.strides(cadence, self._motion(count)) * (1 + sometimes(count, 0.5) * x)
        artefact = artefacts.scaled(strides, x, size)
        return Examples(x + artefact, with_artefact(targets, x, artefact, size))

    def marchers(self, count: int) -> Examples:
        """Make a weak pulse under one steady wave: a runner's steps, or a stroller's swinging arm."""
        running = coin(count, 0.6)
        per_minute = torch.where(running, uniform(count, 105, 190), uniform(count, 38, 85))
        heart_rate = torch.where(running, uniform(count, 85, 190), uniform(count, 65, 165))
        return self._under_wave(heart_rate, per_minute)

    def swingers(self, count: int) -> Examples:
        """Make a fast pulse under a runner's arm swing, which has the rate of a resting heart."""
        return self._under_wave(uniform(count, 110, 185), uniform(count, 72, 100))

    def unreadable(self, count: int) -> Examples:
        """Make windows of motion and drop-outs, which must raise no flag even when the gate is off."""
        x = torch.where(coin(count, 0.6), self._motion(count), artefacts.jolts(count))
        from_hole = (sample_times() - uniform(count, 0, SECONDS)).abs() - uniform(count, 1, 5)
        x = torch.where(coin(count, 0.35), x * (torch.sigmoid(20 * from_hole) + 1e-3), x)
        return Examples(altered(standardised(x)), known(count, pvc=0, af=0, quality=0))

    def real(self, count: int) -> Examples:
        """Draw the corpus's own windows with their quality by rule, half of them upside down."""
        x, quality = self.corpus.draw(count)
        x = torch.where(coin(count, 0.6), x, altered(refiltered(stretched(x), 0.2)))
        targets = only_where(quality != 0, known(count, quality=quality, upright=1), "upright")
        return _flipped(Examples(x, targets), 0.5)

    def pulseless(self, count: int) -> Examples:
        """Signals with no heart in them."""
        return Examples(pulseless(count), of_no_pulse(count))

    def undersampled(self, count: int) -> Examples:
        """Pulses that were sampled too slowly to show a rhythm."""
        x = self._any_pulses(rhythms.invented(count, uniform(count, 45, 120))).windows
        return Examples(undersampled(x) * torch.randn(count, 1).sign(), known(count, quality=0, clean=0))

    def annotated(self, count: int) -> Examples:
        """Real windows whose beats are known from an ECG or, with none, spliced ones."""
        if self.ecg is None:
            return self.spliced(count)
        return self._spoilt(Examples(*self.ecg.draw(count)), 0.25)

    def patients(self, count: int) -> Examples:
        """Real windows of which only the rhythm is known."""
        assert self.cohort is not None
        chosen = pick(count, self.cohort.weights)
        x = altered(refiltered(stretched(self.cohort.windows[chosen, ::2].float()), 0.1))
        return self._spoilt(Examples(x, of_rhythm(self.cohort.rhythms[chosen])), 0.08)

    def _beats(self, count: int) -> Beats:
        if self.sequences is None:
            return rhythms.invented(count)
        real = round(REAL_SEQUENCES * count)
        return _where(
            torch.arange(count)[:, None] < real, self.sequences.draw(count), rhythms.invented(count)
        )

    def _replayed(self, beats: Beats, play: Callable[[Beats, Corpus], Tensor]) -> Examples:
        if not self.corpus.donor_weights.any():
            return _played(beats, pulses.modelled)
        return _played(beats, lambda beats: play(beats, self.corpus))

    def _any_pulses(self, beats: Beats) -> Examples:
        def play(beats: Beats, corpus: Corpus) -> Tensor:
            real_shape = coin(len(beats.times), 0.55)
            return torch.where(real_shape, pulses.deconvolved(beats, corpus), pulses.modelled(beats))

        return self._replayed(beats, play)

    def _under_wave(self, heart_rate: Tensor, per_minute: Tensor) -> Examples:
        count = len(heart_rate)
        x, targets = self._any_pulses(rhythms.invented(count, heart_rate))
        size = log_uniform(count, 1, 7)
        wave = artefacts.steady_wave(per_minute) * (1 + sometimes(count, 0.3) * x)
        artefact = artefacts.scaled(wave + sometimes(count, 0.4) * standardised(self._motion(count)), x, size)
        return Examples(x + artefact, with_artefact(targets, x, artefact, size))

    def _motion(self, count: int) -> Tensor:
        real = self.corpus.motion(count)
        return artefacts.jolts(count) if real is None else real

    def _spoilt(self, clean: Examples, share: float) -> Examples:
        x, count = clean.windows, len(clean.windows)
        size = torch.where(coin(count, 0.62), log_uniform(count, 0.12, 1.6), log_uniform(count, 1, 12))
        size *= coin(count, share)
        artefact = artefacts.scaled(artefacts.everyday(x, self._motion(count)), x, size)
        return _flipped(Examples(x + artefact, with_artefact(clean.targets, x, artefact, size)), FLIPPED)


def apportion(shares: Mapping[str, float], total: int) -> dict[str, int]:
    """Whole numbers in proportion to `shares` that add up to `total`."""
    edges = np.rint(total * np.cumsum(list(shares.values())) / sum(shares.values())).astype(int)
    return dict(zip(shares, np.diff(edges, prepend=0).tolist(), strict=True))


def _played(beats: Beats, play: Callable[[Beats], Tensor]) -> Examples:
    x = altered(play(beats))
    return Examples(x, of_beats(at_upstrokes(beats, x, -0.06, 0.3)))


def _flipped(examples: Examples, share: float) -> Examples:
    """Turn some windows upside down. Of those, only the quality and the polarity are asked."""
    x, targets = examples
    flip = coin(len(x), share)
    targets = only_where(~flip, targets, *(SHAPES.keys() - {"quality", "upright"}))
    return Examples(torch.where(flip, -x, x), targets | {"upright": targets["upright"] * ~flip})


def _where(condition: Tensor, chosen: Beats, other: Beats) -> Beats:
    return Beats(
        torch.where(condition, chosen.times, other.times), torch.where(condition, chosen.kinds, other.kinds)
    )


def _moved(value: Any, device: torch.device) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{field.name: _moved(getattr(value, field.name), device) for field in fields(value)}
        )
    return None if value is None else value.to(device)
