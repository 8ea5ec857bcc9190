"""Rebuild the bundled `screen` from `base` and the arrhythmia cohort.

The cohort is small, so the recipe is cross-validated by patient, and then run once more on everyone. The
out-of-fold scores give the calibration, the thresholds and the model card's figures.
"""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import polars as pl
from common import BEATS, BUILD, WEIGHTS, arrhythmia, corpus
from lessons.mixture import HEADS, QUALITY, RATE, Mixture, Shares
from lessons.replay import BeatBank
from lessons.spoil import pulseless
from lessons.wrists import Wrists, read_wrists
from sklearn.linear_model import LogisticRegression, Ridge

import himae
from himae import Model, Training
from himae.nn import PooledEncoder
from himae.nn.inference import run
from himae.nn.weights import to_arrays
from himae.observer import QUIET
from himae.parallel import parallel_map
from himae.stats.thresholds import threshold_at_specificity
from himae.training.cohort import Cohort
from himae.training.finetune import fit
from himae.training.splits import k_folds

FOLDS = 5
SETTINGS = Training(windows=25_000, learning_rate=1.5e-3, checks=1)  # longer runs learn the patients by heart
TUNING = Shares(runners=2, replayed=7, wrists=5, clinic=42, spoilt=0.1, breathing=2, ringing=4)
PROBING = Shares(runners=5, replayed=17, wrists=17, clinic=12, spoilt=0.25, breathing=4, ringing=7)
MIXTURE_WEIGHT = 0.25  # of a made-up or healthy window beside a patient's, for the PVC and AF heads
# Among the cohort's other windows, most of which hold another arrhythmia. At 0.95, AF would flag nearly 2% of
# the validation participants' healthy wrists.
SPECIFICITY = {"pvc": 0.95, "af": 0.97}
ILL_HEARTS_PASSED = 0.985


def trained(wrists: Wrists, held_out: np.ndarray) -> Model:
    """A short fine-tuning, and then each head fitted anew to the frozen result."""
    base, store, bank = himae.load(WEIGHTS / "base"), arrhythmia(), BeatBank(BEATS, "train")
    rows = np.setdiff1d(np.arange(len(store)), held_out)
    x, rhythms = store[rows], store.rows()["rhythm"].to_numpy()[rows]
    tuning, probing = (
        Mixture(wrists, bank, shares, (x, rhythms), seed) for seed, shares in enumerate((TUNING, PROBING))
    )
    embedder = PooledEncoder(base.new_encoder(), base.config.pooling)
    steps = SETTINGS.windows // 64
    embedder = fit(
        embedder, HEADS, tuning.sample(20)[1], tuning.batches(), steps, lambda _: 0, SETTINGS, QUIET
    ).embedder

    mixed, y = probing.sample(280)
    empty = np.array([pulseless(probing.rng) for _ in range(1500)])
    real, mixed, empty = (run(embedder, windows) for windows in (x, mixed, empty))
    centre, spread = mixed.mean(axis=0), mixed.std(axis=0) + 1e-4

    def head(model, *parts: tuple[np.ndarray, np.ndarray, float]) -> tuple[np.ndarray, float]:
        """From parts of features, targets and a weight."""
        features, targets = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
        weights = np.concatenate([np.full(len(part[1]), part[2]) for part in parts])
        known = np.isfinite(targets)
        model.fit((features[known] - centre) / spread, targets[known], weights[known])
        weight = model.coef_.ravel() / spread
        return weight, np.ravel(model.intercept_)[0] - weight @ centre

    usable = y[:, QUALITY] != 0
    heads = [
        head(
            LogisticRegression(C=2e-3, max_iter=300),
            (real, rhythms == name, 1),
            (mixed[usable], y[usable, i], MIXTURE_WEIGHT),
        )
        for i, name in enumerate(("pvc", "af"))
    ]
    heads.append(head(Ridge(100), (mixed[usable], y[usable, RATE], 1)))
    heads.append(
        head(
            LogisticRegression(C=1e-2, max_iter=300),
            (mixed, y[:, QUALITY], 1),
            (empty, np.zeros(len(empty)), 2),
        )
    )
    weight, bias = (np.array(part, np.float32) for part in zip(*heads, strict=True))
    provenance = {
        "recipe": "recipes/screen.py",
        "started_from": base.config.provenance,
        "settings": asdict(SETTINGS),
    }
    config = replace(base.config, heads=HEADS[:-1], gate="quality", provenance=provenance)
    return Model(config, to_arrays(embedder) | {"linear.weight": weight, "linear.bias": bias})


def out_of_fold(models: list[Model], folds: list[np.ndarray]) -> pl.DataFrame:
    store, parts = arrhythmia(), []
    for fold, (model, rows) in enumerate(zip(models, folds, strict=True)):
        x = store[rows]
        at_25_hz = model.score_conditioned(model.config.conditioning.apply(x[:, ::4]))
        scores = {f"{name}_score": values for name, values in model.score_conditioned(x).items()}
        parts.append(
            store.rows()[rows].with_columns(
                fold=fold, **scores, **{f"{name}_25": at_25_hz[name] for name in ("pvc", "af")}
            )
        )
    return pl.concat(parts)


def finished(model: Model, table: pl.DataFrame) -> tuple[Model, pl.DataFrame]:
    """The model and its out-of-fold scores, both calibrated; and the model with its thresholds."""
    weight, bias, thresholds = model.arrays["linear.weight"].copy(), model.arrays["linear.bias"].copy(), {}
    for i, name in enumerate(("pvc", "af")):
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
        table.filter(rhythm=name)["quality_score"].quantile(1 - ILL_HEARTS_PASSED) for name in ("pvc", "af")
    )
    heads = tuple(replace(head, threshold=thresholds.get(head.name)) for head in model.config.heads)
    return Model(
        replace(model.config, heads=heads), model.arrays | {"linear.weight": weight, "linear.bias": bias}
    ), table


if __name__ == "__main__":
    folds = [split["test"] for split in k_folds(Cohort.of(arrhythmia(), ["pvc", "af"]), FOLDS, 0)]
    names = [BUILD / f"screen-{fold}" for fold in (*range(FOLDS), "all")]
    if not all((name / "config.json").exists() for name in names):
        jobs = parallel_map(partial(trained, read_wrists(corpus(), "train")), [*folds, np.array([], int)])
        for model, name in zip(jobs, names, strict=True):
            model.save(name)
    *models, everyone = map(himae.load, names)
    model, table = finished(everyone, out_of_fold(models, folds))
    table.write_parquet(BUILD / "screen-out-of-fold.parquet")
    model.save(WEIGHTS / "screen")
