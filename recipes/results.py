"""The studies behind docs/results.md. Name some to run only those; finished runs are kept."""

import sys

import polars as pl
from common import BUILD, DATA, TREADMILL, Log, arrhythmia, corpus

import himae
from himae import Pretraining, Training
from himae.cli.evaluate import print_evaluation
from himae.cohorts.splits import pretraining_split
from himae.evaluation import Evaluation
from himae.nn.comparison import MODELS
from himae.training.pretraining.loop import fit_masked

RESULTS = BUILD / "results"
FROZEN = {"regimes": ["frozen"], "budgets": (), "observer": Log()}


def comparison(
    models: tuple[str, ...] = ("himae", "resnet", "efficientnet", "papagei", "mae1d"),
) -> Evaluation:
    """Every model that is trained sees 20,000 labelled windows; MAE1D first sees as many unlabelled ones."""
    settings = Training(windows=20_000, batch=32, learning_rate=1e-3, checks=2)
    return himae.study(
        arrhythmia(), ["pvc", "af"], RESULTS / "comparison", settings,
        models=models, budgets=(), stages=False, corpus=corpus(), observer=Log(),
    )  # fmt: skip


def few_shot() -> Evaluation:
    """6,400 windows are seen in every run, however few are distinct."""
    settings = Training(windows=6_400, checks=1)
    return himae.study(
        arrhythmia(), "pvc", RESULTS / "few-shot", settings, draws=2, stages=False, observer=Log()
    )


def probes() -> Evaluation:
    return himae.study(arrhythmia(), ["pvc", "af"], RESULTS / "probes", folds=5, **FROZEN)


def clinic() -> Evaluation:
    labels = ["hypertension", "hemoglobin", "glucose"]
    return himae.study(
        DATA / "cohorts/clinic/manifest.csv", labels, RESULTS / "clinic", folds=5, by=["sex"], **FROZEN
    )


def wrist() -> Evaluation:
    return himae.study(TREADMILL, "heart_rate", RESULTS / "wrist", folds=5, **FROZEN)


def ppg_bp() -> Evaluation:
    """PaPaGei's protocol: fit on its training people, and score its validation and test people together."""
    folder, manifest = DATA.resolve() / "cohorts/ppg-bp", BUILD / "ppg-bp.csv"
    table = pl.read_csv(folder / "manifest.csv")
    split = pl.col("papagei_split").replace("val", "test")
    table.with_columns(path=f"{folder}/" + pl.col("path"), split=split).write_csv(manifest)
    labels = ["above_normal", "sbp", "dbp", "heart_rate"]
    return himae.study(manifest, labels, RESULTS / "ppg-bp", window=2.1, **FROZEN)


def largest() -> None:
    """MAE1D 110M is too slow for a study on a CPU; this only shows that it trains."""
    store, settings = corpus(), Pretraining(windows=48, batch=8, learning_rate=1e-4, held_out_windows=8)
    with fit_masked(
        MODELS["mae1d-110m"](), store, pretraining_split(store, 0, Log()), settings, RESULTS, Log()
    ) as task:
        print(task.history)


if __name__ == "__main__":
    studies = {one.__name__: one for one in (probes, clinic, wrist, ppg_bp, few_shot, comparison, largest)}
    for name in sys.argv[1:] or studies:
        if evaluation := studies[name]():
            print_evaluation(evaluation)
