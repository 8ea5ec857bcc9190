"""Values as text for people, on the page and in the terminal."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Row = Mapping[str, Any]

NOTHING = "-"
HEAD_TITLES = {"pvc": "PVC", "pac": "PAC", "af": "AF", "heart_rate": "Heart rate"}


class Cell(NamedTuple):
    """A table's cell: a value, and an interval to show less prominently."""

    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip()


Column = Callable[[Row], Cell]


def text(name: str, style: str = "") -> Column:
    """Make a column that formats the value under `name`."""

    def cell(row: Row) -> Cell:
        if row.get(name) is None:
            return Cell(NOTHING)
        return Cell(format(row[name], style))

    return cell


def estimate(name: str, style: str = ".3f", bounds: str | None = None) -> Column:
    """Make a column of a value with its interval, from `<bounds>_low` and `<bounds>_high`."""

    def cell(row: Row) -> Cell:
        if row.get(name) is None:
            return Cell(NOTHING)
        low, high = (row[f"{bounds or name}_{end}"] for end in ("low", "high"))
        interval = "[no interval]" if low is None else f"[{_number(low, style)}, {_number(high, style)}]"
        return Cell(_number(row[name], style), interval)

    return cell


def p_value(name: str = "p_value") -> Column:
    """Make a column of P values, as journals print them."""

    def cell(row: Row) -> Cell:
        if row.get(name) is not None and row[name] < 0.001:
            return Cell("<0.001")
        return text(name, ".3f")(row)

    return cell


def compared(side: str) -> Column:
    """Make a column of a comparison's model or reference, with its regime if that is not the row's."""

    def cell(row: Row) -> Cell:
        regime = row[f"{side}_regime"]
        return Cell(row[side], "" if regime == row["regime"] else f"({regime})")

    return cell


def printable(text: str) -> str:
    """Spell out control characters, since they break an SVG file and drive a terminal."""
    return "".join(map(_printable_character, text))


def head_title(name: str) -> str:
    """Write a head's name as a heading."""
    return HEAD_TITLES.get(name) or printable(name)


def duration(seconds: float) -> str:
    """Write a length of time in its two largest units, as in `6 h 30 min`."""
    minutes, s = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "day" if days == 1 else "days"), (hours, "h"), (minutes, "min"), (s, "s")]
    while parts and parts[0][0] == 0:
        del parts[0]
    return " ".join(f"{count:,} {unit}" for count, unit in parts[:2] if count) or "0 s"


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `1 window` and `1,200 windows`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    if character.isspace():
        return " "
    return repr(character)[1:-1]


def _number(value: float, style: str) -> str:
    """Format a number, keeping large measurements out of scientific notation."""
    if style.endswith("g") and abs(value) >= 999.5:
        style = "+,.0f" if style.startswith("+") else ",.0f"
    return format(value, style)
