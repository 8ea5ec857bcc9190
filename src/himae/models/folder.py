"""A model on disk: a folder with `config.json`, `model.safetensors` and a model card."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from himae.errors import InputError
from himae.models import card, hub
from himae.models.config import Config
from himae.output import FolderKind, Kind, atomic, beside, claim, json_with, text_with, write_text

BUNDLED = Path(__file__).parent / "weights"
BASE, SCREEN = BUNDLED / "base", BUNDLED / "screen"
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
CHECKPOINT_SUFFIXES = (".ckpt", ".pt", ".pth")

_MODEL = Kind("a trained model", json_with("format_version", "architecture"), precious=True)
_CARD = Kind("a model card", text_with(card.MARKER))
MODEL_FOLDER: FolderKind = {
    CONFIG: _MODEL,
    WEIGHTS: Kind("a trained model's weights", beside(CONFIG, _MODEL), precious=True),
}
"""What `himae.output.claim` is given before any work that ends in a model."""


def read_model(source: str | PathLike[str]) -> tuple[Config, dict[str, NDArray]]:
    """Read a model folder, else a bundled model, one on the Hub, or a checkpoint of the paper's authors."""
    path = Path(source)
    if isinstance(source, str) and source.startswith(hub.PREFIX):
        path = hub.download(source, (CONFIG, WEIGHTS))
    elif source in ("base", "screen") and not (path / CONFIG).exists():
        path = BUNDLED / source
    if path.is_file() and path.suffix in CHECKPOINT_SUFFIXES:
        from himae.nn.checkpoint import read_checkpoint

        return read_checkpoint(path)
    try:
        config, weights = (path / CONFIG).read_bytes(), (path / WEIGHTS).read_bytes()
    except OSError as error:
        raise InputError(
            f"it is neither a bundled model (base, screen) nor a model folder, with {CONFIG} and {WEIGHTS}."
        ) from error
    return Config.from_json(config), decode_weights(weights)


def decode_weights(weights: bytes) -> dict[str, NDArray]:
    """Read the bytes of `model.safetensors`."""
    try:
        return safetensors.numpy.load(weights)
    except (
        safetensors.SafetensorError,
        KeyError,
        TypeError,
    ) as error:  # the last two: types that NumPy lacks
        raise InputError(f"{WEIGHTS} is damaged, or does not hold float32 tensors ({error}).") from error


def checked_tensors(config: Config, arrays: Mapping[str, NDArray]) -> dict[str, NDArray[np.float32]]:
    """Return the tensors as float32, if they are exactly those that `config` describes."""
    shapes = config.tensor_shapes()
    for name in sorted({*shapes, *arrays}):
        if name not in arrays:
            raise InputError(f"the tensor {name} is missing.")
        if name not in shapes:
            raise InputError(f"the tensor {name} is surplus.")
        if arrays[name].shape != shapes[name]:
            raise InputError(f"the tensor {name} has the shape {arrays[name].shape}, not {shapes[name]}.")
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"the tensor {name} is not finite.")
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def write_model(config: Config, arrays: dict[str, NDArray], folder: Path, overwrite: bool) -> None:
    """Write a model folder, with a card unless the user has a README.md of their own there."""
    claim(folder, MODEL_FOLDER, overwrite)
    with atomic(folder / CONFIG) as config_file, atomic(folder / WEIGHTS) as weights_file:
        config_file.write_text(config.to_json(), encoding="utf-8")
        weights_file.write_bytes(safetensors.numpy.save(arrays))
    if not (folder / CARD).exists() or _CARD.matches(folder / CARD):
        write_text(card.model_card(config), folder / CARD)
