"""Running every analysis that a prediction table allows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike

import polars as pl

from himae.errors import InputError, UsageError
from himae.evaluation import curves, performance
from himae.evaluation.operating import FalseAlerts, OperatingPoints, flagged_negatives
from himae.evaluation.predictions import covariate, read_predictions
from himae.evaluation.results import Evaluation
from himae.evaluation.scored import Pair, Row, ScoredSet
from himae.evaluation.subgroups import subgroups
from himae.evaluation.tasks import Task, split_tasks
from himae.readers.tables import normalise_name

SPECIFICITIES = (0.95, 0.9, 0.8)
FEWEST_RESAMPLES = 20
MOST_RESAMPLES = 100_000

NamedRows = Iterator[tuple[str, Iterable[Row]]]
"""The names of result tables, each with some of its rows."""


@dataclass(frozen=True)
class Statistics:
    """The choices that shape an evaluation, as `evaluate` describes them."""

    reference: str | None = None
    by: Sequence[str] = ()
    resamples: int = 1000
    seed: int = 0
    specificities: Sequence[float] = SPECIFICITIES
    window_s: float = 10

    def __post_init__(self) -> None:
        if not FEWEST_RESAMPLES <= self.resamples <= MOST_RESAMPLES:
            raise UsageError(
                f"Use {FEWEST_RESAMPLES} to {MOST_RESAMPLES:,} resamples, not {self.resamples:,}."
            )
        if self.seed < 0:
            raise UsageError("The seed must be 0 or more.")
        if not self.specificities or not all(0 < target <= 1 for target in self.specificities):
            raise UsageError("A target specificity is a share above 0 and up to 1, such as 0.95.")
        if not 0 < self.window_s < math.inf:
            raise UsageError("The window length must be a positive number of seconds.")
        by = [self.by] if isinstance(self.by, str) else self.by
        object.__setattr__(self, "by", list(dict.fromkeys(map(normalise_name, by))))
        object.__setattr__(self, "specificities", list(dict.fromkeys(self.specificities)))


def evaluate(
    predictions: pl.DataFrame | str | PathLike[str],
    *,
    labels: str | Sequence[str] = (),
    reference: str | None = None,
    by: Sequence[str] = (),
    resamples: int = 1000,
    seed: int = 0,
    specificities: Sequence[float] = SPECIFICITIES,
    window_s: float = 10,
) -> Evaluation:
    """Compare the models of a prediction table, with intervals and tests that respect participants.

    Parameters
    ----------
    predictions
        A CSV, Parquet or xlsx file, or a polars or pandas table, with the columns `task`, `model`, `regime`,
        `split`, `person_id`, `sample_id`, `y_true` and `y_score`. Or the output of `screen`.
    labels
        For the output of `screen`: each score column with the column of its truth, as in `"af=af_true"`.
        By default, each score that has a column `NAME_label`.
    reference
        The model that the others are compared with. By default himae, or else the first.
    by
        Columns to break the results down by.
    resamples, seed
        Of the bootstrap over participants.
    specificities
        The targets of the thresholds.
    window_s
        Seconds in a window, which turn specificity into false alerts per day.

    Returns
    -------
    Evaluation
        The result tables. Nothing is written until its `save` is called.

    Raises
    ------
    InputError
        If the table leaks between splits, or its models did not score the same windows.
    UsageError
        If an option is out of range.

    Examples
    --------
    >>> evaluation = himae.evaluate("predictions.csv", by=["sex"])
    >>> evaluation.save("results")
    """
    statistics = Statistics(reference, by, resamples, seed, specificities, window_s)
    table = read_predictions(predictions, statistics.by, labels)
    tasks = list(split_tasks(table))  # every refusal comes before the slow part
    if reference is not None:
        models = _models_of(tasks)
        if _find_model(reference, models) is None:
            raise InputError(f"The reference {reference} is not among the models: {', '.join(models)}.")
    rows = analyse_tasks(tasks, statistics)
    return Evaluation.from_rows(rows, resamples=resamples, seed=seed, window_s=window_s)


def analyse_tasks(
    tasks: Iterable[Task], statistics: Statistics, false_alerts: FalseAlerts = flagged_negatives
) -> dict[str, list[Row]]:
    """Return the rows of each result table."""
    rows: dict[str, list[Row]] = defaultdict(list)
    for task in tasks:
        for name, found in _task_tables(task, statistics, false_alerts):
            rows[name] += ({"task": task.name} | row for row in found)
    return rows


def _task_tables(task: Task, statistics: Statistics, false_alerts: FalseAlerts) -> NamedRows:
    scored = ScoredSet.of(task, statistics.resamples, statistics.seed)
    people = scored.per_participant()
    models = _models_of([task])
    reference = _find_model(statistics.reference or "himae", models) or statistics.reference or models[0]
    pairs = scored.pairs(reference)
    if reference not in models:
        yield "notes", [{"note": f"No comparisons: the reference {reference} has no test rows."}]
    if note := scored.size["note"]:
        yield "notes", [{"note": note}]

    points = None
    if task.is_binary:
        yield from _binary_tables(scored, people, pairs)
        points = OperatingPoints(task, scored, statistics.specificities, statistics.seed)
        yield "thresholds", points.chosen_on_validation
        yield "operating_points", points.rows(pairs, statistics.window_s, false_alerts)
        yield "operating_comparisons", points.comparisons(pairs)
        yield "notes", points.notes()
    else:
        yield from _regression_tables(scored, people, pairs)

    yield "added_value", performance.added_value(scored, "window")
    yield "added_value", performance.added_value(people, "participant")
    for name in statistics.by:
        yield "subgroups", subgroups(scored, task.test.windows[covariate(name)].alias(name), points)
    yield "stages", curves.stages(scored)
    yield "few_shot", curves.few_shot(scored)


def _binary_tables(scored: ScoredSet, people: ScoredSet, pairs: list[Pair]) -> NamedRows:
    yield "auroc", performance.auroc(scored)
    yield "comparisons", performance.comparisons(scored, pairs)
    yield "participant_auroc", performance.auroc(people)
    yield "participant_comparisons", performance.comparisons(people, pairs)
    yield "calibration", performance.calibration(scored)
    if scored.has_both_classes:
        yield "roc_curves", performance.roc_curves(scored)
        yield "calibration_curves", performance.calibration_curves(scored)


def _regression_tables(scored: ScoredSet, people: ScoredSet, pairs: list[Pair]) -> NamedRows:
    yield "regression", performance.regression(scored)
    yield "regression_comparisons", performance.comparisons(scored, pairs)
    yield "participant_regression", performance.regression(people)
    yield "participant_regression_comparisons", performance.comparisons(people, pairs)
    yield "agreement", performance.agreement(scored)
    yield "agreement_points", performance.agreement_points(scored)


def _models_of(tasks: list[Task]) -> list[str]:
    return list(dict.fromkeys(method.model for task in tasks for method in task.test.scores))


def _find_model(name: str, models: list[str]) -> str | None:
    """Return the model of that name, in another letter case if need be."""
    if name in models:
        return name
    return next((model for model in models if model.casefold() == name.casefold()), None)
