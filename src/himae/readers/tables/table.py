"""An open table of any format."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from himae.readers.tables.cells import numbers, stripped
from himae.readers.tables.layout import Layout, Row, padded

HEAD_ROWS = 4096
BATCH_ROWS = 1 << 21

Type = pl.DataType | type[pl.DataType]
Types = Mapping[int, Type]


@dataclass(frozen=True)
class Table:
    """A table whose columns are read on demand."""

    kind: str
    layout: Layout
    batches: Callable[[Types], Iterator[list[pl.Series]]]
    """The numbered columns, a stretch of rows at a time. The types are hints, which make parsing quicker."""
    head: list[pl.Series]
    """The first rows of every column."""

    @classmethod
    def of(cls, kind: str, columns: list[pl.Series], layout: Layout | None = None) -> Self:
        """Wrap columns that are already in memory. Without a layout, they go by their own names."""
        head = [column.head(HEAD_ROWS) for column in columns]
        layout = layout or Layout([column.name for column in columns])
        return cls(kind, layout, lambda types: iter([[columns[i] for i in types]]), head)

    def named(self, names: Row) -> Self:
        """Return the table with other names for its columns."""
        return replace(self, layout=replace(self.layout, names=padded(names, len(self.head))))

    @cached_property
    def head_numbers(self) -> list[pl.Series]:
        """The head as numbers, with null for any other cell."""
        return [numbers(column) for column in self.head]

    def hint(self, index: int) -> Type:
        """Return the type that a column has if it goes on as it starts."""
        cells, values = self.head[index], self.head_numbers[index]
        if 2 * values.count() <= cells.count():
            return pl.String
        if cells.dtype != pl.String:
            return values.dtype
        as_parsed = stripped(cells).str.replace(",", ".", literal=True).cast(values.dtype, strict=False)
        return values.dtype if values.equals(as_parsed) else pl.String
