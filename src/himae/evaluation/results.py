"""The result tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from himae.evaluation.schemas import SCHEMAS
from himae.evaluation.scored import Row


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The tables of an evaluation. Each has its columns even when it has no rows.

    The manual's pages on statistics and on validating describe them. A difference between two models is
    reference minus model.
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

    def __repr__(self) -> str:
        filled = [name for name, table in self.tables.items() if len(table)]
        return f"<{type(self).__name__} with {', '.join(filled)}>"
