"""Which way systole points, for a recording that does not say: its windows vote.

A model's polarity head casts the votes (`himae.models.polarity`). Windows too short for it vote by shape.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from himae.signal.conditioning import Conditioning
from himae.signal.recording import Polarity
from himae.signal.shape import moment, periodicity

SPIKY_SKEW = 0.9
UNSURE = "unsure"


@dataclass
class Vote:
    """A running, weighted vote on one recording's polarity."""

    ballot: Callable[[NDArray], tuple[NDArray, NDArray]]
    """From raw (N, n) windows to each one's leaning, from -1 (down) to 1 (up), and its weight."""
    least_weight: float = 0.0
    least_leaning: float = 0.0
    settling_weight: float = 256.0
    weight: float = 0.0
    balance: float = 0.0

    def add(self, raw: NDArray) -> None:
        """Count (N, n) windows that passed the hard rules, in the polarity in which they were recorded."""
        if len(raw):
            leanings, weights = self.ballot(raw)
            self.weight += float(weights.sum())
            self.balance += float(leanings @ weights)

    @property
    def polarity(self) -> Polarity:
        """The best guess so far."""
        return "up" if self.balance >= 0 else "down"

    @property
    def sure(self) -> bool:
        """Whether enough windows agree for their scores to be trusted."""
        return self.weight > self.least_weight and abs(self.balance) >= self.least_leaning * self.weight

    @property
    def settled(self) -> bool:
        """Whether it is so sure that further windows need not be asked."""
        return self.sure and abs(self.balance) >= self.settling_weight

    @property
    def verdict(self) -> str:
        """One of up, down and unsure."""
        return self.polarity if self.sure else UNSURE


NewVote = Callable[[Conditioning], Vote]
"""Starts a vote among windows of a conditioning's duration."""


def vote_by_shape(conditioning: Conditioning) -> Vote:
    """Start a vote that needs no model."""
    return Vote(partial(_shape_ballot, Conditioning(conditioning.seconds)))


def _shape_ballot(conditioning: Conditioning, raw: NDArray) -> tuple[NDArray, NDArray]:
    """Vote on the skew of the slope: a pulse rises fast and falls slowly.

    A hard high-pass filter leaves spikes that are already slopes; then the wave's own skew decides.
    Motion skews the slope either way, so a window's weight grows with how well it repeats from beat to beat.
    """
    windows = conditioning.apply(raw)
    slope = np.diff(windows, axis=1)
    skew = moment(windows, 3)
    spikiness = skew - np.clip(skew, -SPIKY_SKEW, SPIKY_SKEW)
    evidence = moment(slope, 3) + 1.5 * spikiness
    return np.tanh(2 * evidence), periodicity(slope) ** 4
