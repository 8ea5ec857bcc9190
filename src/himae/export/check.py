"""What an export is tried on, and how close it must come."""

import numpy as np
from numpy.typing import NDArray

from himae.errors import HimaeError
from himae.simulation import RHYTHMS, simulate

TOLERANCE = 1e-3  # of a value, or of 1 for smaller ones


def sample_counts(seconds: float, rate: float) -> NDArray[np.int32]:
    """Simulate windows as a watch's sensor gives them: each rhythm, then motion; systole down."""
    cases = [*((rhythm, 0) for rhythm in RHYTHMS), ("sinus", 1)]
    waves = [
        simulate(seconds, rhythm, rate=rate, motion=motion, seed=i).recording.samples
        for i, (rhythm, motion) in enumerate(cases)
    ]
    return np.rint(2e6 - 1000 * np.array(waves)).astype(np.int32)


def difference(exported: NDArray, source: NDArray, tolerance: float = TOLERANCE) -> float:
    """Return the largest difference, relative for values above 1, or raise if it passes the tolerance."""
    source = source.astype(np.float64)
    largest = float(np.max(np.abs(exported - source) / np.maximum(np.abs(source), 1), initial=0))
    if not largest <= tolerance:
        raise HimaeError(f"The export differs from its source by {largest:.2g}, so it was not written.")
    return largest
