"""The models that a study compares, all behind one interface: windows (B, 1, L) to embeddings (B, D)."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from himae.errors import UsageError
from himae.evaluation.performance import COVARIATES
from himae.models.config import Config
from himae.models.folder import BASE
from himae.models.model import Model, load
from himae.nn import Encoder, PooledEncoder
from himae.nn.comparison import MAE1D, MODELS, load_papagei
from himae.training.settings import REGIMES, Training

Given = Model | nn.Module | str | PathLike[str]
Models = Sequence[str] | Mapping[str, Given]

RANDOM_ENCODER = "random-encoder"
BEAT_FEATURES = "beat-features"


@dataclass(frozen=True)
class Contender:
    """One encoder in a study."""

    name: str
    build: Callable[[], nn.Module]
    """Makes a new copy, with the pretrained weights if there are any."""
    regimes: tuple[str, ...] = REGIMES
    identity: str = ""
    """Changes when the weights do, so that kept runs are never those of another model."""
    himae: Model | None = None
    masked: bool = False
    """Has no weights yet, and gets them from its own masked pretraining."""

    def untrained(self) -> nn.Module:
        """Make a copy with random weights."""
        module = self.build()
        for layer in module.modules():
            for name in ("reset_parameters", "_reset_parameters"):  # attention layers use the second
                if reset := getattr(layer, name, None):
                    reset()
        return module


def contenders(models: Models, settings: Training) -> list[Contender]:
    """Make contenders from names, model folders and `NAME=PATH`, or from a mapping of names to models."""
    if isinstance(models, Mapping):
        found = [_contender(name, given, settings) for name, given in models.items()]
    else:
        found = [
            _from_text(str(text), settings) for text in ([models] if isinstance(models, str) else models)
        ]
    names = [contender.name for contender in found] + [RANDOM_ENCODER, BEAT_FEATURES, COVARIATES]
    if not found or len(set(names)) < len(names):
        raise UsageError("A study needs at least one model, each with a name of its own: use NAME=PATH.")
    return found


def random_encoder(config: Config, settings: Training) -> Contender:
    """Make the baseline that has a model's shape and has learnt nothing."""
    shape = config.architecture
    pooling = config.pooling.override(settings.stage, settings.pooling)
    identity = repr((shape, pooling))
    return Contender(RANDOM_ENCODER, lambda: PooledEncoder(Encoder(shape), pooling), identity=identity)


def _from_text(text: str, settings: Training) -> Contender:
    name, equals, path = text.partition("=")
    if equals and not Path(text).exists():
        return _contender(name, path, settings)
    contender = _contender(Path(text).stem or text, text, settings)
    if contender.himae and contender.himae.config.heads:  # a study fits new heads, and never runs those
        return replace(contender, name=f"{contender.name}-encoder")
    return contender


def _contender(name: str, given: Given, settings: Training) -> Contender:
    if isinstance(given, str) and given in MODELS:
        with torch.device("meta"):
            masked = isinstance(MODELS[given](), MAE1D)
        regimes = REGIMES if masked else ("scratch",)
        return Contender(name, MODELS[given], regimes, identity=given, masked=masked)
    if name == "papagei" and isinstance(given, str | PathLike):
        given = load_papagei(Path(given))
    if isinstance(given, nn.Module):
        module = given
        return Contender(name, lambda: deepcopy(module), identity=_digest(module))

    model = load(BASE if given == "himae" else given)
    pooling = model.config.pooling.override(settings.stage, settings.pooling)

    def build() -> PooledEncoder:
        return PooledEncoder(model.new_encoder(), pooling)

    return Contender(name, build, identity=_digest(build()) + repr(pooling), himae=model)


def _digest(module: nn.Module) -> str:
    digest = hashlib.sha256(repr(module).encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().float().numpy().tobytes())
    return digest.hexdigest()
