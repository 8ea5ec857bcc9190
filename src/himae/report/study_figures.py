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
Drawing = Callable[[Axes, pl.DataFrame, Styles], None]

MARKERS = "osD^vP<X>*"  # one more than the colours, so that no pairing repeats soon
METRICS = {"auroc": "AUROC", "mae": "Mean absolute error"}
WIDTH, HEIGHT, LINE_HEIGHT = 4.2, 3.3, 0.21  # inches
GUIDE: dict[str, Any] = {"color": "#9ca3af", "linewidth": 0.8, "linestyle": "--", "zorder": 0}


def model_styles(models: list[str]) -> Styles:
    """Give each model a colour and a marker. The first is drawn on top."""
    return {
        model: {
            "color": COLOURS[i % len(COLOURS)],
            "marker": MARKERS[i % len(MARKERS)],
            "zorder": 3 if i == 0 else 2,
        }
        for i, model in enumerate(models)
    }


def render(chart: Drawing, rows: pl.DataFrame, styles: Styles, title: str) -> str:
    """Draw a chart as SVG text."""

    def draw(figure: Figure) -> None:
        figure.set_gid("himae-figure")  # by which a later run knows the file as its own
        figure.suptitle(textwrap.fill(_short(title, 88), 46), fontsize=10, fontweight="bold")
        chart(figure.add_subplot(), rows, styles)

    return svg((WIDTH, HEIGHT), draw)


def forest(axes: Axes, rows: pl.DataFrame, styles: Styles, metric: str) -> None:
    """Draw one line for each model: its value and interval."""
    for line, (model, row) in enumerate(_models(rows)):
        _dots(axes, row[metric], row["ci_low"], row["ci_high"], [line], styles[model])
    _name_lines(axes, rows["model"].to_list(), LINE_HEIGHT * 1.3)
    axes.set_xlabel(METRICS[metric])
    if metric == "auroc":
        axes.axvline(0.5, **GUIDE)


def roc(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw each model's ROC curve."""
    for model, curve in _models(rows):
        axes.plot(curve["false_positive_rate"], curve["sensitivity"], **styles[model], markevery=0.3)
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    _legend(axes, rows, styles)


def calibration(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw the share of positives against the score."""
    for model, curve in _models(rows):
        axes.plot(curve["mean_score"], curve["observed"], **styles[model])
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="Mean score", ylabel="Share that is positive", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _legend(axes, rows, styles)


def operating_points(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw the specificity and sensitivity that each threshold reached on the test participants."""
    for model, points in _models(rows):
        x, y = points["specificity"], points["sensitivity"]
        colour = styles[model]["color"]
        axes.plot(x, y, linestyle="none", **styles[model])
        axes.hlines(y, points["specificity_low"], points["specificity_high"], colour, alpha=0.3)
        axes.vlines(x, points["sensitivity_low"], points["sensitivity_high"], colour, alpha=0.3)
    _, first = next(_models(rows))
    for target, *point in first.select("target_specificity", "specificity", "sensitivity").rows():
        label = "own" if target is None else f"for {100 * target:g}%"
        axes.annotate(label, (point[0], point[1]), (3, -10), textcoords="offset points", fontsize=7)
    axes.set(xlabel="Specificity reached on test", ylabel="Sensitivity on test", ylim=(-0.02, 1.02))
    _legend(axes, rows, styles)


def bland_altman(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw each window's error against its mean value, with the bias and the limits of agreement."""
    for model, points in _models(rows):
        style = styles[model]
        axes.plot(points["mean"], points["difference"], linestyle="none", markersize=2, alpha=0.4, **style)
        axes.axhline(points["bias"][0], color=style["color"], linewidth=1)
        for limit in "lower_limit", "upper_limit":
            axes.axhline(points[limit][0], color=style["color"], linewidth=1, linestyle="--")
    axes.set(xlabel="Mean of prediction and truth", ylabel="Prediction minus truth")
    _legend(axes, rows, styles)


def few_shot(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw the task's metric against the number of labels."""
    budgets = sorted(set(rows["budget"]), key=lambda budget: np.inf if budget == "all" else float(budget))
    _series(axes, rows, styles, "budget", budgets)
    axes.set_xticks(range(len(budgets)), budgets)
    axes.set(xlabel="Labelled windows", ylabel=METRICS[rows["metric"][0]])


def stages(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw the task's metric for a probe on each encoder stage."""
    scales = rows.group_by("stage").agg(pl.col("scale_s").drop_nulls().unique()).sort("stage")
    _series(axes, rows, styles, "stage", scales["stage"].to_list())
    ticks = []
    for stage, seconds in scales.iter_rows():
        models_agree = len(seconds) == 1
        ticks.append(f"{stage}\n{seconds[0]:g} s" if models_agree else str(stage))
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel="Encoder stage and its receptive field", ylabel=METRICS[rows["metric"][0]])


def subgroups(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw the task's metric in each group."""
    _by_group(axes, rows, styles, "value", "ci")
    axes.set_xlabel(METRICS[rows["metric"][0]])


def drift(axes: Axes, rows: pl.DataFrame, styles: Styles) -> None:
    """Draw the share of flagged windows in each group, or the mean value where nothing is flagged."""
    has_flags = rows["flagged"].count() > 0
    measure = "flagged" if has_flags else "mean_score"
    _by_group(axes, rows, styles, measure, measure)
    axes.set_xlabel("Share of scored windows flagged" if has_flags else "Mean value")


auroc = partial(forest, metric="auroc")
mae = partial(forest, metric="mae")


def _by_group(axes: Axes, rows: pl.DataFrame, styles: Styles, value: str, bounds: str) -> None:
    groups = rows["group"].unique(maintain_order=True).to_list()
    for model, part, lines in _side_by_side(rows, "group", groups, 0.7):
        _dots(axes, part[value], part[f"{bounds}_low"], part[f"{bounds}_high"], lines, styles[model])
    _name_lines(axes, groups, max(LINE_HEIGHT * 1.3, 0.09 * rows["model"].n_unique()))
    _legend(axes, rows, styles)


def _models(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    return ((model, part) for (model,), part in rows.group_by("model", maintain_order=True))


def _side_by_side(
    rows: pl.DataFrame, column: str, slots: list[Any], spread: float
) -> Iterator[tuple[str, pl.DataFrame, np.ndarray]]:
    """Yield each model's rows and positions, nudged apart so that intervals do not hide each other."""
    count = rows["model"].n_unique()
    for index, (model, part) in enumerate(_models(rows)):
        nudge = spread * ((index + 0.5) / count - 0.5)
        yield model, part, np.array([slots.index(value) + nudge for value in part[column]])


def _series(axes: Axes, rows: pl.DataFrame, styles: Styles, column: str, slots: list[Any]) -> None:
    for model, part, x in _side_by_side(rows, column, slots, 0.3):
        axes.plot(x, part["value"], **styles[model])
        axes.vlines(x, part["ci_low"], part["ci_high"], styles[model]["color"], alpha=0.45)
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
    """Shorten text to `length` printable characters, keeping both ends, where names tend to differ."""
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
