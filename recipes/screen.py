"""Rebuild the bundled `screen` from `base` and the arrhythmia cohort's training and validation patients."""

from dataclasses import asdict, replace

import numpy as np
from common import BUILD, HELD_OUT, WEIGHTS, clinic
from lessons.mixture import HEADS, Shares
from lessons.teach import POOLING, teach
from sklearn.linear_model import LogisticRegression

import himae
from himae import Model, Training
from himae.nn.weights import to_arrays
from himae.stats.thresholds import threshold_at_specificity

SETTINGS = Training(windows=300_000, learning_rate=1.5e-3, checks=3, seed=1)
SHARES = Shares(runners=4, replayed=20, wrists=8, clinic=30, spoilt=0.2)
SPECIFICITY = {"pvc": 0.9, "af": 0.95}  # among validation windows, most of which hold another arrhythmia
ILL_HEARTS_PASSED = 0.98


def trained() -> Model:
    base = himae.load("base")
    patients = {
        part: (x, rows["rhythm"].to_numpy()) for part in ("train", "validation") for x, rows in [clinic(part)]
    }
    predictor = teach(base.new_encoder(), SHARES, SETTINGS, patients)
    provenance = {
        "recipe": "recipes/screen.py",
        "started_from": base.config.provenance,
        "settings": asdict(SETTINGS) | asdict(SHARES),
        "held_out": HELD_OUT,
    }
    return Model(
        replace(base.config, pooling=POOLING, heads=HEADS, provenance=provenance), to_arrays(predictor)
    )


def finished(model: Model) -> Model:
    """Drop the head that only taught; calibrate and set thresholds on the validation patients."""
    x, rows = clinic("validation")
    heads, embeddings = {head.name: head for head in HEADS[:-1]}, model.embed_conditioned(x)
    weight, bias = (model.arrays[f"linear.{name}"][: len(heads)].copy() for name in ("weight", "bias"))
    for i, name in enumerate(SPECIFICITY):
        platt = LogisticRegression().fit((embeddings @ weight[i] + bias[i])[:, None], rows[name])
        weight[i], bias[i] = (
            weight[i] * platt.coef_.item(),
            bias[i] * platt.coef_.item() + platt.intercept_.item(),
        )
    arrays = model.arrays | {"linear.weight": weight, "linear.bias": bias}
    scores = Model(replace(model.config, heads=tuple(heads.values())), arrays).score_conditioned(x)

    thresholds = {
        name: threshold_at_specificity(rows[name].to_numpy(), scores[name].astype(float), target)
        for name, target in SPECIFICITY.items()
    }
    ill = [scores["quality"][rows[name].to_numpy() == 1] for name in SPECIFICITY]
    thresholds["quality"] = float(min(np.quantile(quality, 1 - ILL_HEARTS_PASSED) for quality in ill))
    chosen = tuple(replace(head, threshold=thresholds.get(name)) for name, head in heads.items())
    return Model(replace(model.config, heads=chosen, gate="quality"), arrays)


if __name__ == "__main__":
    if not (BUILD / "screen/config.json").exists():
        trained().save(BUILD / "screen")
    finished(himae.load(BUILD / "screen")).save(WEIGHTS / "screen")
