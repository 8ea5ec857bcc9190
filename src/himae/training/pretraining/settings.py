"""Pretraining settings. Importing this needs no PyTorch."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from himae.errors import UsageError
from himae.training.settings import Settings


@dataclass(frozen=True)
class Pretraining(Settings):
    """Settings of `pretrain` and `sweep`. `Pretraining.preset("paper")` gives the model card's.

    Parameters
    ----------
    seed : int
        Of the split, the first weights and every batch.
    device : {"auto", "cpu", "cuda"}
    batch : int, optional
        Windows in a step, over all processes together. By default 64, or up to 1,024 a GPU in a long run.
    learning_rate : float, optional
        The highest. By default 2e-3, or 1e-4 when carrying on from a model that knows the synthetic tasks.
    weight_decay : float, optional
        By default 0.05 for the synthetic tasks, and 1e-3 for masking alone.
    epochs : int
        Train on this many times the number of training windows.
    windows : int, optional
        Train on this many windows in all, in place of a number of epochs.
    round_windows : int, optional
        Validate and save a checkpoint after this many windows, and at least once an epoch. A batch that is
        chosen for a GPU lengthens the round in proportion.
    patience : int, optional
        Stop after this many rounds with no better validation loss. By default the schedule is seen through.
    held_out_windows : int
        How many windows the validation and test losses rest on.
    devices, nodes : int
        GPUs or CPU processes on each machine, and machines.
    objective : {"synthetic", "masked"}
        The synthetic tasks beside masked reconstruction, or masked reconstruction alone.
    filtered : bool
        Whether windows that are cut for this run are detrended and band-limited.
    block_probability : float
        The share of masks that hide whole blocks, and not scattered patches.
    blocks : int
        How many blocks such a mask hides.

    Raises
    ------
    UsageError
        If a value cannot work.
    """

    PAPER: ClassVar = {
        "objective": "masked",
        "filtered": False,
        "batch": 1024,
        "learning_rate": 1e-3,
        "weight_decay": 1e-3,
        "epochs": 300,
        "patience": 3,
        "round_windows": None,
    }
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = (*Settings.MAY_BE_ZERO, "block_probability")

    batch: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    epochs: int = 10
    windows: int | None = None
    round_windows: int | None = 25_000
    patience: int | None = None
    held_out_windows: int = 2048
    devices: int = 1
    nodes: int = 1
    objective: Literal["synthetic", "masked"] = "synthetic"
    filtered: bool = True
    block_probability: float = 0.5
    blocks: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objective not in ("synthetic", "masked"):
            raise UsageError(f"`objective=` is synthetic or masked, not {self.objective!r}.")
        if self.block_probability > 1:
            raise UsageError(f"`block_probability=` lies between 0 and 1, not {self.block_probability:g}.")
