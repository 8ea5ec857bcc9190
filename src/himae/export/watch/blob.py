"""himae.bin: all that the watch library needs to know of a model, as 32-bit words.

A model is the kernel's weights, the conditioning tables for each rate, and a trailer. One that borrows its
gate is followed by the model that lends it.
"""

from dataclasses import replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from himae.engine import cosines, layout, native
from himae.engine.layout import LENGTH, OUTPUTS, PANEL
from himae.engine.targets import SHORT
from himae.errors import UsageError
from himae.models.config import Config
from himae.models.model import Model

MAGIC = 0x48694D02  # HiM, and the layout's version
SECONDS, RATES = 10, (25, 50, 100)

*_TABLES, TRAILER = accumulate((cosines.size(SECONDS * rate) for rate in RATES), initial=layout.size(SHORT))
WORDS = TRAILER + PANEL
MACROS = {
    "MAGIC": MAGIC,
    "WORDS": WORDS,
    "TRAILER": TRAILER,
    **{f"TABLES_{rate}": start for rate, start in zip(RATES, _TABLES, strict=True)},
    **{f"RESULT_{name}": getattr(layout, name) for name in ("STATUS", "SCORES", "FLAGS", "EMBEDDING")},
}
"""What himae.c is compiled with."""


def make_blob(model: Model, judge: Model | None) -> NDArray[np.float32]:
    """`judge` is the model whose quality head is the gate, if any is wanted."""
    models = [model] if judge is None or judge is model else [model, judge]
    blob = layout.aligned(WORDS * len(models))
    for i, (one, words) in enumerate(zip(models, blob.reshape(-1, WORDS), strict=True)):
        config = one.config if judge else replace(one.config, gate=None)
        _require_fit(config)
        tables = [cosines.tables(config.conditioning, SECONDS * rate) for rate in RATES]
        words[:TRAILER] = np.concatenate([layout.pack(one.arrays, SHORT, config), *tables])
        words.view(np.uint32)[TRAILER : TRAILER + 2] = MAGIC, len(models) - i
    return blob


def _require_fit(config: Config) -> None:
    conditioning = config.conditioning
    if not (
        native.fits(config.architecture, conditioning.length)
        and conditioning.seconds == SECONDS
        and cosines.covers(conditioning, LENGTH)
        and len(config.outputs) <= OUTPUTS
    ):
        raise UsageError(
            f"The watch library takes the card's architecture on filtered 10 s windows, with up to {OUTPUTS} "
            "outputs. Use --format onnx for this model."
        )
