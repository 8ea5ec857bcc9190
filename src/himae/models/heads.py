"""The arithmetic of linear heads: folding a standardisation into them, and turning logits into scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.engine import heads as engine_heads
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
    names = [name for head in heads for name in head.outputs]
    return dict(zip(names, np.ascontiguousarray(engine_heads.activate(heads, outputs).T), strict=True))
