"""A recording's timeline, and single windows."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from himae.models.config import Head
from himae.report.cells import printable
from himae.report.drawing import COLOURS, svg

BINS_AN_INCH = 36
BLUE, RED = COLOURS[0], COLOURS[3]
STATUS_COLOURS = {
    "ok": "#66bfa6",
    "noisy": "#d5d9e0",
    "clipped": "#f0c070",
    "flat": "#b99ad3",
    "gap": "#6b7280",
}


def title(name: str) -> str:
    return {"pvc": "PVC", "af": "AF", "heart_rate": "Heart rate"}.get(name, printable(name))


def timeline(rows: pl.DataFrame, heads: Sequence[Head], seconds: float, inches: float) -> str:
    """Each status's share and each head's mean score, in bins, so that a week costs what an hour does."""
    per_bin = -(-len(rows) // round(BINS_AN_INCH * inches))
    in_bins = rows.group_by(pl.int_range(pl.len()).alias("\0bin") // per_bin, maintain_order=True)
    means = in_bins.agg(pl.exclude("status").mean())
    shares = in_bins.agg((pl.col("status") == name).mean().alias(name) for name in STATUS_COLOURS)
    span_s = rows["start_s"][-1] + seconds
    unit, unit_s = (
        ("Days", 86400) if span_s > 3 * 86400 else ("Hours", 3600) if span_s > 7200 else ("Minutes", 60)
    )
    edges = np.r_[rows["start_s"][::per_bin], span_s] / unit_s

    def draw(figure: Figure) -> None:
        top, *panels = figure.subplots(1 + len(heads), sharex=True, height_ratios=[0.6] + [1] * len(heads))
        _statuses(top, shares, edges)
        for axes, head in zip(panels, sorted(heads, key=lambda h: h.kind != "regression"), strict=True):
            _scores(axes, head, means, edges)
        panels[-1].set(xlabel=f"{unit} from the start", xlim=(0, edges[-1]))
        figure.align_ylabels()

    return svg((inches, 1.3 + 0.95 * len(heads)), draw)


def waveform(window: NDArray, seconds: float) -> str:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(np.linspace(0, seconds, len(window)), window, color=BLUE)
        axes.set(xlim=(0, seconds), yticks=[])
        axes.xaxis.set_major_formatter("{x:g} s")
        axes.spines["left"].set_visible(False)

    return svg((4.2, 1.3), draw)


def _statuses(axes: Axes, shares: pl.DataFrame, edges: NDArray) -> None:
    below = np.zeros(len(shares))
    for name, colour in STATUS_COLOURS.items():
        if (share := 100 * shares[name].to_numpy()).any():
            label = "scored" if name == "ok" else name
            axes.stairs(below + share, edges, baseline=below, fill=True, color=colour, label=label)
            below = below + share
    axes.set(ylabel="Signal, %", ylim=(0, 100), yticks=[0, 100])
    _legend_above(axes)


def _scores(axes: Axes, head: Head, means: pl.DataFrame, edges: NDArray) -> None:
    axes.set_prop_cycle(color=COLOURS)
    for name in head.outputs:
        label = f" {printable(name.removeprefix(f'{head.name}='))}"
        x, y = (edges[1:] + edges[:-1]) / 2, means[name].to_numpy()
        axes.plot(x, y, ".-", markersize=3, linewidth=0.8, label=label)
    axes.set_ylabel(title(head.name)[:14])
    if head.kind != "regression":
        axes.set_ylim(-0.03, 1.03)
    if head.kind == "multiclass":
        _legend_above(axes)
    if head.threshold is not None:
        axes.axhline(head.threshold, color=RED, linewidth=0.8, linestyle="--")
        axes.stairs(
            means[f"{head.name}_flag"].fill_null(0).to_numpy(), edges, fill=True, color=RED, alpha=0.2
        )


def _legend_above(axes: Axes) -> None:
    spacing = {"borderpad": 0, "handlelength": 1, "handletextpad": 0.3, "columnspacing": 0.9}
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, fontsize=8, **spacing)
