"""Filling in the templates of the HTML pages."""

import base64
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from himae import __version__
from himae.report.cells import counted, duration, printable


def page(template: str, **values: Any) -> str:
    """Render HTML in which every value is escaped. The filter `inline` makes SVG text an image's source."""
    return _environment().get_template(template).render(values, version=__version__)


@cache
def _environment() -> Environment:
    loader = PackageLoader("himae.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters.update(inline=_svg_source, counted=counted, duration=duration, printable=printable)
    return environment


def _svg_source(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
