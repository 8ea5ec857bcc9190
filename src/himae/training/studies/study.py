"""Models x regimes x stages x label budgets on one cohort, then the statistics."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from himae.cohorts.cohort import Cohort, column_named
from himae.cohorts.prepare import Data, open_data
from himae.cohorts.seen import check_unseen, record_seen
from himae.cohorts.splits import Split, k_folds, single_split
from himae.cohorts.targets import Positive
from himae.errors import InputError, UsageError
from himae.evaluation import Evaluation, evaluate
from himae.evaluation.folder import FOLDER_WITH_PREDICTIONS, PREDICTIONS, data_files
from himae.evaluation.labels import cohort_of, label_columns
from himae.evaluation.notes import Notebook
from himae.evaluation.performance import COVARIATES
from himae.evaluation.predictions import REQUIRED
from himae.models.config import Config
from himae.observer import QUIET, Observer
from himae.output import Kind, claim, write_table
from himae.training.pretraining.settings import Pretraining
from himae.training.settings import BUDGETS, REGIMES, Training
from himae.training.studies.contenders import (
    BEAT_FEATURES,
    RANDOM_ENCODER,
    Contender,
    Models,
    contenders,
    random_encoder,
)
from himae.training.studies.runs import Run, StudyRuns

USUAL_COVARIATES = ("age", "sex")
SMALLEST_BUDGET = 4  # two classes, in training and in validation
STUDY_FOLDER = FOLDER_WITH_PREDICTIONS | {f"runs/{'[0-9a-f]' * 20}.*": Kind("a finished run", Path.is_file)}


def study(
    data: Data,
    labels: str | Sequence[str],
    output: str | PathLike[str],
    settings: Training | None = None,
    *,
    models: Models = ("himae",),
    regimes: Sequence[str] = REGIMES,
    budgets: Sequence[int] = BUDGETS,
    draws: int = 3,
    stages: bool = True,
    folds: int | None = None,
    split_column: str | None = None,
    positive: Positive = None,
    covariates: Sequence[str] | None = None,
    by: Sequence[str] = (),
    window: float | None = None,
    corpus: Data | None = None,
    pretraining: Pretraining | None = None,
    report: bool = True,
    overwrite: bool = False,
    observer: Observer = QUIET,
    **reading: Any,
) -> Evaluation:
    """Train and compare models on a labelled cohort. The same call resumes a study that was stopped.

    Parameters
    ----------
    data, labels, settings, split_column, positive, window
        As for `train`.
    output
        The folder for `predictions.csv`, for all that `evaluate` makes of it, and for the finished `runs/`.
    models
        Names, model folders and `NAME=PATH`; or a mapping from names to those, to models, or to PyTorch
        modules from (B, 1, L) to (B, D). The first is the reference. One with no pretrained weights is
        trained from scratch only, except MAE1D, which is pretrained first.
    regimes
        Any of frozen, fine-tuned and scratch.
    budgets
        Numbers of labelled windows for the few-shot curves. Each covers training and validation together.
    draws
        Repeats of each budget.
    stages
        Also probe each stage of a HiMAE encoder.
    folds
        Cross-validate by participant, in place of one split.
    covariates
        The columns of the baseline that PPG must add to. By default age and sex, where they exist.
    by
        Columns to break the results down by.
    corpus, pretraining
        The data and settings of MAE1D's pretraining. By default the training windows, for as long as
        `settings` says.
    report
        Also write `report.html` and its figures.
    overwrite
        Replace files in `output` that himae did not write.
    observer
        Gets progress and notes.
    **reading
        The reading options of `himae.read`.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If the cohort cannot be split without a leak, or a model has learnt from its test people's labels.
    UsageError
        If an option cannot work, or `output` holds something that would be lost.

    Examples
    --------
    >>> evaluation = himae.study("manifest.csv", "af", "results", regimes=["frozen"], folds=3)
    >>> gains = evaluation.added_value
    """
    _check_options(regimes, budgets, draws, folds, split_column)
    settings = settings or Training()
    entrants = contenders(models, settings)
    config = _shared_config(entrants)
    columns = label_columns(labels)
    claim(output, STUDY_FOLDER, overwrite, data_files(data))
    notebook = Notebook(observer)

    with ExitStack() as stack:
        opened = open_data(data, config.conditioning, window, notebook, labels=[*columns.values()], **reading)
        store = stack.enter_context(opened)
        cohort = cohort_of(store, columns, positive, notebook)
        by = [column_named(cohort.rows, name) for name in ([by] if isinstance(by, str) else by)]
        runs = StudyRuns(
            cohort=cohort,
            splits=_splits(cohort, folds, split_column, settings.seed),
            contenders={one.name: one for one in [*entrants, random_encoder(config, settings)]},
            covariates=_covariates(cohort, covariates, labels=list(columns.values())),
            settings=settings,
            pretraining=pretraining or _as_long_as(settings),
            corpus=None,
            folder=Path(output, "runs"),
            observer=observer,
        )
        if corpus is not None:
            runs.corpus = stack.enter_context(open_data(corpus, store.conditioning, None, observer))
        if set(regimes) != {"scratch"} or stages:
            _check_test_people(runs, notebook)
        plan = [run for one in entrants for run in _runs_of(one, runs, regimes, budgets, draws, stages)]
        predictions = _carry_out([*plan, *_baseline_runs(runs)], runs)

    predictions = _without_constant_tasks(predictions, notebook)
    predictions = _with_window_columns(predictions, cohort, by, keep_folds=folds is not None)
    write_table(predictions, Path(output, PREDICTIONS))
    seconds = store.conditioning.seconds
    evaluation = evaluate(
        predictions, reference=entrants[0].name, by=by, seed=settings.seed, window_s=seconds
    )
    evaluation = replace(evaluation, notes=notebook.added_to(evaluation.notes, predictions["task"]))
    evaluation.save(output, report=report, overwrite=True)
    return evaluation


def _check_options(
    regimes: Sequence[str], budgets: Sequence[int], draws: int, folds: int | None, split_column: str | None
) -> None:
    if not regimes or not set(regimes) <= set(REGIMES):
        raise UsageError(f"The regimes are {', '.join(REGIMES)}, not {', '.join(regimes)}.")
    if draws < 1:
        raise UsageError("`draws=` must be at least 1.")
    if any(budget < SMALLEST_BUDGET for budget in budgets):
        raise UsageError(f"Each of the `budgets=` must be at least {SMALLEST_BUDGET}.")
    if folds is not None and split_column:
        raise UsageError("Use either `folds=` or `split_column=`.")


def _shared_config(entrants: Sequence[Contender]) -> Config:
    """Return the config of the first HiMAE model, which decides how windows are conditioned."""
    configs = [one.himae.config for one in entrants if one.himae]
    if len({config.conditioning for config in configs}) > 1:
        raise UsageError("These models expect differently conditioned windows: give each a study of its own.")
    return configs[0] if configs else Config()


def _splits(cohort: Cohort, folds: int | None, split_column: str | None, seed: int) -> list[Split]:
    if folds is not None:
        return k_folds(cohort, folds, seed)
    split = single_split(cohort, seed, split_column)
    if not len(split["test"]):
        raise InputError("The split column has no test rows, and a study reports on those.")
    return [split]


def _covariates(cohort: Cohort, names: Sequence[str] | None, labels: list[str]) -> list[str]:
    rows = cohort.rows
    if names is None:
        names = [name for name in USUAL_COVARIATES if name in rows.columns and rows[name].count()]
    chosen = dict.fromkeys(column_named(rows, name) for name in names)
    return [name for name in chosen if name not in labels]


def _as_long_as(settings: Training) -> Pretraining:
    """Pretrain MAE1D for as long as it is trained, at a learning rate that a transformer can bear."""
    return Pretraining(
        settings.seed, settings.device, learning_rate=5e-4, epochs=settings.epochs, windows=settings.windows
    )


def _check_test_people(runs: StudyRuns, observer: Observer) -> None:
    """Refuse a model that has learnt from the test people's labels, and note one that saw their signal."""
    tested = np.concatenate([split["test"] for split in runs.splits])
    for contender in runs.contenders.values():
        if contender.himae:
            provenance = contender.himae.config.provenance
        elif contender.masked and runs.corpus:
            provenance = {"seen": record_seen(runs.corpus, unlabelled=np.arange(len(runs.corpus)))}
        else:
            continue
        check_unseen(provenance, runs.cohort.store.fingerprints(tested), contender.name, observer)


