"""Training settings: our measured defaults, and the paper's as a preset. Importing this needs no PyTorch."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from himae.errors import UsageError

REGIMES = ("frozen", "fine-tuned", "scratch")
BUDGETS = (256, 512, 1024, 2048)


@dataclass(frozen=True)
class Settings:
    PAPER: ClassVar[dict[str, Any]] = {}
    MAY_BE_ZERO: ClassVar = ("seed", "weight_decay")

    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if type(value) in (int, float) and not (value > 0 or (value == 0 and name in self.MAY_BE_ZERO)):
                raise UsageError(f"{name.replace('_', ' ').capitalize()} cannot be {value}.")

    @classmethod
    def preset(cls, name: str = "default", **changes: Any) -> Self:
        """The preset `default` or `paper`, with every change that is not None."""
        if name not in ("default", "paper"):
            raise UsageError(f"The preset is default or paper, not {name!r}.")
        chosen = cls(**cls.PAPER) if name == "paper" else cls()
        return replace(chosen, **{key: value for key, value in changes.items() if value is not None})


@dataclass(frozen=True)
class Training(Settings):
    """For heads. A frozen probe uses only the pooling and the specificity."""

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
    """Train on this many windows in all, in place of a number of epochs."""
    checks: int | None = 5
    """How often in a run the validation score is taken; None is once an epoch. The best weights are kept."""
    patience: int = 5
    decay: bool = True
    """Warm-up and cosine decay, or a constant learning rate."""
    augment: bool = True
    stage: int | str | None = None
    pooling: str | None = None
    """With `stage`, as in `Model.embed`; None keeps the starting model's."""
    specificity: float = 0.95
    """A binary head's threshold reaches at least this on the validation participants."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.specificity < 1:
            raise UsageError(f"Specificity is a share below 1, such as 0.95, not {self.specificity:g}.")
