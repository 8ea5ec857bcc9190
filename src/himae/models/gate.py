"""The quality gate. Every model has one: its own quality head, or else that of `screen`."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from himae.engine.targets import Precision
from himae.models.folder import SCREEN
from himae.models.model import Model, load


def quality_model_for(model: Model) -> Model:
    """Give the model whose quality head gates this one: itself if it has such a head, else `screen`."""
    return model if model.config.gate else _screen(model.device, model.asked_precision)


class Gate:
    """Judges a model's windows, whatever their duration and conditioning, from their own samples alone.

    A window that is longer than the quality model's is as good as the worst of the parts that cover it.
    A shorter one is judged whole, since the network takes any length.
    """

    def __init__(self, model: Model) -> None:
        self.quality_model = quality_model_for(model)
        config = self.quality_model.config
        assert config.gate is not None
        self.head = config.head(config.gate)
        self.conditioning = model.config.conditioning
        self.seconds = self.conditioning.seconds
        self.part = config.conditioning.with_duration(min(self.seconds, config.conditioning.seconds))
        """The conditioning of each part that the quality model sees."""

    def parts(self, samples: int) -> tuple[NDArray[np.intp], int]:
        """Give the first sample of each part of a window, and the length of a part."""
        length = round(samples * self.part.seconds / self.seconds)
        count = math.ceil(self.seconds / self.part.seconds)
        return np.linspace(0, samples - length, count).round().astype(np.intp), length

    def quality(self, raw: NDArray) -> NDArray[np.float32]:
        """Score the quality of (N, n) raw windows of the gated model's duration, at any rate, systole up."""
        starts, length = self.parts(raw.shape[1])
        parts = sliding_window_view(raw, length, axis=1)[:, starts].reshape(-1, length)
        model = self.quality_model
        if self.part == model.config.conditioning:
            scores = model.named(model.score_raw(parts))
        else:
            scores = model.score_conditioned(self.part.apply(parts))
        return scores[self.head.name].reshape(len(raw), len(starts)).min(axis=1)

    def passes(self, raw: NDArray) -> NDArray[np.bool_]:
        """Say which of the windows that `quality` takes are good enough to be scored."""
        return self.quality_model.passes_gate({self.head.name: self.quality(raw)})

    def passes_conditioned(self, windows: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Do as `passes` for windows that have the gated model's conditioning, as those of a store do."""
        if self.conditioning != self.part:
            return self.passes(windows)
        return self.quality_model.passes_gate(self.quality_model.score_conditioned(windows))


@lru_cache(maxsize=4)
def _screen(device: str, precision: Precision | None) -> Model:
    return load(SCREEN, device, precision)
