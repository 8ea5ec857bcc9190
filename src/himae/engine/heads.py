"""From the linear layer's outputs to scores, in NumPy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from himae.models.config import Head


def activate(heads: Sequence[Head], logits: NDArray) -> NDArray[np.float32]:
    """Turn a linear layer's (N, outputs) into scores: a classifying head's logits become probabilities."""
    scores = logits.astype(np.float64)
    ends = np.cumsum([len(head.outputs) for head in heads])
    for head, values in zip(heads, np.split(scores, ends[:-1], axis=1), strict=True):
        if head.kind == "binary":
            values[:] = 0.5 + 0.5 * np.tanh(values / 2)
        elif head.kind == "multiclass":
            odds = np.exp(values - values.max(axis=1, keepdims=True))
            values[:] = odds / odds.sum(axis=1, keepdims=True)
    return scores.astype(np.float32)
