"""Running ready models on a cohort, and all the statistics of what they give."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.analysis.jobs import Running
from himae.cohorts.columns import BEATS
from himae.cohorts.identity import check_distinct, check_people
from himae.cohorts.prepare import Data
from himae.cohorts.targets import Positive, targets_for
from himae.errors import InputError, UsageError
from himae.evaluation.analysis import SPECIFICITIES, Statistics, analyse_tasks
from himae.evaluation.folder import FOLDER_WITH_PREDICTIONS, PREDICTIONS, data_files
from himae.evaluation.labels import (
    head_to_judge,
    label_columns,
    one_against_rest,
    require_people,
    shown_heads,
)
from himae.evaluation.leaks import has_seen_any, require_unseen
from himae.evaluation.notes import Notebook
from himae.evaluation.predictions import OWN_THRESHOLD, REQUIRED, read_predictions
from himae.evaluation.results import Evaluation
from himae.evaluation.scored import Row
from himae.evaluation.subgroups import groups_of
from himae.evaluation.tasks import Method, Task, split_tasks
from himae.evaluation.validation.beats import beat_detection
from himae.evaluation.validation.drift import drift
from himae.evaluation.validation.outputs import TaskScores, WindowIndex, first_windows
from himae.evaluation.validation.people import participant_operating_point, people_table, rejections
from himae.evaluation.validation.scoring import Request, ScoredCohort, score_cohort
from himae.models.config import Head
from himae.models.folder import SCREEN
from himae.models.model import Model, load
from himae.observer import QUIET, Observer
from himae.output import claim, write_table
from himae.stats.bootstrap import Bootstrap

OneModel = Model | str | PathLike[str]
MODEL = "model"  # as a group, it stands for the models themselves
MOSTLY_LABELLED = 0.5  # the share of scored windows below which the labelled ones may be no fair sample


def validate(
    data: Data,
    labels: str | Sequence[str] | None = (),
    output: str | PathLike[str] | None = None,
    *,
    model: OneModel | Sequence[OneModel] | Mapping[str, OneModel] = SCREEN,
    positive: Positive = None,
    by: Sequence[str] = (),
    specificities: Sequence[float] = SPECIFICITIES,
    resamples: int = 1000,
    seed: int = 0,
    report: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
    **reading: Any,
) -> Evaluation:
    """Measure a ready model on a cohort, as `screen` runs it: with its gate, thresholds and episodes.

    Parameters
    ----------
    data
        As for `train`. Episodes, false alerts and beats need recordings, not pre-cut windows.
    labels
        Columns with a head's name, or `HEAD=COLUMN`. With none, the outputs themselves are described.
    output
        The folder for the tables, `predictions.csv` and the report. With None, nothing is written.
    model
        A model; or several to compare, as a list (with `NAME=PATH` to name one) or a mapping from names.
    positive
        The positive class of a label in words, such as `"AF"`; or several, each as `LABEL=CLASS`.
    by
        Columns whose groups are compared. Without a column of that name, `device` is each recording's format
        and `month` comes from its clock.
    specificities
        Targets for more operating points, whose thresholds are cross-validated over the participants.
    resamples, seed
        Of the bootstrap over participants.
    report
        Also write `report.html` and its figures.
    overwrite
        Replace files in `output` that himae did not write.
    workers, cluster
        As for `screen`.
    observer
        Gets progress, and each input's outcome.
    **reading
        The reading options of `himae.read`.

    Returns
    -------
    Evaluation
        The tables of `evaluate`, with `people`, `participant_operating_points`, `rejections`, `drift`,
        `beat_detection` and `clocks`.

    Raises
    ------
    InputError
        If a model has learnt from these people's labels, or no labelled window gets a score.
    UsageError
        If a label names no head, or `output` holds something that would be lost.

    Examples
    --------
    >>> validation = himae.validate("manifest.csv", "af", by=["sex"])
    >>> own = validation.operating_points.filter(threshold_from="model")
    """
    models = _named_models(model)
    columns = label_columns(labels or ())
    needs_beats = columns.pop(BEATS, None) is not None
    heads = {name: _judged_heads(one, columns) for name, one in models.items()}
    seconds = next(iter(models.values())).config.conditioning.seconds
    statistics = Statistics(next(iter(models)), by, resamples, seed, specificities, seconds)
    statistics = replace(statistics, by=[name for name in statistics.by if name != MODEL])
    claimed = None if output is None else claim(output, FOLDER_WITH_PREDICTIONS, overwrite, data_files(data))
    notebook = Notebook(observer)

    request = Request(models, list(columns.values()), statistics.by)
    cohort = score_cohort(data, request, Running(workers, cluster, notebook), reading)
    require_people(cohort.rows)
    check_people(cohort.rows["person_id"])
    if needs_beats and not cohort.beats:
        raise InputError("No beats could be compared: that needs a manifest with a column beats.")
    if columns or cohort.beats:
        cohort = _unseen_part(cohort, models, columns, notebook)

    ids, person = np.unique(cohort.rows["person_id"].to_numpy(), return_inverse=True)
    index = WindowIndex(person, cohort.recording, cohort.rows["start_s"].to_numpy(), seconds)
    outputs = list(_outputs(cohort, index, heads, columns, positive, notebook))
    predictions = _predictions(outputs, cohort.rows, statistics.by, notebook) if columns else None
    rows = _result_rows(outputs, predictions, cohort, statistics, notebook)

    people = people_table(pl.Series(ids, dtype=pl.String), outputs)
    evaluation = Evaluation.from_rows(rows, people=people, resamples=resamples, seed=seed, window_s=seconds)
    tasks = pl.Series([one.task for one in outputs])
    evaluation = replace(evaluation, notes=notebook.added_to(evaluation.notes, tasks))
    if output is not None and claimed is not None:
        if predictions is not None:
            write_table(predictions, Path(output, PREDICTIONS))
        evaluation.save(output, report=report, overwrite=True)
        claimed.remove_stale()
    return evaluation


def _named_models(given: OneModel | Sequence[OneModel] | Mapping[str, OneModel]) -> dict[str, Model]:
    """Load the models, each under the name of its folder, or its whole path if two folders share a name."""
    if not isinstance(given, Mapping):
        listed = [given] if isinstance(given, Model | str | PathLike) else list(given)
        named = [_name_and_source(one) for one in listed]
        times = Counter(name for name, _ in named)
        given = {name if times[name] == 1 else str(source): source for name, source in named}
        if len(given) < len(listed):
            raise UsageError("Each model needs a name of its own: use NAME=PATH.")
    models = {name: load(source) for name, source in given.items()}
    if len({one.config.conditioning.seconds for one in models.values()}) != 1:
        raise UsageError("Give at least one model, and compare only models whose windows are equally long.")
    return models


def _name_and_source(model: OneModel) -> tuple[str, OneModel]:
    if isinstance(model, Model):
        return MODEL, model
    name, equals, path = str(model).partition("=")
    if equals and not Path(model).exists():
        return name, path
    return Path(model).resolve().name, model


def _judged_heads(model: Model, columns: dict[str, str]) -> list[Head]:
    model.require_heads()
    return [head_to_judge(model.config, *label) for label in columns.items()] or shown_heads(model.config)


def _unseen_part(
    cohort: ScoredCohort, models: dict[str, Model], columns: dict[str, str], observer: Observer
) -> ScoredCohort:
    """Refuse people whose labels a model has learnt from, unless a split column sets test people apart."""
    check_distinct(cohort.fingerprints)
    has_seen_some = any(has_seen_any(one.config, columns, cohort.fingerprints) for one in models.values())
    if has_seen_some and "split" in cohort.rows.columns:
        test_people = set(cohort.rows.filter(split="test")["person_id"])
        if test_people:
            observer.note("Only the test participants count, since a model has learnt from others.")
            cohort = cohort.of_people(test_people)
    for name, model in models.items():
        require_unseen(model.config, columns, cohort.fingerprints, name, observer)
    return cohort


def _outputs(
    cohort: ScoredCohort,
    index: WindowIndex,
    heads: dict[str, list[Head]],
    columns: dict[str, str],
    positive: Positive,
    observer: Observer,
) -> Iterator[TaskScores]:
    for model, table in cohort.outputs.items():
        for head in heads[model]:
            truth = np.full(len(table), np.nan)
            if columns:
                truth = targets_for(head, cohort.rows[columns[head.name]], positive, observer)
            scores = {name: table[name].cast(pl.Float64).to_numpy() for name in head.outputs}
            for task, task_truth, task_scores in one_against_rest(head, scores, truth):
                yield TaskScores(task, model, head, index, table["status"], task_scores, task_truth)


def _by_task(outputs: Sequence[TaskScores]) -> dict[str, list[TaskScores]]:
    tasks: dict[str, list[TaskScores]] = {}
    for output in outputs:
        tasks.setdefault(output.task, []).append(output)
    return tasks


def _predictions(
    outputs: Sequence[TaskScores], rows: pl.DataFrame, by: Sequence[str], observer: Observer
) -> pl.DataFrame:
    """Make the prediction table, of the labelled windows that every model scored."""
    windows = rows.select(list(dict.fromkeys(["person_id", "recording", "start_s", *by])))
    tables = []
    for task, own in _by_task(outputs).items():
        shared = np.flatnonzero(np.all([one.is_scored & one.is_labelled for one in own], axis=0))
        if not len(shared):
            observer.note(f"No window has both a label and a score for {task}.")
        for output in own:
            names = {name: pl.lit(value) for name, value in (output.names | {"split": "test"}).items()}
            values = {"sample_id": shared, "y_true": output.truth[shared], "y_score": output.scores[shared]}
            threshold = pl.lit(output.head.threshold, pl.Float64).alias(OWN_THRESHOLD)
            tables.append(windows[shared].with_columns(threshold, **names, **values))
    predictions = pl.concat(tables)
    if predictions.is_empty():
        raise InputError(
            "No window has both a label and a score. A label must cover a whole window that passes the gate; "
            "himae screen shows each window's status."
        )
    return predictions.select(*REQUIRED, pl.exclude(*REQUIRED))


def _result_rows(
    outputs: Sequence[TaskScores],
    predictions: pl.DataFrame | None,
    cohort: ScoredCohort,
    statistics: Statistics,
    observer: Observer,
) -> dict[str, list[Row]]:
    resamples, seed = statistics.resamples, statistics.seed
    index = outputs[0].index
    bootstrap = Bootstrap.draw(index.person, resamples, seed)
    tasks = []
    if predictions is not None:
        binary = {output.task: output.is_binary for output in outputs}
        tasks = list(split_tasks(read_predictions(predictions, statistics.by), binary))
    rows = analyse_tasks(tasks, statistics, partial(_false_alerts, outputs))
    for output in outputs:
        if output.is_labelled.any():
            rows["notes"] += _sampling_note(output)
            rows["rejections"] += rejections(output, bootstrap)
            rows["participant_operating_points"] += participant_operating_point(output, resamples, seed)
    rows["drift"] += _drift_rows(outputs, cohort.rows.select(statistics.by), bootstrap)
    if cohort.beats:
        rows["beat_detection"] += beat_detection(pl.DataFrame(cohort.beats), resamples, seed)
    rows["clocks"] += cohort.clocks
    if not index.is_consecutive.all():
        observer.note("Pre-cut windows are not consecutive: they give no alerts, and no tracked heart rate.")
    return rows


def _sampling_note(output: TaskScores) -> Iterator[Row]:
    """Say so if few of a binary task's scored windows have a label."""
    labelled = np.count_nonzero(output.is_labelled & output.is_scored)
    if output.is_binary and labelled < MOSTLY_LABELLED * np.count_nonzero(output.is_scored):
        yield {
            "task": output.task,
            "note": "Most scored windows have no label. If flags chose the others, as in a review, then "
            "sensitivity and false alerts a day come out too high, and specificity too low.",
        }


