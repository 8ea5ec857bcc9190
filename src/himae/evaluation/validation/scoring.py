"""Scoring every window of a cohort with each model, reading each input once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.analysis.analysis import analyse
from himae.analysis.jobs import Running
from himae.analysis.scoring import Scorer
from himae.cohorts.annotations import Annotations
from himae.cohorts.cohort import column_named
from himae.cohorts.columns import BEATS
from himae.cohorts.labels import SLACK_S
from himae.cohorts.manifest import Entry, read_entries
from himae.cohorts.prepare import Data, open_data
from himae.cohorts.store import INDEX, Store
from himae.cohorts.times import TimeError
from himae.errors import UsageError
from himae.evaluation.blocks import gated_scores
from himae.evaluation.folder import data_files
from himae.evaluation.labels import shown_heads
from himae.evaluation.scored import Row
from himae.evaluation.validation.beats import HEART_RATE, count_beats, heart_rates
from himae.evaluation.validation.outputs import NONE
from himae.models.model import Model
from himae.observer import Observer, Outcome
from himae.readers.options import ReadOptions
from himae.readers.sources import Source
from himae.signal.clocktime import local_times

KEYS = ("recording", "person_id", "start_s", "split")


@dataclass(frozen=True)
class Request:
    """What to compute for a cohort, and which of its columns to keep."""

    models: dict[str, Model]
    labels: Sequence[str]
    by: Sequence[str]

    def kept(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Keep the columns that locate each window and those that were asked for, which must exist."""
        asked = [column_named(rows, name) for name in (*self.labels, *self.by)]
        keys = [name for name in KEYS if name in rows.columns]
        return rows.select(list(dict.fromkeys([*keys, *asked])))


@dataclass(frozen=True)
class ScoredCohort:
    """The windows of a cohort, or of one input, with what each model says about them."""

    rows: pl.DataFrame
    """`recording`, `person_id`, `start_s`, the labels and the columns to group by."""
    recording: NDArray[np.intp]
    """For each window, the number of its consecutive recording, or `NONE`."""
    outputs: dict[str, pl.DataFrame]
    """For each model, every window's `status` and scores."""
    fingerprints: list[pl.DataFrame]
    beats: list[Row] = field(default_factory=list)
    """The counts of `count_beats`, with `model` and `person_id`."""
    clocks: list[Row] = field(default_factory=list)

    def of_people(self, people: set[str]) -> "ScoredCohort":
        """Keep some of the participants."""
        is_theirs = pl.col("person_id").is_in(list(people))
        keep = self.rows.select(is_theirs).to_series()
        return replace(
            self,
            rows=self.rows.filter(keep),
            recording=self.recording[keep.to_numpy()],
            outputs={name: table.filter(keep) for name, table in self.outputs.items()},
            fingerprints=[table.filter(is_theirs) for table in self.fingerprints],
            beats=[row for row in self.beats if row["person_id"] in people],
        )


def score_cohort(data: Data, request: Request, running: Running, reading: dict[str, Any]) -> ScoredCohort:
    """Score a store's windows as they are, and anything else as `screen` does."""
    if isinstance(data, Store) or any((path / INDEX).exists() for path in data_files(data)):
        return _score_store(data, request, running.observer, reading)
    entries = read_entries(data, ReadOptions(**reading), running.observer, request.labels)
    first_model = next(iter(request.models.values()))
    parts = []
    for part in running.each(partial(_score_entry, request), entries, first_model):
        if isinstance(part, TimeError):
            raise part
        parts.append(part)
    return ScoredCohort(
        rows=pl.concat([part.rows for part in parts], how="diagonal_relaxed"),
        recording=np.concatenate(
            [np.where(part.recording == NONE, NONE, number) for number, part in enumerate(parts)]
        ),
        outputs={name: pl.concat(part.outputs[name] for part in parts) for name in request.models},
        fingerprints=[pl.concat(table for part in parts for table in part.fingerprints)],
        beats=[row for part in parts for row in part.beats],
        clocks=[row for part in parts for row in part.clocks],
    )


