"""Running every analysis that a prediction table allows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike

import polars as pl

from himae.errors import InputError, UsageError
from himae.evaluation import curves, performance
from himae.evaluation.cohort import Cohort, Row
from himae.evaluation.operating import OperatingPoints
from himae.evaluation.predictions import covariate, read_predictions
from himae.evaluation.results import Evaluation
from himae.evaluation.subgroups import subgroups
from himae.evaluation.tasks import Task, split_tasks
from himae.readers.tables import normalise_name

SPECIFICITIES = (0.95, 0.9, 0.8)
FEWEST_RESAMPLES, MOST_RESAMPLES = 20, 100_000


def evaluate(
    predictions: pl.DataFrame | str | PathLike[str],
    *,
    reference: str | None = None,
    by: Sequence[str] = (),
    resamples: int = 1000,
    seed: int = 0,
    specificities: Sequence[float] = SPECIFICITIES,
    window_s: float = 10,
) -> Evaluation:
    """Compare the models of a prediction table, with intervals and tests that respect participants.

    `reference` is the model that the others are compared with: by default himae, or else the first.
    `by` names columns to break the results down by. `window_s` turns specificity into false alerts per day.
    """
    if not FEWEST_RESAMPLES <= resamples <= MOST_RESAMPLES:
        raise UsageError(f"Use {FEWEST_RESAMPLES} to {MOST_RESAMPLES:,} resamples, not {resamples:,}.")
    if seed < 0:
        raise UsageError("The seed must be 0 or more.")
    if not specificities or not all(0 < target <= 1 for target in specificities):
        raise UsageError("A target specificity is a share above 0 and up to 1, such as 0.95.")
    if not 0 < window_s < math.inf:
        raise UsageError("The window length must be a positive number of seconds.")

    by = list(dict.fromkeys(map(normalise_name, [by] if isinstance(by, str) else by)))
    tasks = list(split_tasks(read_predictions(predictions, by)))  # every refusal comes before the slow part
    if reference is not None:
        models = _models(tasks)
        if _find(reference, models) is None:
            raise InputError(f"The reference {reference} is not among the models: {', '.join(models)}.")

    rows: dict[str, list[Row]] = defaultdict(list)
    targets = list(dict.fromkeys(specificities))
    for task in tasks:
        for name, found in _analyse(task, Cohort.of(task, resamples, seed), reference, by, targets, window_s):
            rows[name] += ({"task": task.name} | row for row in found)
    return Evaluation.from_rows(rows, resamples=resamples, seed=seed, window_s=window_s)


def _analyse(
    task: Task, cohort: Cohort, reference: str | None, by: list[str], targets: list[float], window_s: float
) -> Iterator[tuple[str, Iterable[Row]]]:
    """Yield the name of each table with this task's rows of it."""
    models = _models([task])
    chosen = _find(reference or "himae", models) or reference or models[0]
    pairs, people, points = cohort.pairs(chosen), cohort.per_participant(), None
    if chosen not in models:
        yield "notes", [{"note": f"No comparisons: the reference {chosen} has no test rows."}]
    if note := cohort.size["note"]:
        yield "notes", [{"note": note}]

    if task.is_binary:
        for prefix, level in ("", cohort), ("participant_", people):
            yield f"{prefix}auroc", performance.auroc(level)
            yield f"{prefix}comparisons", performance.auroc_comparisons(level, pairs)
        yield "roc_curves", performance.roc_curves(cohort)
        yield "calibration", performance.calibration(cohort)
        yield "calibration_curves", performance.calibration_curves(cohort)
        points = OperatingPoints(task, cohort, targets)
        yield "thresholds", points.thresholds
        yield "operating_points", points.rows(pairs, window_s)
        yield "operating_comparisons", points.comparisons(pairs)
        if left_out := [str(run) for run in cohort.runs if run not in points.runs]:
            whom = f" for {', '.join(left_out)}" if points.runs else ""
            need = "negative validation rows" + (" in every fold" if len(task.test.folds()) > 1 else "")
            yield "notes", [{"note": f"No operating points{whom}: thresholds need {need}."}]
    else:
        for prefix, level in ("", cohort), ("participant_", people):
            yield f"{prefix}regression", performance.regression(level)
            yield f"{prefix}regression_comparisons", performance.regression_comparisons(level, pairs)

    for name in by:
        yield "subgroups", subgroups(cohort, task.test.windows[covariate(name)].alias(name), points)
    yield "stages", curves.stages(cohort)
    yield "few_shot", curves.few_shot(cohort)


def _models(tasks: list[Task]) -> list[str]:
    return list(dict.fromkeys(run.model for task in tasks for run in task.test.scores))


def _find(name: str, models: list[str]) -> str | None:
    """The model of that name, in another case if need be."""
    return name if name in models else next((m for m in models if m.casefold() == name.casefold()), None)
