"""One input, read once and analysed: its window scores, and then what spans windows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.analysis.scoring import Scorer
from himae.analysis.tables import clock_times, window_keys, with_origin
from himae.errors import InputError
from himae.monitor import Timeline, Tracker
from himae.observer import Outcome
from himae.readers.sources import Input, Source
from himae.signal.recording import Recording
from himae.signal.windows import Status


@dataclass(frozen=True)
class Analysis:
    """All that a model says about one input."""

    source: Source
    outcome: Outcome
    windows: pl.DataFrame
    """The table of `himae.screen`."""
    beats: pl.DataFrame | None = None
    """`time_s`, `interval_ms`, `kind`, `confidence` and `scored`, if asked for and the model finds beats."""
    episodes: pl.DataFrame | None = None
    """AF episodes: `start_s`, `end_s` and `scored_s`. None for pre-cut windows, or a model without `af`."""

    @property
    def input(self) -> Input:
        """What was analysed, with its participant and covariates."""
        return self.source.input

    @property
    def recording(self) -> Recording | None:
        """The signal as it was read; None for pre-cut windows."""
        return self.source.recording


def analyse(given: Input | Source, scorer: Scorer, beats: bool = False) -> Analysis:
    """Score an input's windows and, if they are consecutive, track heart rate, episodes and `beats`.

    Raises InputError, without naming the input, when it cannot be used.
    """
    source = given if isinstance(given, Source) else scorer.open(given)
    if source.understood.error:
        raise InputError(source.understood.error)
    tracker = None
    if source.recording is not None:
        tracker = Tracker(scorer.model.config, source.recording, partial(scorer.look, source), beats=beats)

    start_s = source.rows["start_s"].to_numpy()
    status, scores = _score(source, start_s, scorer, tracker)
    outcome = source.outcome([status])
    scored = status == Status.OK
    if scorer.seems_upside_down(source, start_s[scored], scores[scored]):
        outcome = replace(outcome, polarity_doubted=True)
    columns = [*window_keys(source.input.name, start_s, status), *scorer.columns(scores)]
    if tracker is None:
        return Analysis(source, outcome, with_origin(columns, source, start_s))

    timeline = tracker.finish()
    columns = with_timeline(columns, clock_times(source, start_s), timeline)
    episodes = None if timeline.af_episode is None else timeline.episodes
    return Analysis(source, outcome, with_origin(columns, source, start_s), timeline.beats, episodes)


def with_timeline(columns: list[pl.Series], time: list[pl.Series], timeline: Timeline) -> list[pl.Series]:
    """Put the tracked heart rate in place of each window's own, and add the columns that come after it."""
    named = {column.name: column for column in columns}
    later = list(time)
    if timeline.heart_rate is not None:
        named["heart_rate"] = pl.Series("heart_rate", timeline.heart_rate, nan_to_null=True)
        later.append(pl.Series("heart_rate_sd", timeline.heart_rate_sd, nan_to_null=True))
    if timeline.af_episode is not None:
        later.append(pl.Series("af_episode", timeline.af_episode))
    return [*named.values(), *(column for column in later if column.name not in named)]


def _score(
    source: Source, start_s: NDArray, scorer: Scorer, tracker: Tracker | None
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Give each window's status and scores, which are NaN unless it is OK."""
    status = np.empty(len(start_s), np.uint8)
    scores = np.full((len(start_s), len(scorer.model.config.outputs)), np.nan, np.float32)
    for first in range(0, len(start_s), source.block_size):
        block = slice(first, first + source.block_size)
        status[block], outputs = scorer.look(source, start_s[block])
        seen = (status[block] == Status.OK) | (status[block] == Status.NOISY)
        scores[block][seen] = outputs.scores
        if tracker:
            tracker.add(start_s[block], status[block], outputs)
    scores[status != Status.OK] = np.nan
    return status, scores
