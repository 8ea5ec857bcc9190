"""Tables whose cells have types: spreadsheets and Parquet."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from himae.errors import InputError
from himae.readers.tables.cells import whole_if_possible
from himae.readers.tables.layout import HEAD_ROWS, LAYOUT_ROWS, Layout, Table, Types, expected_in, find_layout
from himae.signal.recording import check_length

_BATCH_ROWS = 1 << 21


def open_parquet(path: Path) -> Table:
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    length = scan.select(pl.len()).collect().item()
    check_length(length)
    head = scan.head(HEAD_ROWS).collect()

    def batches(types: Types) -> Iterator[list[pl.Series]]:
        wanted = scan.select(pl.nth(*types))
        for start in range(0, length, _BATCH_ROWS):
            yield wanted.slice(start, _BATCH_ROWS).collect().get_columns()

    return Table("Parquet", Layout(head.columns), batches, head.get_columns())


def open_sheets(path: Path, expect: Collection[str] = ()) -> list[Table]:
    """The sheets that hold a table: first those with the most expected names, then the longest."""
    import fastexcel

    book = fastexcel.read_excel(path.read_bytes())
    found = []
    for name in book.sheet_names:
        top = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=LAYOUT_ROWS, dtypes="string")
        rows = [[(cell or "").strip() for cell in row] for row in top.to_polars().rows()]
        layout = find_layout(rows, expect)
        if not layout.names:
            continue
        columns = [pl.Series(dtype=pl.String)] * len(layout.names)
        if layout.start < len(rows):
            # fastexcel logs a warning for each empty column that has no type.
            empty = [i for i in range(top.width) if not any(row[i] for row in rows[layout.start :])]
            body = book.load_sheet(
                name,
                header_row=None,
                skip_rows=layout.start,
                schema_sample_rows=None,
                dtypes=dict.fromkeys(empty, "string"),
            )
            columns = [whole_if_possible(column) for column in body.to_polars()][: len(layout.names)]
        table = Table.of("spreadsheet", layout, columns)
        found.append((expected_in(layout.names, expect), len(columns[0]), table))
    if not found:
        raise InputError("the workbook is empty")
    return [table for *_, table in sorted(found, key=lambda entry: entry[:2], reverse=True)]
