"""himae.bin: all that the watch library needs to know of a model, as 32-bit words.

A header (`model_header` in files/model.h) says where the rest lies: the kernel's weights and a conditioning
table for each rate, then the same for a borrowed gate.
"""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from himae.engine import cosines, layout
from himae.engine.weights import pack_for_watch
from himae.errors import UsageError
from himae.models.backends import engine_runs
from himae.models.config import Config
from himae.models.gate import quality_model_for
from himae.models.model import Model
from himae.monitor.episodes import AF, af_threshold
from himae.signal.conditioning import Conditioning

SIGNATURE = b"MiH"
MAGIC = {"fp32": b"\x03" + SIGNATURE, "int8": b"\x04" + SIGNATURE}  # the layout's version comes first
SECONDS = 10
RATES = (25, 50, 100)
LINE = 16  # words; each part begins on a cache line
HEADER = struct.Struct("<4s2I4I4I3if")


def make_blob(model: Model, gate: bool) -> NDArray[np.float32]:
    """Pack a model in its own precision. With `gate`, one that has no quality head borrows one."""
    config = model.config
    _require_fit(config)
    parts = _Parts()
    own = parts.add_network(model)
    borrows = gate and not config.gate
    borrowed = parts.add_network(quality_model_for(model)) if borrows else [0] * len(own)
    body = np.concatenate(parts.arrays)
    threshold = af_threshold(config)

    blob = layout.aligned(LINE + len(body))
    blob[LINE:] = body
    fingerprint = zlib.crc32(body.tobytes(), gate)
    af = (-1, np.nan) if threshold is None else (config.outputs.index(AF), threshold)
    fields = (len(blob), fingerprint, *own, *borrowed, gate, bool(config.pulse), *af)
    HEADER.pack_into(blob.data, 0, MAGIC[model.precision], *fields)
    return blob


class _Parts:
    """What follows the header. Networks with the same conditioning share its tables."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[np.float32]] = []
        self.tables: dict[Conditioning, list[int]] = {}

    def add_network(self, model: Model) -> list[int]:
        """Return where its weights begin, then its tables for each rate."""
        conditioning = model.config.conditioning
        if conditioning not in self.tables:
            tables = [cosines.tables(conditioning, SECONDS * rate) for rate in RATES]
            self.tables[conditioning] = [self._add(table) for table in tables]
        weights = self._add(pack_for_watch(model.arrays, model.config, model.precision))
        return [weights, *self.tables[conditioning]]

    def _add(self, array: NDArray[np.float32]) -> int:
        start = LINE + sum(len(earlier) for earlier in self.arrays)
        self.arrays.append(np.pad(array, (0, -len(array) % LINE)))
        return start


def _require_fit(config: Config) -> None:
    conditioning = config.conditioning
    has_card_windows = conditioning.seconds == SECONDS and cosines.covers(conditioning, layout.LENGTH)
    if not (has_card_windows and engine_runs(config, "cpu") and len(config.outputs) <= layout.OUTPUTS):
        raise UsageError(
            "The watch library takes the card's architecture on filtered 10 s windows, with up to "
            f'{layout.OUTPUTS} outputs. Use `format="onnx"` for this model.'
        )
