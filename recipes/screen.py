"""Rebuild the bundled `screen` from `base` and the arrhythmia cohort.

The cohort is small, so the recipe is cross-validated by patient, and then run once more on everyone. The
out-of-fold scores give the calibration, the thresholds and the model card's figures.
"""

from dataclasses import asdict, replace

import numpy as np
import polars as pl
import torch
from common import BUILD, DEVICE, READOUTS, WEIGHTS, Log, arrhythmia, corpus, material
from lessons.material import sorted_windows
from lessons.mixture import Mixture, Shares
from lessons.rhythms import RHYTHMS
from lessons.student import Student, teach
from refit import refitted
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch.optim.swa_utils import AveragedModel

import himae
from himae import Model
from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import k_folds
from himae.models.config import Head
from himae.nn import PooledEncoder
from himae.nn.weights import to_arrays
from himae.stats.thresholds import threshold_at_specificity

FOLDS = 5
FLAGS = ("pvc", "af")
HEADS = (
    *(Head(name, "binary", ("0", "1")) for name in FLAGS),
    Head("heart_rate", "regression"),
    Head("quality", "binary", ("0", "1")),
)
TUNING = Shares(simulated=1, inverted=3, spliced=9, runners=8, wrists=3, pulseless=1, patients=39)
RUNS, STEPS, LEARNING_RATE, EMPHASIS = 3, 600, 3e-3, 4
# Among the cohort's other windows, most of which hold another arrhythmia. A lower threshold for AF would flag
# deep breathing on a healthy wrist.
SPECIFICITY = {"pvc": 0.95, "af": 0.962}
WRISTS_SCORED = 0.27  # of the validation participants; a more lenient gate lets wrong heart rates through


def with_patients(rows: np.ndarray) -> dict[str, torch.Tensor]:
    """Rare rhythms are drawn more often."""
    store = arrhythmia()
    table = store.rows()[rows].select(
        rhythms=pl.col("rhythm").replace_strict({name: i for i, name in enumerate(RHYTHMS)}),
        patient_odds=pl.len().over("rhythm") ** -0.5,
    )
    arrays = {"patients": store[rows]} | {column.name: column.to_numpy() for column in table}
    return material("train") | {name: torch.tensor(values, device=DEVICE) for name, values in arrays.items()}


def start() -> Student:
    student = Student(himae.load(WEIGHTS / "base").module())
    student.load_state_dict(load_file(READOUTS), strict=False)
    return student.to(DEVICE)


def tuned(known: dict[str, torch.Tensor], seed: int) -> Student:
    torch.manual_seed(seed)
    student, mixture = start(), Mixture(known, TUNING, spoilt=0.15)
    teach(student, mixture, STEPS, LEARNING_RATE, Log(), emphasis=EMPHASIS)
    return student


def averaged(known: dict[str, torch.Tensor]) -> Student:
    """Short runs from one start stay close enough for their weights to be averaged."""
    mean = AveragedModel(start(), use_buffers=True)
    for seed in range(RUNS):
        mean.update_parameters(tuned(known, seed))
    return mean.module.eval()


def trained(held_out: np.ndarray) -> Model:
    known = with_patients(np.setdiff1d(np.arange(len(arrhythmia())), held_out))
    student, base = averaged(known), himae.load(WEIGHTS / "base").config
    weight, bias = refitted(student, start(), known)
    provenance = {"recipe": "recipes/screen.py", "runs": RUNS, "steps": STEPS, "learning_rate": LEARNING_RATE}
    provenance |= {"batch": asdict(TUNING), "started_from": base.provenance}
    config = replace(base, heads=HEADS, gate="quality", provenance=provenance)
    encoder = to_arrays(PooledEncoder(student.network.encoder, base.pooling))
    return Model(config, encoder | {"linear.weight": weight, "linear.bias": bias})


def out_of_fold(models: list[Model], folds: list[np.ndarray]) -> pl.DataFrame:
    store, parts = arrhythmia(), []
    for fold, (model, rows) in enumerate(zip(models, folds, strict=True)):
        x = store[rows]
        at_25_hz = model.score_conditioned(model.config.conditioning.apply(x[:, ::4]))
        scores = {f"{name}_score": values for name, values in model.score_conditioned(x).items()}
        parts.append(
            store.rows()[rows].with_columns(
                fold=fold, **scores, **{f"{name}_25": at_25_hz[name] for name in FLAGS}
            )
        )
    return pl.concat(parts)


def finished(model: Model, table: pl.DataFrame) -> tuple[Model, pl.DataFrame]:
    """The model and its out-of-fold scores, both calibrated; and the model with its thresholds."""
    weight, bias, thresholds = model.arrays["linear.weight"].copy(), model.arrays["linear.bias"].copy(), {}
    for i, name in enumerate(FLAGS):
        score = table[f"{name}_score"].cast(float).clip(1e-7, 1 - 1e-7).to_numpy()[:, None]
        platt = LogisticRegression().fit(logits := np.log(score / (1 - score)), table[name])
        weight[i], bias[i] = (
            weight[i] * platt.coef_.item(),
            bias[i] * platt.coef_.item() + platt.intercept_.item(),
        )
        table = table.with_columns(
            pl.Series(f"{name}_score", calibrated := platt.predict_proba(logits)[:, 1])
        )
        thresholds[name] = threshold_at_specificity(table[name].to_numpy(), calibrated, SPECIFICITY[name])
    wrists, rows = sorted_windows(corpus(), "validation")
    quality = model.score_conditioned(wrists[rows["device"] == "Empatica E4"])["quality"]
    thresholds["quality"] = float(np.quantile(quality, 1 - WRISTS_SCORED))
    heads = tuple(replace(head, threshold=thresholds.get(head.name)) for head in model.config.heads)
    return Model(
        replace(model.config, heads=heads), model.arrays | {"linear.weight": weight, "linear.bias": bias}
    ), table


if __name__ == "__main__":
    folds = [split["test"] for split in k_folds(Cohort.of(arrhythmia(), list(FLAGS)), FOLDS, 0)]
    models = [trained(rows) for rows in folds]
    model, table = finished(trained(np.array([], int)), out_of_fold(models, folds))
    table.write_parquet(BUILD / "screen-out-of-fold.parquet")
    model.save(WEIGHTS / "screen")
