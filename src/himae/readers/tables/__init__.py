"""The one reader of tables, for recordings, manifests and predictions alike."""

import re
from collections.abc import Collection
from functools import partial
from os import PathLike
from pathlib import Path

import polars as pl

from himae.errors import InputError
from himae.readers.tables.binary import open_parquet, open_sheets
from himae.readers.tables.cells import is_missing, is_value, normalise_name, numbers, stripped
from himae.readers.tables.files import kind_of, open_plain, reading
from himae.readers.tables.layout import Table
from himae.readers.tables.text import open_text

__all__ = ["normalise_name", "open_tables", "read_cells", "read_table"]

_FOOTER_ROWS = 16
_TOTAL = r"(?i)(totals?|sum):?"
_NOTE = r"#.*|\S+ .*(?<!\.\w{2})(?<!\.\w{3})(?<!\.\w{4})"  # words, but not a file name


def open_tables(path: Path, kind: str, expect: Collection[str] = ()) -> list[Table]:
    """The tables in a file of the given kind, likeliest first. Only a workbook holds several."""
    if kind == "spreadsheet":
        return open_sheets(path, expect)
    if kind == "Parquet":
        return [open_parquet(path)]
    if kind in ("text", "gzip"):
        return [open_text(partial(open_plain, path), expect)]
    raise InputError(f"is a {kind} file, not a table: give CSV, xlsx or Parquet")


def read_table(
    path: str | PathLike[str], *, text: Collection[str] = (), expect: Collection[str] = ()
) -> pl.DataFrame:
    """A manifest or prediction table, with normalised column names.

    Columns in `text` stay strings. Others are numbers if all their cells are, else stripped strings.
    `expect` names columns that help to find the header under title rows; they need not be there.
    """
    kind = kind_of(Path(path))
    with reading(kind):
        table = open_tables(Path(path), kind, {normalise_name(name) for name in (*expect, *text)})[0]
        names = [normalise_name(name) for name in table.layout.names]
        frame = _without_decoration(_load(table, names, text))
        return pl.DataFrame([_typed(column, column.name in text) for column in frame])


def read_cells(path: str | PathLike[str], *, expect: Collection[str] = ()) -> pl.DataFrame:
    """Read a table with every cell as stripped text, or null where empty, and with normalised names."""
    kind = kind_of(Path(path))
    with reading(kind):
        table = open_tables(Path(path), kind, {normalise_name(name) for name in expect})[0]
        names = [normalise_name(name) for name in table.layout.names]
        return _without_decoration(_load(table, names, names))


def _load(table: Table, names: list[str], text: Collection[str]) -> pl.DataFrame:
    """The named columns. One more is read from text, where a stray separator would shift cells into it."""
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"has two columns named {twice[0]}: rename or remove one")
    types = {i: pl.String if name in text else table.hint(i) for i, name in enumerate(names) if name}
    if not types:
        raise InputError("has no header: add a first row that names the columns")
    labels = [names[i] for i in types]
    if table.kind == "text":
        types[len(names)] = pl.String
    frames = []
    for columns in table.batches(types):
        if len(columns) > len(labels) and (spilt := stripped(columns.pop()).drop_nulls()).len():
            raise InputError(
                f"a row has more cells than the header, up to {spilt[0]!r}: "
                "put quotes around cells that hold the separator"
            )
        frames.append(pl.DataFrame(dict(zip(labels, columns, strict=True))))
    frame = pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame(schema=labels)
    textual = [column for column in frame if column.name in text or column.dtype in (pl.String, pl.Null)]
    return frame.with_columns(stripped(column) for column in textual if not _is_clean(column))


def _is_clean(column: pl.Series) -> bool:
    """Whether text needs no stripping. Long tables repeat their names, so each run is looked at once."""
    runs = column.filter(column.ne_missing(column.shift()))
    return column.dtype == pl.String and 10 * len(runs) < len(column) and stripped(runs).equals(runs)


def _without_decoration(frame: pl.DataFrame) -> pl.DataFrame:
    """Without empty rows, repeats of the header, and the totals and notes below the last row."""
    if all(column.has_nulls() for column in frame):
        frame = frame.remove(pl.all_horizontal(pl.all().is_null()))
    if frame.width > 1 and all(dtype == pl.String for dtype in frame.dtypes):
        spelt = (
            pl.col(name).str.to_lowercase().str.replace_all("[ -]", "_") == name for name in frame.columns
        )
        frame = frame.remove(pl.all_horizontal(spelt))
    for _ in range(min(frame.height, _FOOTER_ROWS)):
        first, *others = (str(cell) for cell in frame.row(-1) if cell is not None)
        is_note = not others and frame.width > 1 and re.fullmatch(_NOTE, first)
        is_total = re.fullmatch(_TOTAL, first) and all(map(is_value, others))
        if not is_note and not (is_total and first not in map(str, frame.head(-1).tail(1).rows()[0] if frame.height > 1 else ())):
            break
        frame = frame.head(-1)
    return frame


def _typed(column: pl.Series, is_text: bool) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = numbers(column)
        return values.fill_nan(None) if values.dtype.is_float() else values
    cells = column if column.dtype == pl.String else stripped(column)
    if is_text:
        if cells.str.contains("\ufffd", literal=True).any():
            raise InputError(f"the column {column.name} is not in UTF-8: save the file as CSV UTF-8")
        return cells
    head = cells.head(100)
    if (numbers(head).is_null() & ~is_missing(head)).any():
        return cells
    values = _typed(numbers(cells), is_text=False)
    return values if is_missing(cells.filter(values.is_null())).all() else cells
