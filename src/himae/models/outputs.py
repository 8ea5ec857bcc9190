"""What the network gives for each window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class WindowOutputs:
    """A model's outputs for N windows. Index it like an array to keep some of them.

    Attributes
    ----------
    scores : ndarray of shape (N, outputs)
        Probabilities, or values in the label's unit, in the order of `Config.outputs`.
    heart_rate_logits : ndarray of shape (N, 64) or None
        Over rates from 25 to 240 bpm, evenly spaced in log rate. Like the two below, it needs a pulse head.
    frames : ndarray of shape (N, 250, 4) or None
        The logits of `beat`, `pvc`, `pac` and `clean`, 25 times a second.
    wave : ndarray of shape (N, 1000) or None
        The conditioned windows.
    """

    scores: NDArray[np.float32]
    heart_rate_logits: NDArray[np.float32] | None = None
    frames: NDArray[np.float32] | None = None
    wave: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: slice | NDArray) -> "WindowOutputs":
        return WindowOutputs(**{name: array[rows] for name, array in self._arrays().items()})

    @classmethod
    def concatenate(cls, parts: Sequence["WindowOutputs"]) -> "WindowOutputs":
        """Join one model's outputs for several batches, of which there must be at least one."""
        names = parts[0]._arrays()
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def _arrays(self) -> dict[str, NDArray[np.float32]]:
        return {name: array for name, array in vars(self).items() if array is not None}
