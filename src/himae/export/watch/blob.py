"""himae.bin: all that the watch library needs to know of a model, as float32 fields end to end."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.engine import native
from himae.engine.layout import WIDTH, aligned, columns, pack, stages
from himae.errors import UsageError
from himae.model import Model

MAGIC = 0x48694D01  # the last four bytes: HiM, and the layout's version
OUTPUTS = 16
ORDERS = 240
TURN = 4000  # steps of the cosine table in a full turn: every phase at 25, 50 and 100 Hz falls on one

SIZES = {
    "encoder": list(stages())[-1][-1].end,
    "linear": WIDTH * OUTPUTS,
    **dict.fromkeys(("bias", "head", "binary", "threshold", "gate"), OUTPUTS),
    "gain": ORDERS,
    "cosine": TURN,
    "magic": 1,
}
*_STARTS, SIZE = accumulate(SIZES.values(), initial=0)
AT = dict(zip(SIZES, _STARTS, strict=True))


def make_blob(model: Model) -> NDArray[np.float32]:
    config = model.config
    model.require_heads()
    heads = [(number, head) for number, head in enumerate(config.heads, 1) for _ in head.outputs]
    gain = config.conditioning.gain(ORDERS + 1)
    if not native.fits(config.architecture, config.conditioning.length) or gain[-1] or len(heads) > OUTPUTS:
        raise UsageError(
            f"The watch library takes the card's architecture on filtered 10 s windows, with up to {OUTPUTS} "
            "outputs. Use --format onnx for this model."
        )
    linear = np.zeros((WIDTH, OUTPUTS))
    np.add.at(linear[:, : len(heads)], columns(config.pooling), model.arrays["linear.weight"].T)
    fields: dict[str, Any] = {
        "encoder": pack(model.arrays),
        "linear": linear.ravel(),
        "bias": model.arrays["linear.bias"],
        "head": [0 if head.kind == "regression" else number for number, head in heads],
        "binary": [head.kind == "binary" for _, head in heads],
        "threshold": [np.inf if head.threshold is None else head.threshold for _, head in heads]
        + [np.inf] * (OUTPUTS - len(heads)),
        "gate": [head.name == config.gate for _, head in heads],
        "gain": gain[:ORDERS],
        "cosine": np.cos(2 * np.pi * np.arange(TURN) / TURN),
        "magic": np.array([MAGIC], np.uint32).view(np.float32),
    }
    blob = aligned(SIZE)
    for name, values in fields.items():
        blob[AT[name] : AT[name] + len(values)] = values
    return blob
