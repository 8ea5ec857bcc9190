"""Training settings: our measured defaults, and the paper's as a preset. Importing this needs no PyTorch."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from himae.errors import UsageError

REGIMES = ("frozen", "fine-tuned", "scratch")
BUDGETS = (256, 512, 1024, 2048)
SPECIFICITY = 0.95  # what a threshold is set for, unless another target is given


@dataclass(frozen=True)
class Settings:
    """What all kinds of training share. Every number must be above 0, except those in `MAY_BE_ZERO`."""

    PAPER: ClassVar[dict[str, Any]] = {}
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ("seed", "weight_decay")

    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(value) not in (int, float):
                continue
            is_allowed = value >= 0 if field.name in self.MAY_BE_ZERO else value > 0
            if not is_allowed:
                raise UsageError(f"`{field.name}=` cannot be {value}.")

    @classmethod
    def preset(cls, name: str = "default", **changes: Any) -> Self:
        """Start from a named set of settings.

        Parameters
        ----------
        name : {"default", "paper"}
            Our measured settings, or those of the HiMAE paper.
        **changes
            Settings to replace. One that is None is left as the preset has it.

        Returns
        -------
        Settings
            Of the class that this is called on.

        Raises
        ------
        UsageError
            If the name is unknown, or a number is out of range.
        """
        if name not in ("default", "paper"):
            raise UsageError(f"The preset is default or paper, not {name!r}.")
        preset = cls(**cls.PAPER) if name == "paper" else cls()
        given = {key: value for key, value in changes.items() if value is not None}
        return replace(preset, **given)


@dataclass(frozen=True)
class Training(Settings):
    """How `train` and `study` learn heads.

    A frozen encoder uses only `seed`, `device`, `stage` and `pooling`.

    Parameters
    ----------
    seed
        Of the split and of training.
    device : {"auto", "cpu", "cuda"}
        Where PyTorch runs.
    batch
        Windows in a step.
    learning_rate, weight_decay
        Of AdamW.
    epochs
        Passes over the training windows.
    windows
        Train on this many windows in all, in place of a number of epochs.
    checks
        How often in a run the validation score is taken; the best weights are kept. None takes it once an
        epoch. A run stops after five checks without improvement.
    decay
        Warm up and then follow a cosine, or else keep the learning rate constant.
    augment
        Alter each training window as another sensor or wrist might have.
    stage, pooling
        The embedding, as in `Model.embed`. None keeps the starting model's.

    Raises
    ------
    UsageError
        If a number is out of range.

    Examples
    --------
    >>> himae.Training.preset("paper", epochs=5).batch
    256
    """

    PAPER: ClassVar = {
        "batch": 256,
        "learning_rate": 1e-4,
        "weight_decay": 1e-4,
        "epochs": 20,
        "checks": None,
        "decay": False,
        "augment": False,
        "stage": 5,
        "pooling": "mean",
    }

    batch: int = 64
    learning_rate: float = 2e-3
    weight_decay: float = 1e-2
    epochs: int = 10
    windows: int | None = None
    checks: int | None = 5
    decay: bool = True
    augment: bool = True
    stage: int | str | None = None
    pooling: str | None = None
