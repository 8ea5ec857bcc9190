"""The result tables: their columns, and saving them."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, get_type_hints

import polars as pl

from himae.evaluation.cohort import Row
from himae.output import write_table

RUN = "task model regime"
PAIR = "task regime model reference"
REGIMES = "model_regime reference_regime"
VALUE = "metric value ci_low ci_high"

# "name+" stands for name, name_low and name_high.
AUROC = f"{RUN} auroc ci_low ci_high auprc+ participants positives"
MAE = f"{RUN} mae ci_low ci_high rmse+ bias+ participants"
DELTA_MAE = f"{PAIR} delta_mae ci_low ci_high p_value {REGIMES} note"
RATES = "sensitivity+ specificity+ ppv+ npv+ balanced_accuracy+ youden+ false_alerts_per_day+"

TEXT = f"{PAIR} {REGIMES} note metric fold by group versus budget".split()
WHOLE = ("participants", "windows", "positives", "validation_negatives", "stage", "draws")
COUNTS = ("tp", "fp", "fn", "tn", "delta_tp")
ALWAYS_SAVED = ("auroc", "comparisons", "operating_points")


def _schema(columns: str) -> dict[str, type[pl.DataType]]:
    schema: dict[str, type[pl.DataType]] = {}
    for word in columns.split():
        name = word.removesuffix("+")
        schema[name] = pl.String if name in TEXT else pl.Int64 if name in WHOLE + COUNTS else pl.Float64
        if word != name:
            schema |= {f"{name}_low": pl.Float64, f"{name}_high": pl.Float64}
    return schema


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Every table has its columns even when it has no rows. A difference is reference minus model."""

    auroc: Annotated[pl.DataFrame, f"{AUROC} windows note"]
    comparisons: Annotated[
        pl.DataFrame, f"{PAIR} delta_auroc ci_low ci_high p_value p_value_windows {REGIMES} note"
    ]
    participant_auroc: Annotated[pl.DataFrame, f"{AUROC} note"]
    participant_comparisons: Annotated[
        pl.DataFrame, f"{PAIR} delta_auroc ci_low ci_high p_value {REGIMES} note"
    ]
    operating_points: Annotated[
        pl.DataFrame, f"{RUN} target_specificity threshold tp+ fp fn tn {RATES} reference delta_tp+ note"
    ]
    operating_comparisons: Annotated[pl.DataFrame, f"{PAIR} target_specificity delta_tp+ {REGIMES} note"]
    thresholds: Annotated[
        pl.DataFrame, f"{RUN} fold target_specificity threshold validation_specificity validation_negatives"
    ]
    roc_curves: Annotated[pl.DataFrame, f"{RUN} false_positive_rate sensitivity"]
    calibration: Annotated[pl.DataFrame, f"{RUN} brier+ slope+ mean_score prevalence note"]
    calibration_curves: Annotated[pl.DataFrame, f"{RUN} mean_score observed+ windows"]
    regression: Annotated[pl.DataFrame, f"{MAE} windows note"]
    regression_comparisons: Annotated[pl.DataFrame, DELTA_MAE]
    participant_regression: Annotated[pl.DataFrame, f"{MAE} note"]
    participant_regression_comparisons: Annotated[pl.DataFrame, DELTA_MAE]
    subgroups: Annotated[
        pl.DataFrame,
        f"{RUN} by group {VALUE} versus delta+ target_specificity sensitivity+ specificity+ "
        f"mean_label mean_score participants positives windows note",
    ]
    stages: Annotated[pl.DataFrame, f"{RUN} stage scale_s {VALUE} note"]
    few_shot: Annotated[pl.DataFrame, f"{RUN} budget {VALUE} draws sd note"]
    notes: Annotated[pl.DataFrame, "task note"]
    resamples: int = 1000
    seed: int = 0
    window_s: float = 10

    @classmethod
    def from_rows(cls, rows: Mapping[str, list[Row]], **settings: Any) -> Self:
        """Keep each table's own columns, and leave undefined values empty."""
        tables: dict[str, Any] = {
            name: pl.DataFrame(rows.get(name, []), schema, strict=False).fill_nan(None)
            for name, schema in SCHEMAS.items()
        }
        return cls(**tables, **settings)

    def __repr__(self) -> str:
        return f"<Evaluation with {', '.join(name for name, table in self.tables.items() if len(table))}>"

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: getattr(self, name) for name in SCHEMAS}

    def files(self, folder: str | PathLike[str]) -> dict[Path, pl.DataFrame]:
        """The CSV files that `save` writes."""
        return {
            Path(folder, f"{name}.csv"): table
            for name, table in self.tables.items()
            if len(table) or name in ALWAYS_SAVED
        }

    def save(self, folder: str | PathLike[str], report: bool = True) -> None:
        """Write a CSV file for each table and, with `report`, report.html and figures/."""
        for path, table in self.files(folder).items():
            write_table(table, path)
        if report:
            from himae.report.study import write_report  # matplotlib is slow to import

            write_report(
                self.tables, Path(folder), resamples=self.resamples, seed=self.seed, window_s=self.window_s
            )


SCHEMAS = {
    name: _schema(*hint.__metadata__)
    for name, hint in get_type_hints(Evaluation, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}
