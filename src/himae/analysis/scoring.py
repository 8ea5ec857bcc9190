"""One model with its gate: from windows to their outputs, final statuses and score columns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.models.gate import Gate
from himae.models.model import Model
from himae.models.outputs import WindowOutputs
from himae.models.polarity import vote_for
from himae.readers.sources import Input, Source, open_source
from himae.signal.polarity import Vote
from himae.signal.windows import Status, Windows

WITNESSES = 24  # windows that are asked whether a stated polarity is wrong
LEAST_AGAINST, SHARE_AGAINST = 2.0, 0.8  # their weight against it, and that as a share of all their weight


@dataclass(frozen=True)
class Scorer:
    """Scores windows in the same way for files, streams and pre-cut windows."""

    model: Model
    gate: bool = True

    def __post_init__(self) -> None:
        self.model.require_heads()

    def open(self, given: Input) -> Source:
        """Read an input as this model's windows."""
        return open_source(given, self.model.config.conditioning, vote=vote_for(self.model))

    def vote(self) -> Vote:
        """Start a vote on an unknown polarity, among this model's windows."""
        return vote_for(self.model)(self.model.config.conditioning)

    def run(self, raw: NDArray) -> tuple[NDArray[np.bool_], WindowOutputs]:
        """For (N, n) upright windows that passed the hard rules, say which are noisy and give all outputs."""
        outputs = self.model.outputs(raw)
        if not self.gate:
            return np.zeros(len(raw), bool), outputs
        if self.model.config.gate:
            return ~self.model.passes_gate(self.model.named(outputs.scores)), outputs
        return ~self._borrowed_gate.passes(raw), outputs

    def look(self, source: Source, start_s: NDArray) -> tuple[NDArray[np.uint8], WindowOutputs]:
        """Give the status of each window, and the outputs of those that are OK or NOISY.

        A window that may be upside down does not pass the gate.
        """
        status, outputs = self._judge(source.upright(start_s))
        if self.gate and source.guesses and not source.understood.polarity_sure:
            status[(status == Status.OK) & ~source.guesses.sure(start_s)] = Status.NOISY
        return status, outputs

    def seems_upside_down(self, source: Source, start_s: NDArray, scores: NDArray[np.float32]) -> bool:
        """Say whether these scored windows, with their scores, nearly all contradict a stated polarity."""
        if source.guesses or not len(start_s):
            return False
        config = self.model.config
        if config.polarity and scores[:, config.outputs.index(config.polarity)].mean() > 0.5:
            return False  # which spares most recordings the vote
        vote = self.vote()
        for _, raw in source.upright(start_s[:: math.ceil(len(start_s) / WITNESSES)]).groups:
            vote.add(raw)
        return -vote.balance >= max(LEAST_AGAINST, SHARE_AGAINST * vote.weight)

    def columns(self, scores: NDArray[np.float32]) -> list[pl.Series]:
        """Turn (N, outputs) scores, NaN where a window has none, into each head's score and flag columns."""
        config = self.model.config
        named = self.model.named(scores)
        columns = []
        for head in config.heads:
            if head.name in (config.gate, config.polarity):
                continue
            columns += [pl.Series(name, named[name], nan_to_null=True) for name in head.outputs]
            if head.threshold is not None:
                columns.append(_flags(f"{head.name}_flag", named[head.name], head.threshold))
        return columns

    def _judge(self, windows: Windows) -> tuple[NDArray[np.uint8], WindowOutputs]:
        status = windows.status.copy()
        rows, parts = [], []
        for group, raw in windows.groups:
            noisy, outputs = self.run(raw)
            status[group[noisy]] = Status.NOISY
            rows.append(group)
            parts.append(outputs)
        if not parts:
            return status, self._no_outputs
        if len(parts) == 1:
            return status, parts[0]
        return status, WindowOutputs.concatenate(parts)[np.concatenate(rows).argsort()]

    @cached_property
    def _borrowed_gate(self) -> Gate:
        return Gate(self.model)

    @cached_property
    def _no_outputs(self) -> WindowOutputs:
        return self.model.outputs(np.empty((0, self.model.config.conditioning.length)))


def _flags(name: str, scores: NDArray[np.float32], threshold: float) -> pl.Series:
    reached = scores.astype(np.float64) >= threshold
    return pl.Series(name, np.where(np.isnan(scores), np.nan, reached), nan_to_null=True).cast(pl.Int8)
