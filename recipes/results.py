"""The studies behind docs/results.md. Name some to run only those; finished runs are kept.

`other_models` and `largest` are slow on a CPU and do not depend on `base`, so they run only when named.
"""

import sys
from typing import Any

import polars as pl
from common import BUILD, DATA, TREADMILL, Log
from sources import arrhythmia, corpus

import himae
from himae import Evaluation, Pretraining, Training
from himae.cli.evaluate import print_evaluation
from himae.cohorts.splits import pretraining_split
from himae.cohorts.store import Store
from himae.nn.comparison import MODELS
from himae.training.pretraining.loop import fit_masked

RESULTS = BUILD / "results"
EQUAL_COMPUTE = Training(windows=20_000, batch=32, learning_rate=1e-3, checks=2)


def study(name: str, data: Any, labels: list[str], regimes: list[str], **options: Any) -> Evaluation:
    """Run a study, by default without few-shot curves and stages."""
    options = {"budgets": (), "stages": False} | options
    return himae.study(data, labels, RESULTS / name, regimes=regimes, observer=Log(), **options)


def ppg_bp() -> Store:
    """Cut PPG-BP. Its people 23 and 24 share a segment, so they get one id, and the split of 23."""
    folder = DATA.resolve() / "cohorts/ppg-bp"
    manifest = pl.read_csv(folder / "manifest.csv").with_columns(
        pl.col("person_id").replace(24, 23), path=f"{folder}/" + pl.col("path")
    )
    split = pl.col("papagei_split").first().over("person_id").replace("val", "test")
    return himae.prepare(manifest.with_columns(split=split), BUILD / "ppg-bp", window=2.1)


def clinic() -> Evaluation:
    """Ask whether PPG adds to age and sex for hypertension, haemoglobin and glucose, in five folds."""
    labels = ["hypertension", "hemoglobin", "glucose"]
    manifest = DATA / "cohorts/clinic/manifest.csv"
    return study("clinic", manifest, labels, ["frozen", "fine-tuned"], folds=5, stages=True, by=["sex"])


def hypertension() -> Evaluation:
    """Ask the same for hypertension in a second cohort, PPG-BP."""
    return study("hypertension", ppg_bp(), ["hypertension"], ["frozen", "fine-tuned"], folds=5)


def probes() -> Evaluation:
    """Probe for PVC and AF, in five folds."""
    return study("probes", arrhythmia(), ["pvc", "af"], ["frozen"], folds=5, stages=True)


def wrist() -> Evaluation:
    """Probe for heart rate on a treadmill, in five folds."""
    return study("wrist", TREADMILL, ["heart_rate"], ["frozen"], folds=5, stages=True)


def papagei_split() -> Evaluation:
    """Follow PaPaGei's protocol on PPG-BP: fit on its training people, and score all the others together."""
    return study("papagei-split", ppg_bp(), ["above_normal", "sbp", "dbp", "heart_rate"], ["frozen"])


def regimes() -> Evaluation:
    """Learn PVC and AF from `base`, frozen and fine-tuned."""
    return study("regimes", arrhythmia(), ["pvc", "af"], ["frozen", "fine-tuned"], settings=EQUAL_COMPUTE)


def few_shot() -> Evaluation:
    """Learn PVC from few labels. Every trained run sees 6,400 windows, however few are distinct."""
    options = {"settings": Training(windows=6_400, checks=1), "budgets": (256, 1024), "draws": 2}
    return study("few-shot", arrhythmia(), ["pvc"], ["frozen", "fine-tuned", "scratch"], **options)


def other_models() -> Evaluation:
    """Train each of the paper's models on 20,000 labelled windows. MAE1D first sees as many unlabelled."""
    models = ["himae", "resnet", "efficientnet", "papagei", "mae1d"]
    options = {"settings": EQUAL_COMPUTE, "models": models, "corpus": corpus()}
    return study("other-models", arrhythmia(), ["pvc", "af"], ["frozen", "fine-tuned", "scratch"], **options)


def largest() -> None:
    """Show that MAE1D 110M trains. It is too slow for a study on a CPU."""
    settings = Pretraining(windows=48, batch=8, learning_rate=1e-4, held_out_windows=8)
    split = pretraining_split(corpus(), 0, Log())
    with fit_masked(MODELS["mae1d-110m"](), corpus(), split, settings, RESULTS, Log()) as trained:
        print(trained.history)


if __name__ == "__main__":
    usual = (clinic, hypertension, probes, wrist, papagei_split, regimes, few_shot)
    studies = {one.__name__: one for one in (*usual, other_models, largest)}
    for name in sys.argv[1:] or [one.__name__ for one in usual]:
        if evaluation := studies[name]():
            print_evaluation(evaluation)
