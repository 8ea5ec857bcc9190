"""The commands `evaluate` and `validate`, and how they print an evaluation."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import himae
from himae.cli import options as o
from himae.cli.console import print_table, reporting, say
from himae.errors import as_flags
from himae.report.cells import NOTHING, Column, counted, estimate, p_value, printable, text

if TYPE_CHECKING:
    import polars as pl

    from himae.evaluation import Evaluation

PositiveClasses = Annotated[
    list[str] | None,
    Option(metavar="CLASS", help="The positive class of a label in words, or LABEL=CLASS. Repeat for more."),
]
Specificities = Annotated[
    list[float] | None,
    Option(
        "--specificity",
        metavar="SHARE",
        help="A target for thresholds. Repeat for more.",
        show_default="0.95, 0.9, 0.8",
    ),
]
Resamples = Annotated[int, Option(help="Bootstrap resamples of the participants.")]
Seed = Annotated[int, Option(min=0, help="Seed of the resamples and folds.")]

NAMES = {"Task": text("task"), "Model": text("model")}
RATES = {"Sensitivity": estimate("sensitivity"), "Specificity": estimate("specificity")}


def evaluate(
    predictions: Annotated[
        Path,
        Argument(
            help="A table of task, model, regime, split, person_id, sample_id, y_true and y_score; "
            "or the output of screen."
        ),
    ],
    output: o.Folder,
    labels: Annotated[
        list[str] | None,
        Option(
            "--label",
            metavar="SCORE=COLUMN",
            help="For the output of screen: a score and its truth.",
            show_default="each NAME=NAME_label",
        ),
    ] = None,
    reference: Annotated[
        str | None,
        Option(help="The model to compare the others with.", show_default="himae, else the first"),
    ] = None,
    by: o.By = None,
    specificities: Specificities = None,
    window_s: Annotated[float, Option(help="Seconds in a window, for false alerts per day.")] = 10,
    resamples: Resamples = 1000,
    seed: Seed = 0,
    report: o.Report = True,
    overwrite: o.Overwrite = False,
) -> None:
    """Compare models from their predictions: AUROC or MAE, paired tests, operating points, calibration.

    Example: `himae evaluate predictions.csv -o results --by sex`
    """
    from himae.evaluation.analysis import SPECIFICITIES
    from himae.evaluation.folder import EVALUATION_FOLDER
    from himae.output import claim

    claim(output, EVALUATION_FOLDER, overwrite, inputs=[predictions])
    evaluation = himae.evaluate(
        predictions,
        labels=labels or (),
        reference=reference,
        by=by or (),
        resamples=resamples,
        seed=seed,
        specificities=specificities or SPECIFICITIES,
        window_s=window_s,
    )
    evaluation.save(output, report=report, overwrite=overwrite)
    print_evaluation(evaluation)
    say_written(output, report)


def validate(
    data: o.Data,
    output: o.Folder,
    *,
    labels: Annotated[
        list[str] | None,
        Option(
            "--label",
            metavar="COLUMN",
            help="The truth for the head of that name, or HEAD=COLUMN. Repeat for more.",
        ),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="MODEL",
            help="screen, a model folder, or NAME=PATH. Repeat to compare; the first is the reference.",
            show_default="screen",
        ),
    ] = None,
    positive: PositiveClasses = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Compare groups: a column, device or month. Repeat for more."),
    ] = None,
    specificities: Specificities = None,
    resamples: Resamples = 1000,
    seed: Seed = 0,
    report: o.Report = True,
    overwrite: o.Overwrite = False,
    reading: o.Reading,
    running: o.Workers,
) -> None:
    """Measure a ready model on your own cohort: windows, participants, beats, false alerts and drift.

    Example: `himae validate manifest.csv --label af -o validation --by device`
    """
    from himae.evaluation.analysis import SPECIFICITIES
    from himae.models.folder import SCREEN

    with reporting("scored") as reporter:
        evaluation = himae.validate(
            data,
            labels or (),
            output,
            model=models or SCREEN,
            positive=positive,
            by=by or (),
            specificities=specificities or SPECIFICITIES,
            resamples=resamples,
            seed=seed,
            report=report,
            overwrite=overwrite,
            observer=reporter,
            **vars(running),
            **vars(reading),
        )
        print_evaluation(evaluation)
        say_written(output, report)


def say_written(folder: Path, report: bool) -> None:
    """Say where an evaluation was saved."""
    say(f"Wrote the tables and report.html to {folder}" if report else f"Wrote the tables to {folder}")


def print_evaluation(evaluation: "Evaluation") -> None:
    """Print each task's main results, and then the notes."""
    _print_metric("auroc", ".3f", evaluation.auroc, evaluation.comparisons)
    _print_metric("mae", "#.3g", evaluation.regression, evaluation.regression_comparisons)
    _print_rows(
        "Gain from PPG over the covariates alone, for each participant",
        evaluation.added_value.filter(level="participant"),
        NAMES
        | {
            "Regime": text("regime"),
            "Metric": text("metric"),
            "Gain [95% CI]": estimate("gain", "+#.2g", "ci"),
            "P": p_value(),
        },
    )
    _print_rows(
        "Windows, at the model's own threshold",
        evaluation.operating_points.filter(threshold_from="model"),
        NAMES | RATES | {"False alerts a day": estimate("false_alerts_per_day", "#.3g")},
    )
    _print_rows("Participants with an alert", evaluation.participant_operating_points, NAMES | RATES)
    _print_rows(
        "Coverage: the share of windows with a score",
        evaluation.rejections,
        NAMES | {"Class": text("class"), "Windows": text("windows", ","), "Coverage": estimate("coverage")},
    )
    _print_rows(
        "Beats",
        evaluation.beat_detection,
        {"Model": text("model"), "Kind": text("kind")}
        | {"Sensitivity": estimate("sensitivity"), "PPV": estimate("ppv"), "F1": estimate("f1")},
    )
    _print_rows(
        "Outputs by group",
        evaluation.drift,
        NAMES
        | {"Group": text("group"), "Coverage": text("coverage", ".3f")}
        | {"Mean": text("mean_score", "#.3g"), "Flagged": estimate("flagged")},
    )
    for (note,), rows in evaluation.notes.group_by("note", maintain_order=True):
        typer.secho(printable(as_flags(f"{', '.join(rows['task'])}: {note}")), fg="yellow")