def _runs_of(
    contender: Contender,
    runs: StudyRuns,
    regimes: Sequence[str],
    budgets: Sequence[int],
    draws: int,
    stages: bool,
) -> Iterator[Run]:
    folds = range(len(runs.splits))
    fewest = min(len(split["train"]) + len(split["validation"]) for split in runs.splits)
    budgets = sorted({budget for budget in budgets if budget < fewest})
    own_regimes = [regime for regime in contender.regimes if regime in regimes] or contender.regimes
    for regime, fold in product(own_regimes, folds):
        main = Run(contender.name, regime, fold)
        yield main
        if regime != "scratch" and runs.covariates:
            yield replace(main, with_covariates=True)
        for budget, draw in product(budgets, range(draws)):
            yield replace(main, budget=budget, draw=draw)
    if stages and contender.himae:
        depth = len(contender.himae.config.architecture.widths)
        for fold, stage in product(folds, range(1, depth + 1)):
            yield Run(contender.name, "frozen", fold, stage)


def _baseline_runs(runs: StudyRuns) -> list[Run]:
    names = [RANDOM_ENCODER, BEAT_FEATURES]
    if runs.covariates:
        names.append(COVARIATES)
    return [Run(name, "frozen", fold) for name in names for fold in range(len(runs.splits))]


