"""The one choice between the native engine and PyTorch.

The engine runs the card's encoder on 1,000-sample windows on a CPU. PyTorch runs everything else, and is
imported only then. Windows are `raw` ones at any rate, or conditioned already.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from himae.engine import layout, native
from himae.models.config import Architecture, Config, Pooling
from himae.models.heads import score_matrix
from himae.models.outputs import WindowOutputs

if TYPE_CHECKING:
    from torch import nn

Arrays = Mapping[str, NDArray]


def engine_runs(architecture: Architecture, length: int, device: str) -> bool:
    """Say whether the engine runs this encoder on windows of this many conditioned samples."""
    return device == "cpu" and native.fits(architecture, length)


def choose_backend(config: Config, arrays: Arrays, device: str, length: int) -> "Engine | PyTorch":
    """Prepare a model for windows that have `length` samples once they are conditioned."""
    if engine_runs(config.architecture, length, device):
        return Engine(config, arrays)
    return PyTorch(config, arrays, device)


def run_module(module: "nn.Module", windows: NDArray[np.float32], device: str = "cpu") -> NDArray[np.float32]:
    """Run any module on conditioned (N, L) windows, with its encoder on the engine if that is HiMAE's.

    It puts the module on `device`, in evaluation mode.
    """
    from himae.nn import PooledEncoder, Predictor
    from himae.nn.devices import pick_device
    from himae.nn.inference import run_in_batches
    from himae.nn.weights import to_arrays

    device = pick_device(device)
    module.to(device).eval()
    embedder = module.embedder if type(module) is Predictor else module
    is_himae = type(embedder) is PooledEncoder
    if not is_himae or not engine_runs(embedder.encoder.architecture, windows.shape[1], device):
        return run_in_batches(module, windows, device)[0]
    arrays = to_arrays(module)
    embeddings = native.NativeEncoder(arrays).embed(windows, embedder.pooling)
    return embeddings if embedder is module else _linear(arrays, embeddings)


class Engine:
    """A model on the native kernel."""

    name = "native"

    def __init__(self, config: Config, arrays: Arrays) -> None:
        self.config = config
        self.arrays = arrays

    def embed(self, windows: NDArray, pooling: Pooling, raw: bool) -> NDArray[np.float32]:
        """Give (N, D) embeddings."""
        return self._kernel.embed(windows, pooling, raw)

    def score(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        """Give (N, outputs) scores."""
        if self.config.pulse:
            return self._pytorch.score(windows, raw)
        if len(self.config.outputs) <= layout.OUTPUTS:
            return self._kernel.score(windows, raw)
        embeddings = self.embed(windows, self.config.pooling, raw)
        return score_matrix(self.config.heads, _linear(self.arrays, embeddings))

    def outputs(self, windows: NDArray, raw: bool) -> WindowOutputs:
        """Give all the outputs of a model with a pulse head."""
        return self._pytorch.outputs(windows, raw)

    def features(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        """Give what the linear heads of a model with a pulse head read."""
        return self._pytorch.features(windows, raw)

    @cached_property
    def _kernel(self) -> native.NativeEncoder:
        config = Config(conditioning=self.config.conditioning) if self.config.pulse else self.config
        return native.NativeEncoder(self.arrays, config)

    @cached_property
    def _pytorch(self) -> "PyTorch":
        return PyTorch(self.config, self.arrays, "cpu")


class PyTorch:
    """A model on PyTorch."""

    name = "pytorch"

    def __init__(self, config: Config, arrays: Arrays, device: str) -> None:
        from himae.nn.devices import pick_device
        from himae.nn.weights import build

        self.config = config
        self.device = pick_device(device)
        self.module: Any = build(config, arrays).to(self.device)

    def embed(self, windows: NDArray, pooling: Pooling, raw: bool) -> NDArray[np.float32]:
        """Give (N, D) embeddings."""
        from himae.nn import PooledEncoder
        from himae.nn.weights import encoder_of

        (embeddings,) = self._run(PooledEncoder(encoder_of(self.module), pooling), self._wave(windows, raw))
        return embeddings

    def score(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        """Give (N, outputs) scores."""
        (logits,) = self._run(self.module, self._wave(windows, raw))
        return score_matrix(self.config.heads, logits)

    def outputs(self, windows: NDArray, raw: bool) -> WindowOutputs:
        """Give all the outputs of a model with a pulse head."""

        def forward(batch: Any) -> tuple[Any, ...]:
            logits, pulse = self.module.with_pulse(batch)
            return logits, pulse.heart_rate_logits, pulse.frames[:, : self.config.frames]

        wave = self._wave(windows, raw)
        logits, heart_rate_logits, frames = self._run(forward, wave)
        return WindowOutputs(score_matrix(self.config.heads, logits), heart_rate_logits, frames, wave)

    def features(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        """Give what the linear heads of a model with a pulse head read."""
        (features,) = self._run(lambda batch: self.module.features(batch)[0], self._wave(windows, raw))
        return features

    def _wave(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        return self.config.conditioning.apply(windows) if raw else windows

    def _run(self, forward: Any, wave: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        from himae.nn.inference import run_in_batches

        results = run_in_batches(forward, wave, self.device)
        missing = np.isnan(wave).any(axis=1)
        for result in results:
            result[missing] = np.nan
        return results


def _linear(arrays: Arrays, embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    return embeddings @ arrays["linear.weight"].T + arrays["linear.bias"]
