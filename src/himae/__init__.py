"""HiMAE: an open masked autoencoder for wrist PPG. A research tool, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from himae.errors import HimaeError, InputError, UsageError, naming_extras
from himae.observer import Observer

if TYPE_CHECKING:
    from himae.evaluation import evaluate
    from himae.io.formats import read
    from himae.io.prepare import prepare
    from himae.model import Model, load
    from himae.screening import embed, screen
    from himae.signal.recording import Recording
    from himae.signal.simulator import simulate
    from himae.stream import Stream
    from himae.training.pretrain import pretrain
    from himae.training.settings import Pretraining, Training
    from himae.training.studies.study import study
    from himae.training.studies.sweep import sweep
    from himae.training.train import train

__version__ = "0.2.0"

# Each name is imported on first use, so that nobody waits for PyTorch or Lightning without need.
_HOMES = {
    "evaluation": ("evaluate",),
    "io.formats": ("read",),
    "io.prepare": ("prepare",),
    "model": ("Model", "load"),
    "screening": ("embed", "screen"),
    "signal.recording": ("Recording",),
    "signal.simulator": ("simulate",),
    "stream": ("Stream",),
    "training.pretrain": ("pretrain",),
    "training.settings": ("Pretraining", "Training"),
    "training.studies.study": ("study",),
    "training.studies.sweep": ("sweep",),
    "training.train": ("train",),
}
__all__ = [
    "HimaeError", "InputError", "Model", "Observer", "Pretraining", "Recording", "Stream", "Training",
    "UsageError", "embed", "evaluate", "load", "prepare", "pretrain", "read", "screen", "simulate", "study",
    "sweep", "train",
]  # fmt: skip


@naming_extras()
def __getattr__(name: str) -> Any:
    if name in ("nn", "sklearn"):
        return import_module(f"himae.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"himae.{home}"), name)
    raise AttributeError(f"module 'himae' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
