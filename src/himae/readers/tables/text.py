"""Delimited text, parsed a block at a time so that memory holds only the columns that are wanted."""

import codecs
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from io import BytesIO
from typing import IO, cast

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers.tables.cells import is_value
from himae.readers.tables.dialect import DECIMAL_COMMA, Dialect, find_dialect
from himae.readers.tables.files import reading
from himae.readers.tables.layout import LAYOUT_ROWS, Layout, find_layout, padded
from himae.readers.tables.table import HEAD_ROWS, Table, Type, Types

MAX_LINE = 128 << 20  # bytes
MAX_COLUMNS = 4096
MAX_SIGNALS_AS_ROWS = 16

_BLOCK, _FIRST_BLOCK, _SMALL_BLOCK = 4 << 20, 256 << 10, 128 << 10
_NUMPY_KINDS: dict[Type, str] = {pl.Int64: "i8", pl.Float64: "f8"}
_REGULAR_ROWS = 12  # that are looked at, once all further lines have the same form
_LONE_EMPTY_LINE = re.compile(rb"\n(?<!\n\n)(?<!\n\r\n)[ \t\r]*(?=\n[^\r\n])")
_CONTROL_BYTES = bytes([*range(9), *range(14, 26), *range(28, 32)])
_NUMBER_BYTES = b"0123456789.-"
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,18})")  # 007 may be a name
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)(\.\d*)?([eE][-+]?\d+)?")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class TextTable(Table):
    """A table in text, which can also parse further lines of the same kind."""

    parse: Callable[[bytes, Types], list[pl.Series]]


def open_text(opener: Opener, expect: Collection[str] = ()) -> Table:
    """Open the table in a stream of bytes. `expect` names columns that help to find its header."""
    first_blocks = text_blocks(opener, _FIRST_BLOCK)
    first = next(first_blocks, b"")
    is_whole = len(first) < _SMALL_BLOCK and next(first_blocks, None) is None
    raw_lines = first.splitlines(keepends=True)
    telling_lines = raw_lines[: LAYOUT_ROWS if expect else _count_telling(raw_lines[:LAYOUT_ROWS])]
    lines = [line.decode(errors="replace").rstrip("\r\n") for line in telling_lines]
    dialect = find_dialect(lines, b"".join(raw_lines[:LAYOUT_ROWS]).decode(errors="replace"), expect)
    if not expect and _holds_signals_as_rows(lines, dialect):
        return _open_rows(opener, dialect)

    layout = _layout(lines, dialect, expect)
    dialect = _refined(dialect, layout, first)
    width = len(layout.names)
    offset = sum(map(len, raw_lines[: layout.start]))

    def parse(block: bytes, types: Types) -> list[pl.Series]:
        return _parse(block, dialect, width, types)

    head_lines = raw_lines[layout.start :] if is_whole else raw_lines[layout.start :][:HEAD_ROWS]
    head = parse(b"".join(head_lines), _plain_types(layout, dialect))

    def batches(types: Types) -> Iterator[list[pl.Series]]:
        if is_whole and all(i < width and head[i].dtype == dtype for i, dtype in types.items()):
            return iter([[head[i] for i in types]])
        return (parse(block, types) for block in text_blocks(opener, _BLOCK, offset))

    return TextTable("text", layout, batches, [column.head(HEAD_ROWS) for column in head], parse)


def text_blocks(opener: Opener, size: int = _BLOCK, skip: int = 0) -> Iterator[bytes]:
    """Yield whole lines as UTF-8, after the first `skip` bytes, without the NULs that serial ports add."""
    with ExitStack() as stack:
        with reading("text"):
            stream = stack.enter_context(opener())
            start = stream.read(512)
            stream.seek(3 if start.startswith(codecs.BOM_UTF8) else 0)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            stream = cast(IO[bytes], codecs.EncodedFile(stream, "utf-8", "utf-16", "replace"))
        else:
            _refuse_binary(start.strip(b"\0"))
        while block := _read_lines(stream, size):
            block = block.replace(b"\0", b"") if b"\0" in block else block
            if len(block) > skip:
                yield block[skip:]
            skip = max(0, skip - len(block))


def _refuse_binary(start: bytes) -> None:
    control_bytes = len(start) - len(start.translate(None, _CONTROL_BYTES))
    if control_bytes > 8 + len(start) // 32:
        raise InputError("is not in a format that himae reads: export it as CSV, Parquet, EDF or WFDB")


def _read_lines(stream: IO[bytes], size: int) -> bytes:
    """Read about `size` bytes, up to the end of a line that is not inside quotes."""
    with reading("text"):
        block = stream.read(size)
        rest = stream.readline(MAX_LINE)
    if len(rest) >= MAX_LINE:
        raise InputError(f"has a line above the limit of {MAX_LINE >> 20} MB: put one sample on each row")
    block += rest
    if b'"' in block and block.count(b'"') % 2:
        for _ in range(100):
            with reading("text"):
                line = stream.readline(_FIRST_BLOCK)
            block += line
            if line.count(b'"') % 2:
                break
    return block


def _count_telling(lines: list[bytes]) -> int:
    """Count the first lines that tell the layout. Where only their numbers differ, a few tell as much."""
    if len(lines) < LAYOUT_ROWS // 4:
        return len(lines)
    forms = b"".join(lines).translate(None, _NUMBER_BYTES).splitlines()
    if len(forms) != len(lines):
        return len(lines)
    irregular = len(forms)
    while irregular and forms[irregular - 1] == forms[-1]:
        irregular -= 1
    count = min(2 * irregular + _REGULAR_ROWS, len(lines))
    # A line whose cells are empty has that form too, and tells nothing.
    is_full = all(re.search(rb"\d", line) for line in lines[irregular:count])
    return count if is_full else len(lines)


