"""Running a model on the engine."""

import warnings
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from himae.engine import layout, native
from himae.engine.fallback import NumpyNetwork
from himae.engine.heads import activate
from himae.engine.layout import FRAMES, OUTPUTS, RESULTS
from himae.engine.targets import Precision
from himae.engine.weights import Arrays
from himae.models.config import BEAT_OUTPUTS, Architecture, Config, Pooling
from himae.models.outputs import WindowOutputs

NO_KERNEL = (
    "himae was installed without its native kernel, so it runs on NumPy: in fp32, and over ten times slower. "
    "Building the kernel needs Halide, which has no package for this Python or processor. "
    "For full speed, build a wheel where it has one, and install that here: see docs/engine.md."
)


def fits(config: Config, length: int | None = None) -> bool:
    """Return whether the engine runs a model, on its own windows or on ones of this conditioned length."""
    shape = config.architecture
    is_card_encoder = shape == Architecture(patch=shape.patch, mask_ratio=shape.mask_ratio)
    is_card_length = (length or config.conditioning.length) == layout.LENGTH
    return is_card_encoder and is_card_length and config.pulse in (None, layout.PULSE)


class Engine:
    """A model that `fits`. Windows are (N, n): `raw` ones at any rate, or conditioned ones.

    `precision` is that of `score` and `outputs`; embeddings and features are always computed in fp32.
    A window with a missing sample gives NaN.
    """

    def __init__(self, arrays: Arrays, config: Config, precision: Precision = "fp32") -> None:
        self.arrays = arrays
        self.config = config
        self.precision = precision
        self._score_words = slice(0, len(config.outputs))

    def score(self, windows: NDArray, raw: bool = False) -> NDArray[np.float32]:
        """Return (N, outputs) probabilities, or values in the label's unit."""
        if self._score_words.stop <= OUTPUTS:
            return self._scorer.run(windows, raw, self._score_words)
        features = self._scorer.run(windows, raw, RESULTS["features"], layout.feature_columns(self.config))
        return activate(
            self.config.heads, features @ self.arrays["linear.weight"].T + self.arrays["linear.bias"]
        )

    def outputs(self, windows: NDArray, raw: bool = False) -> WindowOutputs:
        """Return the scores, with the pulse head's outputs if the model has one."""
        if not self.config.pulse:
            return WindowOutputs(self.score(windows, raw))
        results = self._scorer.run(windows, raw, slice(0, RESULTS["wave"].stop))
        has_scores = self._score_words.stop <= OUTPUTS
        frames = results[:, RESULTS["frames"]][:, : FRAMES * len(BEAT_OUTPUTS)]
        return WindowOutputs(
            results[:, self._score_words].copy() if has_scores else self.score(windows, raw),
            results[:, RESULTS["heart_rate_logits"]].copy(),  # copies, so that keeping these frees the rest
            frames.reshape(len(results), FRAMES, len(BEAT_OUTPUTS)),
            results[:, RESULTS["wave"]],
        )

    def embed(self, windows: NDArray, pooling: Pooling, raw: bool = False) -> NDArray[np.float32]:
        """Return (N, D) embeddings."""
        return self._in_fp32.run(windows, raw, RESULTS["features"], layout.embedding_columns(pooling))

    def features(self, windows: NDArray, raw: bool = False) -> NDArray[np.float32]:
        """Return what the linear heads read: the embedding, then any pulse head's context."""
        return self._in_fp32.run(windows, raw, RESULTS["features"], layout.feature_columns(self.config))

    @cached_property
    def _scorer(self) -> native.NativeNetwork | NumpyNetwork:
        if self.precision == "fp32" or not native.is_built():
            return self._in_fp32
        return native.NativeNetwork(self.arrays, self.config, native.choose_kernel(self.precision))

    @cached_property
    def _in_fp32(self) -> native.NativeNetwork | NumpyNetwork:
        if native.is_built():
            return native.NativeNetwork(self.arrays, self.config, native.choose_kernel("fp32"))
        warnings.warn(NO_KERNEL, RuntimeWarning, stacklevel=1)
        return NumpyNetwork(self.arrays, self.config)
