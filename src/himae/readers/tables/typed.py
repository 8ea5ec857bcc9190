"""Tables whose cells have types: spreadsheets, Parquet, JSON, and those of pandas and polars."""

import codecs
import json
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from himae.errors import InputError
from himae.readers.tables.cells import whole_if_possible
from himae.readers.tables.files import plain_chunks, reading
from himae.readers.tables.layout import LAYOUT_ROWS, Layout, expected_in, find_layout
from himae.readers.tables.table import BATCH_ROWS, HEAD_ROWS, Table, Types
from himae.signal.clock import check_length
from himae.signal.clocktime import zone_named

# Rows as arrays, or keys that number the rows: at the first level or the second.
_JSON_GRID = re.compile(rb'\[\s*\[|\{\s*(?:"[^"]*"\s*:\s*\{\s*"\d[^"]*"\s*:\s*[^\s[{]|"\d[^"]*"\s*:\s*\{)')


def open_parquet(path: Path) -> Table:
    """Open a Parquet file with Arrow, which raises on a damaged file where polars can abort the process."""
    import pyarrow.parquet

    def read(rows: int, names: list[str] | None = None) -> Iterator[list[pl.Series]]:
        with reading("Parquet"), pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
            for batch in file.iter_batches(rows, columns=names, use_pandas_metadata=False):
                yield [_from_arrow(batch.column(name), name) for name in names or batch.schema.names]

    with reading("Parquet"):
        metadata = pyarrow.parquet.read_metadata(path.absolute())
        length, names = metadata.num_rows, metadata.schema.to_arrow_schema().names
    check_length(length)
    head = next(read(HEAD_ROWS), None) or [pl.Series(name, dtype=pl.String) for name in names]

    def batches(types: Types) -> Iterator[list[pl.Series]]:
        return read(BATCH_ROWS, [names[i] for i in types])

    # pandas stores an index with no name under this one.
    shown = ["" if name.startswith("__index_level_") else name for name in names]
    return Table("Parquet", Layout(shown), batches, head)


def open_json(path: Path) -> Table:
    """Open an array of objects or of rows, an object of arrays, or an object on each line."""
    content = b"".join(plain_chunks(path)).removeprefix(codecs.BOM_UTF8).strip()
    # Python writes these, though JSON has no such words.
    for word in (b"NaN", b"-Infinity", b"Infinity"):
        for before in (b" ", b":", b",", b"["):
            content = content.replace(before + word, before + b"null")
    first_line, _, rest = content[: 1 << 24].partition(b"\n")
    one_on_each_line = first_line.startswith(b"{") and rest.lstrip().startswith(b"{")
    if one_on_each_line and not content.endswith(b"}"):  # the logger was stopped within a line
        content = content.rpartition(b"\n")[0]
    if re.match(rb"\[\s*[-\dn]", content):  # bare samples
        content = b"[%s]" % content
    if not one_on_each_line and _JSON_GRID.match(content):
        return Table.of("JSON", _columns_of_grid(content))
    with reading("JSON"):
        frame = (pl.read_ndjson if one_on_each_line else pl.read_json)(content, infer_schema_length=None)
    return Table.of("JSON", frame.get_columns())


def _columns_of_grid(content: bytes) -> list[pl.Series]:
    """Read an array of arrays, or an object of objects. Its long side is time, and its keys are a column."""
    with reading("JSON"):
        document = json.loads(content)
    grid = {key: _entries(entry) for key, entry in _entries(document).items()}
    inner_keys = next(iter(grid.values()), {})
    if len(grid) > len(inner_keys):
        keys, columns = grid, {name: [row.get(name) for row in grid.values()] for name in inner_keys}
    else:
        keys, columns = (
            inner_keys,
            {name: [cells.get(key) for key in inner_keys] for name, cells in grid.items()},
        )
    named = [(name if isinstance(name, str) else "", cells) for name, cells in columns.items()]
    if content.startswith(b"{"):
        named.insert(0, ("", list(keys)))
    with reading("JSON"):
        return [pl.Series(name, cells, strict=False) for name, cells in named]


