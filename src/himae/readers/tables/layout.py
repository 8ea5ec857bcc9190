"""Where a table starts among the rows of a file, and what its columns are called."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from himae.readers.tables.cells import is_unit, is_value, normalise_name, numbers, stripped

LAYOUT_ROWS = 400  # the header is among this many rows
HEAD_ROWS = 4096

Types = Mapping[int, pl.DataType | type[pl.DataType]]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """One for each column; empty where it has none."""
    start: int = 0
    """The first row of data."""
    units: list[str] = field(default_factory=list)
    preamble: list[str] = field(default_factory=list)
    """The rows above the header."""


@dataclass(frozen=True)
class Table:
    """An open table of any format, whose columns are read on demand."""

    kind: str
    layout: Layout
    batches: Callable[[Types], Iterator[list[pl.Series]]]
    """The numbered columns, a stretch of rows at a time. The types are hints, which make parsing quicker."""
    head: list[pl.Series]
    """The first rows of every column."""

    @classmethod
    def of(cls, kind: str, layout: Layout, columns: list[pl.Series]) -> "Table":
        """A table that is already in memory."""
        head = [column.head(HEAD_ROWS) for column in columns]
        return cls(kind, layout, lambda types: iter([[columns[i] for i in types]]), head)

    @cached_property
    def head_numbers(self) -> list[pl.Series]:
        return [numbers(column) for column in self.head]

    def hint(self, index: int) -> pl.DataType | type[pl.DataType]:
        """The type that a column has if it goes on as it starts."""
        cells, values = self.head[index], self.head_numbers[index]
        plain = cells.dtype != pl.String or values.equals(
            stripped(cells).str.replace(",", ".", literal=True).cast(values.dtype, strict=False)
        )
        return values.dtype if plain and 2 * values.count() > cells.count() else pl.String


def find_layout(rows: list[list[str]], expect: Collection[str] = ()) -> Layout:
    """The layout of a table, from its first rows of stripped cells."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        return Layout([], len(rows))
    header: int | None = max(filled, key=lambda i: (expected_in(rows[i], expect), _count(rows[i])))
    if header is not None and expected_in(rows[header], expect):
        width = _width(rows[header])
        below = [i for i in filled if i > header]
        start = next((i for i in below if not _is_units(rows[i])), len(rows) if below else header + 1)
    else:
        header, start, width = _infer_header(rows, filled)

    names = [] if header is None else [cell.lstrip("#% ") for cell in rows[header]]
    numbered = [row[0] for row in rows[start : start + 2] if row] == ["1", "2"]
    if names and numbered and len(names) == width - 1:  # R writes no name above its row names
        names = ["", *names]
    unit_rows = [] if header is None else [row for row in rows[header + 1 : start] if _is_units(row)]
    preamble = [" ".join(filter(None, row)) for row in rows[: start if header is None else header]]
    width = max(width, _width(names))
    return Layout(_padded(names, width), start, _padded(unit_rows[-1] if unit_rows else [], width), preamble)


def expected_in(row: list[str], expect: Collection[str]) -> int:
    return len({normalise_name(cell) for cell in row}.intersection(expect)) if expect else 0


def _infer_header(rows: list[list[str]], filled: list[int]) -> tuple[int | None, int, int]:
    """The header (if any), the first row of data and the width: names stand above columns of values."""
    body = [rows[i] for i in filled[len(filled) // 2 :]]
    width = sorted(map(_width, body))[len(body) * 3 // 4]
    body = [_padded(row, width) for row in body[:64]]
    valued = [
        c for c in range(width) if 2 * sum(bool(row[c]) and is_value(row[c]) for row in body) >= len(body)
    ]
    valued = valued or [c for c in range(width) if all(is_value(row[c]) for row in body)]

    def words(i: int) -> int:
        if i == filled[0] and _numbers_its_columns(rows[i : i + 9]):
            return len(valued)
        row = _padded(rows[i], width)
        return sum(not is_value(row[c]) for c in valued)

    def opens_data(at: int) -> bool:
        following = filled[at : at + 6]
        wide = 2 * _width(rows[filled[at]]) > width or (at > 0 and 2 * _width(rows[filled[at - 1]]) > width)
        return (
            wide
            and not _is_units(rows[following[0]])
            and words(following[0]) == 0
            and sum(2 * words(i) > len(valued) for i in following) == 0
        )

    first = next((at for at in range(len(filled)) if opens_data(at)), None) if valued else None
    if first is None:
        fullest = max(filled, key=lambda i: _count(rows[i]))
        return fullest, fullest + 1, _width(rows[fullest])
    above = [i for i in filled[max(0, first - 4) : first] if 2 * _count(rows[i]) >= len(valued) and words(i)]
    above = [i for i in above if _width(rows[i]) > 1 or width == 1]
    above = [i for i in above if not _is_units(rows[i])] or above[:1]
    header = max(reversed(above), key=words, default=None)
    # A run of empty rows under the header is missing samples, which hold their place in time.
    after_gap = header is not None and filled[first] - filled[first - 1] > 4
    return header, filled[first - 1] + 1 if after_gap else filled[first], width


def _numbers_its_columns(rows: list[list[str]]) -> bool:
    """Whether the first row is the header that pandas gives to unnamed columns, which looks like data."""
    first, *below = rows
    count = [str(number) for number in range(len(first))]
    if len(first) > 1 and first == ["", *count[:-1]]:
        return True
    return first == count and all(re.match(r"-?\d{3}", row[0]) for row in below if row) and len(first) != 2


def _is_units(row: list[str]) -> bool:
    return any(row) and all(is_unit(cell) for cell in row if cell)


def _count(row: list[str]) -> int:
    return sum(map(bool, row))


def _width(row: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _padded(row: list[str], width: int) -> list[str]:
    return row[:width] + [""] * (width - len(row))
