"""The look that all matplotlib figures share."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#0b5cad", "#e08a00", "#00936b", "#c8401b", "#9a5fc0", "#4fb0e0", "#8c5a3c", "#d672a8", "#6b7280")
SETTINGS: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "lines.markersize": 4.5,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # the viewer draws the text, so it shows in any script and can be edited
    "svg.hashsalt": "himae",  # the same figure gives the same bytes
}


def svg(size: tuple[float, float], draw: Callable[[Figure], object]) -> str:
    """Return what `draw` puts on a figure of `size` inches, as SVG text."""
    text = io.StringIO()
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(figure)
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
