"""How well an ECG's clock is found, on intensive-care records whose beats were moved by a known amount.

python recipes/clocks.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from common import DATA
from sources import INTENSIVE_CARE, intensive_care_beats

import himae
from himae.observer import Observer, Outcome

LARGEST_OFFSET_S = 600
LARGEST_DRIFT_PPM = 500
LONGEST_DELAY_S = 1.5


class Silent(Observer):
    """Refusals are counted, so they need no warning."""

    def finished(self, outcome: Outcome) -> None:
        """Ignore the outcome."""


def found_clocks(pairs: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """Prepare each `record` with the beats of its `ecg`, and give the clocks that were found."""
    manifest = pairs.select(
        path=pl.format(f"{DATA.resolve()}/pretrain/{INTENSIVE_CARE}/{{}}.hea", "record"),
        person_id="record",
        pvc_events=pl.format(f"{folder}/{{}}.csv", "ecg"),
    )
    reading = {"channel": "PPG", "polarity": "up"}
    store = himae.prepare(manifest, folder / "store", hop=60, overwrite=True, observer=Silent(), **reading)
    clocks = pl.read_csv(store.folder / "clocks.csv")
    return clocks.with_columns(record=pl.col("recording").str.extract(r"(\w+)\.hea$"))


def main(folder: Path) -> None:
    """Print the figures for every third training record."""
    beats = intensive_care_beats("train")
    records = beats["record"].unique().sort().gather_every(3)
    rng = np.random.default_rng(0)
    added = records.to_frame().with_columns(
        added_s=rng.uniform(-LARGEST_OFFSET_S, LARGEST_OFFSET_S, len(records)),
        added_ppm=rng.uniform(-LARGEST_DRIFT_PPM, LARGEST_DRIFT_PPM, len(records)),
    )
    for record, offset, ppm in added.rows():
        moved = (pl.col("time_s") - offset) / (1 + ppm / 1e6)
        beats.filter(record=record).select(moved, "kind").write_csv(folder / f"{record}.csv")

    found = found_clocks(added.with_columns(ecg="record"), folder).join(added, "record")
    lag_at_start = (pl.col("added_s") / (1 + pl.col("added_ppm") / 1e6)).alias("lag")
    delays = found.select(pl.col("offset_s") - lag_at_start).to_series()
    plausible = delays.is_between(0, LONGEST_DELAY_S).sum()
    drift_errors = (found["drift_ppm"] - found["added_ppm"]).abs()
    print(f"Found in {len(found)} of {len(records)} records; {plausible} leave only a pulse's delay.")
    print(f"The delays run from {delays.min():.2f} to {delays.max():.2f} s.")
    print(f"The drift's median error is {drift_errors.median():.0f} ppm.")

    # One right pair is kept, so that the store is not empty.
    strangers = (
        pl.when(pl.col("record") == found["record"][0])
        .then("record")
        .otherwise(records.shift(1, fill_value=records[-1]))
    )
    accepted = len(found_clocks(added.with_columns(ecg=strangers), folder)) - 1
    print(f"Another record's beats were accepted in {accepted} of {len(records) - 1}.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