def _false_alerts(outputs: Sequence[TaskScores], task: Task, method: Method, thresholds: NDArray) -> NDArray:
    """Count false alerts in the whole recordings, and put each at its first window among the tested ones."""
    output = next(one for one in outputs if (one.task, one.model) == (task.name, method.model))
    person = output.index.person
    tested = task.test.windows["sample_id"].cast(pl.Int64).to_numpy()
    threshold_of = np.full(person.max() + 1, np.nan)
    threshold_of[person[tested]] = thresholds
    false_alerts = output.false_alerts(output.alerts(threshold_of[person]))

    is_tested = np.zeros(len(person), bool)
    is_tested[tested] = True
    counts = np.where(output.index.is_consecutive, first_windows(false_alerts, is_tested), np.nan)
    return counts[tested]


def _drift_rows(outputs: Sequence[TaskScores], groups: pl.DataFrame, bootstrap: Bootstrap) -> Iterator[Row]:
    """Compare the groups of each column, and the models. With no label, describe even a single model."""
    everything = np.arange(len(bootstrap.cluster))
    groups_by = {column.name: list(groups_of(column)) for column in groups}
    for own in _by_task(outputs).values():
        for by, named_rows in groups_by.items():
            for output in own:
                yield from drift(by, [(name, output, rows) for name, rows in named_rows], bootstrap)
        if len(own) > 1 or not (groups_by or own[0].is_labelled.any()):
            yield from drift(MODEL, [(output.model, output, everything) for output in own], bootstrap)
