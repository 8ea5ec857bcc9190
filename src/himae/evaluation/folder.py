"""The files of an evaluation's folder, and how to tell them from a user's own."""

from os import PathLike
from pathlib import Path

from himae.evaluation.predictions import REQUIRED
from himae.evaluation.schemas import SCHEMAS
from himae.output import Kind, column_names, table_with, text_with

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
