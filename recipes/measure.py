"""The figures in the model card of `screen`. `python recipes/measure.py validation` is for tuning."""

import sys

import numpy as np
import polars as pl
import torch
from common import BUILD, TREADMILL, corpus, material
from lessons.material import sorted_windows
from lessons.rhythms import RHYTHMS, recorded
from lessons.targets import of_beats
from replays import overlapped, stretched

import himae
from himae.stats.bootstrap import Bootstrap, interval
from himae.stats.ranking import Ranking
from himae.stats.thresholds import threshold_at_specificity

MODEL = himae.load("screen")
THRESHOLDS = {head.name: head.threshold for head in MODEL.config.heads if head.threshold}
FLAGS = {f"{name}_flag": pl.col(f"{name}_score") >= threshold for name, threshold in THRESHOLDS.items()}


def scored(windows: np.ndarray, rows: pl.DataFrame) -> pl.DataFrame:
    scores = {f"{name}_score": values for name, values in MODEL.score_conditioned(windows).items()}
    return rows.with_columns(**scores).with_columns(**FLAGS)


def show(title: str, rows: pl.DataFrame, statistic) -> None:
    """Return a figure with its 95% interval over participants. An expression stands for its mean."""
    people = rows["person_id"].rank("dense").to_numpy().astype(int) - 1
    if isinstance(statistic, pl.Expr):
        replicates = Bootstrap.draw(people).mean(rows.select(statistic).to_series().to_numpy())
    else:
        replicates = statistic(Bootstrap.draw(people))
    bounds = (
        "[{:.3f}, {:.3f}]".format(*interval(replicates)) if people.max() >= 4 else "(too few for an interval)"
    )
    print(f"| {title} | {replicates[0]:.3f} {bounds} | {people.max() + 1} | {len(rows):,} |")


def patients() -> None:
    """Each patient is scored by the fold's model that never saw them."""
    table = pl.read_parquet(BUILD / "screen-out-of-fold.parquet").with_columns(**FLAGS)
    for name in ("pvc", "af"):
        truth, score, fold = (table[column].to_numpy() for column in (name, f"{name}_score", "fold"))
        for title, scores in (("", score), (" from 25 Hz", table[f"{name}_25"].to_numpy())):
            show(f"{name} AUROC{title}", table, lambda b, y=truth, s=scores: Ranking(y, s).areas(b)[0])
        cuts = np.array(
            [threshold_at_specificity(truth[fold != i], score[fold != i], 0.95) for i in np.unique(fold)]
        )
        marked = table.with_columns(above=score >= cuts[fold])
        ill, rest = marked.filter(pl.col(name) == 1), marked.filter(pl.col(name) == 0)
        show(f"{name} sensitivity at the other folds' 95% specificity", ill, pl.col("above"))
        show(f"{name} specificity there", rest, ~pl.col("above"))
        show(f"{name} windows that pass the gate", ill, pl.col("quality_flag"))
        show(f"{name} windows scored and flagged", ill, pl.col("quality_flag") & pl.col(f"{name}_flag"))
        for title, others in (
            ("sinus", rest.filter(rhythm="sinus")),
            ("other arrhythmia", rest.remove(rhythm="sinus")),
        ):
            show(f"{title} windows flagged {name}", others.filter("quality_flag"), pl.col(f"{name}_flag"))


def wrists(part: str) -> None:
    windows, rows = sorted_windows(corpus(), part)
    table = scored(windows, rows.with_row_index("window")).filter(site="wrist")
    for (device,), own in table.group_by("device", maintain_order=True):
        show(f"healthy {device}: scored", own, pl.col("quality_flag"))
        for name in ("pvc", "af"):
            show(f"healthy {device}: of those, {name}", own.filter("quality_flag"), pl.col(f"{name}_flag"))

    torch.manual_seed(0)
    beats = recorded(3000, {name: values.cpu() for name, values in material(part).items()})
    donors = table.filter(pl.col("quality") == 1, pl.col("rate") < 115).sample(
        3000, with_replacement=True, seed=0
    )
    truth = of_beats(beats)["rhythm"].numpy() == 1
    for replay in (overlapped, stretched):
        waves = [
            replay(windows[i], times) for i, times in zip(donors["window"], beats.times.numpy(), strict=True)
        ]
        replayed = scored(MODEL.config.conditioning.apply(np.array(waves)), donors)
        for rhythm, name in (("af", "af"), ("pvc", "pvc"), ("sinus", "af"), ("sinus", "pvc")):
            show(
                f"wrist pulses {replay.__name__} as {rhythm}: scored and flagged {name}",
                replayed.filter(truth[:, list(RHYTHMS).index(rhythm)]),
                pl.col("quality_flag") & pl.col(f"{name}_flag"),
            )


def treadmill() -> None:
    store = himae.prepare(TREADMILL, BUILD / "wrist-heart-rate")
    table = scored(store[np.arange(len(store))], store.rows())
    error = (pl.col("heart_rate_score") - pl.col("heart_rate")).abs()
    show("treadmill: scored", table, pl.col("quality_flag"))
    show("treadmill: heart-rate MAE of those", table.filter("quality_flag"), error)
    show("treadmill: share of those within 5 bpm", table.filter("quality_flag"), error <= 5)
    show("treadmill: heart-rate MAE with no gate", table, error)


if __name__ == "__main__":
    part = sys.argv[1] if sys.argv[1:] else "test"
    print("| Figure | Value | People | Windows |")
    patients()
    wrists(part)
    if part == "test":  # this cohort is for evaluation only
        treadmill()
