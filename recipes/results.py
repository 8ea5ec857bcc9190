"""The studies behind docs/results.md. Name some to run only those; finished runs are kept."""

import sys
from typing import Any

import polars as pl
from common import BUILD, DATA, TREADMILL, Log
from sources import arrhythmia, corpus

import himae
from himae import Evaluation, Pretraining, Training
from himae.cli.evaluate import print_evaluation
from himae.cohorts.splits import pretraining_split
from himae.nn.comparison import MODELS
from himae.training.pretraining.loop import fit_masked

RESULTS = BUILD / "results"
SHARED_SEGMENT = ("23_3.txt", "24_1.txt")  # one file, which PPG-BP lists under two people


def frozen_study(data: Any, labels: list[str], name: str, **options: Any) -> Evaluation:
    """Fit linear probes only."""
    return himae.study(
        data, labels, RESULTS / name, regimes=["frozen"], budgets=(), observer=Log(), **options
    )


def probes() -> Evaluation:
    """Probe for PVC and AF, in five folds."""
    return frozen_study(arrhythmia(), ["pvc", "af"], "probes", folds=5)


def wrist() -> Evaluation:
    """Probe for heart rate on a treadmill, in five folds."""
    return frozen_study(TREADMILL, ["heart_rate"], "wrist", folds=5)


def clinic() -> Evaluation:
    """Ask whether PPG adds to age and sex, frozen and fine-tuned, in five folds."""
    return himae.study(
        DATA / "cohorts/clinic/manifest.csv",
        ["hypertension", "hemoglobin", "glucose"],
        RESULTS / "clinic",
        regimes=["frozen", "fine-tuned"],
        budgets=(),
        folds=5,
        by=["sex"],
        observer=Log(),
    )


def ppg_bp() -> Evaluation:
    """Follow PaPaGei's protocol: fit on its training people, and score all the others together."""
    folder = DATA.resolve() / "cohorts/ppg-bp"
    manifest = pl.read_csv(folder / "manifest.csv").remove(pl.col("path").is_in(SHARED_SEGMENT))
    manifest = manifest.with_columns(
        path=f"{folder}/" + pl.col("path"), split=pl.col("papagei_split").replace("val", "test")
    )
    labels = ["above_normal", "sbp", "dbp", "heart_rate"]
    return frozen_study(manifest, labels, "ppg-bp", window=2.1, stages=False)


def few_shot() -> Evaluation:
    """Learn PVC from few labels. Every trained run sees 6,400 windows, however few are distinct."""
    settings = Training(windows=6_400, checks=1)
    return himae.study(
        arrhythmia(), "pvc", RESULTS / "few-shot", settings, draws=2, stages=False, observer=Log()
    )


def comparison() -> Evaluation:
    """Train each of the paper's models on 20,000 labelled windows. MAE1D first sees as many unlabelled."""
    return himae.study(
        arrhythmia(),
        ["pvc", "af"],
        RESULTS / "comparison",
        Training(windows=20_000, batch=32, learning_rate=1e-3, checks=2),
        models=["himae", "resnet", "efficientnet", "papagei", "mae1d"],
        budgets=(),
        stages=False,
        corpus=corpus(),
        observer=Log(),
    )


def largest() -> None:
    """Show that MAE1D 110M trains. It is too slow for a study on a CPU."""
    settings = Pretraining(windows=48, batch=8, learning_rate=1e-4, held_out_windows=8)
    split = pretraining_split(corpus(), 0, Log())
    with fit_masked(MODELS["mae1d-110m"](), corpus(), split, settings, RESULTS, Log()) as trained:
        print(trained.history)


if __name__ == "__main__":
    studies = {one.__name__: one for one in (probes, clinic, wrist, ppg_bp, few_shot, comparison, largest)}
    for name in sys.argv[1:] or studies:
        if evaluation := studies[name]():
            print_evaluation(evaluation)
