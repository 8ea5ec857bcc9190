"""Features that need no learning: a model that cannot beat these has shown nothing."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort
from himae.cohorts.targets import plain_words, without_sentinels
from himae.evaluation.blocks import map_windows
from himae.signal.beats import beat_features


def beats_of(cohort: Cohort) -> NDArray:
    """Return the hand-made beat features of every window."""
    return map_windows(beat_features, cohort.store, np.arange(len(cohort.store)))


def covariates_of(cohort: Cohort, names: Sequence[str]) -> NDArray:
    """Return every window's covariates: numbers as they are, and text as one indicator for each value."""
    features = []
    for column in cohort.rows.select(names):
        if column.dtype.is_numeric():
            frame = without_sentinels(column).to_frame()
        else:
            frame = plain_words(column).to_dummies()
        features.append(frame.cast(pl.Float64).to_numpy())
    return np.hstack(features)
