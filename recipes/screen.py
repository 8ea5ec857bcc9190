"""Rebuild the bundled `screen` from `base` and the arrhythmia cohort. Run it again to resume.

`base` is fine-tuned once for each fold of the patients. The mean of those runs is briefly tuned on them all.
The cohort is small, so the calibration and the thresholds come from the out-of-fold scores.
"""

from dataclasses import asdict, replace

import base
import flags
import numpy as np
import polars as pl
import sources
import torch
from common import BUILD, WEIGHTS, Log
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import himae
from himae import Model
from himae.cohorts.cohort import Cohort
from himae.cohorts.seen import record_seen, without_seen
from himae.cohorts.splits import k_folds, pretraining_split
from himae.models.config import Head
from himae.stats.thresholds import threshold_at_specificity
from himae.training.pretraining.loop import fit
from himae.training.pretraining.tasks import synthetic_objective
from himae.training.synthetic.mixture import Patients
from himae.training.synthetic.rhythms import RHYTHMS

FOLDS = 4
SETTINGS = himae.Pretraining(
    batch=128, windows=70_000, learning_rate=7e-4, round_windows=None, held_out_windows=256
)
SETTLING = replace(SETTINGS, windows=20_000, learning_rate=2e-4)  # for the mean, and its batch norms
SHARES = {
    "patients": 32,
    "annotated": 12,
    "modelled": 8,
    "deconvolved": 8,
    "spliced": 8,
    "resting": 8,
    "bigeminy": 1.5,
    "runners": 7,
    "marchers": 6,
    "swingers": 3,
    "unreadable": 2,
    "real": 6,
    "pulseless": 5,
    "undersampled": 1,
}
YES_OR_NO = ("0", "1")
HEADS = (  # the first outputs of the synthetic tasks
    Head("pvc", "binary", YES_OR_NO),
    Head("af", "binary", YES_OR_NO),
    Head("heart_rate", "regression"),
    Head("quality", "binary", YES_OR_NO),
    Head("upright", "binary", YES_OR_NO),
)
SPECIFICITY = {"pvc": 0.955, "af": 0.95}  # among the other windows, most with another arrhythmia
WRISTS_SCORED = 0.27  # of the validation participants' Empatica windows
OUT_OF_FOLD = BUILD / "screen-out-of-fold.parquet"


def patients(indices: np.ndarray) -> Patients:
    """Take some of the cohort's windows. Rare rhythms, and patients with few windows of one, weigh more."""
    store = sources.arrhythmia()
    evenly = pl.len().over("rhythm", "person_id") ** -0.3
    table = store.rows()[indices].select(
        rhythm=pl.col("rhythm").replace_strict({name: code for code, name in enumerate(RHYTHMS)}),
        weight=evenly / pl.len().over("rhythm") ** 0.5,
    )
    return Patients(torch.tensor(store[indices]), *(torch.tensor(column.to_numpy()) for column in table))


def fine_tuned(start: Model, name: str, indices: np.ndarray, settings: himae.Pretraining) -> Model:
    """Carry on with the synthetic tasks, beside some of the cohort's windows. A finished run is kept."""
    folder = BUILD / "screen" / name
    run = {"settings": asdict(settings), "shares": SHARES, "folds": FOLDS}
    run["started_from"] = without_seen(start.config.provenance)
    if (folder / "config.json").exists() and himae.load(folder).config.provenance == run:
        return himae.load(folder)
    corpus = sources.corpus()
    split = pretraining_split(corpus, 0, Log())
    del split["test"]
    tasks = replace(base.tasks(SHARES), patients=patients(indices), corpus_windows=20_000)
    objective = synthetic_objective(start.module(), start, corpus, split, settings, tasks)
    with fit(objective, repr(run), folder, Log()):
        model = Model(replace(start.config, provenance=run), objective.network.arrays())
        model.save(folder, overwrite=True)
    return model


