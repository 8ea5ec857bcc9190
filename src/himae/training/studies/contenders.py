"""The models that a study compares, all behind one interface: windows (B, 1, L) to embeddings (B, D)."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from himae.errors import UsageError
from himae.models.model import BASE, Model, load
from himae.nn import PooledEncoder
from himae.nn.comparison import MAE1D, MODELS, load_papagei
from himae.training.settings import REGIMES, Training

Given = Model | nn.Module | str | PathLike[str]
Models = Sequence[str] | Mapping[str, Given]
BASELINES = ("random-encoder", "beat-features", "covariates")


@dataclass(frozen=True)
class Contender:
    name: str
    build: Callable[[], nn.Module]
    """A new copy, with the pretrained weights if there are any."""
    regimes: tuple[str, ...] = REGIMES
    identity: str = ""
    """Changes when the weights do, so that kept runs are never those of another model."""
    himae: Model | None = None
    masked: bool = False
    """Has no weights yet, and gets them from its own masked pretraining."""

    def untrained(self) -> nn.Module:
        module = self.build()
        for layer in module.modules():
            for reset in ("reset_parameters", "_reset_parameters"):
                getattr(layer, reset, lambda: None)()
        return module


def contenders(models: Models, settings: Training) -> list[Contender]:
    """From names, model folders and `NAME=PATH`; or from a mapping, which may hold modules too."""
    named = models.items() if isinstance(models, Mapping) else map(_name_and_source, models)
    found = [_contender(name, given, settings) for name, given in named]
    names = [contender.name for contender in found] + list(BASELINES)
    if not found or len(set(names)) < len(names):
        raise UsageError("A study needs at least one model, each with a name of its own: use NAME=PATH.")
    return found


def _name_and_source(text: str) -> tuple[str, str]:
    name, equals, path = text.partition("=")
    return (name, path) if equals and not Path(text).exists() else (Path(text).stem or text, text)


def _contender(name: str, given: Given, settings: Training) -> Contender:
    if isinstance(given, str) and given in MODELS:
        with torch.device("meta"):
            masked = isinstance(MODELS[given](), MAE1D)
        return Contender(name, MODELS[given], REGIMES if masked else ("scratch",), given, masked=masked)
    if name == "papagei" and isinstance(given, str | PathLike):
        given = load_papagei(Path(given))
    if isinstance(module := given, nn.Module):
        return Contender(name, lambda: deepcopy(module), identity=_digest(module))
    model = load(BASE if given == "himae" else given)  # type: ignore[arg-type]
    pooling = model.config.pooling.override(settings.stage, settings.pooling)

    def build() -> PooledEncoder:
        return PooledEncoder(model.new_encoder(), pooling)

    return Contender(name, build, identity=_digest(build()) + repr(pooling), himae=model)


def _digest(module: nn.Module) -> str:
    digest = hashlib.sha256(repr(module).encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().float().numpy().tobytes())
    return digest.hexdigest()
