"""The result tables, and saving them."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import polars as pl

from himae.evaluation.folder import EVALUATION_FOLDER
from himae.evaluation.schemas import SCHEMAS
from himae.evaluation.scored import Row
from himae.output import claim, write_table

ALWAYS_SAVED = ("auroc", "comparisons", "operating_points")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate`, `validate` and `study` return: polars tables, with their columns even when empty.

    A difference between two models is reference minus model.

    Attributes
    ----------
    auroc, comparisons, participant_auroc, participant_comparisons
        For classes: each model's AUROC and its difference from the reference, by window and by participant.
    operating_points, operating_comparisons, thresholds
        What each threshold reaches on the test windows, the models' differences there, and the thresholds.
    roc_curves, calibration, calibration_curves
        The points of the ROC curves, and whether the scores are true probabilities.
    regression, regression_comparisons, participant_regression, participant_regression_comparisons
        For measurements: each model's errors and its difference from the reference.
    agreement, agreement_points
        Bland and Altman's limits of agreement, and the points of their plot.
    added_value
        What PPG adds to the covariates.
    subgroups, stages, few_shot
        AUROC or MAE in each group, on each encoder stage, and with each number of labels.
    notes
        What was left out, and why.
    people, participant_operating_points, rejections, drift, beat_detection, clocks
        From `validate` only: each participant, how well alerts find them, the windows without a score, the
        outputs by group, beats against a reference, and the offset and drift of each ECG's clock.
    resamples, seed, window_s
        The bootstrap's settings, and the seconds in a window.
    """

    auroc: pl.DataFrame
    comparisons: pl.DataFrame
    participant_auroc: pl.DataFrame
    participant_comparisons: pl.DataFrame
    operating_points: pl.DataFrame
    operating_comparisons: pl.DataFrame
    thresholds: pl.DataFrame
    roc_curves: pl.DataFrame
    calibration: pl.DataFrame
    calibration_curves: pl.DataFrame
    regression: pl.DataFrame
    regression_comparisons: pl.DataFrame
    participant_regression: pl.DataFrame
    participant_regression_comparisons: pl.DataFrame
    agreement: pl.DataFrame
    agreement_points: pl.DataFrame
    added_value: pl.DataFrame
    subgroups: pl.DataFrame
    stages: pl.DataFrame
    few_shot: pl.DataFrame
    notes: pl.DataFrame
    people: pl.DataFrame
    participant_operating_points: pl.DataFrame
    rejections: pl.DataFrame
    drift: pl.DataFrame
    beat_detection: pl.DataFrame
    clocks: pl.DataFrame
    resamples: int = 1000
    seed: int = 0
    window_s: float = 10

    @classmethod
    def from_rows(cls, rows: Mapping[str, list[Row]], **fields: Any) -> Self:
        """Make each table from its rows, with undefined values left empty. `fields` are set as they are."""
        tables: dict[str, Any] = {
            name: pl.DataFrame(rows.get(name, []), schema, strict=False).fill_nan(None)
            for name, schema in SCHEMAS.items()
        }
        return cls(**tables | fields)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, by name."""
        return {name: getattr(self, name) for name in SCHEMAS}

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

    def __repr__(self) -> str:
        filled = [name for name, table in self.tables.items() if len(table)]
        return f"<Evaluation with {', '.join(filled)}>"
