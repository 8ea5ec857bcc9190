"""Writing results: whole or not at all, and with users' text kept as text."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from himae.errors import UsageError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_table(table: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """Write CSV or Parquet, by the suffix of `path`."""
    with atomic(path) as scratch:
        match path.suffix.lower():
            case ".csv":
                defuse_formulas(table.lazy()).sink_csv(scratch)
            case ".parquet":
                table.lazy().sink_parquet(scratch)
            case _:
                raise UsageError(f"Cannot write a table to {path.name}: end its name in .csv or .parquet.")


def defuse_formulas(table: pl.LazyFrame) -> pl.LazyFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    starts = "=+-@\t\r"
    cells = pl.col(pl.String).str.replace(f"^([{pl.escape_regex(starts)}])", "'$1")
    return table.with_columns(cells).rename(
        lambda name: f"'{name}" if name.startswith(tuple(starts)) else name
    )
