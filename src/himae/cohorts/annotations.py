"""What a manifest says about a recording that has been read: labels for its windows, and reference beats."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.columns import BEATS, ECG_OFFSET, EVENTS, annotation_columns, label_of
from himae.cohorts.ecg.clocks import NEAR_A_BEAT_S, Clocks
from himae.cohorts.ecg.files import kinds_named
from himae.cohorts.fingerprints import fingerprint_signal, fingerprint_stored
from himae.cohorts.labels import interval_windows, label_windows, lie_inside, stretches
from himae.cohorts.manifest import Entry
from himae.cohorts.times import check_inside, listed_times
from himae.errors import InputError
from himae.readers.sources import Source

LATE_START_S = 60.0  # labels often run on a little after the sensor has stopped
LATE_END_SHARE = 0.1

Labeller = Callable[[NDArray], pl.Series]
"""From the rising starts of windows to one label of each."""


class Annotations:
    """An entry's labels, set against its signal.

    Raises InputError, without naming the input, where a time lies beyond the recording, a file cannot be
    read, or an ECG's clock cannot be found.
    """

    def __init__(self, entry: Entry, source: Source) -> None:
        if source.understood.error:
            raise InputError(source.understood.error)
        self.entry = entry
        self.source = source
        self._seconds = source.conditioning.seconds
        self._clocks = Clocks(entry, source, self._duration)
        self.alignments = self._clocks.alignments
        """For each file of beats that has been aligned, how its clock relates to the recording's."""
        self._labellers: dict[str, dict[str, Labeller]] = {}
        if entry.intervals is None:
            return
        self._check_intervals(entry.intervals)
        for column in annotation_columns(entry.intervals):
            if column != BEATS:
                cells = entry.intervals[column].drop_nulls().unique(maintain_order=True)
                self._labellers[column] = {cell: self._labeller(column, cell) for cell in cells}

    def windows(self, hop: float | None = None) -> pl.DataFrame:
        """Cut the entry's intervals into windows, and give their `start_s`, `person_id` and labels."""
        start_s = self.source.rows["start_s"].to_numpy()
        intervals = self.entry.intervals
        if intervals is not None and self.source.recording is None:
            start_s = start_s[lie_inside(start_s, self._seconds, intervals)]
        elif intervals is not None:
            start_s = interval_windows(intervals, self._duration, self._seconds, hop)
        if not len(start_s):
            raise InputError(f"no whole window of {self._seconds:g} s lies inside its start_s and end_s")
        return self.label(pl.DataFrame({"start_s": start_s}))

    def label(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `person_id` and the labels to windows with a rising `start_s`. Those not covered get null."""
        start_s = rows["start_s"].to_numpy()
        if self.source.precut is not None:
            stored = self.source.rows
            rows = rows.with_columns(stored[np.searchsorted(stored["start_s"].to_numpy(), start_s)])
        if "person_id" not in rows or not self._file_names_people:
            rows = rows.with_columns(person_id=self._people(len(rows), rows))
        if self.entry.intervals is None:
            return rows

        intervals = self.entry.intervals.drop(BEATS, ECG_OFFSET, strict=False)
        labels = label_windows(start_s, self._seconds, intervals, self.entry.measurements)
        for column, labellers in self._labellers.items():
            labels = labels.with_columns(_by_cell(labels[column], labellers, start_s)).drop(column)
        return rows.with_columns(labels)

    @cached_property
    def beats(self) -> pl.DataFrame | None:
        """The reference beats within the entry's intervals, or None if it has none.

        `time_s` is when each one's pulse is due, on the recording's clock. `kind` is normal, pvc, pac, other
        or unknown, or null where the file gives no kinds.
        """
        intervals = self.entry.intervals
        if intervals is None or BEATS not in intervals or not intervals[BEATS].count():
            return None
        tables = []
        for (cell,), rows in intervals.drop_nulls(BEATS).group_by(BEATS, maintain_order=True):
            with _naming(BEATS, cell):
                file = self._clocks.file(cell)
                times = self._clocks.alignment(cell).to_recording(file.times)
                kinds = file.beat_kinds()
            kept = file.is_beat & lie_inside(times, 0, rows) & (times <= self._duration)
            tables.append(pl.DataFrame({"time_s": times, "kind": kinds}).filter(kept))
        return pl.concat(tables).sort("time_s")

    @cached_property
    def fingerprints(self) -> pl.DataFrame:
        """The digests of the entry's signal, each with its `recording` and `person_id`."""
        name = pl.lit(self.entry.input.name, pl.String).alias("recording")
        own = self.entry.intervals if self.entry.shared else None
        recording, precut = self.source.recording, self.source.precut
        if recording is not None:
            bounds = zip(*stretches(own), strict=True) if own is not None else [(0, np.inf)]
            parts = [_samples_between(self.source, begin, end) for begin, end in bounds]
            digests = pl.concat([fingerprint_signal(part, recording.rate) for part in parts])
            return digests.select(
                name, pl.lit(self.entry.input.person_id, pl.String).alias("person_id"), pl.all()
            )

        assert precut is not None
        rows = self.source.rows.gather_every(len(self.source.rows) // len(precut.rows))
        stored = np.arange(len(rows))
        if own is not None:
            stored = stored[lie_inside(rows["start_s"].to_numpy(), self._seconds, own)]
        people = self._people(len(stored), rows[stored])
        owners = people.to_frame().select(name, "person_id")
        return fingerprint_stored(lambda at: precut.take(stored[at]), owners, self._rate)

    @property
    def _rate(self) -> float:
        return float(self.source.understood.rate or 0)

    @property
    def _duration(self) -> float:
        precut = self.source.precut
        return (
            len(precut.rows) * precut.length / self._rate if precut else self.source.understood.seconds or 0
        )

    @cached_property
    def _file_names_people(self) -> bool:
        """Whether the ids in a file of windows hold: it has several, or the manifest gives none."""
        rows = self.source.rows
        return "person_id" in rows and (
            self.entry.input.person_id is None or rows["person_id"].n_unique() > 1
        )

    def _people(self, count: int, rows: pl.DataFrame) -> pl.Series:
        if self._file_names_people:
            return rows["person_id"]
        return pl.repeat(self.entry.input.person_id, count, dtype=pl.String, eager=True).alias("person_id")

    def _check_intervals(self, intervals: pl.DataFrame) -> None:
        starts, ends = intervals["start_s"].to_numpy(), intervals["end_s"].to_numpy()
        slack = max(LATE_START_S, LATE_END_SHARE * self._duration)
        check_inside(starts, self._duration, "the start of an interval", slack)
        check_inside(ends[np.isfinite(ends)], self._duration, "the end of an interval", slack)

    def _labeller(self, column: str, cell: str) -> Labeller:
        label = label_of(column)
        with _naming(column, cell):
            times = listed_times(cell)
            if times is None and not os.path.exists(self.entry.file_named(cell)):  # noqa: PTH110 (any text)
                raise InputError("no such file: check the path, list seconds as in 12.4 45.1, or write none")
            if times is None:
                file = self._clocks.file(cell)
                is_rhythm = "rhythm" in file.cells or (label in file.cells and file.beats_are_many)
                if column.endswith(EVENTS) and (kinds_named(label) or not is_rhythm):
                    return self._event_labeller(cell, label)
                return self._state_labeller(cell, label)
            if len(times) and not column.endswith(EVENTS):
                raise InputError("it must be none, or name a file with start_s and end_s, or with rhythms")
            check_inside(times, self._duration, "an event")
        return lambda start_s: pl.Series(self._holds(start_s, times), dtype=pl.Int64)

    def _event_labeller(self, cell: str, label: str) -> Labeller:
        """Label a window 1 if it holds an event, and 0 if the file is sure that it holds none."""
        file = self._clocks.file(cell)
        is_event = file.events(label)
        times, covered = self._clocks.on_recording(cell, label)
        events = times[is_event.fill_null(False).to_numpy()]
        doubts = times[is_event.is_null().to_numpy()]

        def labeller(start_s: NDArray) -> pl.Series:
            positive = self._holds(start_s, events)
            sure = lie_inside(start_s, self._seconds, covered) & ~self._holds(start_s, doubts)
            return pl.Series(positive, dtype=pl.Int64).set(pl.Series(~positive & ~sure), None)

        return labeller

    def _state_labeller(self, cell: str, label: str) -> Labeller:
        """Label a window with the rhythm, or other state, that lasts throughout it."""
        file = self._clocks.file(cell)
        states = file.states(label)
        begins, covered = self._clocks.on_recording(cell, label)
        if "end_s" in file.cells:
            ends = begins + file.cells["end_s"].fill_null(np.inf).to_numpy() - file.times
            intervals = pl.DataFrame({"start_s": begins, "end_s": ends, "state": states})
            if (ends <= begins).any():
                raise InputError("an interval does not have start_s < end_s")
            self._check_intervals(intervals)
            if label != "rhythm":
                intervals = _with_zeros_between(intervals)
        else:
            intervals = _until_next(begins, states, early=NEAR_A_BEAT_S)

        def labeller(start_s: NDArray) -> pl.Series:
            values = label_windows(start_s, self._seconds, intervals)["state"]
            return values.set(pl.Series(~lie_inside(start_s, self._seconds, covered)), None)

        return labeller

    def _holds(self, start_s: NDArray, times: NDArray) -> NDArray[np.bool_]:
        return np.searchsorted(times, start_s + self._seconds) > np.searchsorted(times, start_s)


@contextmanager
def _naming(column: str, cell: str) -> Iterator[None]:
    """Say in which cell an error arose."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"its {column} ({cell[:60]}): {error}") from error


def _samples_between(source: Source, begin: float, end: float) -> NDArray:
    assert source.recording is not None
    clock = source.recording.clock
    first, last = np.ceil(np.interp([begin, end], clock.times, clock.positions)).astype(int)
    return source.recording.samples[first:last]


def _by_cell(cells: pl.Series, labellers: dict[str, Labeller], start_s: NDArray) -> pl.Series:
    """Label each window by the cell of the row that it lies in."""
    windows = cells.alias("cell").to_frame().with_row_index("window").drop_nulls()
    parts = [pl.DataFrame(schema={"window": pl.UInt32, "label": pl.Null})]
    for (cell,), rows in windows.group_by("cell"):
        parts.append(rows.select("window", label=labellers[cell](start_s[rows["window"].to_numpy()])))
    labelled = pl.concat(parts, how="vertical_relaxed")
    every_window = pl.select(window=pl.int_range(len(cells), dtype=pl.UInt32))
    labels = every_window.join(labelled, "window", "left", maintain_order="left")["label"]
    return labels.alias(label_of(cells.name))


def _until_next(begins: NDArray, states: pl.Series, early: float) -> pl.DataFrame:
    """Make intervals of states that each last until the next. The first holds from a little `early`."""
    changes = pl.DataFrame({"start_s": begins, "state": states}).filter(
        pl.col("state").rle_id().is_first_distinct()
    )
    intervals = changes.with_columns(end_s=pl.col("start_s").shift(-1, fill_value=np.inf))
    is_first = pl.int_range(pl.len()) == 0
    return intervals.with_columns(pl.col("start_s") - pl.when(is_first).then(early).otherwise(0))


def _with_zeros_between(intervals: pl.DataFrame) -> pl.DataFrame:
    """Keep the intervals whose state is 1, and give 0 to all other time that is not listed as unknown."""
    begins, ends = stretches(intervals.filter(pl.col("state").ne_missing(0)))
    between = pl.DataFrame({"start_s": np.append(0.0, ends), "end_s": np.append(begins, np.inf), "state": 0})
    between = between.filter(pl.col("start_s") < pl.col("end_s"))
    return pl.concat([intervals.filter(pl.col("state") == 1), between], how="vertical_relaxed")
