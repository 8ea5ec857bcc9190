"""Reading a Lightning checkpoint of the paper's authors. Only tensors and plain values are read from it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from himae.errors import InputError
from himae.models.config import Architecture, Config
from himae.signal.conditioning import Conditioning

TENSOR_NAMES = {
    r"^model\.": "",
    r"^encoder_layers\.": "encoder.stages.",
    r"^decoder_layers\.": "decoder.",
    r"^final_deconv\.(0\.)?": "output.",
    r"\.(main_path|conv_block)\.": ".main.",
    r"\.upconv\.": ".up.",
}
SETTING_NAMES = {
    "rate": ("f_s", "fs", "sampling_freq", "sampling_rate", "sample_rate", "rate"),
    "seconds": ("T", "seg_len"),
    "stride": ("stride",),
    "patch": ("patch", "patch_len", "patch_size"),
    "mask_ratio": ("mask_ratio",),
}
"""Our fields, and what a checkpoint's `hyper_parameters` may call them. No tensor's shape shows these."""


def read_checkpoint(path: Path) -> tuple[Config, dict[str, NDArray]]:
    """Read the autoencoder, with the rate, window and stride that it was trained on, and no filtering."""
    arrays, hyper_parameters = _contents(path)
    first_layers = [
        value for name, value in arrays.items() if re.fullmatch(r"encoder.stages.\d+.main.0.weight", name)
    ]
    if not first_layers or first_layers[0].ndim != 3:
        raise InputError("it is not a HiMAE checkpoint: it has no encoder layers.")
    _, in_channels, kernel = first_layers[0].shape
    if in_channels != 1 or _stated(hyper_parameters, ("source",)) not in (None, "ppg", "PPG"):
        raise InputError("it was trained on a signal other than one channel of PPG.")

    stated = {field: _stated(hyper_parameters, names) for field, names in SETTING_NAMES.items()}
    settings = {field: value for field, value in stated.items() if value is not None}
    window = {field: settings.pop(field) for field in ("rate", "seconds") if field in settings}
    try:
        conditioning = Conditioning(**{field: float(value) for field, value in window.items()}, band=None)
        architecture = Architecture(tuple(len(layer) for layer in first_layers), kernel, **settings)
    except (TypeError, ValueError) as error:
        raise InputError(f"its hyper_parameters cannot be used ({error})") from error
    if not 10 <= conditioning.rate <= 1000:
        raise InputError(f"its hyper_parameters state {conditioning.rate:g} Hz; a model takes 10 to 1,000.")
    return Config(architecture, conditioning, provenance={"checkpoint": path.name}), arrays


def _contents(path: Path) -> tuple[dict[str, NDArray], object]:
    """Read the tensors, under our names, and the `hyper_parameters`."""
    try:
        checkpoint: Any = torch.load(path, map_location="cpu", weights_only=True)
        tensors = checkpoint.get("state_dict", checkpoint)
        arrays = {_our_name(name): value.float().numpy() for name, value in tensors.items()}
    except Exception as error:  # torch.load fails in many ways on a file that is not a checkpoint
        raise InputError("it is not a HiMAE checkpoint that holds only tensors and plain values.") from error
    arrays = {name: value for name, value in arrays.items() if not name.endswith("num_batches_tracked")}
    parts = ("hyper_parameters", "datamodule_hyper_parameters")
    return arrays, {part: checkpoint.get(part) for part in parts}


def _our_name(name: str) -> str:
    for pattern, ours in TENSOR_NAMES.items():
        name = re.sub(pattern, ours, name)
    return name


def _stated(settings: object, names: tuple[str, ...]) -> Any:
    """Find the value that any of `names` has, at any depth of nested mappings; None if there is none."""
    if not isinstance(settings, Mapping):
        return None
    found = [value if name in names else _stated(value, names) for name, value in settings.items()]
    values = [value for value in found if value is not None]
    if any(value != values[0] for value in values):
        raise InputError(f"its hyper_parameters give more than one value of {names[0]}: {values}.")
    return values[0] if values else None
