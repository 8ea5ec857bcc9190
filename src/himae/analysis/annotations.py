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


def write_annotations(beats: pl.DataFrame, path: Path, files: list[Path]) -> None:
    """Write one recording's beats. They count frames if its `files` are a WFDB record, else milliseconds.

    Its header states that resolution, and holds a note by which a later run knows it from a Holter's.
    """
    rate = TICKS_A_SECOND
    for file in files:
        if file.suffix == ".hea":
            rate = wfdb.read_header(file).fs
            break
    ticks = np.rint(beats["time_s"].to_numpy() * rate).astype(np.int64)
    # If wfdb stated the rate, it would end the header there, and our note would be read as an annotation.
    header = [f"## time resolution: {rate:.12g}", ANNOTATOR]
    annotation = wfdb.Annotation(
        "beats",
        "atr",
        sample=np.append([0] * len(header), ticks),
        symbol=[NOTE] * len(header) + [SYMBOLS[kind] for kind in beats["kind"]],
        aux_note=header + [""] * len(beats),
    )
    with TemporaryDirectory() as folder, atomic(path) as scratch:
        plainly_named = Path(folder, "beats.atr")  # wfdb refuses most other names
        wfdb.write_annotations(plainly_named, annotation)
        shutil.copyfile(plainly_named, scratch)
