"""Results within each value of a covariate: subgroups, or drift when it is a period or a device."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.evaluation.operating import OperatingPoints, rates
from himae.evaluation.scored import Row, ScoredSet
from himae.evaluation.tasks import Method
from himae.stats.calibration import equal_count_bins
from himae.stats.thresholds import confusion

MOST_ORDERED = 12  # numbers or dates with more values than this are cut into quartiles
MOST_GROUPS = 50
ISO_DATE = r"^\d{4}-\d\d-\d\d"


def subgroups(scored: ScoredSet, column: pl.Series, points: OperatingPoints | None) -> Iterator[Row]:
    """Yield each group's performance, and its difference from the first group that has an interval."""
    baselines: dict[Method, tuple[str, np.ndarray]] = {}
    for group, keep in groups_of(column):
        part = scored.subset(keep)
        for method in part.methods:
            performance = part.performance(method)
            row = method.names | part.size | part.estimate("value", performance, "ci")
            row |= {"by": column.name, "group": group, "metric": part.metric}
            row |= {"mean_label": part.labels.mean(), "mean_score": part.scores[method].mean()}
            if method in baselines:
                first_group, first_performance = baselines[method]
                row |= {"versus": first_group} | part.estimate("delta", performance - first_performance)
            elif part.has_intervals:
                baselines[method] = group, performance
            if points and (point := points.main_point(method)):
                replicates = confusion(part.labels, point.flags(scored)[keep], part.bootstrap)
                row |= point.names | rates(part, replicates)
            yield row


def groups_of(column: pl.Series) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each group's name and rows, in ascending order, with the missing values last."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds()
    if column.dtype.is_numeric():
        column = column.cast(pl.Float64).fill_nan(None)
        is_ordered = True
    else:
        column = column.cast(pl.String).str.strip_chars().replace("", None)
        is_ordered = column.str.contains(ISO_DATE).all()
    rows = column.is_not_null().arg_true().to_numpy()
    values = column.drop_nulls()
    codes = values.rank("dense").to_numpy()
    if is_ordered and values.n_unique() > MOST_ORDERED:
        codes = equal_count_bins(codes, 4)
    elif values.n_unique() > MOST_GROUPS:
        raise InputError(
            f"Column {column.name} has {values.n_unique():,} different values, too many for subgroups. "
            f"Merge them into at most {MOST_GROUPS}."
        )
    for code in np.unique(codes):
        yield _range_of(values.filter(codes == code)), rows[codes == code]
    if column.has_nulls():
        yield "(missing)", column.is_null().arg_true().to_numpy()


def _range_of(values: pl.Series) -> str:
    """Name a group by its one value, or by its lowest and highest."""
    low, high = (
        f"{end:.10g}" if isinstance(end, float) else str(end) for end in (values.min(), values.max())
    )
    return low if low == high else f"{low} to {high}"
