"""Episodes of atrial fibrillation (AF), from the scores of consecutive windows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from himae.models.config import Config
from himae.monitor import native

AF = "af"


def af_threshold(config: Config) -> float | None:
    """Return the score from which a window speaks for AF, or None for a model that does not score AF."""
    for head in config.heads:
        if head.name == AF and head.kind == "binary":
            return 0.5 if head.threshold is None else head.threshold
    return None


def find_episodes(
    start_s: ArrayLike, scores: ArrayLike, threshold: float, seconds: float
) -> NDArray[np.void]:
    """Return `start_s`, `end_s` and `scored_s` of each episode.

    The windows are in order and last `seconds` each. One that was not scored is left out, or has NaN.
    """
    starts = np.ascontiguousarray(start_s, np.float64)
    af = np.ascontiguousarray(scores, np.float32).reshape(starts.shape)
    found = np.empty(len(starts), native.EPISODE)
    count = native.library().himae_find_episodes(
        len(starts), starts.ctypes.data, af.ctypes.data, seconds, threshold, found.ctypes.data
    )
    return found[:count].copy()


def in_episodes(times_s: ArrayLike, episodes: NDArray[np.void]) -> NDArray[np.bool_]:
    """Return which of these moments lie in an episode. For a window, ask about its middle."""
    times = np.asarray(times_s, np.float64)
    begun = np.searchsorted(episodes["start_s"], times, side="right")
    ended = np.searchsorted(episodes["end_s"], times, side="right")
    return begun > ended
