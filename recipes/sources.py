"""The labelled data behind the bundled models, in the form that the package takes, and who is held out."""

import shutil
import zlib
from functools import cache

import h5py
import numpy as np
import polars as pl
from common import BUILD, DATA, Log

import himae
from himae.cohorts.splits import pretraining_split
from himae.cohorts.store import Store
from himae.output import atomic
from himae.training.synthetic.annotated import Annotated
from himae.training.synthetic.sequences import Sequences

INTENSIVE_CARE = "cinc2015"
UNDERSTOOD_RHYTHMS = ["N", "AFIB/AFL", "SR-mPAC-BT", "SR-mPVC-BT", "SVTA", "VT"]
# The arrhythmia cohort's split, for studies that are too slow for folds. It was chosen by label counts alone,
# so that no one patient holds half of a part's PVC windows.
HELD_OUT = {
    "validation": ("p01", "p03", "p09", "p25", "p30", "p35"),
    "test": ("p08", "p10", "p16", "p21", "p24", "p31", "p34"),
}


def part_of(name: str) -> str:
    """Assign a person, record or case: a quarter are set aside for the test, and an eighth validate."""
    code = zlib.crc32(name.removeprefix(f"{INTENSIVE_CARE}-").encode())
    if code % 4 == 0:
        return "test"
    return "validation" if code % 8 == 1 else "train"


def corpus_manifest() -> pl.DataFrame:
    """Return the open corpus, with our split."""
    folder = DATA.resolve() / "pretrain"
    table = pl.read_csv(folder / "manifest.csv")
    parts = [part_of(person) for person in table["person_id"]]
    return table.with_columns(path=f"{folder}/" + pl.col("path"), split=pl.Series(parts))


@cache
def corpus() -> Store:
    """Cut a window every 2 s, so that each pass over a recording sees it cropped differently."""
    BUILD.mkdir(exist_ok=True)
    corpus_manifest().write_csv(BUILD / "open-corpus.csv")
    return himae.prepare(BUILD / "open-corpus.csv", BUILD / "open-corpus", hop=2, observer=Log())


@cache
def held_out(part: str) -> pl.DataFrame:
    """List a part's windows, end to end, without the people who share signal with an earlier part."""
    rows = corpus().rows().with_row_index()[pretraining_split(corpus(), 0, Log())[part]]
    return rows.filter(pl.col("start_s") % 10 == 0)


def wrists(part: str) -> tuple[np.ndarray, pl.DataFrame]:
    """Return the healthy wrists' windows of one part, and their rows."""
    rows = held_out(part).filter(site="wrist")
    return corpus()[rows["index"].to_numpy()], rows


def intensive_care_beats(part: str) -> pl.DataFrame:
    """Model-labelled ECG beats of the records in one part."""
    beats = pl.read_parquet(DATA / "beats" / "cinc2015.parquet").cast({"af": pl.Boolean})
    records = [record for record in beats["record"].unique() if part_of(record) == part]
    return beats.filter(pl.col("record").is_in(records))


def intensive_care_recording(record: str) -> himae.Recording:
    """One record's PPG."""
    return himae.read(DATA / "pretrain" / INTENSIVE_CARE / f"{record}.hea", channel="PPG", polarity="up")


@cache
def annotated(part: str) -> Annotated:
    """Return the intensive-care records of one part, with their beats."""
    beats = intensive_care_beats(part)
    records = beats["record"].unique().sort()
    return Annotated.of({record: intensive_care_recording(record) for record in records}, beats)


@cache
def sequences(part: str) -> Sequences:
    """VitalDB's beat sequences of one part."""
    beats = pl.read_parquet(DATA / "beats" / "vitaldb.parquet").cast({"case": pl.String})
    cases = [case for case in beats["case"].unique() if part_of(case) == part]
    understood = pl.col("rhythm").is_in(UNDERSTOOD_RHYTHMS).fill_null(False) & ~pl.col("bad_signal")
    table = beats.filter(pl.col("case").is_in(cases)).select(
        record="case",
        time_s=pl.col("time_ms") / 1000,
        kind=pl.when(understood).then("beat").otherwise(pl.lit("U")),
        af=pl.col("rhythm") == "AFIB/AFL",
    )
    return Sequences.of(table)


@cache
def arrhythmia() -> Store:
    """Return the arrhythmia cohort with its PVC label named, and with our split."""
    copy = BUILD / "arrhythmia.h5"
    if not copy.exists():
        parts = {person: part for part, people in HELD_OUT.items() for person in people}
        with atomic(copy) as scratch:
            shutil.copyfile(DATA / "cohorts" / "arrhythmia" / "windows.h5", scratch)
            with h5py.File(scratch, "a") as file:
                file.move("labels", "pvc")
                file["split"] = [parts.get(person, "train") for person in file["patient_ids"].asstr()]
    return himae.prepare(copy, BUILD / "arrhythmia", polarity="up")
