"""Features that need no learning: a model that cannot beat these has shown nothing."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort
from himae.signal.beats import beat_features
from himae.training.finetune import READ_AT_ONCE


def beats_of(cohort: Cohort) -> NDArray:
    rows = np.arange(len(cohort.store))
    return np.vstack([beat_features(cohort.store[rows[i : i + READ_AT_ONCE]]) for i in rows[::READ_AT_ONCE]])


def covariates_of(cohort: Cohort, names: Sequence[str]) -> NDArray:
    """Numbers as they are, and text as one indicator for each value."""
    columns = [cohort.rows[name] for name in names]
    frames = [
        c.to_frame() if c.dtype.is_numeric() else c.cast(pl.String).str.to_lowercase().to_dummies()
        for c in columns
    ]
    return np.hstack([frame.cast(pl.Float64).to_numpy() for frame in frames])
