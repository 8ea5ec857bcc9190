"""himae evaluate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from himae.cli import options as o
from himae.cli.console import print_table, say
from himae.errors import UsageError
from himae.report.cells import estimate, p_value, printable, text

if TYPE_CHECKING:
    from himae.evaluation import Evaluation


def evaluate(
    predictions: Annotated[
        Path,
        typer.Argument(
            help="A table of task, model, regime, split, person_id, sample_id, y_true and y_score."
        ),
    ],
    output: o.Folder,
    reference: Annotated[
        str | None,
        typer.Option(help="The model to compare the others with.", show_default="himae, else the first"),
    ] = None,
    by: o.By = None,
    specificity: Annotated[
        list[float] | None,
        typer.Option(
            metavar="SHARE", help="A target for thresholds. Repeat for more.", show_default="0.95, 0.9, 0.8"
        ),
    ] = None,
    window_s: Annotated[float, typer.Option(help="Seconds in a window, for false alerts per day.")] = 10,
    resamples: Annotated[int, typer.Option(help="Bootstrap resamples of the participants.")] = 1000,
    seed: Annotated[int, typer.Option(help="Seed of the resamples.")] = 0,
    report: o.Report = True,
) -> None:
    """Compare models from their predictions: AUROC or MAE, paired tests, operating points, calibration.

    Example: `himae evaluate predictions.csv -o results --by sex`
    """
    from himae.evaluation import analysis

    evaluation = analysis.evaluate(
        predictions,
        reference=reference,
        by=by or (),
        resamples=resamples,
        seed=seed,
        specificities=specificity or analysis.SPECIFICITIES,
        window_s=window_s,
    )
    if any(path.exists() and path.samefile(predictions) for path in evaluation.files(output)):
        raise UsageError(f"The results would overwrite {predictions}: choose another folder with -o.")
    evaluation.save(output, report=report)
    print_evaluation(evaluation)
    say(f"Wrote the tables{' and report.html' if report else ''} to {output}")


def print_evaluation(evaluation: "Evaluation") -> None:
    """Print each task's main metric, with each model's difference from the reference."""
    for metric, style, results, comparisons in (
        ("auroc", ".3f", evaluation.auroc, evaluation.comparisons),
        ("mae", "#.3g", evaluation.regression, evaluation.regression_comparisons),
    ):
        columns = {
            "Model": text("model"),
            "Regime": text("regime"),
            f"{metric.upper()} [95% CI]": estimate(metric, style, "ci"),
            "Ref - model": text(f"delta_{metric}", f"+{style}"),
            "P": p_value(),
        }
        pairs = {(row["task"], row["model"], row["regime"]): row for row in comparisons.to_dicts()}
        for (task,), rows in results.group_by("task", maintain_order=True):
            title = f"{task}: {rows['participants'][0]:,} participants, {rows['windows'][0]:,} windows"
            if references := comparisons.filter(task=task)["reference"].to_list():
                title += f", reference {references[0]}"
            joined = (pairs.get((task, row["model"], row["regime"]), {}) | row for row in rows.to_dicts())
            print_table(list(columns), ([cell(row) for cell in columns.values()] for row in joined), title)
            typer.echo()
    for task, note in evaluation.notes.iter_rows():
        typer.secho(printable(f"{task}: {note}"), fg="yellow")


COMMANDS = (evaluate,)