def _layout(lines: list[str], dialect: Dialect, expect: Collection[str]) -> Layout:
    layout = find_layout([dialect.split(line) for line in lines], expect)
    if not layout.names:
        raise InputError("the file is empty")
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"has more than the limit of {MAX_COLUMNS:,} columns: put one sample on each row")
    names = [*dialect.labels, *layout.names[len(dialect.labels) :]]
    return replace(layout, names=names[: len(layout.names)])


def _refined(dialect: Dialect, layout: Layout, block: bytes) -> Dialect:
    """Add what only the data shows: decimal commas, bare carriage returns, spaces ahead of quotes."""
    with_commas = (cell for row in layout.first_rows for cell in row if "," in cell)
    if any(re.fullmatch(DECIMAL_COMMA, cell) for cell in with_commas):
        dialect = replace(dialect, decimal_comma=True)
    if b"\r" in block and block.count(b"\r") != block.count(b"\r\n"):
        dialect = replace(dialect, rewrites=((r"\r+\n|\r", "\n"), *dialect.rewrites))
    if b' "' in block and re.search(rb'[,;\t|] +"', block):
        dialect = replace(dialect, rewrites=(*dialect.rewrites, (r'(?<=[,;\t|]) +(?=")', "")))
    return dialect


def _plain_types(layout: Layout, dialect: Dialect) -> Types:
    """Type the columns whose first cells are all plain numbers, so that they need no second look."""
    width = len(layout.names)
    rows = [padded(row, width) for row in layout.first_rows[:32]]
    types: dict[int, Type] = dict.fromkeys(range(width), pl.String)
    if dialect.decimal_comma:
        return types
    for i in range(width):
        cells = [row[i] for row in rows if row[i]]
        if cells and all(map(_INTEGER.fullmatch, cells)):
            types[i] = pl.Int64
        elif cells and all(map(_DECIMAL.fullmatch, cells)):
            types[i] = pl.Float64
    return types


def _holds_signals_as_rows(lines: list[str], dialect: Dialect) -> bool:
    """Say whether the file is a few very long lines, each a signal that its name may lead."""
    rows = [dialect.split(line[:4096]) for line in lines[:2] if line.strip()]
    if not rows or len(rows[-1]) < 100:
        return False
    return all(is_value(cell) for row in rows for cell in row[1:-1])


def _open_rows(opener: Opener, dialect: Dialect) -> Table:
    signals: list[bytes] = []
    for block in text_blocks(opener):
        signals += [line for line in block.splitlines() if len(line) > 200]
        if len(signals) > MAX_SIGNALS_AS_ROWS:
            raise InputError("has many long rows: put one sample on each row, or store windows as HDF5")
    columns = []
    for line in signals:
        text = dialect.rewrite(line.decode(errors="replace")).replace('"', "")
        text = text.strip("[]").rstrip(dialect.separator + " ")
        cells = pl.Series([text]).str.split(dialect.separator)[0]
        name = cells[0].strip()
        columns.append(cells.alias("") if is_value(name) else cells[1:].alias(name))
    return Table.of("text", columns)


def _parse_numbers(block: bytes, separator: str, types: Types) -> list[pl.Series] | None:
    """Parse a block in which every line has all its numbers. NumPy starts much sooner than polars."""
    kinds = [_NUMPY_KINDS.get(dtype) for dtype in types.values()]
    if None in kinds:
        return None
    fields = [(str(i), kind) for i, kind in zip(types, kinds, strict=True)]
    try:
        with warnings.catch_warnings(action="error"):  # some versions only warn where an integer is 1.5
            rows = np.loadtxt(BytesIO(block), fields, None, separator, usecols=list(types), ndmin=1)
    except (ValueError, Warning):
        return None
    if len(rows) != block.count(b"\n") + (not block.endswith(b"\n")):  # it skips empty lines
        return None
    return [pl.Series(name, np.ascontiguousarray(rows[name])) for name, _ in fields]


def _parse(block: bytes, dialect: Dialect, width: int, types: Types) -> list[pl.Series]:
    """Parse the wanted columns of a block. A cell that does not fit its hint makes them all text."""
    if dialect.rewrites:
        block = dialect.rewrite(block.decode(errors="replace")).encode()
    if len(block) < _SMALL_BLOCK and (columns := _parse_numbers(block, dialect.separator, types)):
        return columns

    def parse(block: bytes, types: Types, quoted: bool) -> list[pl.Series]:
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=dialect.separator,
            quote_char='"' if quoted else None,
            schema={str(i): types.get(i, pl.String) for i in range(max(width, max(types) + 1))},
            columns=sorted(types),
            decimal_comma=dialect.decimal_comma,
            encoding="utf8-lossy" if pl.String in types.values() else "utf8",
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
        return [frame.get_column(str(i)) for i in types]

    quoted = b'"' in block
    with suppress(pl.exceptions.ComputeError, OSError):
        columns = parse(block, types, quoted)
        if not all(column.has_nulls() for column in columns):
            return columns
    # One empty line is decoration, while several in a row may be missing samples.
    block = _LONE_EMPTY_LINE.sub(b"", re.sub(rb"\r(?!\n)", b"\n", block))
    as_text = dict.fromkeys(types, pl.String)
    for attempt in (types, as_text):
        with suppress(pl.exceptions.ComputeError, OSError):
            return parse(block, attempt, quoted)
    with reading("text"):
        return parse(block, as_text, quoted=False)  # a stray quote
