"""The arithmetic of linear heads: folding a standardisation into them, and turning logits into scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.models.config import Head


def fold_standardisation(
    weight: Any, bias: Any, mean: Any, spread: Any, output_mean: Any = 0.0, output_spread: Any = 1.0
) -> tuple[Any, Any]:
    """Turn a linear layer that was fitted to standardised values into one for the values as they are.

    The new layer computes `((x - mean) / spread @ weight.T + bias) * output_spread + output_mean`.
    The arguments are all NumPy arrays or all PyTorch tensors.

    Parameters
    ----------
    weight, bias
        The fitted layer, (outputs, D) and (outputs,).
    mean, spread
        Of the features, (D,).
    output_mean, output_spread
        Of the targets, (outputs,), if they were standardised too.

    Returns
    -------
    weight, bias
    """
    weight = weight / spread
    bias = bias - weight @ mean
    return (weight.T * output_spread).T, bias * output_spread + output_mean


def activate(heads: Sequence[Head], outputs: NDArray) -> dict[str, NDArray[np.float32]]:
    """Turn a linear layer's (N, outputs) into named scores: logits become probabilities."""
    scores: dict[str, NDArray[np.float32]] = {}
    ends = np.cumsum([len(head.outputs) for head in heads])
    for head, values in zip(heads, np.split(outputs.T.astype(np.float64), ends[:-1]), strict=True):
        if head.kind == "binary":
            values = 0.5 + 0.5 * np.tanh(values / 2)
        elif head.kind == "multiclass":
            values = np.exp(values - values.max(axis=0))
            values /= values.sum(axis=0)
        scores.update(zip(head.outputs, values.astype(np.float32, order="C"), strict=True))
    return scores


def score_matrix(heads: Sequence[Head], outputs: NDArray) -> NDArray[np.float32]:
    """Give the scores of `activate` as one array, (N, outputs)."""
    return np.stack(list(activate(heads, outputs).values()), axis=1)
