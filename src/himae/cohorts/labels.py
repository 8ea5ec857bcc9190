"""From a manifest's rows, for a whole recording or for intervals of it, to a label on each window."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.readers.tables import read_table
from himae.signal.windows import whole_windows

EVENTS = "_events"  # a column `pvc_events` of event times gives the label `pvc`
EVENT_TIME_COLUMNS = ("time_s", "time", "seconds", "onset", "start_s")
MOST_CLASSES = 10
SLACK_S = 1e-6


def is_measurement(values: pl.Series) -> bool:
    """Whether a label is a quantity (fractions, many numbers, or large ones) and not a set of classes."""
    if not values.dtype.is_numeric():
        return False
    distinct = values.drop_nulls().unique()
    unlike_codes = (distinct % 1 != 0).any() or (distinct > MOST_CLASSES).all()
    return len(distinct) > MOST_CLASSES or (len(distinct) > 2 and unlike_codes)


def interval_windows(intervals: pl.DataFrame, duration: float, seconds: float, hop: float | None) -> NDArray:
    """Window starts inside the intervals. Those that touch form one stretch, cut from its beginning."""
    ordered = intervals.sort("start_s")
    begins, reach = ordered["start_s"].to_numpy(), ordered["end_s"].cum_max().to_numpy()
    breaks = np.flatnonzero(begins[1:] > reach[:-1] + SLACK_S)
    stretches = zip(begins[np.r_[0, breaks + 1]], np.minimum(reach[np.r_[breaks, -1]], duration), strict=True)
    return np.concatenate([begin + whole_windows(end - begin, seconds, hop) for begin, end in stretches])


def label_windows(
    start_s: NDArray, seconds: float, intervals: pl.DataFrame, measurements: Collection[str]
) -> pl.DataFrame:
    """A label must cover the whole window. Measurements are averaged over it; classes must agree."""
    begins, ends = intervals["start_s"].to_numpy(), intervals["end_s"].to_numpy()
    first = np.searchsorted(start_s + seconds, begins + SLACK_S)
    counts = np.maximum(np.searchsorted(start_s, ends - SLACK_S) - first, 0)
    interval = np.repeat(np.arange(len(begins)), counts)
    window = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
    overlap = np.minimum(ends[interval], start_s[window] + seconds) - np.maximum(
        begins[interval], start_s[window]
    )

    def merged(name: str) -> pl.Expr:
        value, weight = pl.col(name), pl.col("\0overlap")
        covered = weight.filter(value.is_not_null()).sum()
        agreed = pl.when(value.drop_nulls().n_unique() == 1).then(value.drop_nulls().first())
        if name in measurements:
            agreed = agreed.otherwise((value * weight).sum() / covered)  # type: ignore[assignment]
        return pl.when(covered >= 0.99 * seconds).then(agreed).alias(name)

    names = [name for name in intervals.columns if name not in ("start_s", "end_s")]
    pairs = intervals[interval].with_columns(pl.Series("\0window", window), pl.Series("\0overlap", overlap))
    return pairs.group_by("\0window").agg(map(merged, names)).sort("\0window").drop("\0window")


def resolve_events(rows: pl.DataFrame, seconds: float, folder: Path) -> pl.DataFrame:
    """Replace each column of event times with a label that is 1 where an event falls inside the window."""
    start_s = rows["start_s"].to_numpy()
    for name in [name for name in rows.columns if name.endswith(EVENTS)]:
        cells, label = rows[name].cast(pl.String), np.full(len(rows), np.nan)
        for cell in cells.drop_nulls().unique():
            times, chosen = np.sort(_event_times(cell, folder)), (cells == cell).fill_null(False).to_numpy()
            label[chosen] = np.searchsorted(times, start_s[chosen] + seconds) > np.searchsorted(
                times, start_s[chosen]
            )
        rows = rows.drop(name).with_columns(
            pl.Series(name.removesuffix(EVENTS), label, nan_to_null=True).cast(int)
        )
    return rows


def _event_times(cell: str, folder: Path) -> NDArray:
    """A cell holds `none`, seconds separated by spaces, or the path of a table of seconds."""
    if cell.lower() == "none":
        return np.empty(0)
    if re.fullmatch(r"(\d+([.,]\d+)?[ ;|]*)+", cell):
        return np.array(re.findall(r"[\d.]+", cell.replace(",", ".")), float)
    try:
        table = read_table(folder / cell, expect=EVENT_TIME_COLUMNS)
    except InputError as error:
        raise InputError(f"its event file {cell}: {error}") from error
    name = next((name for name in EVENT_TIME_COLUMNS if name in table.columns), None)
    if name is None or not (table.is_empty() or table[name].dtype.is_numeric()):
        raise InputError(
            f"its event file {cell} needs a column time_s, in seconds from the recording's start"
        )
    return table[name].drop_nulls().cast(float).to_numpy()
