"""Delimited text, parsed a block at a time so that memory holds only the columns that are wanted."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import IO, cast

import polars as pl

from himae.errors import InputError
from himae.readers.tables.cells import is_value
from himae.readers.tables.layout import HEAD_ROWS, LAYOUT_ROWS, Layout, Table, Types, expected_in, find_layout

MAX_LINE = 128 << 20  # bytes
MAX_COLUMNS = 4096

_BLOCK, _FIRST_BLOCK = 4 << 20, 256 << 10
_BLANKS = r"[ \t]+(?![ \t(\[])"  # "Time (s)" is one name
_DECIMAL_COMMA = r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?"
_LABEL = r"([A-Za-z_][\w ]{0,30}?) *[=:\[] *(?=-?\d)"  # serial monitors print "red=1, ir=2" or "R[1] IR[2]"
_LONE_EMPTY_LINE = re.compile(rb"\n(?<!\n\n)(?<!\n\r\n)[ \t\r]*(?=\n[^\r\n])")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class _Dialect:
    separator: str
    rewrites: tuple[tuple[str, str], ...] = ()
    """Substitutions that turn the text into plain delimited text, and keep its lines."""
    decimal_comma: bool = False

    def rewrite(self, text: str) -> str:
        for pattern, replacement in self.rewrites:
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        return text

    def split(self, line: str) -> list[str]:
        reader = csv.reader([self.rewrite(line[:100_000])], delimiter=self.separator, skipinitialspace=True)
        return [cell.strip().strip("'") for cell in next(reader, [])]


def open_text(opener: Opener, expect: Collection[str] = ()) -> Table:
    first = next(_blocks(opener, _FIRST_BLOCK), b"")
    if b"\0" in first[:512] or re.match(rb"\s*\[?\s*\{", first[:512]):  # binary or JSON
        raise InputError("is not in a format that himae reads: export it as CSV, Parquet, EDF or WFDB")
    raw_lines = first.splitlines(keepends=True)
    lines = [line.decode(errors="replace").rstrip("\r\n") for line in raw_lines[:LAYOUT_ROWS]]
    dialect, labels = _find_dialect(lines, expect)
    if not expect and (turned := _open_rows(opener, lines, dialect)):
        return turned

    rows = [dialect.split(line) for line in lines]
    layout = find_layout(rows, expect)
    if labels:
        layout = replace(layout, names=([*labels, *layout.names[len(labels) :]])[: len(layout.names)])
    if not layout.names:
        raise InputError("the file is empty")
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"has more than the limit of {MAX_COLUMNS:,} columns: put one sample on each row")
    if any(re.fullmatch(_DECIMAL_COMMA, cell) for row in rows[layout.start :] for cell in row):
        dialect = replace(dialect, decimal_comma=True)
    if re.search(rb"\r(?!\n)", first):
        dialect = replace(dialect, rewrites=((r"\r+\n|\r", "\n"), *dialect.rewrites))
    if re.search(rb'[,;\t|] +"', first):
        dialect = replace(dialect, rewrites=(*dialect.rewrites, (r'(?<=[,;\t|]) +(?=")', "")))
    width, offset = len(layout.names), sum(map(len, raw_lines[: layout.start]))

    def batches(types: Types) -> Iterator[list[pl.Series]]:
        return (_parse(block, dialect, width, types) for block in _blocks(opener, _BLOCK, offset))

    head = b"".join(raw_lines[layout.start : layout.start + HEAD_ROWS])
    return Table(
        "text", layout, batches, _parse(head, dialect, width, dict.fromkeys(range(width), pl.String))
    )


def _blocks(opener: Opener, size: int, skip: int = 0) -> Iterator[bytes]:
    """Whole lines of UTF-8."""
    with opener() as stream:
        mark = stream.read(3)
        stream.seek(3 if mark == codecs.BOM_UTF8 else 0)
        if mark[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            stream = cast(IO[bytes], codecs.EncodedFile(stream, "utf-8", "utf-16", "replace"))
        while block := stream.read(size):
            rest = stream.readline(MAX_LINE)
            if len(rest) >= MAX_LINE:
                raise InputError(
                    f"has a line above the limit of {MAX_LINE >> 20} MB: put one sample on each row"
                )
            block += rest
            if block.count(b'"') % 2 if b'"' in block else False:  # a quoted cell may go on in the next lines
                for _ in range(100):
                    block += (line := stream.readline(_FIRST_BLOCK))
                    if line.count(b'"') % 2:
                        break
            block, skip = block[skip:], max(0, skip - len(block))
            if block:
                yield block


def _find_dialect(lines: list[str], expect: Collection[str]) -> tuple[_Dialect, list[str]]:
    """The dialect, and the column names if each line labels its own values."""
    lines = [line[:4096] for line in lines if line.strip()]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        return _Dialect(declared[1]), []
    dialects = [_Dialect(separator) for separator in "\t;|,"]
    blanks = _Dialect("\t", ((r"^[ \t]+| ->", ""), (_BLANKS, "\t")))
    if expect and lines:
        hits = [max(expected_in(d.split(line), expect) for line in lines[:100]) for d in (*dialects, blanks)]
        if max(hits) > min(hits) and (max(hits[:-1]) or hits[-1] > 1):
            return (*dialects, blanks)[hits.index(max(hits))], []

    body = lines[len(lines) // 2 :][:64]
    labels, lines_alike = Counter(tuple(re.findall(_LABEL, line)) for line in body or [""]).most_common(1)[0]
    if (
        labels
        and lines_alike > 0.8 * len(body)
        and re.match(rf"\s*(\S+ -> +)?{_LABEL}", body[len(body) // 2])
    ):
        rewrites = ((rf"{_LABEL}| ->", " "), (r"^[ \t]+|\]", ""), (r"[,; \t]+", "\t"))
        return _Dialect("\t", rewrites), ["time"] * (" -> " in body[0]) + [label.strip() for label in labels]
    for dialect in dialects:
        splits = 2 * sum(len(dialect.split(line)) > 1 for line in body) >= len(body)
        if splits and not (dialect.separator == "," and _commas_are_decimal(lines, body)):
            return replace(dialect, rewrites=((" -> ", dialect.separator),) * (" -> " in "".join(body))), []
    cells = [blanks.split(line) for line in body]
    spaced = 2 * sum(len(row) > 1 and any(map(is_value, row)) for row in cells) > len(body)
    return blanks if spaced else _Dialect("\t"), []


def _commas_are_decimal(lines: list[str], body: list[str]) -> bool:
    """Whether 12,5 is one number, as told by a header of one name or by digits such as 12,05."""
    if not all(
        re.fullmatch(rf"(\s*({_DECIMAL_COMMA}|[-+]?\d+)(?!\S))+\s*", line) for line in body[:-4] or body
    ):
        return False
    header = [line for line in lines[: len(lines) // 2] if re.search("[A-Za-z]{2}", line)][-1:]
    fractions = any(re.search(r",0\d|-0,", line) for line in lines)
    return fractions or (bool(header) and "," not in header[0] and " " not in header[0].strip())


def _open_rows(opener: Opener, lines: list[str], dialect: _Dialect) -> Table | None:
    """A file of a few very long lines holds one signal on each, perhaps led by its name."""
    rows = [dialect.split(line[:4096]) for line in lines[:2] if line.strip()]
    if not rows or len(rows[-1]) < 100 or not all(map(is_value, rows[-1][1:-1])):
        return None
    if len(rows) > 1 and len(rows[0]) > 1 and not all(map(is_value, rows[0][1:-1])):
        return None
    signals: list[bytes] = []
    for block in _blocks(opener, _BLOCK):
        signals += [line for line in block.splitlines() if len(line) > 200]
        if len(signals) > 16:
            raise InputError("has many long rows: put one sample on each row, or store windows as HDF5")
    names, columns = [], []
    for line in signals:
        text = (
            dialect.rewrite(line.decode(errors="replace"))
            .replace('"', "")
            .strip("[]")
            .rstrip(dialect.separator + " ")
        )
        cells = pl.Series([text]).str.split(dialect.separator)[0]
        named = not is_value(cells[0].strip())
        names.append(cells[0].strip() if named else "")
        columns.append(cells[int(named) :])
    return Table.of("text", Layout(names), columns)


def _parse(block: bytes, dialect: _Dialect, width: int, types: Types) -> list[pl.Series]:
    """The wanted columns of a block. A cell that does not fit its hint makes them all text."""
    if dialect.rewrites:
        block = dialect.rewrite(block.decode(errors="replace")).encode()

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
        return [frame[str(i)] for i in types]

    quoted = b'"' in block
    with suppress(pl.exceptions.ComputeError):
        columns = parse(block, types, quoted)
        if not all(column.has_nulls() for column in columns):
            return columns
    # One empty line is decoration, while several in a row may be missing samples.
    block = _LONE_EMPTY_LINE.sub(b"", re.sub(rb"\r(?!\n)", b"\n", block)).replace(b"\0", b"")
    for attempt in (types, dict.fromkeys(types, pl.String)):
        with suppress(pl.exceptions.ComputeError):
            return parse(block, attempt, quoted)
    return parse(block, dict.fromkeys(types, pl.String), quoted=False)  # a stray quote
