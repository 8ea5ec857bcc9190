"""A recording's timeline, and single windows."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from numpy.typing import NDArray

from himae.config import Head
from himae.report.cells import printable
from himae.report.drawing import COLOURS, svg

MOST_BINS = 360
BLUE, GREEN, RED = COLOURS[0], COLOURS[2], COLOURS[3]


def title(name: str) -> str:
    return {"pvc": "PVC", "af": "AF", "heart_rate": "Heart rate"}.get(name, printable(name))


def timeline(rows: pl.DataFrame, heads: Sequence[Head], seconds: float) -> str:
    """The share scored and each head's mean score, in bins, so that a week costs what an hour does."""
    per_bin = -(-len(rows) // MOST_BINS)
    bins = rows.group_by(pl.int_range(pl.len()) // per_bin, maintain_order=True).agg(
        pl.col("start_s").first(), (pl.col("status") == "ok").mean(), pl.exclude("start_s", "status").mean()
    )
    span_s = rows["start_s"][-1] + seconds
    unit, unit_s = (
        ("Days", 86400) if span_s > 3 * 86400 else ("Hours", 3600) if span_s > 7200 else ("Minutes", 60)
    )
    edges = np.r_[bins["start_s"], span_s] / unit_s
    ordered = sorted(heads, key=lambda head: head.kind != "regression")

    def draw(figure: Figure) -> None:
        top, *panels = figure.subplots(1 + len(heads), sharex=True, height_ratios=[0.5] + [1] * len(heads))
        top.stairs(100 * bins["status"].to_numpy(), edges, fill=True, color=GREEN, alpha=0.6)
        top.set(ylabel="Scored, %", ylim=(0, 100), xlim=(0, edges[-1]))
        for axes, head in zip(panels, ordered, strict=True):
            for i, name in enumerate(head.outputs):
                axes.plot(
                    (edges[1:] + edges[:-1]) / 2,
                    bins[name].to_numpy(),
                    ".-",
                    color=COLOURS[i % len(COLOURS)],
                    markersize=3,
                    linewidth=0.8,
                    label=f" {printable(name)}",
                )
            axes.set_ylabel(title(head.name)[:20])
            if head.kind != "regression":
                axes.set_ylim(-0.03, 1.03)
            if head.kind == "multiclass":
                axes.legend(ncols=4, fontsize=7)
            if head.threshold is not None:
                axes.axhline(head.threshold, color=RED, linewidth=0.8, linestyle="--")
                axes.stairs(
                    bins[f"{head.name}_flag"].fill_null(0).to_numpy(), edges, fill=True, color=RED, alpha=0.18
                )
        panels[-1].set_xlabel(f"{unit} from the start")
        figure.align_ylabels()

    return svg((10, 1.1 + 1.15 * len(heads)), draw)


def waveform(window: NDArray, seconds: float) -> str:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(np.linspace(0, seconds, len(window)), window, color=BLUE)
        axes.set(xlim=(0, seconds), yticks=[])
        axes.spines["left"].set_visible(False)

    return svg((4.2, 1.3), draw)
