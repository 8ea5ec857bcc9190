"""What the text of a cell means."""

import re
import unicodedata
from functools import lru_cache

import polars as pl

from himae.readers.tables.files import reading

MISSING = ("", "na", "n/a", "nan", "-nan", "null", "none", "nat", "<na>", "#n/a", "-", "--", ".")

_NUMBER = r"[-+\u2212]?(?:\d[\d.,'\u00a0\u202f ]*|[.,]\d+)(?:e[-+]?\d+)?|[-+]?inf(?:inity)?"
_MOMENT = r"(?:\d[\w/.-]*(?: \w+,? \d{4})?(?:[ t]| days? ))?\d+:\d\d.*|\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}"
_MAY_BE_NUMBER = r"^(?:[^:a-zA-Z]*[0-9][^:]*$|[-+\s]*(?i:inf|nan))"
_VALUE = re.compile(f"{_NUMBER}|{_MOMENT}", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[mu\u00b5\u03bcn]?(s|secs?|v|a)|(milli|micro|nano)?seconds?|a\.?u\.?|nu|hz|bpm|g|%|-|\W?c"
    r"|counts?|lsb|adu|ticks|years?|mmhg|kg|cm|(no.?)?units?|(un)?cal|raw|m/s.*|hh:mm.*|yyyy.*",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """Spell a column name in lower case, with underscores for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", name).strip().lower())


def is_value(cell: str) -> bool:
    """Say whether a stripped cell is a number, a time or the mark of a missing one."""
    return cell.lower() in MISSING or (len(cell) < 64 and _VALUE.fullmatch(cell) is not None)


def is_unit(cell: str) -> bool:
    """Say whether a stripped cell names a unit."""
    return _UNIT.fullmatch(cell) is not None


def stripped(cells: pl.Series) -> pl.Series:
    """Return cells as text without the spaces around it; null where there is none."""
    if cells.dtype.is_float():
        cells = whole_if_possible(cells.fill_nan(None))
    with reading("text"):  # binary cells may not be text, and nested ones have no plain spelling
        if isinstance(cells.dtype, pl.List | pl.Array):
            lists = cells.cast(pl.List(pl.String))
            cells = lists.list.join("; ").set((lists.list.len() == 0).fill_null(False), "[]")
        elif cells.dtype == pl.Duration:
            cells = cells.dt.total_seconds(fractional=True)
        text = cells.cast(pl.String)
    return text.str.strip_chars().replace("", None)


def whole_if_possible(cells: pl.Series) -> pl.Series:
    """Undo the floats that a spreadsheet makes of all integers, and pandas of those beside a missing one."""
    whole = cells.dtype.is_float() and ((cells % 1 == 0) & (cells.abs() < 2**53)).all()
    return cells.cast(pl.Int64) if whole else cells


def is_missing(cells: pl.Series) -> pl.Series:
    """Mark the cells that are empty, or hold a word such as NA."""
    return stripped(cells).str.to_lowercase().is_in(MISSING).fill_null(True)


def numbers(cells: pl.Series) -> pl.Series:
    """Return cells as Int64 if all their numbers are whole, else as Float64; null where there is none."""
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Int64, strict=False)
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    if cells.dtype in (pl.Binary, pl.Object) or cells.dtype.is_nested() or cells.dtype.is_temporal():
        return pl.Series(cells.name, dtype=pl.Float64).extend_constant(None, len(cells))
    if cells.dtype == pl.String and not cells.str.contains(_MAY_BE_NUMBER).any():  # only words or times
        return cells.cast(pl.Int64, strict=False)
    text = stripped(cells)
    if text.str.contains(r"[^\w.+-]").any():
        text = text.str.replace_all(r"^'|'$|[\s']+(\d{3})\b", "$1").str.replace("\u2212", "-", literal=True)
    if _groups_thousands(text, ","):
        text = text.str.replace_all(",", "", literal=True)
    elif text.str.contains(r"^[-+]?[\d.]*,\d+([eE].*)?$").any():
        text = text.str.replace_all(r"\.(\d{3})\b", "$1").str.replace(",", ".", literal=True)
    elif _groups_thousands(text, r"\.", certainly=True):
        text = text.str.replace_all(".", "", literal=True)
    floats, whole = text.cast(pl.Float64, strict=False), text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == floats.null_count() else floats


def _groups_thousands(text: pl.Series, mark: str, *, certainly: bool = False) -> bool:
    """Say whether `mark` groups digits. 1,234 alone does not tell, but 1,234,567 or a 987 beside it does."""
    marked = text.filter(text.str.contains(rf"^[-+]?\d+{mark}\d"))
    if marked.is_empty() or not marked.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+(\.\d+)?$").all():
        return False
    if marked.str.contains(rf"{mark}\d{{3}}[.,]").any():
        return True
    return not certainly and text.str.contains(r"^[-+]?\d{3}$").any()