def _print_metric(metric: str, style: str, results: "pl.DataFrame", comparisons: "pl.DataFrame") -> None:
    """Print a table for each task: every model's metric, and its difference from the reference."""
    columns = {
        "Model": text("model"),
        "Regime": text("regime"),
        f"{metric.upper()} [95% CI]": estimate(metric, style, "ci"),
        "Ref - model": text(f"delta_{metric}", f"+{style}"),
        "P": p_value(),
    }
    key = ["task", "model", "regime"]
    differences = comparisons.select(*key, "reference", f"delta_{metric}", "p_value")
    joined = results.join(differences, on=key, how="left", maintain_order="left")
    for (task,), rows in joined.group_by("task", maintain_order=True):
        facts = [counted(rows["participants"][0], "participant"), counted(rows["windows"][0], "window")]
        facts += [f"reference {name}" for name in rows["reference"].drop_nulls().head(1)]
        _print_rows(f"{task}: {', '.join(facts)}", rows, columns)


def _print_rows(title: str, table: "pl.DataFrame", columns: dict[str, Column]) -> None:
    """Print a table, if it has rows, without the columns that are empty."""
    cells = {heading: [column(row) for row in table.to_dicts()] for heading, column in columns.items()}
    filled = {heading: own for heading, own in cells.items() if any(cell.text != NOTHING for cell in own)}
    if filled:
        print_table(list(filled), zip(*filled.values(), strict=True), title)
        typer.echo()


COMMANDS = (validate, evaluate)
