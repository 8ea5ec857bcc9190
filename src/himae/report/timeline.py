"""A person's timeline, in bins, so that a week costs the page what an hour does."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from himae.models.config import Head
from himae.report.cells import head_title, printable
from himae.report.person import SCORED, Person, score_column

MOST_BINS = 700


class Panel(NamedTuple):
    """One row of the timeline."""

    title: str
    style: str
    """`rate`, `line`, `score` (from 0 to 1), `share` (in percent) or `coverage`."""
    series: dict[str, pl.Expr]
    """Each line's name, and its value in a bin of windows."""
    threshold: float | None = None


def timeline(person: Person, heads: Sequence[Head], seconds: float) -> dict[str, Any]:
    """Give the bins, the panels' values in them, the episodes, and how to read times off the axis."""
    windows = person.windows
    width = seconds * math.ceil(len(windows) / MOST_BINS)
    since_start = pl.col("axis_s") - pl.col("axis_s").min().over("course")
    in_bins = windows.group_by("course", bin=(since_start + seconds / 2) // width, maintain_order=True)
    panels = list(_panels(windows.columns, heads))
    values = [
        value.cast(pl.Float64).fill_nan(None).round_sig_figs(3).alias(f"{i} {name}")
        for i, panel in enumerate(panels)
        for name, value in panel.series.items()
    ]
    bins = in_bins.agg(*_extent(seconds), *values)
    return {
        "width": width,
        "bins": bins.select("start", "end").rows(),
        "panels": [
            {
                "title": panel.title,
                "style": panel.style,
                "threshold": panel.threshold,
                "series": [(name, bins[f"{i} {name}"].to_list()) for name in panel.series],
            }
            for i, panel in enumerate(panels)
        ],
        "episodes": _episodes(windows, seconds),
        "clocks": _clocks(windows, seconds),
    }


def _panels(columns: Sequence[str], heads: Sequence[Head]) -> Iterator[Panel]:
    if "heart_rate" in columns:
        yield Panel("Heart rate, bpm", "rate", {"bpm": pl.col("heart_rate").median()})
    for head in sorted(heads, key=lambda head: head.name != "af"):
        if head.name == "pvc" and "beats" in columns:
            yield Panel("PVC, % of beats", "share", {"%": 100 * pl.sum("pvc_beats") / pl.sum("beats")})
        elif score_column(head.outputs[0]) in columns:
            series = {printable(name): pl.col(score_column(name)).mean() for name in head.outputs}
            if head.kind == "regression":
                yield Panel(head_title(head.name), "line", series)
            else:
                yield Panel(f"{head_title(head.name)} score", "score", series, head.threshold)
    yield Panel("Scored, %", "coverage", {"%": 100 * SCORED.mean()})


def _episodes(windows: pl.DataFrame, seconds: float) -> list[tuple]:
    if "episode" not in windows.columns:
        return []
    episodes = windows.drop_nulls("episode").group_by("episode", maintain_order=True)
    return episodes.agg(_extent(seconds)).select("start", "end").rows()


def _clocks(windows: pl.DataFrame, seconds: float) -> list[dict[str, Any]]:
    """Split the axis where the course changes or the wall clock jumps.

    Adding `shift` to the axis gives the wall clock in seconds since 1970, or else the elapsed seconds.
    """
    shown = pl.coalesce(pl.col("local").dt.epoch("ms") / 1000, "elapsed_s")
    shifted = windows.select("course", "part", "axis_s", "local", shift=shown - pl.col("axis_s"))
    jumps = (pl.col("shift").diff().abs() > 1) | (pl.col("course").diff() != 0)
    stretches = shifted.group_by(stretch=jumps.fill_null(True).cum_sum(), maintain_order=True).agg(
        *_extent(seconds),
        pl.first("course", "part", "shift"),
        wall=pl.first("local").is_not_null(),
    )
    return stretches.drop("stretch").to_dicts()


def _extent(seconds: float) -> list[pl.Expr]:
    return [pl.min("axis_s").round(3).alias("start"), (pl.max("axis_s") + seconds).round(3).alias("end")]
