"""Screening a signal while it arrives, in constant memory."""

from collections import deque
from collections.abc import Iterable
from datetime import datetime
from math import isnan
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from himae.analysis.scoring import Scorer
from himae.errors import InputError, UsageError
from himae.models.folder import SCREEN
from himae.models.model import Model, load
from himae.models.outputs import WindowOutputs
from himae.monitor import native
from himae.monitor.beats import beat_table, finds_beats
from himae.monitor.episodes import af_threshold
from himae.monitor.evidence import own_gate
from himae.monitor.live import EVENTS, Cutter, LiveTracker, Span, Update, Window
from himae.signal.clocktime import iso_times
from himae.signal.polarity import Vote
from himae.signal.recording import Polarity, Recording, as_samples
from himae.signal.windows import STATUS_NAMES, Status, repair_and_judge

MOST_HELD = 58  # windows, one every half window, that wait while an unknown polarity is decided
STATUSES = STATUS_NAMES.tolist()
EVENT_SCHEMA = {"event": pl.String, "start_s": pl.Float64, "end_s": pl.Float64, "scored_s": pl.Float64}

Row = dict[str, Any]


class Stream:
    """Screen a live signal, packet by packet.

    Statuses and scores are those that `himae.screen` gives for all the packets joined, and so are the AF
    episodes, once they have ended. `heart_rate` and `af_episode` rest on the past alone.

    Parameters
    ----------
    rate : float
        The sensor's nominal rate, in Hz.
    model : Model, str or path
        A model with heads.
    polarity : {"up", "down"}, optional
        Which way systole points. Without it, rows are held back until usable windows have settled it, each
        for 30 windows at most. A row that must leave before it is sure is `noisy`.
    gate : bool
        Whether windows of poor quality go without scores.
    name : str
        The value of the column `recording`.
    beats : bool
        Whether to find beats, for `take_beats`. That runs the network twice as often.
    start : datetime, optional
        When the first sample was taken. With it, rows and beats have a column `time`.

    Attributes
    ----------
    vote : Vote or None
        The vote on an unknown polarity; its `verdict` is up, down or unsure.

    Raises
    ------
    InputError
        If no PPG has this rate.
    UsageError
        If the model has no heads, or cannot find the beats that are asked for.

    Examples
    --------
    >>> stream = himae.Stream(25, polarity="up")
    >>> packets = himae.simulate(30, rate=25).recording.samples.reshape(30, 25)
    >>> sum(len(stream.push(packet)) for packet in packets)
    3
    """

    def __init__(
        self,
        rate: float,
        model: Model | str | PathLike[str] = SCREEN,
        *,
        polarity: Polarity | None = None,
        gate: bool = True,
        name: str = "recording",
        beats: bool = False,
        start: datetime | None = None,
    ) -> None:
        self._rate = Recording([0], rate, polarity=polarity).rate
        self._scorer = Scorer(load(model), gate)
        self._config = config = self._scorer.model.config
        if beats and not finds_beats(config):
            raise UsageError(
                "This model cannot find beats: use the model `screen`, or leave out `beats=True`."
            )
        self._name, self._polarity, self._finds_beats, self._start = name, polarity, beats, start
        self.vote = None if polarity else self._scorer.vote()
        self._own_gate = own_gate(config)
        self._cutter = Cutter(self._rate, config.conditioning.seconds)
        self._tracker = LiveTracker(config, beats)
        self._held: deque[tuple[Window, int]] = deque()
        self._beats: list[NDArray[np.void]] = []
        self._events: list[Row] = []
        self._stamped: bool | None = None
        self._closed = False

        self._schema = self._row_schema()
        self._no_rows = pl.DataFrame(schema=self._schema)
        self._thresholds = {head.name: head.threshold for head in config.heads if head.threshold is not None}

    def __repr__(self) -> str:
        return f"<himae.Stream {self._name!r} at {self._rate:g} Hz{', closed' if self._closed else ''}>"

    def push(
        self, samples: ArrayLike, timestamps: ArrayLike | None = None, statuses: ArrayLike | None = None
    ) -> pl.DataFrame:
        """Take in a packet of any size.

        Parameters
        ----------
        samples : array
            Without `timestamps` they are evenly spaced, with NaN for a lost one.
        timestamps : array, optional
            When each sample was taken, in milliseconds from any origin. Then packets may be lost, repeated
            or late: a window with a hole waits up to 25 s for its samples. Give them always, or never.
        statuses : array, optional
            The sensor's status for each sample. A negative one means that there was no reading.

        Returns
        -------
        DataFrame
            The rows of the windows that this packet completes, often none. `start_s` counts from the
            first sample.

        Raises
        ------
        InputError
            If the arrays are not numbers of one length, or the timestamps do not suit the rate.
        UsageError
            If the stream is closed.
        """
        if self._closed:
            raise UsageError("This stream is closed: start a new one.")
        values = _as_packet(samples)
        if not len(values):
            return self._no_rows.clone()
        if timestamps is not None or self._stamped is not False:
            timestamps = self._checked_timestamps(timestamps, len(values))
        if statuses is not None:
            statuses = _one_for_each("statuses", statuses, len(values))
        return self._table(self._rows(self._cutter.push(values, timestamps, statuses)))

    def close(self) -> pl.DataFrame:
        """End the stream, and with it any episode.

        Returns
        -------
        DataFrame
            The rows that were still held back.
        """
        self._closed = True
        rows = self._rows(self._cutter.finish())
        rows += self._release(keep=0)
        self._keep(self._tracker.finish())
        return self._table(rows)

    def take_beats(self) -> pl.DataFrame:
        """Hand over the beats found since the last call. A beat is found 10 to 15 s after it happens.

        Returns
        -------
        DataFrame
            `time_s`, `interval_ms`, `kind` and `confidence` as `himae.beats` gives them, and `scored`:
            whether the signal was good enough to tell the kind.

        Raises
        ------
        UsageError
            If the stream was made without `beats=True`.
        """
        if not self._finds_beats:
            raise UsageError("This stream finds no beats: make it with `beats=True`.")
        beats, self._beats = self._beats, []
        table = beat_table(np.concatenate([np.empty(0, native.BEAT), *beats]))
        return table.with_columns(iso_times(self._start, table["time_s"])) if self._start else table

    def take_events(self) -> pl.DataFrame:
        """Hand over the starts and ends of AF episodes that became certain since the last call.

        Returns
        -------
        DataFrame
            `event` (`episode_started` or `episode_ended`), the episode's `start_s` and, once it has ended,
            its `end_s` and `scored_s`.
        """
        events, self._events = self._events, []
        return pl.DataFrame(events, schema=EVENT_SCHEMA)

    def _checked_timestamps(self, timestamps: ArrayLike | None, count: int) -> NDArray | None:
        if self._stamped not in (None, timestamps is not None):
            raise UsageError("Give `timestamps=` with every packet of a stream, or with none.")
        stamps = None if timestamps is None else _one_for_each("timestamps", timestamps, count)
        if stamps is not None and self._stamped is None:
            _check_steps(stamps, self._rate)
        self._stamped = stamps is not None
        return stamps

    def _rows(self, windows: Iterable[Window]) -> list[Row]:
        """Score the windows that need not wait for the polarity."""
        rows = []
        for window in windows:
            if self.vote and not self.vote.settled:
                self._hold(window, self.vote)
                rows += self._release(keep=0 if self.vote.settled else MOST_HELD)
            elif self._tracker.wants(window.span):
                rows += self._score(window, self._hard_status(window))
        return rows

    def _hold(self, window: Window, vote: Vote) -> None:
        status = self._hard_status(window)
        if status == Status.OK and window.span.is_row:
            vote.add(window.raw)
        self._held.append((window, status))

    def _release(self, keep: int) -> list[Row]:
        rows = []
        while len(self._held) > keep:
            window, status = self._held.popleft()
            if self._tracker.wants(window.span):
                rows += self._score(window, status)
        return rows

    def _hard_status(self, window: Window) -> int:
        if not window.span.whole:
            return Status.GAP
        if window.is_ordinary:
            return Status.OK
        return int(repair_and_judge(window.raw, window.raw.size / self._config.conditioning.seconds)[0])

    def _score(self, window: Window, status: int) -> list[Row]:
        """Run the network and the tracker on a window, and return its row if it has one."""
        outputs, tracked_status = None, status
        scores: list[float] = []
        if status == Status.OK:
            polarity = self.vote.polarity if self.vote else self._polarity
            noisy, scores, outputs = self._run(-window.raw if polarity == "down" else window.raw)
            may_be_upside_down = self.vote is not None and not self.vote.sure
            if self._scorer.gate and (noisy or may_be_upside_down):
                status = Status.NOISY
            tracked_status = Status.NOISY if noisy else status
        update = self._tracker.add(window.span, tracked_status, outputs)
        self._keep(update)
        if not window.span.is_row:
            return []
        return [self._row(window.span, status, scores, update)]

    def _run(self, raw: NDArray) -> tuple[bool, list[float], WindowOutputs]:
        """Say whether a window is noisy, and give its scores and outputs. Plain floats are quickest here."""
        if self._own_gate is None:
            noisy, outputs = self._scorer.run(raw)
            return bool(noisy[0]), outputs.scores[0].tolist(), outputs
        outputs = self._scorer.model.outputs(raw)
        [scores] = outputs.scores.tolist()
        column, threshold = self._own_gate
        return not scores[column] >= threshold, scores, outputs

    def _keep(self, update: Update) -> None:
        if update.beat_count:
            self._beats.append(update.new_beats())
        if update.event:
            event = {"event": EVENTS[update.event], "start_s": update.episode_start_s}
            if not update.af_episode:
                event |= {"end_s": update.episode_end_s, "scored_s": update.episode_scored_s}
            self._events.append(event)

    def _row(self, span: Span, status: int, scores: list[float], update: Update) -> Row:
        """Make a row as plain values, which takes a fifth of the time of a Series for each column.

        The table drops whatever is not in its schema, and what a row lacks is null.
        """
        row: Row = {"af_episode": update.af_episode}
        if status == Status.OK:
            row.update(zip(self._config.outputs, scores, strict=True))
            for name, threshold in self._thresholds.items():
                row[f"{name}_flag"] = int(row[name] >= threshold)
        if self._config.pulse:
            is_sure = not isnan(update.heart_rate)
            row["heart_rate"] = update.heart_rate if is_sure else None
            row["heart_rate_sd"] = update.heart_rate_sd if is_sure else None
        if self.vote:
            row["guessed_polarity"] = self.vote.verdict
        row.update(recording=self._name, start_s=span.start_s, status=STATUSES[status])
        return row

    def _row_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"recording": pl.String, "start_s": pl.Float64, "status": pl.String}
        no_scores = np.empty((0, len(self._config.outputs)), np.float32)
        schema |= {column.name: column.dtype for column in self._scorer.columns(no_scores)}
        if self._start:
            schema["time"] = pl.String
        if self._config.pulse:
            schema |= {"heart_rate": pl.Float32, "heart_rate_sd": pl.Float32}
        if af_threshold(self._config) is not None:
            schema.setdefault("af_episode", pl.Int8)
        if self.vote:
            schema["guessed_polarity"] = pl.String
        return schema

    def _table(self, rows: list[Row]) -> pl.DataFrame:
        if not rows:
            return self._no_rows.clone()
        table = pl.DataFrame(rows, schema=self._schema)
        return table.with_columns(iso_times(self._start, table["start_s"])) if self._start else table


def _as_packet(samples: ArrayLike) -> NDArray:
    if type(samples) is np.ndarray and samples.ndim == 1 and samples.dtype.kind in "fiu":
        return samples
    packet = np.atleast_1d(samples)
    return as_samples(packet) if packet.size else packet.ravel()


def _one_for_each(name: str, values: ArrayLike, count: int) -> NDArray:
    array = np.asarray(values).ravel()
    if array.dtype.kind not in "fiu" or len(array) != count or not np.isfinite(array).all():
        raise InputError(f"`{name}=` must hold one finite number for each of the packet's {count} samples.")
    return array


def _check_steps(timestamps_ms: NDArray, rate: float) -> None:
    """Refuse a first packet whose timestamps are in another unit, or belong to another rate."""
    if len(timestamps_ms) < 3:
        return
    step_ms = np.median(np.diff(np.sort(timestamps_ms)))
    if not 0.75 < step_ms * rate / 1000 < 1.25:
        raise InputError(
            f"The timestamps advance by {step_ms:g} for each sample, where {rate:g} Hz means "
            f"{1000 / rate:g} ms: give each sample's own time in milliseconds, or correct `rate=`."
        )
