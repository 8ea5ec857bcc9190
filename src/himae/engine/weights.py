"""Packing a model folder's tensors into the flat array that `himae.engine.layout` describes."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from himae.engine import cosines, layout
from himae.engine.layout import FEATURES, HEAD_FIELDS, OUTPUTS, Layer
from himae.engine.targets import ARM64, Kernel, Precision
from himae.models.config import Config

NORM_EPSILON = 1e-5
LARGEST_WEIGHT = 127  # not 128, so that the sum of two products of bytes fits 16 bits

Arrays = Mapping[str, NDArray]


def pack(arrays: Arrays, config: Config, kernel: Kernel) -> NDArray[np.float32]:
    """Return a kernel's weights. Heads with more outputs than it holds are left out."""
    network = layout.network(kernel.arithmetic, kernel.tiles)
    outputs = len(config.outputs) if len(config.outputs) <= OUTPUTS else 0
    packed = layout.aligned(network.linear + outputs * FEATURES)
    packed[layout.OUTPUT_COUNT] = outputs
    packed[layout.HAS_PULSE] = config.pulse is not None
    packed[layout.SYNTHESIS : layout.FIRST_LAYER] = cosines.synthesis_table()
    for layer in network.encoder_layers:
        _pack_layer(packed, layer, arrays)
    if config.pulse:
        for layer in network.pulse_layers:
            _pack_layer(packed, layer, arrays)
    if outputs:
        _pack_head_fields(packed, config, arrays["linear.bias"])
        linear = packed[network.linear :].reshape(outputs, FEATURES)
        np.add.at(linear.T, layout.feature_columns(config), arrays["linear.weight"].T)
    return packed


def pack_for_watch(arrays: Arrays, config: Config, precision: Precision) -> NDArray[np.float32]:
    """Return the weights that every watch library of this precision takes, whatever its processor."""
    kernel = next(kernel for kernel in ARM64 if kernel.arithmetic.precision == precision)
    return pack(arrays, config, kernel)


def folded(layer: Layer, arrays: Arrays) -> tuple[NDArray, NDArray]:
    """Return a layer's weights (tap, input, output) and its bias, with its batch norm folded in."""
    stored = arrays[f"{layer.name}.weight"].reshape(layer.outputs, layer.inputs, layer.kernel)
    weight = np.ascontiguousarray(stored.T)
    if layer.norm is None:
        return weight, arrays[f"{layer.name}.bias"]
    scale = arrays[f"{layer.norm}.weight"] / np.sqrt(arrays[f"{layer.norm}.running_var"] + NORM_EPSILON)
    return weight * scale, arrays[f"{layer.norm}.bias"] - scale * arrays[f"{layer.norm}.running_mean"]


def _pack_layer(packed: NDArray[np.float32], layer: Layer, arrays: Arrays) -> None:
    weight, bias = folded(layer, arrays)
    vectors = [bias]
    if layer.is_quantised:
        weight, scales = _quantise(weight)
        vectors += [scales, weight.sum(axis=(0, 1))]
    packed[layer.offset : layer.matrix(0)] = np.concatenate(vectors)
    for index, matrix in enumerate(_matrices(layer, weight)):
        place = packed[layer.matrix(index) : layer.matrix(index + 1)].view(layer.arithmetic.weights)
        place[:] = layout.panels(matrix, layer.arithmetic.group)


def _quantise(weight: NDArray) -> tuple[NDArray, NDArray]:
    """Return whole numbers, and the scale of each output channel that turns them back into the weights.

    Each tap passes its rounding error on to the next. Neighbouring steps of a feature map are alike, so the
    errors mostly cancel.
    """
    scales = np.maximum(np.abs(weight).max(axis=(0, 1)), 1e-30) / LARGEST_WEIGHT
    levels = np.empty_like(weight)
    error = np.zeros_like(weight[0])
    for tap in range(len(weight)):
        wanted = weight[tap] / scales + error
        levels[tap] = np.round(wanted).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        error = wanted - levels[tap]
    return levels, scales


def _matrices(layer: Layer, weight: NDArray) -> list[NDArray]:
    if layer.tile == 1:
        return [weight.reshape(-1, layer.outputs)]
    taps = np.zeros((layer.taps * layer.stride, layer.inputs, layer.outputs))
    taps[: layer.kernel] = weight
    taps = taps.reshape(layer.taps, -1, layer.outputs)
    return [
        np.einsum("t,t...", factors, taps[:, :rows])
        for factors, rows in zip(layer.transforms.filter, layer.rows, strict=True)
    ]


def _pack_head_fields(packed: NDArray[np.float32], config: Config, bias: NDArray) -> None:
    owners = [head for head in config.heads for _ in head.outputs]
    fields = {
        "bias": list(bias),
        "head": [0 if head.kind == "regression" else 1 + config.heads.index(head) for head in owners],
        "binary": [head.kind == "binary" for head in owners],
        "threshold": [np.inf if head.threshold is None else head.threshold for head in owners],
        "gate": [head.name == config.gate and head.threshold is not None for head in owners],
    }
    for name, start in HEAD_FIELDS.items():
        packed[start : start + len(owners)] = fields[name]
