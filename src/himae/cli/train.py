"""himae train and study"""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import himae
from himae.cli import options as o
from himae.cli.console import reporting, say
from himae.cli.evaluate import print_evaluation
from himae.report.cells import counted, printable
from himae.training.settings import BUDGETS, REGIMES, Training


def train(
    data: o.Data,
    labels: o.Labels,
    output: o.Folder,
    *,
    regime: Annotated[
        Literal["frozen", "fine-tuned", "scratch"] | None,
        Option(help="What is trained.", show_default="frozen or fine-tuned, whichever validates better"),
    ] = None,
    model: o.ModelName = None,
    split: o.SplitColumn = None,
    specificity: Annotated[
        float | None, Option(help="What thresholds must reach on validation.", show_default="0.95")
    ] = None,
    embedding: o.Embedding,
    learning: o.Learning,
    window: o.Window = None,
    reading: o.Reading,
) -> None:
    """Learn labels from a cohort, and write a model for `himae screen --model`.

    Example: `himae train manifest.csv --label af -o my-model`
    """
    from himae.models.model import BASE

    settings = Training.preset(**vars(learning), **vars(embedding), specificity=specificity)
    with reporting() as reporter:
        config = himae.train(
            data, labels, output, regime, settings, model=model or BASE, window=window, split_column=split,
            observer=reporter, **vars(reading),
        ).config  # fmt: skip
        people = config.provenance["participants"]
        for head in config.heads:
            facts = [
                f"{part} {metric.upper()} {value:.3f} ({counted(people[part], 'participant')})"
                for part, results in config.provenance["results"].items()
                for metric, value in results.get(head.name, {}).items()
            ]
            if head.kind == "multiclass":
                facts.append(f"classes {' '.join(head.classes)}")
            if head.threshold is not None:
                facts.append(f"flagged as {head.classes[1]!r} from a score of {head.threshold:.3g}")
            typer.echo(printable(f"{head.name}: {', '.join(facts)}"))
        say(f"Wrote the {config.provenance['regime']} model to {output}")


def study(
    data: o.Data,
    labels: o.Labels,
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
    covariates: Annotated[
        list[str] | None,
        Option("--covariate", metavar="COLUMN", help="For the baseline.", show_default="age, sex"),
    ] = None,
    by: o.By = None,
    corpus: Annotated[
        Path | None, Option(help="Data to pretrain MAE1D on.", show_default="the training windows")
    ] = None,
    report: o.Report = True,
    embedding: o.Embedding,
    learning: o.Learning,
    window: o.Window = None,
    reading: o.Reading,
) -> None:
    """Run the model card's whole evaluation on a cohort. A killed study resumes.

    Example: `himae study manifest.csv --label af --regime frozen --folds 5 -o results`
    """
    settings = Training.preset(**vars(learning), **vars(embedding))
    with reporting() as reporter:
        evaluation = himae.study(
            data, labels, output, settings, models=models or ["himae"], regimes=regimes or REGIMES,
            budgets=o.whole_numbers(budgets), draws=draws, stages=stages, folds=folds, split_column=split,
            covariates=covariates, by=by or (), window=window, corpus=corpus, report=report,
            observer=reporter, **vars(reading),
        )  # fmt: skip
        print_evaluation(evaluation)
        say(f"Wrote the predictions, the tables{' and report.html' if report else ''} to {output}")


COMMANDS = (train, study)
