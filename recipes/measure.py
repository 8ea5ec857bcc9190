"""The window figures in the model card of `screen`. `python recipes/measure.py validation` is for tuning."""

import sys
import warnings
from collections.abc import Callable

import edfio
import numpy as np
import polars as pl
import sources
import torch
from common import DATA
from replays import overlapped, stretched
from screen import OUT_OF_FOLD

import himae
from himae.stats.bootstrap import Bootstrap, interval
from himae.stats.ranking import Ranking
from himae.stats.thresholds import threshold_at_specificity
from himae.training.synthetic.annotated import pulse_delay, resampled
from himae.training.synthetic.corpus import FASTEST_DONOR, judged
from himae.training.synthetic.rhythms import RHYTHMS
from himae.training.synthetic.targets import of_beats

MODEL = himae.load("screen")
THRESHOLDS = {head.name: head.threshold for head in MODEL.config.heads if head.threshold}
FLAGS = {f"{name}_flag": pl.col(f"{name}_score") >= threshold for name, threshold in THRESHOLDS.items()}
PASSES = pl.col("quality_flag")
CAMERA_TUNING = ("oximetry-2", "oximetry-4", *(f"welltory-0{number}" for number in range(1, 6)))
REPLAYS = 3000


def scored(windows: np.ndarray, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the scores and flags of conditioned windows to their rows."""
    scores = {f"{name}_score": values for name, values in MODEL.score_conditioned(windows).items()}
    return rows.with_columns(**scores).with_columns(**FLAGS)


def show(title: str, rows: pl.DataFrame, replicates: Callable[[Bootstrap], np.ndarray]) -> None:
    """Print a figure with its 95% interval over participants."""
    people = rows["person_id"].rank("dense").to_numpy().astype(int) - 1
    values = replicates(Bootstrap.draw(people))
    bounds = " [{:.3f}, {:.3f}]".format(*interval(values)) if people.max() >= 4 else ""
    print(f"| {title} | {values[0]:.3f}{bounds} | {people.max() + 1} | {len(rows):,} |", flush=True)


def show_mean(title: str, rows: pl.DataFrame, value: pl.Expr) -> None:
    """Print the mean of an expression."""
    values = rows.select(value).to_series().cast(pl.Float64).to_numpy()
    show(title, rows, lambda bootstrap: bootstrap.mean(values))


def show_auroc(title: str, rows: pl.DataFrame, truth: str, score: str) -> None:
    """Print the AUROC of one column against another."""
    ranking = Ranking(rows[truth].cast(pl.Int8).to_numpy(), rows[score].to_numpy())
    show(title, rows, lambda bootstrap: ranking.areas(bootstrap)[0])


def patients() -> None:
    """Measure the arrhythmia cohort, each patient by the fold's model that never saw them."""
    table = pl.read_parquet(OUT_OF_FOLD)
    table = table.with_columns(quality_score=1 / (1 + (-pl.col("quality_logit")).exp())).with_columns(**FLAGS)
    for name in ("pvc", "af"):
        show_auroc(f"cohort {name} AUROC", table, name, f"{name}_score")
        show_auroc(f"cohort {name} AUROC from 25 Hz", table, name, f"{name}_25")
        truth, score, fold = (table[column].to_numpy() for column in (name, f"{name}_score", "fold"))
        cuts = [threshold_at_specificity(truth[fold != i], score[fold != i], 0.95) for i in np.unique(fold)]
        ill = table.with_columns(above=score >= np.array(cuts)[fold]).filter(pl.col(name) == 1)
        show_mean(f"cohort {name} sensitivity at the other folds' 95% specificity", ill, pl.col("above"))
        show_mean(f"cohort {name} windows that pass the gate", ill, PASSES)
        show_mean(f"cohort {name} windows scored and flagged", ill, PASSES & pl.col(f"{name}_flag"))
        show_mean(
            f"cohort sinus windows flagged {name}", table.filter(rhythm="sinus"), pl.col(f"{name}_flag")
        )


def intensive_care_windows(part: str) -> pl.DataFrame:
    """Score and label every window of a part's records that holds beats, and no doubtful one."""
    beats, rows, tables = sources.intensive_care_beats(part), sources.held_out(part), []
    for (record,), own in beats.group_by("record", maintain_order=True):
        windows = rows.filter(person_id=f"{sources.INTENSIVE_CARE}-{record}")
        delay = pulse_delay(resampled(sources.intensive_care_recording(record)), own["time_s"].to_numpy())
        labels = own.group_by(start_s=(pl.col("time_s").cast(pl.Float64) + delay) // 10 * 10).agg(
            pvc=(pl.col("kind") == "V").any(),
            af=pl.col("af").cast(pl.Float64).fill_null(0.5).mean(),
            usable=(pl.col("kind") != "U").all() & (pl.len() > 3),
        )
        tables.append(windows.join(labels, on="start_s").filter("usable"))
    table = pl.concat(tables)
    return scored(sources.corpus()[table["index"].to_numpy()], table)


def intensive_care(part: str) -> None:
    """Measure against the model-labelled ECG beats of the second hospital."""
    table = intensive_care_windows(part)
    for gate, rows in (("no gate", table), ("gated", table.filter(PASSES))):
        show_auroc(f"intensive care PVC AUROC outside AF, {gate}", rows.filter(af=0), "pvc", "pvc_score")
        show_auroc(f"intensive care PVC AUROC in all, {gate}", rows, "pvc", "pvc_score")
        show_auroc(
            f"intensive care AF AUROC, {gate}", rows.filter(pl.col("af").is_in([0.0, 1.0])), "af", "af_score"
        )
    show_mean("intensive care windows that pass the gate", table, PASSES)
    outside_af = table.filter(PASSES, af=0)
    show_mean("scored PVC windows flagged, outside AF", outside_af.filter("pvc"), pl.col("pvc_flag"))
    show_mean(
        "scored other windows flagged PVC, outside AF", outside_af.filter(~pl.col("pvc")), pl.col("pvc_flag")
    )
    show_mean("scored AF windows flagged", table.filter(PASSES, af=1), pl.col("af_flag"))
    show_mean("scored other windows flagged AF", outside_af, pl.col("af_flag"))


def wrists(part: str) -> None:
    """Measure healthy wrists, and their pulses replayed on real beat sequences."""
    windows, rows = sources.wrists(part)
    table = scored(windows, rows)
    for (device,), own in table.group_by("device", maintain_order=True):
        show_mean(f"healthy {device}: scored", own, PASSES)
        for name in ("pvc", "af"):
            show_mean(f"healthy {device}: of those, {name}", own.filter(PASSES), pl.col(f"{name}_flag"))

    torch.manual_seed(0)
    beats = sources.sequences(part).draw(REPLAYS)
    rhythms = of_beats(beats)["rhythm"].numpy() == 1
    donors = judged(windows).with_row_index().with_columns(rows["person_id"])
    donors = donors.filter(pl.col("rate") < FASTEST_DONOR, quality=1).sample(
        REPLAYS, with_replacement=True, seed=0
    )
    for replay in (stretched, overlapped):
        waves = [
            replay(windows[i], times) for i, times in zip(donors["index"], beats.times.numpy(), strict=True)
        ]
        replayed = scored(MODEL.config.conditioning.apply(np.array(waves)), donors)
        for name in ("af", "pvc"):
            own = replayed.filter(rhythms[:, list(RHYTHMS).index(name)])
            show_mean(
                f"wrist pulses {replay.__name__} as {name}: scored and flagged",
                own,
                PASSES & pl.col(f"{name}_flag"),
            )


def camera(part: str) -> None:
    """Measure fingers on a phone's camera, as `screen` reports them."""
    folder, tables = DATA / "cohorts" / "camera", []
    manifest = pl.read_csv(folder / "manifest.csv")
    manifest = manifest.filter(pl.col("person_id").is_in(CAMERA_TUNING) == (part == "validation"))
    for (path, rate), labels in manifest.group_by("path", "rate"):
        table = himae.screen(folder / path, rate=rate, channel="R", polarity="down")
        labels = labels.select(
            "person_id", start_s=pl.col("start_s").fill_null(0).cast(pl.Float64), truth="heart_rate"
        )
        tables.append(table.join_asof(labels.sort("start_s"), on="start_s").drop_nulls("truth"))
    table = pl.concat(tables, how="diagonal")
    show_mean("camera: scored", table, pl.col("status") == "ok")
    table = table.filter(status="ok")
    show_mean("camera: of those, flagged", table, pl.col("pvc_flag") + pl.col("af_flag") > 0)
    error = (pl.col("heart_rate") - pl.col("truth")).abs()
    show_mean("camera: of those, heart rate within 5 bpm", table, (error <= 5).fill_null(False))


def accelerometer() -> None:
    """Measure how much of a wrist's accelerometer passes for a pulse."""
    with warnings.catch_warnings(action="ignore"):  # the file is cut short
        signals = edfio.read_edf(DATA / "formats" / "empatica.edf").signals
    for axis in (signal for signal in signals if signal.label.startswith("acc")):
        table = himae.screen(himae.Recording(axis.data, axis.sampling_frequency))
        show_mean(f"{axis.label}: scored", table.with_columns(person_id=0), pl.col("status") == "ok")


def polarity(part: str) -> None:
    """Screen 60 s excerpts with no polarity given, and count those that are scored upside down."""
    manifest = sources.corpus_manifest().filter(
        pl.col("person_id").is_in(sources.held_out(part)["person_id"].implode())
    )
    outcomes = []
    for row in manifest.iter_rows(named=True):
        recording = himae.read(row["path"], channel=row["channel"])
        length = round(60 * recording.rate)
        excerpts = recording.samples[: len(recording.samples) // length * length].reshape(-1, length)
        for excerpt in excerpts[:: len(excerpts) // 5 + 1]:
            table = himae.screen(himae.Recording(excerpt, recording.rate))
            is_scored = (table["status"] == "ok").any()
            outcomes.append(
                (row["person_id"], is_scored, is_scored and table["guessed_polarity"][0] != row["polarity"])
            )
    table = pl.DataFrame(outcomes, ["person_id", "scored", "wrong"], orient="row")
    show_mean("60 s excerpts with a score", table, pl.col("scored"))
    show_mean("60 s excerpts scored upside down", table, pl.col("wrong"))


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "test"
    print("| Figure | Value | People | Windows |\n| --- | --- | --- | --- |")
    patients()
    for measure in (intensive_care, wrists, camera, polarity):
        measure(chosen)
    accelerometer()
