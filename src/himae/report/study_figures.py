"""The charts of a study. Each draws one panel from the rows of one result table."""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from himae.report.cells import printable
from himae.report.drawing import COLOURS, svg

Styles = dict[str, dict[str, Any]]  # each model's colour and marker
Chart = Callable[[Axes, pl.DataFrame, Styles], None]

MARKERS = "osD^vP<X>*"  # one more than the colours, so that no pairing repeats soon
METRICS = {"auroc": "AUROC", "mae": "Mean absolute error"}
WIDTH, HEIGHT, LINE_HEIGHT = 4.2, 3.3, 0.21  # inches
GUIDE: dict[str, Any] = {"color": "#9ca3af", "linewidth": 0.8, "linestyle": "--", "zorder": 0}


def model_styles(models: list[str]) -> Styles:
    return {
        model: {
            "color": COLOURS[i % len(COLOURS)],
            "marker": MARKERS[i % len(MARKERS)],
            "zorder": 2 + (i == 0),
        }
        for i, model in enumerate(models)
    }


def render(chart: Chart, rows: pl.DataFrame, styles: Styles, title: str) -> str:
    """Draw a chart as SVG text."""

    def draw(figure: Figure) -> None:
        figure.suptitle(textwrap.fill(_short(title, 88), 46), fontsize=10, fontweight="bold")
        chart(figure.add_subplot(), rows, styles)

    return svg((WIDTH, HEIGHT), draw)


def forest(axes: Axes, rows: pl.DataFrame, styles: Styles, metric: str) -> None:
    """One line for each model: its value and interval."""
    for line, (model, row) in enumerate(_models(rows)):
        _dots(axes, row[metric], row["ci_low"], row["ci_high"], [line], styles[model])
    _name_lines(axes, rows["model"].to_list(), LINE_HEIGHT * 1.3)
    axes.set_xlabel(METRICS[metric])
    if metric == "auroc":
        axes.axvline(0.5, **GUIDE)


def roc(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    for model, curve in _models(rows):
        axes.plot(curve["false_positive_rate"], curve["sensitivity"], **styles[model], markevery=0.3)
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    _legend(axes, rows, styles)


def calibration(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    for model, curve in _models(rows):
        axes.plot(curve["mean_score"], curve["observed"], **styles[model])
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="Mean score", ylabel="Share that is positive", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _legend(axes, rows, styles)


def operating_points(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    targets = rows["target_specificity"].unique(maintain_order=True).to_list()
    _series(axes, rows.rename({"sensitivity": "value"}), styles, "target_specificity", targets, "sensitivity")
    axes.set_xticks(range(len(targets)), [f"{100 * target:g}%" for target in targets])
    axes.set(xlabel="Specificity targeted on validation", ylabel="Sensitivity on test", ylim=(-0.02, 1.02))


def few_shot(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    budgets = sorted(set(rows["budget"]), key=lambda budget: np.inf if budget == "all" else float(budget))
    _series(axes, rows, styles, "budget", budgets)
    axes.set_xticks(range(len(budgets)), budgets)
    axes.set(xlabel="Labelled windows", ylabel=METRICS[rows["metric"][0]])


def stages(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    scales = rows.group_by("stage").agg(pl.col("scale_s").drop_nulls().unique()).sort("stage")
    _series(axes, rows, styles, "stage", scales["stage"].to_list())
    ticks = [f"{stage}\n{s[0]:g} s" if len(s) == 1 else str(stage) for stage, s in scales.iter_rows()]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel="Encoder stage and its receptive field", ylabel=METRICS[rows["metric"][0]])


def subgroups(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    groups = rows["group"].unique(maintain_order=True).to_list()
    for model, part, lines in _side_by_side(rows, "group", groups, 0.7):
        _dots(axes, part["value"], part["ci_low"], part["ci_high"], lines, styles[model])
    _name_lines(axes, groups, max(LINE_HEIGHT * 1.3, 0.09 * rows["model"].n_unique()))
    axes.set_xlabel(METRICS[rows["metric"][0]])
    _legend(axes, rows, styles)


auroc = partial(forest, metric="auroc")
mae = partial(forest, metric="mae")


def _models(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    return ((model, part) for (model,), part in rows.group_by("model", maintain_order=True))


def _side_by_side(
    rows: pl.DataFrame, column: str, slots: list[Any], spread: float
) -> Iterator[tuple[str, pl.DataFrame, np.ndarray]]:
    """Each model's rows with their positions, nudged apart so that intervals do not hide each other."""
    count = rows["model"].n_unique()
    for index, (model, part) in enumerate(_models(rows)):
        nudge = spread * ((index + 0.5) / count - 0.5)
        yield model, part, np.array([slots.index(value) + nudge for value in part[column]])


def _series(
    axes: Axes, rows: pl.DataFrame, styles: Styles, column: str, slots: list[Any], bounds: str = "ci"
) -> None:
    for model, part, x in _side_by_side(rows, column, slots, 0.3):
        axes.plot(x, part["value"], **styles[model])
        axes.vlines(x, part[f"{bounds}_low"], part[f"{bounds}_high"], styles[model]["color"], alpha=0.45)
    axes.set_xlim(-0.4, len(slots) - 0.6)
    _legend(axes, rows, styles)


def _dots(
    axes: Axes, value: pl.Series, low: pl.Series, high: pl.Series, y: Any, style: dict[str, Any]
) -> None:
    axes.hlines(y, low, high, style["color"])
    axes.plot(value, y, linestyle="none", **style)


def _name_lines(axes: Axes, names: list[str], height: float) -> None:
    axes.set_yticks(range(len(names)), [_short(name, 24) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(False, axis="y")
    _figure(axes).set_figheight(1.1 + height * len(names))


def _legend(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    models = rows["model"].unique(maintain_order=True).to_list()
    labels = [_short(model, 24) for model in models]
    columns = 3 if max(map(len, labels)) <= 14 else 2
    figure = _figure(axes)
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * np.ceil(len(models) / columns))
    handles = [Line2D([], [], **styles[model]) for model in models]
    labels = [f" {label}" for label in labels]  # a legend hides a label that starts with an underscore
    figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=columns,
        fontsize=8,
        columnspacing=1,
        handletextpad=0.2,
    )


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _short(text: str, length: int) -> str:
    """Printable text of at most `length` characters that keeps both ends, where names tend to differ."""
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
