"""Which way systole points, for a recording that does not say."""

import numpy as np
from numpy.typing import NDArray

from himae.signal.recording import Polarity
from himae.signal.shape import moment, periodicity

SPIKY_SKEW = 0.9


def decide_polarity(windows: NDArray[np.float32]) -> Polarity:
    """A vote among conditioned windows: a pulse rises fast and falls slowly, so its slope is skewed upward.

    A hard high-pass filter leaves spikes that are already slopes; then the wave's own skew decides.
    Motion skews the slope either way, so a window's vote grows with how well it repeats from beat to beat.
    """
    if not len(windows):
        return "up"
    slope, skew = np.diff(windows, axis=1), moment(windows, 3)
    evidence = moment(slope, 3) + 1.5 * (skew - np.clip(skew, -SPIKY_SKEW, SPIKY_SKEW))
    return "up" if np.tanh(2 * evidence) @ periodicity(slope) ** 4 >= 0 else "down"
