"""The commands `calibrate`, `train` and `study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import himae
from himae.cli import options as o
from himae.cli.console import reporting, say, show
from himae.cli.evaluate import PositiveClasses, Seed, print_evaluation, say_written
from himae.report.cells import counted, estimate
from himae.training.settings import BUDGETS, REGIMES, SPECIFICITY, Training

if TYPE_CHECKING:
    from himae.models.config import Config

Labels = Annotated[
    list[str], Option("--label", metavar="COLUMN", help="A label's column, or HEAD=COLUMN. Repeat for more.")
]
FIGURES = {"auroc": "AUROC", "mae": "MAE", "specificity": "specificity", "sensitivity": "sensitivity"}


def calibrate(
    data: o.Data,
    labels: Labels,
    output: o.Folder,
    *,
    model: Annotated[str, Option(help="screen, or a model folder.")] = "screen",
    specificity: Annotated[
        float | None, Option(metavar="SHARE", help="The threshold's target.", show_default=str(SPECIFICITY))
    ] = None,
    sensitivity: Annotated[
        float | None, Option(metavar="SHARE", help="A target in place of the specificity.")
    ] = None,
    positive: PositiveClasses = None,
    seed: Seed = 0,
    overwrite: o.Overwrite = False,
    reading: o.Reading,
) -> None:
    """Set a head's calibration and threshold on your own cohort, and leave the rest of the model as it is.

    Example: `himae calibrate manifest.csv --label af --specificity 0.9 -o our-screen`
    """
    from himae.evaluation.labels import label_columns

    with reporting() as reporter:
        calibrated = himae.calibrate(
            data,
            labels,
            output,
            model=model,
            specificity=specificity,
            sensitivity=sensitivity,
            positive=positive,
            seed=seed,
            overwrite=overwrite,
            observer=reporter,
            **vars(reading),
        )
        for name in label_columns(labels):
            record = calibrated.config.provenance["calibrated"][name]
            show(f"{name}: flagged from a score of {calibrated.config.head(name).threshold:.3g}")
            show(f"  cross-validated, {counted(record['participants'], 'participant')}: {_in_words(record)}")
        say(f"Wrote the calibrated model to {output}")


def train(
    data: o.Data,
    labels: Labels,
    output: o.Folder,
    *,
    regime: Annotated[
        Literal["frozen", "fine-tuned", "scratch"] | None,
        Option(
            help="What is trained.",
            show_default="frozen if the model has heads; else the better of frozen and fine-tuned",
        ),
    ] = None,
    model: o.ModelName = None,
    positive: PositiveClasses = None,
    split: o.SplitColumn = None,
    specificity: Annotated[
        float, Option(help="The least that thresholds reach on validation.")
    ] = SPECIFICITY,
    overwrite: o.Overwrite = False,
    embedding: o.Embedding,
    learning: o.Learning,
    window: o.Window = None,
    reading: o.Reading,
) -> None:
    """Learn labels from a cohort, and write a model for `himae screen --model`.

    Example: `himae train manifest.csv --label af -o my-model`
    """
    from himae.models.folder import BASE

    settings = Training.preset(**vars(learning), **vars(embedding))
    with reporting() as reporter:
        trained = himae.train(
            data,
            labels,
            output,
            regime,
            settings,
            model=model or BASE,
            positive=positive,
            specificity=specificity,
            window=window,
            split_column=split,
            overwrite=overwrite,
            observer=reporter,
            **vars(reading),
        )
        _print_heads(trained.config)
        say(f"Wrote the {trained.config.provenance['regime']} model to {output}")


def study(
    data: o.Data,
    labels: Labels,
    output: o.Folder,
    *,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="MODEL",
            help="himae, resnet, efficientnet, papagei, mae1d, mae1d-110m, a model folder, or NAME=PATH "
            "(papagei=papagei_s.pt). Repeat for more; the first is the reference.",
            show_default="himae",
        ),
    ] = None,
    regimes: Annotated[
        list[str] | None,
        Option("--regime", metavar="REGIME", help="Repeat for more.", show_default=", ".join(REGIMES)),
    ] = None,
    budgets: Annotated[
        str, Option(metavar="N,N,...", help="Labelled windows for the few-shot curves, or none.")
    ] = ",".join(map(str, BUDGETS)),
    draws: Annotated[int, Option(help="Repeats of each budget.")] = 3,
    stages: Annotated[bool, Option(help="Probe each encoder stage.")] = True,
    folds: Annotated[int | None, Option(help="Cross-validate by participant, in place of one split.")] = None,
    split: o.SplitColumn = None,
    positive: PositiveClasses = None,
    covariates: Annotated[
        list[str] | None,
        Option("--covariate", metavar="COLUMN", help="What PPG must add to.", show_default="age, sex"),
    ] = None,
    by: o.By = None,
    corpus: Annotated[
        Path | None, Option(help="Data to pretrain MAE1D on.", show_default="the training windows")
    ] = None,
    report: o.Report = True,
    overwrite: o.Overwrite = False,
    embedding: o.Embedding,
    learning: o.Learning,
    window: o.Window = None,
    reading: o.Reading,
) -> None:
    """Run the model card's whole evaluation on a cohort. A study that was stopped resumes.

    Example: `himae study manifest.csv --label af --regime frozen --folds 5 -o results`
    """
    settings = Training.preset(**vars(learning), **vars(embedding))
    with reporting() as reporter:
        evaluation = himae.study(
            data,
            labels,
            output,
            settings,
            models=models or ["himae"],
            regimes=regimes or REGIMES,
            budgets=o.whole_numbers(budgets),
            draws=draws,
            stages=stages,
            folds=folds,
            split_column=split,
            positive=positive,
            covariates=covariates,
            by=by or (),
            window=window,
            corpus=corpus,
            report=report,
            overwrite=overwrite,
            observer=reporter,
            **vars(reading),
        )
        print_evaluation(evaluation)
        say_written(output, report)


def _print_heads(config: "Config") -> None:
    """Print what each trained head is, and how it did on the validation and test participants."""
    results = config.provenance["results"]
    for name in results["validation"]:
        head = config.head(name)
        if head.kind == "binary":
            show(f"{name}: flagged as {head.classes[1]!r} from a score of {head.threshold:.3g}")
        elif head.kind == "multiclass":
            show(f"{name}: classes {' '.join(head.classes)}")
        else:
            show(f"{name}: a measurement")
        for part, figures in results.items():
            if name in figures:
                people = counted(config.provenance["participants"][part], "participant")
                show(f"  {part} {_in_words(figures[name])} ({people})")


def _in_words(figures: dict[str, Any]) -> str:
    known = [name for name in FIGURES if figures.get(name) is not None]
    return ", ".join(f"{FIGURES[name]} {estimate(name)(figures)}" for name in known)


COMMANDS = (calibrate, train, study)
