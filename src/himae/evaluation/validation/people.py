"""Results for each participant, and for the windows that got no score."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.evaluation.operating import rates
from himae.evaluation.scored import Row, ScoredSet, estimate
from himae.evaluation.validation.outputs import TaskScores, first_windows
from himae.stats.bootstrap import Bootstrap, count_clusters, ratio
from himae.stats.thresholds import confusion

SECONDS_PER_HOUR = 3600


def people_table(ids: pl.Series, outputs: Sequence[TaskScores]) -> pl.DataFrame:
    """Give each participant a row for each model, with a few columns for each task."""
    columns_of: dict[str, dict[str, pl.Series]] = {}
    for output in outputs:
        if output.model not in columns_of:
            columns_of[output.model] = {column.name: column for column in _about(ids, output)}
        for name, values in participant_values(output).items():
            column = pl.Series(values, dtype=pl.Float64).fill_nan(None)
            is_count = name in ("alerts", "false_alerts", "detected") or (
                name == "label" and output.is_binary
            )
            columns_of[output.model][f"{output.task}_{name}"] = column.cast(pl.Int64) if is_count else column
    return pl.concat(map(pl.DataFrame, columns_of.values()), how="diagonal")


def participant_values(output: TaskScores) -> dict[str, NDArray]:
    """Return each participant's figures over their labelled windows, or over all if the task has no label.

    A figure is NaN where it rests on no window.
    """
    person = output.index.person
    has_labels = output.is_labelled.any()
    counted = output.is_labelled if has_labels else np.ones(len(person), bool)
    scored = counted & output.is_scored

    def total(values: NDArray, among: NDArray) -> NDArray:
        sums = np.bincount(person, np.where(among, values, 0))
        return np.where(np.bincount(person, among) > 0, sums, np.nan)

    def mean(values: NDArray, among: NDArray) -> NDArray:
        return ratio(total(values, among), np.bincount(person, among))

    values = {}
    if has_labels:
        label = mean(output.truth, counted)
        values["label"] = np.ceil(label) if output.is_binary else label
    values["score"] = mean(output.scores, scored)
    if has_labels and not output.is_binary:
        values["mae"] = mean(np.abs(output.scores - output.truth), scored)
    if output.flags is None or output.own_alerts is None:
        return values

    watched = scored & output.index.is_consecutive
    values["flagged"] = mean(output.flags, scored)
    values["alerts"] = total(first_windows(output.own_alerts, watched), watched)
    if has_labels:
        false_alerts = output.false_alerts(output.own_alerts)
        values["false_alerts"] = total(first_windows(false_alerts, watched), watched)
    values["detected"] = np.minimum(values["alerts"], 1)
    return values


def participant_operating_point(output: TaskScores, resamples: int, seed: int) -> Iterator[Row]:
    """Yield how well an alert tells positive participants from negative ones, if any could have one."""
    values = participant_values(output)
    if "detected" not in values or np.isnan(values["detected"]).all():
        return
    known = np.isfinite(values["detected"])
    labels = values["label"][known]
    people = ScoredSet(True, labels, {}, Bootstrap.draw(np.arange(len(labels)), resamples, seed))
    row = output.names | people.size
    row |= rates(people, confusion(labels, values["detected"][known] == 1, people.bootstrap))
    if left_out := np.count_nonzero(np.isfinite(values["label"]) & ~known):
        row["note"] = (
            f"Participants with no scored window are left out: {left_out:,}. {row['note'] or ''}".strip()
        )
    yield row


def rejections(output: TaskScores, bootstrap: Bootstrap) -> Iterator[Row]:
    """Yield, for each class, how many of its windows got no score, and why."""
    if output.is_binary:
        classes = {"positive": output.truth == 1, "negative": output.truth == 0}
    else:
        classes = {"all": output.is_labelled}
    for name, members in classes.items():
        if not members.any():
            continue
        resampled = bootstrap.subset(members)
        participants = count_clusters(resampled.cluster)
        is_scored = output.is_scored[members]
        causes = output.status.filter(members & ~output.is_scored)
        row = output.names | {"class": name, "windows": len(is_scored), "scored": int(is_scored.sum())}
        row["rejected"] = len(causes)
        row |= {cause: (causes == cause).sum() for cause in ("noisy", "gap", "flat", "clipped")}
        row |= estimate("coverage", resampled.mean(is_scored), participants)
        if output.flags is not None:
            row |= estimate("flagged", resampled.mean(output.flags[members]), participants)
        yield row


def _about(ids: pl.Series, output: TaskScores) -> pl.DataFrame:
    """Return the columns that every task of a model shares."""
    person = output.index.person
    windows = np.bincount(person)
    return ids.to_frame("person_id").with_columns(
        model=pl.lit(output.model),
        windows=windows,
        hours=windows * output.index.seconds / SECONDS_PER_HOUR,
        coverage=np.bincount(person, (output.status == "ok").to_numpy()) / windows,
    )
