"""Models x regimes x stages x label budgets on one cohort, then the statistics."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from itertools import product
from os import PathLike
from pathlib import Path

import polars as pl

from himae.cohorts.cohort import Cohort, column_named
from himae.cohorts.prepare import Data, open_data
from himae.cohorts.splits import Split, k_folds, single_split
from himae.errors import InputError, UsageError
from himae.evaluation import Evaluation, evaluate
from himae.evaluation.predictions import REQUIRED
from himae.models.config import Config
from himae.nn import Encoder, PooledEncoder
from himae.observer import QUIET, Observer
from himae.output import write_table
from himae.training.pretraining.settings import Pretraining
from himae.training.settings import BUDGETS, REGIMES, Training
from himae.training.studies.contenders import BASELINES, Contender, Models, contenders
from himae.training.studies.runs import Run, Runner

COVARIATES = ("age", "sex")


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
    covariates: Sequence[str] | None = None,
    by: Sequence[str] = (),
    window: float | None = None,
    corpus: Data | None = None,
    pretraining: Pretraining | None = None,
    report: bool = True,
    observer: Observer = QUIET,
    **reading: object,
) -> Evaluation:
    """Write `predictions.csv` and all that `evaluate` makes of it. The same call resumes a killed study.

    The first of `models` is the reference. One without pretrained weights is trained from scratch only,
    except MAE1D, which is first pretrained on `corpus`, or else on the training participants' windows.
    """
    if not regimes or not set(regimes) <= set(REGIMES):
        raise UsageError(f"The regimes are {', '.join(REGIMES)}, not {', '.join(regimes)}.")
    if draws < 1 or min(budgets, default=2) < 2 or (folds and split_column):
        raise UsageError("Use at least 1 draw, budgets of at least 2, and either folds or a split column.")
    settings, folder = settings or Training(), Path(output)
    entrants = contenders(models, settings)
    config = next((one.himae.models.config for one in entrants if one.himae), Config())
    if len({one.himae.models.config.conditioning for one in entrants if one.himae}) > 1:
        raise UsageError("These models expect differently conditioned windows: give each a study of its own.")
    with ExitStack() as stack:
        store = stack.enter_context(open_data(data, config.conditioning, window, observer, **reading))
        cohort = Cohort.of(store, labels)
        splits = (
            k_folds(cohort, folds, settings.seed)
            if folds is not None
            else [single_split(cohort, settings.seed, split_column)]
        )
        if not len(splits[0]["test"]):
            raise InputError("The split column has no test rows, and a study reports on those.")
        by = [column_named(cohort.rows, name) for name in by]
        known = _covariates(cohort, covariates)
        runner = Runner(
            cohort=cohort,
            splits=splits,
            contenders={one.name: one for one in [*entrants, _random_encoder(config, settings)]},
            covariates=known,
            settings=settings,
            pretraining=pretraining or _as_long_as(settings),
            corpus=None
            if corpus is None
            else stack.enter_context(open_data(corpus, store.conditioning, None, observer)),
            folder=folder / "runs",
            observer=observer,
        )
        plan = list(_plan(entrants, bool(known), regimes, splits, budgets, draws, stages))
        tables = []
        for done, run in enumerate(plan):
            observer.progress("Runs", done, len(plan))
            tables.append(_described(runner.predictions(run), run, runner))
        observer.progress("Runs", len(plan), len(plan))

    predictions = _judgeable(pl.concat(tables, how="diagonal_relaxed"), observer)
    extras = [
        name for name in dict.fromkeys(("recording", "start_s", *by)) if name not in predictions.columns
    ]
    predictions = predictions.with_columns(cohort.rows.select(extras)[predictions["sample_id"]])
    predictions = predictions.select(*REQUIRED, pl.exclude(*REQUIRED, *([] if folds else ["fold"])))
    write_table(predictions, folder / "predictions.csv")
    evaluation = evaluate(
        predictions,
        reference=entrants[0].name,
        by=by,
        seed=settings.seed,
        window_s=store.conditioning.seconds,
    )
    evaluation.save(folder, report=report)
    return evaluation


def _plan(
    entrants: Sequence[Contender],
    has_covariates: bool,
    regimes: Sequence[str],
    splits: Sequence[Split],
    budgets: Sequence[int],
    draws: int,
    stages: bool,
) -> Iterator[Run]:
    fewest = min(len(split["train"]) for split in splits)
    shots = list(product(sorted({budget for budget in budgets if budget < fewest}), range(draws)))
    for one in entrants:
        for regime, fold in product(
            [name for name in one.regimes if name in regimes] or one.regimes, range(len(splits))
        ):
            yield Run(one.name, regime, fold)
            yield from (Run(one.name, regime, fold, budget=budget, draw=draw) for budget, draw in shots)
        depth = len(one.himae.models.config.architecture.widths) if stages and one.himae else 0
        yield from (
            Run(one.name, "frozen", fold, stage + 1)
            for fold, stage in product(range(len(splits)), range(depth))
        )
    for name, fold in product(BASELINES if has_covariates else BASELINES[:-1], range(len(splits))):
        yield Run(name, "frozen", fold)


def _described(table: pl.DataFrame, run: Run, runner: Runner) -> pl.DataFrame:
    about = {name: value for name, value in asdict(run).items() if value is not None}
    if run.stage and (model := runner.contenders[run.model].himae):
        about["scale_s"] = (
            model.config.architecture.receptive_fields[run.stage - 1] / model.config.conditioning.rate
        )
    return table.with_columns(pl.lit(value).alias(name) for name, value in about.items())


def _judgeable(predictions: pl.DataFrame, observer: Observer) -> pl.DataFrame:
    """Without the tasks, such as a rare class, of which the test participants show one value only."""
    values = predictions.group_by("task").agg(pl.col("y_true").filter(split="test").n_unique())
    constant = values.filter(pl.col("y_true") < 2)["task"].sort().to_list()
    if len(constant) == len(values):
        raise InputError("The test participants have one value only of each label. Use --folds.")
    for task in constant:
        observer.note(f"Left out {task}: the test participants have one value only. Use --folds.")
    return predictions.remove(pl.col("task").is_in(constant))


def _covariates(cohort: Cohort, names: Sequence[str] | None) -> list[str]:
    if names is not None:
        chosen = [column_named(cohort.rows, name) for name in names]
    else:
        chosen = [name for name in COVARIATES if name in cohort.rows.columns and cohort.rows[name].count()]
    return [name for name in chosen if name not in (head.name for head in cohort.heads)]


def _as_long_as(settings: Training) -> Pretraining:
    """For MAE1D, at a learning rate that a transformer can bear."""
    return Pretraining(
        settings.seed, settings.device, learning_rate=5e-4, epochs=settings.epochs, windows=settings.windows
    )


def _random_encoder(config: Config, settings: Training) -> Contender:
    pooling = config.pooling.override(settings.stage, settings.pooling)
    shape = config.architecture
    return Contender(
        BASELINES[0], lambda: PooledEncoder(Encoder(shape), pooling), identity=repr((shape, pooling))
    )
