"""The check against fp32 that a model must pass before it runs in int8 by default."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from scipy.stats import mannwhitneyu

from himae.engine import native
from himae.engine.inference import Engine
from himae.engine.weights import Arrays
from himae.models.config import HEART_RATE_BINS, HEART_RATE_RANGE, Config, Head

MOST_AUROC_CHANGE = 0.002
LEAST_SHARE_SAME = 0.995
MOST_HEART_RATE_CHANGE = 0.3  # bpm
MOST_VALUE_CHANGE = 0.015  # in standard deviations; for heart rate in a cohort, about 0.3 bpm
FEWEST_WINDOWS = 200  # fewer cannot show that 99.5% agree


@dataclass(frozen=True)
class Agreement:
    """How far int8 is from fp32. Each figure is that of the worst head.

    All but `statuses_same` are taken over the windows that pass the gate in fp32.
    """

    passed: bool
    windows: int
    auroc_change: float = 0.0
    flags_same: float = 1.0
    statuses_same: float = 1.0
    heart_rate_change: float = 0.0
    """Mean absolute change in bpm, of a head named heart_rate or of the pulse head's mean."""
    value_change: float = 0.0
    """Mean absolute change of any other regression head, in standard deviations of its values."""


def check_int8(
    arrays: Arrays,
    config: Config,
    windows: NDArray,
    raw: bool = True,
    labels: Mapping[str, ArrayLike] | None = None,
) -> Agreement:
    """Run a model that fits the engine in both precisions, and compare what a user would see.

    `labels` gives 0, 1 or NaN for each window, by the name of a score column. A column without labels is held
    to fp32's own flags. Too few windows fail the check, and so does a machine with no int8 kernel.
    """
    if not native.has_int8():
        return Agreement(passed=False, windows=0)
    exact, rounded = (
        Engine(arrays, config, precision).outputs(windows, raw) for precision in ("fp32", "int8")
    )
    whole = ~np.isnan(exact.scores).any(axis=1)
    accepted = whole & _passes_gate(config, exact.scores)
    if not accepted.any():
        return Agreement(passed=False, windows=int(whole.sum()))
    same_status = accepted == _passes_gate(config, rounded.scores)

    auroc_changes, flags_same, heart_rate_changes, value_changes = [0.0], [1.0], [0.0], [0.0]
    for head in config.heads:
        before, after = (_of_head(config, head, outputs.scores[accepted]) for outputs in (exact, rounded))
        if head.kind != "regression":
            flags = _flags(head, before)
            flags_same.append(np.mean((flags == _flags(head, after)).all(axis=1)))
            for i, name in enumerate(head.outputs):
                truth = (
                    np.asarray(labels[name], float)[accepted] if labels and name in labels else flags[:, i]
                )
                auroc_changes.append(abs(_auroc(truth, before[:, i]) - _auroc(truth, after[:, i])))
        elif head.name == "heart_rate":
            heart_rate_changes.append(np.abs(after - before).mean())
        else:
            value_changes.append(np.abs(after - before).mean() / max(before.std(), 1e-30))
    if exact.heart_rate_logits is not None and rounded.heart_rate_logits is not None:
        change = _mean_rate(rounded.heart_rate_logits[accepted]) - _mean_rate(
            exact.heart_rate_logits[accepted]
        )
        heart_rate_changes.append(np.abs(change).mean())

    figures = {
        "auroc_change": float(max(auroc_changes)),
        "flags_same": float(min(flags_same)),
        "statuses_same": float(same_status[whole].mean()),
        "heart_rate_change": float(max(heart_rate_changes)),
        "value_change": float(max(value_changes)),
    }
    passed = (
        accepted.sum() >= FEWEST_WINDOWS
        and figures["auroc_change"] <= MOST_AUROC_CHANGE
        and min(figures["flags_same"], figures["statuses_same"]) >= LEAST_SHARE_SAME
        and figures["heart_rate_change"] <= MOST_HEART_RATE_CHANGE
        and figures["value_change"] <= MOST_VALUE_CHANGE
    )
    return Agreement(bool(passed), int(whole.sum()), **figures)


def _of_head(config: Config, head: Head, scores: NDArray) -> NDArray:
    return scores[:, [config.outputs.index(name) for name in head.outputs]]


def _passes_gate(config: Config, scores: NDArray) -> NDArray[np.bool_]:
    for head in config.heads:
        if head.name == config.gate and head.threshold is not None:
            return _of_head(config, head, scores)[:, 0] >= head.threshold
    return np.ones(len(scores), bool)


def _flags(head: Head, scores: NDArray) -> NDArray[np.bool_]:
    """Return which of a head's outputs it chooses in each window."""
    if head.kind == "multiclass":
        return scores == scores.max(axis=1, keepdims=True)
    return scores >= (0.5 if head.threshold is None else head.threshold)


def _auroc(truth: NDArray, scores: NDArray) -> float:
    """Return the AUROC, or a half where one class is absent."""
    positives, negatives = scores[truth == 1].astype(float), scores[truth == 0].astype(float)
    if not len(positives) or not len(negatives):
        return 0.5
    wins = mannwhitneyu(positives, negatives, method="asymptotic").statistic
    return wins / (len(positives) * len(negatives))


def _mean_rate(logits: NDArray) -> NDArray:
    return softmax(logits, axis=1) @ np.geomspace(*HEART_RATE_RANGE, HEART_RATE_BINS)
