"""Writing many tables as one file, without ever holding them all."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from himae.output import atomic, write_table


def write_tables(tables: Iterable[pl.DataFrame], path: Path) -> None:
    """CSV, Parquet or npz. In an npz, the `embedding` column is the array `embeddings`, with NaN for null."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{path.stem}.", dir=path.parent) as scratch:
        parts, schema = list[Path](), pl.Schema()
        for table in tables:
            parts.append(Path(scratch) / f"{len(parts)}.parquet")
            table.write_parquet(parts[-1], compression="uncompressed", row_group_size=4096)
            schema.update(table.schema)
        whole = pl.scan_parquet(parts, schema=schema, missing_columns="insert", glob=False)
        if path.suffix.lower() == ".npz":
            _write_npz(whole, parts, path)
        else:
            write_table(whole, path)


def is_ours(path: Path) -> bool:
    """Whether a file is a table of windows that `write_tables` wrote."""
    try:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = [name.removesuffix(".npy") for name in archive.namelist()]
        else:
            scan = pl.scan_parquet if path.suffix.lower() == ".parquet" else pl.scan_csv
            names = scan(path, glob=False).collect_schema().names()
    except (zipfile.BadZipFile, pl.exceptions.PolarsError):
        return False
    return names[:3] == ["recording", "start_s", "status"]


def _write_npz(whole: pl.LazyFrame, parts: list[Path], path: Path) -> None:
    rows = whole.drop("embedding").with_columns(pl.col(pl.String).fill_null("")).collect()
    width = pl.read_parquet(parts[0], n_rows=1, glob=False)["embedding"].to_numpy().shape[1]
    with atomic(path) as scratch:
        np.savez(
            scratch,
            allow_pickle=False,
            **{c.name: np.asarray(c, str if c.dtype == pl.String else None) for c in rows},
        )
        with (
            zipfile.ZipFile(scratch, "a") as archive,
            archive.open("embeddings.npy", "w", force_zip64=True) as file,
        ):
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), width)}
            np.lib.format.write_array_header_1_0(file, header)
            for part in parts:
                embeddings = pl.read_parquet(part, columns=["embedding"], glob=False).to_series()
                file.write(embeddings.to_numpy().astype("<f4").tobytes())
