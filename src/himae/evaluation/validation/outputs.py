"""One output of one ready model on every window of a cohort, and the alerts that it raises."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.evaluation.predictions import READY
from himae.evaluation.scored import Row
from himae.models.config import Head
from himae.monitor import find_episodes, in_episodes
from himae.monitor.episodes import AF

NONE = -1  # in place of the number of an alert, or of a consecutive recording


@dataclass(frozen=True)
class WindowIndex:
    """Where each window of a cohort lies. A recording's windows are together, and in order."""

    person: NDArray[np.intp]
    """Participants are numbered from 0."""
    recording: NDArray[np.intp]
    """`NONE` for pre-cut windows, which are not consecutive."""
    start_s: NDArray[np.float64]
    seconds: float

    @property
    def is_consecutive(self) -> NDArray[np.bool_]:
        """Which windows are part of a recording, and so can be part of an alert."""
        return self.recording != NONE

    def recordings(self) -> list[NDArray[np.intp]]:
        """Return the rows of each consecutive recording."""
        runs = np.split(np.arange(len(self.recording)), np.flatnonzero(np.diff(self.recording)) + 1)
        return [rows for rows in runs if self.recording[rows[0]] != NONE]


@dataclass(frozen=True)
class TaskScores:
    """A task's scores from one model, with the truth. Both are NaN where a window has none."""

    task: str
    model: str
    head: Head
    index: WindowIndex
    status: pl.Series
    scores: NDArray[np.float64]
    truth: NDArray[np.float64]

    @property
    def names(self) -> Row:
        """The columns that name it in a result table."""
        return {"task": self.task, "model": self.model, "regime": READY}

    @property
    def is_binary(self) -> bool:
        """Whether the truth is 0 or 1."""
        return self.head.kind != "regression"

    @cached_property
    def is_scored(self) -> NDArray[np.bool_]:
        """Which windows have a score."""
        return np.isfinite(self.scores)

    @cached_property
    def is_labelled(self) -> NDArray[np.bool_]:
        """Which windows have a label."""
        return np.isfinite(self.truth)

    @cached_property
    def flags(self) -> NDArray[np.bool_] | None:
        """Which windows reach the model's own threshold, if it has one."""
        return None if self.head.threshold is None else self.scores >= self.head.threshold

    @cached_property
    def own_alerts(self) -> NDArray[np.intp] | None:
        """The `alerts` at the model's own threshold, if it has one."""
        if self.head.threshold is None:
            return None
        return self.alerts(np.full(len(self.scores), self.head.threshold))

    def alerts(self, thresholds: NDArray) -> NDArray[np.intp]:
        """Give each window the number of the alert that it lies in, or `NONE`.

        An alert is an episode of AF, as `screen` finds them, or for any other head a run of flagged windows.
        `thresholds` has a value for each window, which is the same throughout a recording.
        """
        in_alert = np.zeros(len(self.scores), bool)
        begins = np.zeros(len(self.scores), bool)
        find = self._episodes if self.head.name == AF else self._runs
        for rows in self.index.recordings():
            if np.isfinite(threshold := thresholds[rows[0]]):
                in_alert[rows], begins[rows] = find(rows, threshold)
        return np.where(in_alert, begins.cumsum() - 1, NONE)

    def false_alerts(self, alerts: NDArray[np.intp]) -> NDArray[np.intp]:
        """Keep the alerts that cover a negative window and no positive one."""
        false = np.setdiff1d(alerts[self.truth == 0], alerts[self.truth == 1])
        return np.where(np.isin(alerts, false), alerts, NONE)

    def _episodes(self, rows: NDArray, threshold: float) -> tuple[NDArray, NDArray]:
        """Say which windows lie in an episode, and at which one begins."""
        start_s = self.index.start_s[rows]
        middle_s = start_s + self.index.seconds / 2
        episodes = find_episodes(start_s, self.scores[rows], threshold, self.index.seconds)
        begun = np.searchsorted(episodes["start_s"], middle_s, side="right")
        return in_episodes(middle_s, episodes), np.diff(begun, prepend=0) > 0

    def _runs(self, rows: NDArray, threshold: float) -> tuple[NDArray, NDArray]:
        """Say which windows are flagged, and at which a run of them begins."""
        flagged = self.scores[rows] >= threshold
        follows_flag = np.r_[False, flagged[:-1]]
        return flagged, flagged & ~follows_flag


def first_windows(alerts: NDArray[np.intp], among: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark each alert's first window `among` some, so that a sum over windows counts alerts."""
    candidates = np.flatnonzero(among & (alerts != NONE))
    _, firsts = np.unique(alerts[candidates], return_index=True)
    marked = np.zeros(len(alerts), bool)
    marked[candidates[firsts]] = True
    return marked
