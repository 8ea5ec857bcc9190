"""Values as text for people, on the page and in the terminal."""

from collections.abc import Callable, Mapping
from itertools import dropwhile
from typing import Any, NamedTuple

Row = Mapping[str, Any]

NOTHING = "-"


class Cell(NamedTuple):
    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip()


Column = Callable[[Row], Cell]


def text(name: str, style: str = "") -> Column:
    return lambda row: Cell(NOTHING if row.get(name) is None else format(row[name], style))


def estimate(name: str, style: str = ".3f", bounds: str | None = None) -> Column:
    """A value with the interval in the columns `<bounds>_low` and `<bounds>_high`."""

    def cell(row: Row) -> Cell:
        if row.get(name) is None:
            return Cell(NOTHING)
        low, high = (row[f"{bounds or name}_{end}"] for end in ("low", "high"))
        interval = "[no interval]" if low is None else f"[{_number(low, style)}, {_number(high, style)}]"
        return Cell(_number(row[name], style), interval)

    return cell


def p_value(name: str = "p_value") -> Column:
    return lambda row: (
        Cell("<0.001") if row.get(name) is not None and row[name] < 0.001 else text(name, ".3f")(row)
    )


def compared(side: str) -> Column:
    """The model or the reference of a comparison, with its regime if that is not the row's."""

    def cell(row: Row) -> Cell:
        regime = row[f"{side}_regime"]
        return Cell(row[side], "" if regime == row["regime"] else f"({regime})")

    return cell


def printable(text: str) -> str:
    """With control characters spelt out, since they break an SVG file and drive a terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    """In the two largest units, as in `6 h 30 min`."""
    minutes, s = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "day" if days == 1 else "days"), (hours, "h"), (minutes, "min"), (s, "s")]
    largest = [*dropwhile(lambda part: not part[0], parts)][:2]
    return " ".join(f"{count:,} {unit}" for count, unit in largest if count) or "0 s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _number(value: float, style: str) -> str:
    """A fixed count of significant digits would put large measurements in scientific notation."""
    if style.endswith("g") and abs(value) >= 999.5:
        style = "+,.0f" if style.startswith("+") else ",.0f"
    return format(value, style)
