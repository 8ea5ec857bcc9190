"""Beats as a WFDB annotation file."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import wfdb

from himae.analysis.tables import ANNOTATOR
from himae.output import atomic

SYMBOLS = {"normal": "N", "pvc": "V", "pac": "A"}
NOTE = '"'
TICKS_A_SECOND = 1000.0


def write_annotations(beats: pl.DataFrame, path: Path, record: Path | None) -> None:
    """Write one recording's beats. They count the frames of its WFDB `record`, or else milliseconds.

    The file states that resolution. It opens with a note, by which a later run knows it from a Holter's.
    """
    rate = TICKS_A_SECOND
    if record is not None and record.suffix == ".hea":
        rate = wfdb.rdheader(str(record.with_suffix(""))).fs
    ticks = np.rint(beats["time_s"].to_numpy() * rate).astype(np.int64)
    with atomic(path) as scratch, TemporaryDirectory() as folder:
        wfdb.wrann(
            "beats",  # wfdb allows only plain names
            "atr",
            sample=np.append(0, ticks),
            symbol=[NOTE, *(SYMBOLS[kind] for kind in beats["kind"])],
            aux_note=[ANNOTATOR, *[""] * len(beats)],
            fs=rate,
            write_dir=folder,
        )
        shutil.copyfile(Path(folder, "beats.atr"), scratch)
