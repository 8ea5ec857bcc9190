"""The one reader of tables, for recordings, manifests and predictions alike."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from himae.errors import InputError
from himae.readers.tables.cells import is_missing, is_value, normalise_name, numbers, stripped
from himae.readers.tables.files import kind_of, open_plain
from himae.readers.tables.table import Table
from himae.readers.tables.text import open_text
from himae.readers.tables.typed import is_frame, open_frame, open_json, open_parquet, open_sheets

__all__ = ["is_frame", "normalise_name", "open_tables", "read_cells", "read_table"]

_FOOTER_ROWS = 16
_TOTAL = r"(?i)(totals?|sum):?"
_NOTE = r"#.*|\S+ .*(?<!\.\w{2})(?<!\.\w{3})(?<!\.\w{4})"  # words, but not a file name


def open_tables(path: Path, kind: str, expect: Collection[str] = ()) -> list[Table]:
    """Open the tables in a file of the given kind, likeliest first. Only a workbook holds several."""
    if kind == "text":
        return [open_text(partial(open_plain, path), expect)]
    if kind == "spreadsheet":
        return open_sheets(path, expect)
    if kind == "Parquet":
        return [open_parquet(path)]
    if kind == "JSON":
        return [open_json(path)]
    raise InputError(f"is a {kind} file, not a table: give CSV, xlsx or Parquet")


def read_table(source: Any, *, text: Collection[str] = (), expect: Collection[str] = ()) -> pl.DataFrame:
    """Read a file, or a pandas or polars table, with normalised column names.

    Columns in `text` stay strings. Others are numbers if all their cells are, else stripped strings.
    `expect` names columns that help to find the header under title rows; they need not be there.
    """
    frame = _load(_open(source, (*expect, *text)), text)
    return pl.DataFrame([_checked_text(c) if c.name in text else _typed(c) for c in frame])


def read_cells(source: Any, *, expect: Collection[str] = ()) -> pl.DataFrame:
    """Read as `read_table` does, but with every cell as stripped text, or null where it is empty."""
    table = _open(source, expect)
    return _load(table, text=[normalise_name(name) for name in table.layout.names])


def _open(source: Any, expect: Collection[str]) -> Table:
    if is_frame(source):
        return open_frame(source)
    path = Path(source)
    return open_tables(path, kind_of(path), {normalise_name(name) for name in expect})[0]


def _load(table: Table, text: Collection[str]) -> pl.DataFrame:
    """Read the named columns, and one more from text, where a stray separator would shift cells into it."""
    names = [normalise_name(name) for name in table.layout.names]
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
        if len(columns) > len(labels):
            _refuse_spilt_cells(columns.pop())
        frames.append(pl.DataFrame(dict(zip(labels, columns, strict=True))))
    frame = pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame(schema=labels)
    textual = [column for column in frame if column.name in text or column.dtype in (pl.String, pl.Null)]
    frame = frame.with_columns(stripped(column) for column in textual if not _is_clean(column))
    return _without_decoration(frame)


def _refuse_spilt_cells(beyond_header: pl.Series) -> None:
    spilt = stripped(beyond_header).drop_nulls()
    if len(spilt):
        raise InputError(
            f"a row has more cells than the header, up to {spilt[0]!r}: "
            "put quotes around cells that hold the separator"
        )


def _is_clean(column: pl.Series) -> bool:
    """Say whether text needs no stripping. Long tables repeat their names, so each run is looked at once."""
    if column.dtype != pl.String:
        return False
    runs = column.filter(column.ne_missing(column.shift()))
    return 10 * len(runs) < len(column) and stripped(runs).equals(runs)


def _without_decoration(frame: pl.DataFrame) -> pl.DataFrame:
    """Drop empty rows, repeats of the header, and the totals and notes below the last row."""
    if all(column.has_nulls() for column in frame):
        frame = frame.remove(pl.all_horizontal(pl.all().is_null()))
    if frame.width > 1 and all(dtype == pl.String for dtype in frame.dtypes):
        spelt = pl.all().str.to_lowercase().str.replace_all("[ -]", "_")
        is_header = frame.select(spelt).select(pl.all_horizontal(pl.col(n) == n for n in frame.columns))
        frame = frame.remove(is_header.to_series())
    for _ in range(min(frame.height, _FOOTER_ROWS)):
        if not _ends_in_footer(frame):
            break
        frame = frame.head(-1)
    return frame


def _ends_in_footer(frame: pl.DataFrame) -> bool:
    """Say whether the last row is a note, or a total: the only row that is called so, with only numbers."""
    filled = {name: str(cell) for name, cell in frame.row(-1, named=True).items() if cell is not None}
    if not filled:
        return True
    (name, first), *others = filled.items()
    if not others and frame.width > 1 and re.fullmatch(_NOTE, first):
        return True
    if not re.fullmatch(_TOTAL, first) or not all(is_value(cell) for _, cell in others):
        return False
    return (frame[name].cast(pl.String) == first).sum() == 1


def _checked_text(cells: pl.Series) -> pl.Series:
    if cells.str.contains("\ufffd", literal=True).any():
        raise InputError(f"the column {cells.name} is not in UTF-8: save the file as CSV UTF-8")
    return cells


def _typed(column: pl.Series) -> pl.Series:
    """Return a column as numbers if all its cells are, else as text."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = numbers(column)
        return values.fill_nan(None) if values.dtype.is_float() else values
    cells = column if column.dtype == pl.String else stripped(column)
    head = cells.head(100)
    if (numbers(head).is_null() & ~is_missing(head)).any():
        return cells
    values = _typed(numbers(cells))
    return values if is_missing(cells.filter(values.is_null())).all() else cells
