"""Pretraining settings. Importing this needs no PyTorch."""

from dataclasses import dataclass
from typing import ClassVar

from himae.training.settings import Settings


@dataclass(frozen=True)
class Pretraining(Settings):
    PAPER: ClassVar = {
        "batch": 1024,
        "learning_rate": 1e-3,
        "epochs": 300,
        "patience": 3,
        "round_windows": None,
    }

    batch: int | None = None
    """Windows in a step, over all processes together. None is 64, or up to 1,024 a GPU in a long run."""
    learning_rate: float = 2e-3
    weight_decay: float = 1e-3
    epochs: int = 10
    windows: int | None = None
    """Train on this many windows in all, in place of a number of epochs."""
    round_windows: int | None = 25_000
    """Validate and save a checkpoint after this many windows, and at least once an epoch. A batch that is
    chosen for a GPU lengthens the round in proportion."""
    patience: int | None = None
    """Stop after this many rounds with no better validation loss. None sees the schedule through."""
    held_out_windows: int = 2048
    devices: int = 1
    nodes: int = 1
