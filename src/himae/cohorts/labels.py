"""From labelled intervals of a recording to windows, and to a label on each."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.signal.windows import whole_windows

SLACK_S = 1e-6
LEAST_COVERED = 0.99  # of a window, by the intervals that give it a label


def stretches(intervals: pl.DataFrame) -> tuple[NDArray, NDArray]:
    """Join the intervals that touch or overlap, and give the begins and ends."""
    ordered = intervals.sort("start_s")
    begins = ordered["start_s"].to_numpy()
    reached = ordered["end_s"].cum_max().to_numpy()
    after_gap = begins[1:] > reached[:-1] + SLACK_S
    return np.append(begins[:1], begins[1:][after_gap]), np.append(reached[:-1][after_gap], reached[-1:])


def interval_windows(intervals: pl.DataFrame, duration: float, seconds: float, hop: float | None) -> NDArray:
    """Give the starts of windows inside the intervals, each stretch being cut from its beginning."""
    begins, ends = stretches(intervals)
    lengths = np.minimum(ends, duration) - begins
    starts = [
        begin + whole_windows(length, seconds, hop) for begin, length in zip(begins, lengths, strict=True)
    ]
    return np.concatenate(starts)


def lie_inside(start_s: NDArray, seconds: float, intervals: pl.DataFrame) -> NDArray[np.bool_]:
    """Say which windows lie wholly inside the intervals."""
    begins, ends = stretches(intervals)
    reached = np.append(-np.inf, ends)[np.searchsorted(begins, start_s + SLACK_S)]
    return start_s + seconds <= reached + SLACK_S


def label_windows(
    start_s: NDArray, seconds: float, intervals: pl.DataFrame, measurements: Collection[str] = ()
) -> pl.DataFrame:
    """Give each window, in rising order, the other columns of `intervals`.

    A label must cover the whole window. Measurements are averaged over it, and classes must agree.
    """
    intervals = intervals.sort("start_s", maintain_order=True)
    window, interval = _touching(start_s, seconds, intervals)
    pairs = pl.DataFrame(
        {
            "window": window,
            "begin": np.maximum(intervals["start_s"].to_numpy()[interval], start_s[window]),
            "end": np.minimum(intervals["end_s"].to_numpy()[interval], start_s[window] + seconds),
        }
    )
    labels = intervals.drop("start_s", "end_s")
    if np.array_equal(window, np.arange(len(start_s))) and lie_inside(start_s, seconds, intervals).all():
        return labels[interval]  # each window lies in one interval, as when a row is about a whole recording

    windows = pl.LazyFrame({"window": np.arange(len(start_s))})
    columns = []
    for values in labels:
        known = pairs.lazy().with_columns(value=values.gather(interval)).drop_nulls("value")
        merged = known.group_by("window").agg(_merged(seconds, values.name in measurements))
        columns.append(windows.join(merged, "window", "left", maintain_order="left").select(value=pl.nth(1)))
    merged_labels = pl.collect_all(columns)
    return pl.DataFrame(
        {name: table["value"] for name, table in zip(labels.columns, merged_labels, strict=True)}
    )


def _touching(start_s: NDArray, seconds: float, intervals: pl.DataFrame) -> tuple[NDArray, NDArray]:
    """Give the window and the interval of every pair that overlaps."""
    first = np.searchsorted(start_s + seconds, intervals["start_s"].to_numpy() + SLACK_S)
    after_last = np.searchsorted(start_s, intervals["end_s"].to_numpy() - SLACK_S)
    counts = np.maximum(after_last - first, 0)
    interval = np.repeat(np.arange(len(intervals)), counts)
    place_in_interval = np.arange(counts.sum()) - (counts.cumsum() - counts)[interval]
    return first[interval] + place_in_interval, interval


def _merged(seconds: float, is_measurement: bool) -> pl.Expr:
    """Merge the values of one window's intervals, which are in the order of their begins."""
    value, begin, end = pl.col("value"), pl.col("begin"), pl.col("end")
    uncovered_from = pl.max_horizontal(begin, end.cum_max().shift())
    covered = (end - uncovered_from).clip(0).sum()
    mean = (value * (end - begin)).sum() / (end - begin).sum() if is_measurement else None
    merged = pl.when(value.n_unique() == 1).then(value.first()).otherwise(mean)
    return pl.when(covered >= LEAST_COVERED * seconds).then(merged).alias("value")