def _entries(value: object) -> dict[Any, Any]:
    if isinstance(value, list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def open_sheets(path: Path, expect: Collection[str] = ()) -> list[Table]:
    """Open the sheets that hold a table: first those with the most expected names, then the longest."""
    import fastexcel

    with reading("spreadsheet"):
        book = fastexcel.read_excel(path.read_bytes())
    sheets = [sheet for name in book.sheet_names if (sheet := _load_sheet(book, name, expect))]
    if not sheets:
        raise InputError("the workbook is empty")
    sheets.sort(key=lambda sheet: (expected_in(sheet[0].names, expect), len(sheet[1][0])), reverse=True)
    return [Table.of("spreadsheet", columns, layout) for layout, columns in sheets]


def _load_sheet(book: Any, name: str, expect: Collection[str]) -> tuple[Layout, list[pl.Series]] | None:
    with reading("spreadsheet"):
        top = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=LAYOUT_ROWS, dtypes="string")
        cells = top.to_polars().rows()
    rows = [[(cell or "").strip() for cell in row] for row in cells]
    layout = find_layout(rows, expect)
    if not layout.names:
        return None
    if not layout.first_rows:
        return layout, [pl.Series(dtype=pl.String)] * len(layout.names)
    # fastexcel logs a warning for each empty column that has no type.
    empty = {i: "string" for i in range(top.width) if not any(row[i] for row in layout.first_rows)}
    with reading("spreadsheet"):
        body = book.load_sheet(
            name, header_row=None, skip_rows=layout.start, schema_sample_rows=None, dtypes=empty
        ).to_polars()
    return layout, [whole_if_possible(column) for column in body][: len(layout.names)]


def is_frame(value: object) -> bool:
    """Say whether this is a table or a Series of pandas or polars, without importing pandas."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        return True
    return isinstance(value, pl.DataFrame | pl.LazyFrame | pl.Series)


def open_frame(frame: Any, *, numbered: bool = False) -> Table:
    """Wrap a table or a Series of pandas or polars.

    A pandas index becomes the first columns if it has a name. With `numbered`, so does one with no name that
    holds times, or row numbers that skip.
    """
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.Series):
        return Table.of("polars", [frame.alias(frame.name or "signal")])
    if isinstance(frame, pl.DataFrame):
        return Table.of("polars", frame.get_columns())
    if frame.ndim == 1:
        frame = frame.to_frame(frame.name if isinstance(frame.name, str) else "signal")

    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    columns = [_from_pandas(level, level.name) for level in levels if _is_column(level, frame, numbered)]
    columns += [_from_pandas(column, name) for name, column in frame.items()]
    return Table.of("pandas", columns)


def _is_column(index: Any, frame: Any, numbered: bool) -> bool:
    if index.name is not None:
        return index.name not in frame.columns
    if not numbered or len(index) < 2:
        return False
    if index.dtype.kind in "Mmf":
        return True
    if index.dtype.kind not in "iu" or not index.is_monotonic_increasing:
        return False
    steps = index[1:] - index[:-1]
    return 0.9 < (steps == 1).mean() < 1 or index[0] > 1e9  # Unix time starts above that


def _from_pandas(column: Any, label: object) -> pl.Series:
    import pyarrow

    name = " ".join(map(str, label)) if isinstance(label, tuple) else label
    name = name if isinstance(name, str) else ""
    try:
        values = pyarrow.array(column, from_pandas=True)
    except (pyarrow.ArrowException, OverflowError):  # objects of several types
        values = pyarrow.array(column.astype("string"))
    return _from_arrow(values, name)


def _from_arrow(values: Any, name: str) -> pl.Series:
    import pyarrow

    with reading("tabular data"):
        values.validate(full=True)
        if pyarrow.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        zone = getattr(values.type, "tz", None) or ""
        if not zone.startswith(("+", "-")) or zone.endswith(":00"):
            return pl.Series(name, values)
        # polars has no zone for an offset such as +05:30, so those times become text.
        utc = pl.Series(name, values.cast(pyarrow.timestamp(values.type.unit)))
        return (utc + zone_named(zone).utcoffset(None)).dt.to_string(f"%Y-%m-%dT%H:%M:%S%.6f{zone}")
