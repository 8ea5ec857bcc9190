"""How good a head's outputs are: the loss that trains it and the figure that reports it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional as F

from himae.models.config import Head
from himae.models.model import activate


def by_head(heads: Sequence[Head], outputs: Any, targets: Any) -> Iterator[tuple[Head, Any, Any]]:
    """Each head with its own outputs and targets, on the rows where its label is known."""
    end = 0
    for i, head in enumerate(heads):
        start, end = end, end + len(head.outputs)
        known = targets[:, i] == targets[:, i]
        yield head, outputs[known, start:end], targets[known, i]


def summed_loss(head: Head, outputs: Tensor, targets: Tensor) -> Tensor:
    match head.kind:
        case "binary":
            return F.binary_cross_entropy_with_logits(outputs[:, 0], targets, reduction="sum")
        case "multiclass":
            return F.cross_entropy(outputs, targets.long(), reduction="sum")
    return F.l1_loss(outputs[:, 0], targets, reduction="sum")


def head_loss(head: Head, outputs: NDArray, targets: NDArray) -> float:
    return summed_loss(head, torch.tensor(outputs).double(), torch.tensor(targets).double()).item()


def figures(heads: Sequence[Head], outputs: NDArray, targets: NDArray) -> dict[str, dict[str, float]]:
    """`auroc` (the mean over classes) or `mae`, for each head that these rows can judge."""
    result = {}
    for head, own, truth in by_head(heads, outputs, targets):
        scores = list(activate((head,), own).values())
        if head.kind == "regression" and len(truth):
            result[head.name] = {"mae": float(np.abs(scores[0] - truth).mean())}
        elif head.kind != "regression" and len(present := np.unique(truth).astype(int)) > 1:
            pairs = (
                [(truth, scores[0])] if head.kind == "binary" else [(truth == i, scores[i]) for i in present]
            )
            result[head.name] = {"auroc": float(np.mean([roc_auc_score(*pair) for pair in pairs]))}
    return result


def selection_score(heads: Sequence[Head], outputs: NDArray, targets: NDArray) -> float:
    """One number to choose by: the mean over heads of the share of the way from chance to perfect."""
    spreads = {
        head.name: np.abs(y - np.median(y)).mean()
        for head, _, y in by_head(heads, outputs, targets)
        if len(y)
    }
    return float(
        np.mean(
            [
                2 * figure["auroc"] - 1 if "auroc" in figure else 1 - figure["mae"] / (spreads[name] or 1)
                for name, figure in figures(heads, outputs, targets).items()
            ]
        )
    )
