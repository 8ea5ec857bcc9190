"""The one reader of tables."""

import re
from collections.abc import Collection
from os import PathLike

import polars as pl


def normalise_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def read_table(path: str | PathLike[str], *, text: Collection[str] = (), expect: Collection[str] = ()) -> pl.DataFrame:
    frame = pl.read_csv(str(path), infer_schema=False).rename(normalise_name)
    numbers = (frame[name].cast(pl.Float64, strict=False) for name in frame.columns if name not in text)
    return frame.with_columns(c for c in numbers if c.null_count() == frame[c.name].null_count())
