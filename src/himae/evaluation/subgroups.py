"""Results within each value of a covariate: subgroups, or drift when it is a period or a device."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.evaluation.cohort import Cohort, Row
from himae.evaluation.operating import OperatingPoints
from himae.evaluation.tasks import Run
from himae.stats.calibration import equal_count_bins
from himae.stats.thresholds import confusion

MOST_ORDERED = 12  # numbers or dates with more values than this are cut into quartiles
MOST_GROUPS = 50
ISO_DATE = r"^\d{4}-\d\d-\d\d"


def subgroups(cohort: Cohort, column: pl.Series, points: OperatingPoints | None) -> Iterator[Row]:
    """Each group, and its difference from the first group that has an interval."""
    baseline: dict[Run, tuple[str, np.ndarray]] = {}
    for group, keep in _groups(column):
        part = cohort.subset(keep)
        for run in part.runs:
            performance = part.performance(run)
            row = run.names | part.size | part.estimate("value", performance, "ci")
            row |= {"by": column.name, "group": group, "metric": part.metric}
            row |= {"mean_label": part.labels.mean(), "mean_score": part.scores[run].mean()}
            if run in baseline:
                name, theirs = baseline[run]
                row |= {"versus": name} | part.estimate("delta", performance - theirs)
            elif part.has_intervals:
                baseline[run] = group, performance
            if points and run in points.runs:
                row["target_specificity"] = target = max(points.targets)
                rates = confusion(part.labels, points.flags[run, target][keep], part.bootstrap)
                for name in "sensitivity", "specificity":
                    row |= part.estimate(name, rates[name])
            yield row


def _groups(column: pl.Series) -> Iterator[tuple[str, np.ndarray]]:
    """Each group's name and rows, in ascending order, with the missing values last."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds()
    if column.dtype.is_numeric():
        column, ordered = column.cast(pl.Float64).fill_nan(None), True
    else:
        column = column.cast(pl.String).str.strip_chars().replace("", None)
        ordered = column.str.contains(ISO_DATE).all()
    rows = column.is_not_null().arg_true().to_numpy()
    values = column.drop_nulls()
    codes = values.rank("dense").to_numpy()
    if ordered and values.n_unique() > MOST_ORDERED:
        codes = equal_count_bins(codes, 4)
    elif values.n_unique() > MOST_GROUPS:
        raise InputError(
            f"Column {column.name} has {values.n_unique():,} different values, too many for subgroups. "
            f"Merge them into at most {MOST_GROUPS}."
        )
    for code in np.unique(codes):
        members = values.filter(codes == code)
        ends = (
            f"{end:.10g}" if isinstance(end, float) else str(end) for end in (members.min(), members.max())
        )
        yield " to ".join(dict.fromkeys(ends)), rows[codes == code]
    if column.has_nulls():
        yield "(missing)", column.is_null().arg_true().to_numpy()
