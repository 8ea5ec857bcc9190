"""Times as users type them: seconds in a column, or a list of events in one cell."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.readers.tables.cells import is_missing, numbers

THOUSANDS_OR_DECIMALS = r"[1-9]\d{0,2},\d{3}"
NO_EVENTS = ("none", "[]")
LATE_S = 1.0  # an event may lie this far past a recording's end

_SECONDS = re.compile(r"(\d{1,15}(\.\d*)?|\.\d+)(e[-+]?\d{1,2})?")
_LIST_CHARACTERS = re.compile(r"[\d\s.,;|:\[\]()e+-]*")


class TimeError(InputError):
    """A time lies outside its recording. The others of that manifest then cannot be trusted either."""


def holds_numbers(cells: pl.Series) -> bool:
    """Say whether a column has numbers, and nothing else but missing values."""
    values = numbers(cells)
    return values.count() > 0 and bool(is_missing(cells.filter(values.is_null())).all())


def read_numbers(cells: pl.Series) -> pl.Series:
    """Read a column that must hold numbers, with null for a missing one."""
    values = numbers(cells).cast(float).fill_nan(None)
    words = cells.filter(values.is_null() & ~is_missing(cells))
    if len(words):
        raise InputError(f"the {cells.name} column holds {words[0]!r}, which is not a number")
    has_comma = cells.str.contains(",", literal=True).fill_null(False)
    could_be_thousands = cells.filter(has_comma).str.contains(f"^{THOUSANDS_OR_DECIMALS}$").all()
    if has_comma.any() and could_be_thousands and (values.filter(has_comma) < 1000).all():
        raise InputError(
            f"in the {cells.name} column, the comma of {cells.filter(has_comma)[0]!r} may mark decimals or "
            "thousands: write a decimal point, and no mark for thousands"
        )
    return values


def listed_times(cell: str) -> NDArray | None:
    """Read a cell of events as rising seconds. Return None if it is no list, and so names a file."""
    text = cell.lower()
    if text in NO_EVENTS:
        return np.empty(0)
    if not _LIST_CHARACTERS.fullmatch(text):
        return None
    words = _words(text.strip("[]() "), cell)
    for word in words or [text]:
        if not _SECONDS.fullmatch(word):
            raise InputError(
                f"{word[:40]!r} is not a time: list seconds from the recording's start, as in 12.4 45.1"
            )
    times = np.sort(np.array(words, float))
    if times.tolist() == [0]:
        raise InputError(
            f"{cell!r} may count events or be a time: write none for no events, or 0.001 for one at the start"
        )
    return times


def check_inside(times: NDArray, duration: float, what: str, slack: float = LATE_S) -> None:
    """Refuse times that lie outside a recording of `duration` seconds."""
    outside = times[(times < 0) | (times > duration + slack)]
    if len(outside):
        raise TimeError(
            f"{what} at {outside[0]:,.10g} s lies beyond the recording, which lasts {duration:,.0f} s: give "
            "seconds from the recording's start, not milliseconds, samples or clock times"
        )


def _words(text: str, cell: str) -> list[str]:
    """Split a list. A comma with a digit on each side is a decimal mark if anything else separates."""
    words = [word for word in re.split(r"[\s;|]+", text) if word]
    inner = [word for word in words if "," in word.strip(",")]
    commas_separate = any(word.strip(",").count(",") > 1 or ("," in word and "." in word) for word in inner)
    if not inner or commas_separate:
        return [part for word in words for part in word.split(",") if part]
    could_be_thousands = all(re.fullmatch(THOUSANDS_OR_DECIMALS, word) for word in inner)
    if len(words) == 1 or could_be_thousands or any(word.endswith(",") for word in words):
        raise InputError(
            f"the commas of {cell[:40]!r} are ambiguous: separate times by spaces and write decimal points, "
            "as in 12.4 45.1"
        )
    return [word.replace(",", ".") for word in words]
