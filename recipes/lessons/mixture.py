"""The stream of training batches."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from himae.config import Head
from himae.signal.conditioning import Conditioning
from himae.signal.simulator import Beats, make_beats
from himae.training.augment import augment
from himae.training.finetune import Batch

from .replay import (
    RHYTHMS,
    BeatBank,
    deep_breathing,
    draw_beats,
    ringing,
    simulated,
    spliced,
    through_windkessel,
)
from .spoil import pulseless, spoil
from .timing import UNKNOWN, timing_targets
from .wrists import Wrists

CLASSES = ("af", "pac", "pvc", "sinus", "svt", "vt")
HEADS = (
    Head("pvc", "binary", ("0", "1")),
    Head("af", "binary", ("0", "1")),
    Head("heart_rate", "regression"),
    Head("quality", "binary", ("0", "1")),
    Head("rhythm", "multiclass", CLASSES),  # teaches the encoder; not shipped
)
RATE, QUALITY, RHYTHM = 2, 3, 4
CONDITIONING = Conditioning()
# The worst second of an artefact against the pulse, both as RMS.
GOOD_BELOW, POOR_ABOVE, HIDDEN_ABOVE = 0.35, 0.9, 4


@dataclass(frozen=True)
class Shares:
    """Windows of each kind in a batch, besides two with no pulse; and the share that gets an artefact."""

    runners: int
    replayed: int
    wrists: int
    clinic: int
    spoilt: float
    breathing: int = 0
    ringing: int = 0


def target(rhythm: str | None, heart_rate: float = np.nan, quality: float = 1) -> np.ndarray:
    pvc, af, number = (rhythm == "pvc", rhythm == "af", CLASSES.index(rhythm)) if rhythm else [np.nan] * 3
    return np.concatenate([[pvc, af, heart_rate, quality, number], UNKNOWN])


def target_of(beats: Beats) -> np.ndarray:
    """An early beat at the very edge of a window may or may not show, so it leaves the rhythm unknown."""
    label, inner = beats.label(0, 10), beats.label(0.5, 9.4)
    rhythm = next((name for name in ("af", "pvc", "pac") if inner[name]), "sinus")
    outer = beats.label(-1, 10)
    if rhythm == "sinus" and (outer["pvc"] or outer["pac"] or outer["af"]):
        return target(None, label["heart_rate"])
    values = target(rhythm, label["heart_rate"])
    if rhythm == "sinus" and label["heart_rate"] > 125:
        values[RHYTHM] = np.nan  # sinus or supraventricular: the pulse cannot tell
    return values


@dataclass
class Mixture:
    """Replayed pulses, healthy wrists, empty signals and, if given, the clinic's windows and rhythms."""

    wrists: Wrists
    bank: BeatBank
    shares: Shares
    clinic: tuple[np.ndarray, np.ndarray] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.donors = self.wrists.where(pl.col("quality") == 1, pl.col("rate") < 110).windows
        self.motion = self.wrists.where(pl.col("quality") == 0, pl.col("periodicity") < 0.35).windows
        self.quality = self.wrists.rows["quality"].cast(float).to_numpy()
        self.rate = np.where(self.quality == 1, self.wrists.rows["rate"].to_numpy(), np.nan)
        self.wrist_odds = _balanced(np.nan_to_num(self.quality, nan=2), 0.7)
        self.clinic_odds = self.clinic and _balanced(self.clinic[1], 0.5)
        self.rng = np.random.default_rng(self.seed)
        self.recent: deque[Batch] = deque()

    def batches(self) -> Iterator[Batch]:
        while True:
            parts = [
                self._replayed(),
                self._wrists(),
                self._pulseless(),
                *([self._clinic()] if self.clinic else []),
            ]
            x, y = (np.vstack(part) for part in zip(*parts, strict=True))
            running = np.arange(len(x)) < self.shares.runners
            for i in np.flatnonzero(
                running | (self.rng.random(len(x)) < self.shares.spoilt) & (y[:, QUALITY] == 1)
            ):
                spoilt, size = spoil(
                    x[i], self.motion[self.rng.integers(len(self.motion))], running[i], self.rng
                )
                x[i] = CONDITIONING.apply(spoilt[None])[0]
                y[i, QUALITY] = 1 if size < GOOD_BELOW else 0 if size > POOR_ABOVE else np.nan
                if size > HIDDEN_ABOVE:
                    y[i, RATE] = y[i, len(HEADS) :] = np.nan
            yield x, y

    def sample(self, batches: int) -> Batch:
        x, y = zip(*islice(self.batches(), batches), strict=True)
        return np.vstack(x), np.vstack(y)

    def _replayed(self) -> Batch:
        """Runners first. Waves are slow to make, so each is used twice, far apart."""
        if len(self.recent) > 100 and self.rng.random() < 0.5:
            x, y = self.recent.popleft()
        else:
            rates = self.rng.uniform(70, 190, self.shares.runners)
            rhythms = self.rng.choice(
                list(RHYTHMS), self.shares.replayed + self.shares.ringing, p=list(RHYTHMS.values())
            )
            beats = [make_beats(["sinus"], 10, rate, 0.5, self.rng) for rate in rates]
            beats += [deep_breathing(self.rng) for _ in range(self.shares.breathing)]
            beats += [draw_beats(rhythm, self.bank, self.rng) for rhythm in rhythms]
            waves = np.array([self._replay(one) for one in beats])
            for wave in waves[len(waves) - self.shares.ringing :]:
                wave[:] = ringing(wave, self.rng)
            x = CONDITIONING.apply(waves)
            y = np.array([[*target_of(one)[: len(HEADS)], *timing_targets(one)] for one in beats])
            self.recent.append((x, y))
        return augment(x, CONDITIONING, self.rng, stretch=False), y

    def _replay(self, beats: Beats) -> np.ndarray:
        draw, donor = self.rng.random(), self.donors[self.rng.integers(len(self.donors))]
        if draw < 0.4:
            return simulated(beats, self.rng)
        return (through_windkessel if draw < 0.75 else spliced)(beats, donor, self.rng)

    def _wrists(self) -> Batch:
        chosen = self.rng.choice(len(self.quality), self.shares.wrists, p=self.wrist_odds)
        x = self.wrists.windows[chosen]
        x[::2] = augment(x[::2], CONDITIONING, self.rng, stretch=False)
        return x, np.array([target("sinus", self.rate[i], self.quality[i]) for i in chosen])

    def _pulseless(self) -> Batch:
        return np.array([pulseless(self.rng), pulseless(self.rng)]), np.array([target(None, quality=0)] * 2)

    def _clinic(self) -> Batch:
        windows, rhythms = self.clinic
        chosen = self.rng.choice(len(windows), self.shares.clinic, p=self.clinic_odds)
        return augment(windows[chosen], CONDITIONING, self.rng), np.array(
            [target(name) for name in rhythms[chosen]]
        )


def _balanced(classes: np.ndarray, strength: float) -> np.ndarray:
    _, which, counts = np.unique(classes, return_inverse=True, return_counts=True)
    odds = counts[which] ** -strength
    return odds / odds.sum()
