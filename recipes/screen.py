"""Rebuild the bundled `screen` from `base` and the arrhythmia cohort.

The cohort is small, so the recipe is cross-validated by patient, and then run once more on everyone. The
out-of-fold scores give the calibration, the thresholds and the model card's figures.
"""

from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import polars as pl
import torch
from common import BUILD, DEVICE, READOUTS, WEIGHTS, Log, arrhythmia, material
from lessons.mixture import Mixture, Shares
from lessons.rhythms import RHYTHMS
from lessons.student import Student, teach
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import himae
from himae import Model
from himae.config import Head
from himae.nn import PooledEncoder
from himae.nn.inference import run
from himae.nn.weights import to_arrays
from himae.stats.thresholds import threshold_at_specificity
from himae.training.cohort import Cohort
from himae.training.splits import k_folds

FOLDS = 5
FLAGS = ("pvc", "af")
HEADS = (
    *(Head(name, "binary", ("0", "1")) for name in FLAGS),
    Head("heart_rate", "regression"),
    Head("quality", "binary", ("0", "1")),
)
TUNING = Shares(simulated=4, inverted=6, spliced=4, runners=8, wrists=4, pulseless=1, patients=37)
STEPS, LEARNING_RATE, EMPHASIS = 400, 1e-3, 2  # longer runs learn the patients by heart
REFITTING = Shares(simulated=1500, inverted=2500, spliced=2000, runners=500, wrists=3000, patients=2500)
LESSON_WEIGHT = 0.25  # of a made-up, altered or healthy window beside a patient's own
# Among the cohort's other windows, most of which hold another arrhythmia.
SPECIFICITY = {"pvc": 0.95, "af": 0.96}
ILL_HEARTS_PASSED = 0.97


def with_patients(rows: np.ndarray) -> dict[str, torch.Tensor]:
    """Rare rhythms, and patients with few windows of a rhythm, are drawn more often."""
    store = arrhythmia()
    evenly = pl.len().over("rhythm", "person_id") ** -0.5
    table = store.rows()[rows].select(
        rhythms=pl.col("rhythm").replace_strict({name: i for i, name in enumerate(RHYTHMS)}),
        patient_odds=evenly / evenly.sum().over("rhythm") ** 0.5,
    )
    arrays = {"patients": store[rows]} | {column.name: column.to_numpy() for column in table}
    return material("train") | {name: torch.tensor(values, device=DEVICE) for name, values in arrays.items()}


def tuned(base: Model, known: dict[str, torch.Tensor]) -> Student:
    torch.manual_seed(0)
    student = Student(base.module())
    student.load_state_dict(load_file(READOUTS), strict=False)
    mixture = Mixture(known, TUNING, deepcopy(student.to(DEVICE)).answers, spoilt=0.15)
    teach(student, mixture, STEPS, LEARNING_RATE, Log(), emphasis=EMPHASIS)
    return student


def with_heads(base: Model, student: Student, known: dict[str, torch.Tensor]) -> Model:
    """PVC and AF are fitted anew to the frozen encoder. Only here do real wrists count as sinus rhythm:
    an encoder that is told so learns to know a real wrist, and then finds no arrhythmia on one.
    """
    embedder = PooledEncoder(student.network.encoder, base.config.pooling)
    weight, bias = (part[: len(HEADS)].cpu().numpy() for part in student.heads())
    with torch.device(DEVICE):
        x, targets = Mixture(known, REFITTING, healthy=1).lesson(1)
    usable = targets["rhythm"][:, 0].isfinite() & ~(targets["quality"][:, 0] < 0.1)
    rhythms = torch.cat([known["rhythms"], targets["rhythm"][usable].argmax(1)]).cpu().numpy()
    features = run(embedder, torch.cat([known["patients"], x[usable]]).cpu().numpy(), DEVICE)
    weights = np.where(np.arange(len(features)) < len(known["patients"]), 1, LESSON_WEIGHT)
    scaler = StandardScaler().fit(features)
    spread = scaler.scale_ + 1e-4
    features = ((features - scaler.mean_) / spread).astype(np.float32)
    for i, name in enumerate(FLAGS):
        head = LogisticRegression(C=2e-3, max_iter=300)
        head.fit(features, rhythms == list(RHYTHMS).index(name), weights)
        weight[i] = head.coef_[0] / spread
        bias[i] = head.intercept_[0] - weight[i] @ scaler.mean_
    provenance = {"recipe": "recipes/screen.py", "steps": STEPS, "learning_rate": LEARNING_RATE}
    provenance |= {"batch": asdict(TUNING), "started_from": base.config.provenance}
    config = replace(base.config, heads=HEADS, gate="quality", provenance=provenance)
    return Model(config, to_arrays(embedder) | {"linear.weight": weight, "linear.bias": bias})


def trained(name: str, held_out: np.ndarray) -> Model:
    folder = BUILD / f"screen-{name}"
    if not (folder / "config.json").exists():
        base = himae.load(WEIGHTS / "base")
        known = with_patients(np.setdiff1d(np.arange(len(arrhythmia())), held_out))
        with_heads(base, tuned(base, known), known).save(folder)
    return himae.load(folder)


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
    thresholds["quality"] = min(
        table.filter(rhythm=name)["quality_score"].quantile(1 - ILL_HEARTS_PASSED) for name in FLAGS
    )
    heads = tuple(replace(head, threshold=thresholds.get(head.name)) for head in model.config.heads)
    return Model(
        replace(model.config, heads=heads), model.arrays | {"linear.weight": weight, "linear.bias": bias}
    ), table


if __name__ == "__main__":
    folds = [split["test"] for split in k_folds(Cohort.of(arrhythmia(), list(FLAGS)), FOLDS, 0)]
    models = [trained(str(fold), rows) for fold, rows in enumerate(folds)]
    model, table = finished(trained("all", np.array([], int)), out_of_fold(models, folds))
    table.write_parquet(BUILD / "screen-out-of-fold.parquet")
    model.save(WEIGHTS / "screen")
