"""An evaluation's folder: its tables, its report, and how to tell them from a user's files."""

from os import PathLike
from pathlib import Path

from himae.evaluation.predictions import REQUIRED
from himae.evaluation.results import Results
from himae.evaluation.schemas import SCHEMAS
from himae.output import Kind, claim, column_names, table_with, text_with, write_table

ALWAYS_SAVED = ("auroc", "comparisons", "operating_points")
TELLING_COLUMNS = 5  # a table is recognised by this many of its first columns
PREDICTIONS = "predictions.csv"


def _holds_our_predictions(path: Path) -> bool:
    """Tell ours from a user's own prediction table by the columns that locate each window."""
    return set(column_names(path)) >= {*REQUIRED, "recording", "start_s"}


def _is_our_figure(path: Path) -> bool:
    """Know a figure by its marker, or by the report that shows it."""
    if text_with('id="himae-figure"')(path):
        return True
    return f'title="figures/{path.name}"'.encode() in (path.parents[1] / "report.html").read_bytes()


REPORT_FILES = {
    "report.html": Kind("a study report", text_with("<title>Study report</title>")),
    "figures/*.svg": Kind("a figure", _is_our_figure),
}
EVALUATION_FOLDER = REPORT_FILES | {
    f"{name}.csv": Kind("a table of results", table_with(*list(schema)[:TELLING_COLUMNS]))
    for name, schema in SCHEMAS.items()
}
FOLDER_WITH_PREDICTIONS = EVALUATION_FOLDER | {
    PREDICTIONS: Kind("a table of predictions", _holds_our_predictions)
}


def data_files(data: object) -> list[Path]:
    """List the file that a job reads, which its results must not replace. Data in memory has none."""
    return [Path(data)] if isinstance(data, str | PathLike) else []


class Evaluation(Results):
    """What `evaluate`, `validate` and `study` return: each result table as an attribute, and `save`."""

    def save(self, folder: str | PathLike[str], report: bool = True, *, overwrite: bool = False) -> None:
        """Write a CSV file for each table, and delete those of an earlier evaluation that this one lacks.

        Parameters
        ----------
        folder
            Where to write.
        report
            Also write `report.html` and its `figures/`.
        overwrite
            Replace files of those names that himae did not write.

        Raises
        ------
        UsageError
            If a file that is not an earlier result would be replaced.
        """
        claimed = claim(folder, EVALUATION_FOLDER, overwrite)
        for name, table in self.tables.items():
            if len(table) or name in ALWAYS_SAVED:
                write_table(table, Path(folder, f"{name}.csv"))
        if report:
            from himae.report.study import write_report  # matplotlib is slow to import

            write_report(
                self.tables, Path(folder), resamples=self.resamples, seed=self.seed, window_s=self.window_s
            )
        claimed.remove_stale()
