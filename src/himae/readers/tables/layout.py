"""Where a table starts among the rows of a file, and what its columns are called."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from himae.readers.tables.cells import is_unit, is_value, normalise_name

LAYOUT_ROWS = 400  # the header is among this many rows

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """The frame of a table."""

    names: Row
    """One for each column; empty where it has none."""
    start: int = 0
    """The first row of data."""
    units: Row = field(default_factory=list)
    above: list[Row] = field(default_factory=list)
    """Every row above the data, the header included."""
    first_rows: list[Row] = field(default_factory=list)
    """Some rows of data, as they are written."""


def find_layout(rows: list[Row], expect: Collection[str] = ()) -> Layout:
    """Find the layout of a table from its first rows of stripped cells, helped by the names to `expect`."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        return Layout([], len(rows))
    header, start, width = _expected_header(rows, filled, expect) or _inferred_header(rows, filled)
    if header is None:
        return Layout([""] * width, start, [""] * width, rows[:start], rows[start:])

    names = [cell.lstrip("#% ") for cell in rows[header]]
    numbered = [row[0] for row in rows[start : start + 2] if row] == ["1", "2"]
    if numbered and len(names) == width - 1:  # R writes no name above its row names
        names = ["", *names]
    width = max(width, _width(names))
    unit_rows = [row for row in rows[header + 1 : start] if _is_units(row)]
    units = unit_rows[-1] if unit_rows else []
    return Layout(padded(names, width), start, padded(units, width), rows[:start], rows[start:])


def expected_in(row: Row, expect: Collection[str]) -> int:
    """Count the expected names in a row."""
    return len({normalise_name(cell) for cell in row}.intersection(expect)) if expect else 0


def padded(row: Row, width: int) -> Row:
    """Cut or fill a row to the width."""
    return row[:width] + [""] * (width - len(row))


def _expected_header(
    rows: list[Row], filled: list[int], expect: Collection[str]
) -> tuple[int | None, int, int] | None:
    """Return the row with the most expected names, the first row of data and the width."""
    if not expect:
        return None
    header = max(filled, key=lambda i: (expected_in(rows[i], expect), _count(rows[i])))
    if not expected_in(rows[header], expect):
        return None
    below = [i for i in filled if i > header]
    data = [i for i in below if not _is_units(rows[i])]
    if data:
        return header, data[0], _width(rows[header])
    return header, len(rows) if below else header + 1, _width(rows[header])


def _inferred_header(rows: list[Row], filled: list[int]) -> tuple[int | None, int, int]:
    """Return the header (if any), the first row of data and the width: names stand above values."""
    body = [rows[i] for i in filled[len(filled) // 2 :]]
    width = sorted(map(_width, body))[len(body) * 3 // 4]
    valued = _columns_of_values([padded(row, width) for row in body[:64]], width)

    def words(i: int) -> int:
        """Count the cells of a row that hold a word where its column holds values."""
        if i == filled[0] and _numbers_its_columns(rows[i : i + 9]):
            return len(valued)
        row = padded(rows[i], width)
        return sum(not is_value(row[column]) for column in valued)

    def opens_data(at: int) -> bool:
        i = filled[at]
        wide = any(2 * _width(rows[near]) > width for near in filled[max(at - 1, 0) : at + 1])
        if not wide or words(i) or _is_units(rows[i]):
            return False
        return all(2 * words(following) <= len(valued) for following in filled[at + 1 : at + 6])

    first = next(filter(opens_data, range(len(filled))), None) if valued else None
    if first is None:
        fullest = max(filled, key=lambda i: _count(rows[i]))
        return fullest, fullest + 1, _width(rows[fullest])

    above = [i for i in filled[max(0, first - 4) : first] if 2 * _count(rows[i]) >= len(valued) and words(i)]
    above = [i for i in above if _width(rows[i]) > 1 or width == 1]
    above = [i for i in above if not _is_units(rows[i])] or above[:1]
    header = max(reversed(above), key=words, default=None)
    # A run of empty rows under the header is missing samples, which hold their place in time.
    if header is not None and filled[first] - filled[first - 1] > 4:
        return header, filled[first - 1] + 1, width
    return header, filled[first], width


def _columns_of_values(body: list[Row], width: int) -> list[int]:
    """Find the columns that mostly hold numbers or times, or else those that hold no word."""
    columns = [[row[i] for row in body] for i in range(width)]
    valued = [
        i for i, cells in enumerate(columns) if 2 * sum(map(is_value, filter(None, cells))) >= len(body)
    ]
    return valued or [i for i, cells in enumerate(columns) if all(map(is_value, cells))]


def _numbers_its_columns(rows: list[Row]) -> bool:
    """Say whether the first row is the header that pandas gives to unnamed columns, which looks like data."""
    first, *below = rows
    count = [str(number) for number in range(len(first))]
    if len(first) > 1 and first == ["", *count[:-1]]:
        return True
    if first != count or len(first) == 2:
        return False
    return all(re.match(r"-?\d{3}", row[0]) for row in below if row)


def _is_units(row: Row) -> bool:
    return any(row) and all(is_unit(cell) for cell in row if cell)


def _count(row: Row) -> int:
    return sum(map(bool, row))


def _width(row: Row) -> int:
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width
