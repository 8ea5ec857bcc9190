"""The look that all figures and pages share."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from himae import __version__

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
    """What `draw` puts on a figure of `size` inches, as SVG text."""
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        draw(figure := Figure(size, layout="constrained"))
        figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def page(template: str, **values: Any) -> str:
    """HTML in which every value is escaped. The filter `inline` turns SVG text into an image's source."""
    environment = Environment(
        loader=PackageLoader("himae.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["inline"] = lambda text: (
        "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()
    )
    return environment.get_template(template).render(values, version=__version__)