def with_heads(tuned: Model, indices: np.ndarray) -> Model:
    """Keep the encoder, the pulse head and `HEADS`, and refit the flags to some of the cohort's windows."""
    arrays = {name: array for name, array in tuned.arrays.items() if name.startswith(("encoder.", "pulse."))}
    arrays |= {f"linear.{part}": tuned.arrays[f"tasks.{part}"][: len(HEADS)] for part in ("weight", "bias")}
    config = replace(tuned.config, heads=HEADS, tasks=(), gate="quality", polarity="upright")
    store = sources.arrhythmia()
    truth = {name: store.rows()[name].cast(pl.Float64).to_numpy()[indices] for name in SPECIFICITY}
    cohort = flags.Labelled(store[indices], truth, np.ones(len(indices)))
    return flags.refitted(Model(config, arrays), cohort)


def logits(model: Model, windows: np.ndarray) -> dict[str, np.ndarray]:
    """Compute each head's output before its activation."""
    outputs = model.features(windows) @ model.arrays["linear.weight"].T + model.arrays["linear.bias"]
    return dict(zip(model.config.outputs, outputs.T, strict=True))


def out_of_fold(model: Model, held_out: np.ndarray) -> pl.DataFrame:
    """Score a fold's patients, also from 25 Hz."""
    store = sources.arrhythmia()
    windows = store[held_out]
    at_25_hz = logits(model, model.config.conditioning.apply(windows[:, ::4]))
    columns = {f"{name}_logit": values for name, values in logits(model, windows).items()}
    return store.rows()[held_out].with_columns(
        **columns, **{f"{name}_25": at_25_hz[name] for name in SPECIFICITY}
    )


def calibrated(model: Model, table: pl.DataFrame) -> tuple[Model, pl.DataFrame]:
    """Fit the flags' probabilities and thresholds to the out-of-fold logits, and set the gate."""
    weight, bias = model.arrays["linear.weight"].copy(), model.arrays["linear.bias"].copy()
    thresholds = {}
    for row, name in enumerate(SPECIFICITY):
        platt = LogisticRegression().fit(table.select(f"{name}_logit"), table[name])
        slope, offset = platt.coef_.item(), platt.intercept_.item()
        weight[row] *= slope
        bias[row] = bias[row] * slope + offset
        scores = expit(slope * table[f"{name}_logit"].cast(pl.Float64).to_numpy() + offset)
        table = table.with_columns(pl.Series(f"{name}_score", scores))
        thresholds[name] = threshold_at_specificity(table[name].to_numpy(), scores, SPECIFICITY[name])
    wrists, rows = sources.wrists("validation")
    quality = expit(logits(model, wrists[rows["device"] == "Empatica E4"])["quality"])
    thresholds["quality"] = float(np.quantile(quality, 1 - WRISTS_SCORED))
    heads = tuple(replace(head, threshold=thresholds.get(head.name)) for head in HEADS)
    arrays = model.arrays | {"linear.weight": weight, "linear.bias": bias}
    return Model(replace(model.config, heads=heads), arrays), table


def main() -> None:
    """Train the folds, and ship their mean."""
    start, store = himae.load(WEIGHTS / "base"), sources.arrhythmia()
    everyone = np.arange(len(store))
    runs, tables = [], []
    for fold, split in enumerate(k_folds(Cohort.of(store, list(SPECIFICITY)), FOLDS, 0)):
        others = np.setdiff1d(everyone, split["test"])
        runs.append(fine_tuned(start, f"fold-{fold}", others, replace(SETTINGS, seed=fold + 1)))
        tables.append(out_of_fold(with_heads(runs[-1], others), split["test"]).with_columns(fold=fold))

    mean = {name: np.mean([run.arrays[name] for run in runs], axis=0) for name in start.arrays}
    model = with_heads(fine_tuned(Model(runs[0].config, mean), "all", everyone, SETTLING), everyone)
    seen = record_seen(store, everyone, inherited=start.config.provenance)
    provenance = {"recipe": "recipes/screen.py", **model.config.provenance, "seen": seen}
    model = Model(replace(model.config, provenance=provenance), model.arrays)
    model, table = calibrated(model, pl.concat(tables))
    table.write_parquet(OUT_OF_FOLD)

    wrists, _ = sources.wrists("validation")
    labels = {
        name: np.r_[store.rows()[name].cast(pl.Float64), np.full(len(wrists), np.nan)] for name in SPECIFICITY
    }
    model = model.with_int8_check(np.vstack([store[everyone], wrists]), labels)
    Log().note(f"int8: {model.config.int8_check}")
    model.save(WEIGHTS / "screen", overwrite=True)


if __name__ == "__main__":
    main()
