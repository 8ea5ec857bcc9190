"""Running a function or a model over a store's windows, a block at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from himae.cohorts.store import Store
from himae.models.gate import Gate
from himae.models.model import Model
from himae.observer import QUIET, Observer

BLOCK = 2048


def map_windows(
    function: Callable[[NDArray[np.float32]], NDArray],
    store: Store,
    indices: NDArray,
    observer: Observer = QUIET,
) -> NDArray:
    """Return the function's rows for the conditioned windows at `indices`."""
    results = []
    for start in range(0, len(indices), BLOCK):
        block = indices[start : start + BLOCK]
        results.append(function(store[block]))
        observer.progress("Windows", start + len(block), len(indices))
    return np.concatenate(results)


def score_windows(
    model: Model, store: Store, indices: NDArray, observer: Observer = QUIET
) -> dict[str, NDArray]:
    """Return each of a model's outputs for the windows at `indices`, whether or not they pass its gate."""

    def score(windows: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.column_stack(list(model.score_conditioned(windows).values()))

    return model.named(map_windows(score, store, indices, observer))


def gated_scores(
    model: Model, store: Store, indices: NDArray, observer: Observer = QUIET
) -> dict[str, NDArray]:
    """Do as `score_windows`, with NaN for the windows that the model's gate rejects."""
    scores = score_windows(model, store, indices, observer)
    if model.config.gate:
        passing = model.passes_gate(scores)
    else:
        passing = map_windows(Gate(model).passes_conditioned, store, indices, observer)
    return {name: np.where(passing, values, np.nan) for name, values in scores.items()}
