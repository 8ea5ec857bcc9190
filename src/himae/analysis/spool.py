"""Writing many tables as one file without holding them all, and keeping them if the run stops early."""

import zipfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from himae.analysis.tables import joined, merged_order
from himae.output import atomic, defuse_formulas, naming_full_disk, write_table

HELD_BYTES = 32 << 20  # more than this goes to disk
HELD_TABLES = 1000


def write_tables(tables: Iterable[pl.DataFrame], path: Path, keep_unfinished: bool = True) -> None:
    """Write CSV, Parquet or npz. In an npz, `embedding` is the array `embeddings`, with NaN for null.

    If `tables` raises, the rows so far are written under another name, so that nobody takes them for the
    whole table, and the error gets a note that says where.
    """
    with naming_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".himae-", dir=path.parent) as scratch:
            spool = _Spool(Path(scratch))
            try:
                for table in tables:
                    spool.add(table)
            except BaseException as error:
                if keep_unfinished and spool.rows:
                    kept = _unused_name(path)
                    spool.write(kept)
                    error.add_note(f"The {spool.rows:,} rows so far are in {kept}.")
                raise
            spool.write(path)


def csv_lines(table: pl.DataFrame, header: bool) -> str:
    """Give rows as `write_table` would write them, for output that grows while it is read."""
    return defuse_formulas(table.lazy()).collect().write_csv(include_header=header)


class _Spool:
    """Holds the latest tables in memory, and the others as Parquet files in a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts: list[Path] = []
        self.held: list[pl.DataFrame] = []
        self.held_bytes = 0.0
        self.rows = 0

    def add(self, table: pl.DataFrame) -> None:
        if self.held_bytes > HELD_BYTES or len(self.held) >= HELD_TABLES:
            self._spill()
        self.held.append(table)
        self.held_bytes += table.estimated_size()
        self.rows += len(table)

    def write(self, path: Path) -> None:
        parts = [pl.scan_parquet(part, glob=False) for part in self.parts]
        if self.held:
            parts.append(joined(self.held).lazy())
        order = merged_order(part.collect_schema().names() for part in parts)
        whole = pl.concat(parts, how="diagonal_relaxed", parallel=False).select(order)
        if path.suffix.lower() == ".npz":
            _write_npz(whole, parts, path)
        else:
            write_table(whole, path)

    def _spill(self) -> None:
        part = self.folder / f"{len(self.parts)}.parquet"
        joined(self.held).write_parquet(part, compression="uncompressed", row_group_size=4096)
        # In one step, since an interrupt between two would lose or double these rows.
        self.parts, self.held = [*self.parts, part], []
        self.held_bytes = 0


def _unused_name(path: Path) -> Path:
    """Give a name such as scores.partial-1.csv."""
    names = (path.with_suffix(f".partial-{number}{path.suffix}") for number in count(1))
    return next(name for name in names if not name.exists())


def _write_npz(whole: pl.LazyFrame, parts: list[pl.LazyFrame], path: Path) -> None:
    rows = whole.drop("embedding").with_columns(pl.col(pl.String).fill_null("")).collect()
    width = whole.collect_schema()["embedding"].size  # type: ignore[attr-defined]
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for column in rows:
            values = column.to_numpy()
            with archive.open(f"{column.name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, values.astype(str) if values.dtype == object else values)
        with archive.open("embeddings.npy", "w", force_zip64=True) as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), width)}
            np.lib.format.write_array_header_1_0(file, header)
            for part in parts:
                for block in part.select("embedding").collect().iter_slices(1024):
                    file.write(block.to_series().to_numpy().astype("<f4").tobytes())