def _score_store(data: Data, request: Request, observer: Observer, reading: dict[str, Any]) -> ScoredCohort:
    outputs = {}
    for name, model in request.models.items():
        conditioning = model.config.conditioning
        with open_data(data, conditioning, conditioning.seconds, observer, **reading) as store:
            rows = request.kept(store.rows())
            fingerprints = list(store.fingerprints())
            scores = gated_scores(model, store, np.arange(len(store)), observer)
        table = pl.DataFrame(scores).select(_score_columns(model))
        is_scored = table.to_series().is_not_nan()
        outputs[name] = table.with_columns(status=np.where(is_scored, "ok", "noisy"))
    observer.note("A store has lost its flat, clipped and missing windows, so coverage leaves them out.")
    return ScoredCohort(rows, np.full(len(rows), NONE), outputs, fingerprints)


def _score_entry(request: Request, entry: Entry) -> tuple[ScoredCohort | TimeError, Outcome]:
    """Score one input. Times beyond its end put the whole manifest in doubt, so that error is handed on."""
    source = Scorer(next(iter(request.models.values()))).open(entry.input)
    try:
        annotations = entry.annotate(source)
        reference = annotations.beats
    except TimeError as error:
        return TimeError(f"{entry.input.name}: {error}."), source.outcome([])
    rows = _labelled_rows(annotations, request)

    outputs, beats, outcomes = {}, [], []
    for name, model in request.models.items():
        own_source = replace(source.recut(model.config.conditioning), rows=rows.select("start_s"))
        analysis = analyse(own_source, Scorer(model), beats=reference is not None)
        outputs[name] = analysis.windows.select(["status", *_score_columns(model)])
        outcomes.append(analysis.outcome)
        if reference is not None and analysis.beats is not None:
            whose = {"model": name, "person_id": entry.input.person_id}
            beats += [whose | counts for counts in count_beats(analysis.beats, reference)]

    clocks = [
        {"recording": entry.input.name, "ecg": ecg, **alignment.figures}
        for ecg, alignment in annotations.alignments.items()
    ]
    recording = np.full(len(rows), NONE if source.recording is None else 0)
    return ScoredCohort(rows, recording, outputs, [annotations.fingerprints], beats, clocks), outcomes[0]


def _labelled_rows(annotations: Annotations, request: Request) -> pl.DataFrame:
    """List the windows of the manifest's intervals and, for the episodes, those of `screen` between them."""
    entry, source = annotations.entry, annotations.source
    rows = annotations.windows()
    if source.recording is not None and not entry.shared:
        start_s = _with_usual_windows_between(rows["start_s"].to_numpy(), source)
        if len(start_s) > len(rows):
            rows = annotations.label(pl.DataFrame({"start_s": start_s}))
    rows = rows.with_columns(recording=pl.lit(entry.input.name))
    if HEART_RATE not in rows.columns and entry.intervals is not None and BEATS in entry.intervals.columns:
        reference = annotations.beats
        start_s = rows["start_s"].to_numpy()
        rates = None if reference is None else heart_rates(reference, start_s, source.conditioning.seconds)
        rows = rows.with_columns(heart_rate=rates)
    for name in request.by:
        if name not in rows.columns:
            rows = rows.with_columns(_derived_group(name, source, rows))
        elif name not in request.labels and rows[name].drop_nulls().n_unique() == 1:
            rows = rows.with_columns(rows[name].fill_null(rows[name].drop_nulls()[0]))
    return request.kept(rows)


def _with_usual_windows_between(start_s: NDArray, source: Source) -> NDArray:
    usual = source.rows["start_s"].to_numpy()
    reach = source.conditioning.seconds - SLACK_S
    overlapping = np.searchsorted(start_s, usual + reach) - np.searchsorted(start_s, usual - reach)
    return np.union1d(start_s, usual[overlapping == 0])


def _derived_group(name: str, source: Source, rows: pl.DataFrame) -> pl.Series | pl.Expr:
    """Give what a recording itself knows, where the manifest has no column of that name."""
    if name == "device":
        return pl.lit(source.understood.format, pl.String).alias(name)
    if name != "month":
        raise UsageError(f"The data has no column {name!r} to group by. It has: {', '.join(rows.columns)}.")
    if source.recording is None or source.recording.start is None:
        return pl.lit(None, pl.String).alias(name)
    return local_times(source.recording.start, rows["start_s"].to_numpy()).dt.to_string("%Y-%m").alias(name)


def _score_columns(model: Model) -> list[str]:
    return [name for head in shown_heads(model.config) for name in head.outputs]
