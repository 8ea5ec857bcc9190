"""himae evaluate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from himae.errors import UsageError

if TYPE_CHECKING:
    from himae.evaluation import Evaluation


def evaluate(
    predictions: Annotated[
        Path,
        typer.Argument(
            help="A table of task, model, regime, split, person_id, sample_id, y_true and y_score."
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", file_okay=False, help="The folder to write to.")],
    reference: Annotated[
        str | None,
        typer.Option(help="The model to compare the others with.", show_default="himae, else the first"),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(help="A column to break results down by, such as sex. Repeat for more."),
    ] = None,
    specificity: Annotated[
        list[float] | None,
        typer.Option(help="A target for thresholds. Repeat for more.", show_default="0.95, 0.9, 0.8"),
    ] = None,
    window_s: Annotated[float, typer.Option(help="Seconds in a window, for false alerts per day.")] = 10,
    resamples: Annotated[int, typer.Option(help="Bootstrap resamples of the participants.")] = 1000,
    seed: Annotated[int, typer.Option(help="Seed of the resamples.")] = 0,
    report: Annotated[bool, typer.Option(help="Also write report.html and its figures.")] = True,
) -> None:
    """Compare models from their predictions: AUROC or MAE, paired tests, operating points, calibration."""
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
    typer.echo(f"Wrote the tables{' and report.html' if report else ''} to {output}")


def print_evaluation(evaluation: "Evaluation") -> None:
    """Print each task's main metric, with each model's difference from the reference."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from himae.report.cells import estimate, p_value, printable, text

    console = Console(highlight=False)
    for metric, style, results, comparisons in (
        ("auroc", ".3f", evaluation.auroc, evaluation.comparisons),
        ("mae", "#.3g", evaluation.regression, evaluation.regression_comparisons),
    ):
        columns = {
            f"{metric.upper()} [95% CI]": estimate(metric, style, "ci"),
            "Ref - model": text(f"delta_{metric}", f"+{style}"),
            "P": p_value(),
        }
        pairs = {(row["task"], row["model"], row["regime"]): row for row in comparisons.to_dicts()}
        for (task,), rows in results.group_by("task", maintain_order=True):
            title = f"{task}: {rows['participants'][0]:,} participants, {rows['windows'][0]:,} windows"
            if references := comparisons.filter(task=task)["reference"].to_list():
                title += f", reference {references[0]}"
            headings = (Column(Text(name), overflow="fold") for name in ("Model", "Regime", *columns))
            table = Table(*headings, box=None, pad_edge=False)
            for row in rows.to_dicts():
                row = pairs.get((task, row["model"], row["regime"]), {}) | row
                cells = (row["model"], row["regime"], *(column(row) for column in columns.values()))
                table.add_row(*(Text(printable(str(cell))) for cell in cells))
            console.print(Text(printable(title), style="bold"), table)
            console.print()
    for task, note in evaluation.notes.iter_rows():
        console.print(Text(printable(f"{task}: {note}"), style="yellow"))