def _carry_out(plan: list[Run], runs: StudyRuns) -> pl.DataFrame:
    tables: list[pl.DataFrame] = []
    runs.observer.progress("Runs", 0, len(plan))
    try:
        for run in plan:
            tables.append(runs.predictions(run))
            runs.observer.progress("Runs", len(tables), len(plan))
    except (KeyboardInterrupt, SystemExit) as stop:
        stop.add_note(f"{len(tables)} of {len(plan)} runs are kept. Run the same command again to resume.")
        raise
    return pl.concat(tables, how="diagonal_relaxed")


def _without_constant_tasks(predictions: pl.DataFrame, observer: Observer) -> pl.DataFrame:
    """Leave out the tasks, such as a rare class, of which the test participants show one value only."""
    values = predictions.group_by("task").agg(pl.col("y_true").filter(split="test").n_unique())
    constant = values.filter(pl.col("y_true") < 2)["task"].sort().to_list()
    if len(constant) == len(values):
        raise InputError("The test participants have one value only of each label. Use `folds=`.")
    for task in constant:
        observer.note(f"Left out {task}: the test participants have one value only. Use `folds=`.")
    return predictions.remove(pl.col("task").is_in(constant))


def _with_window_columns(
    predictions: pl.DataFrame, cohort: Cohort, by: list[str], keep_folds: bool
) -> pl.DataFrame:
    """Say where each window lies and which groups it is in, after the required columns."""
    wanted = [
        name for name in dict.fromkeys(("recording", "start_s", *by)) if name not in predictions.columns
    ]
    predictions = predictions.with_columns(cohort.rows.select(wanted)[predictions["sample_id"]])
    if not keep_folds:
        predictions = predictions.drop("fold")
    return predictions.select(*REQUIRED, pl.exclude(*REQUIRED))
