"""Refit the PVC and AF outputs of a fine-tuned network on its frozen features.

Fine-tuning alters every window at random and is too short to settle a layer of 1,616 inputs. This fit
converges, on the patients' windows as they were recorded.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import base
import numpy as np
import sources
from common import Log
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from himae import Model
from himae.cohorts.splits import pretraining_split
from himae.models.heads import fold_standardisation
from himae.training.pretraining.objectives import drawn, spread_over
from himae.training.synthetic.mixture import SHARES

WEIGHTS = {  # of each source in each output's loss
    "pvc": {"patients": 1.0, "annotated": 0.2, "synthetic": 0.1, "slow": 1.2, "wrists": 0.1},
    "af": {"patients": 1.0, "annotated": 0.5, "synthetic": 0.3, "slow": 0.2, "wrists": 0.5},
}
PENALTY = 0.02  # on the change that the fit makes to an output
DRAWN = {
    "annotated": {"annotated": 6000},
    "synthetic": {"modelled": 2000, "deconvolved": 2000, "spliced": 2000, "bigeminy": 200},
    "slow": {"resting": 5000},
}
WRISTS, WRISTS_KEPT = 8000, 0.3  # healthy windows, of which the cleanest count as sinus rhythm
UNPENALISED = 10.0  # the scale at which the present output enters the fit


class Labelled(NamedTuple):
    """Windows or their features, each output's truth (NaN where unknown), and the weight of each window."""

    inputs: np.ndarray
    truth: dict[str, np.ndarray]
    weights: np.ndarray


def refitted(model: Model, patients: Labelled) -> Model:
    """Return the model with new PVC and AF outputs."""
    examples = {"patients": patients, **_drawn_examples()}
    examples = {source: own._replace(inputs=model.features(own.inputs)) for source, own in examples.items()}
    examples["wrists"] = _clean_wrists(model)
    weight, bias = model.arrays["linear.weight"].copy(), model.arrays["linear.bias"].copy()
    for name in WEIGHTS:
        row = model.config.outputs.index(name)
        weight[row], bias[row] = _corrected(weight[row], *_weighted(examples, name))
    return Model(model.config, model.arrays | {"linear.weight": weight, "linear.bias": bias})


def _corrected(
    weight: np.ndarray, features: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit the present output's scale and bias freely, and a penalised correction to its weights."""
    present = features @ weight
    centre = present.mean()
    scaler = StandardScaler().fit(features)
    inputs = np.column_stack([scaler.transform(features), UNPENALISED * (present - centre) / present.std()])
    fit = LogisticRegression(C=1 / (PENALTY * weights.sum()), max_iter=300).fit(inputs, truth, weights)
    scale = UNPENALISED * fit.coef_[0, -1] / present.std()
    correction, bias = fold_standardisation(fit.coef_[:, :-1], fit.intercept_, scaler.mean_, scaler.scale_)
    return scale * weight + correction[0], bias[0] - scale * centre


def _weighted(examples: dict[str, Labelled], name: str) -> tuple[np.ndarray, ...]:
    """Join the sources' features, truth and weights, where this output's truth is known."""
    parts = []
    for source, own in examples.items():
        known = np.isfinite(own.truth[name])
        weights = WEIGHTS[name][source] * own.weights[known] / own.weights[known].sum()
        parts.append((own.inputs[known], own.truth[name][known], weights))
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


@cache
def _drawn_examples() -> dict[str, Labelled]:
    """Draw intensive-care and synthetic windows. A spoilt one weighs as much as its chance of a score."""
    corpus = sources.corpus()
    split = {"train": pretraining_split(corpus, 0, Log())["train"]}
    tasks = replace(base.tasks(SHARES), corpus_windows=12_000)
    mixture = tasks.mixtures(corpus, split, base.SETTINGS)["train"]
    examples = {}
    for source, counts in DRAWN.items():
        windows, targets = drawn(mixture, counts, seed=0)
        truth = {name: targets[name][:, 0].numpy() for name in WEIGHTS}
        # The cohort gives each window one rhythm, so a PVC within AF is no PVC there. We take no side.
        truth["pvc"] = np.where((truth["pvc"] == 1) & (truth["af"] != 0), np.nan, truth["pvc"])
        examples[source] = Labelled(windows.numpy(), truth, targets["quality"][:, 0].nan_to_num().numpy())
    return examples


def _clean_wrists(model: Model) -> Labelled:
    rows = sources.held_out("train").filter(site="wrist")
    features = model.features(sources.corpus()[spread_over(rows["index"].to_numpy(), WRISTS)])
    quality = features @ model.arrays["linear.weight"][model.config.outputs.index("quality")]
    features = features[quality > np.quantile(quality, 1 - WRISTS_KEPT)]
    return Labelled(features, dict.fromkeys(WEIGHTS, np.zeros(len(features))), np.ones(len(features)))
