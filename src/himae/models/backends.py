"""The one choice between the native engine and PyTorch.

The engine runs the card's encoder on 1,000-sample windows on a CPU. PyTorch runs everything else, and is
imported only then. Windows are `raw` ones at any rate, or conditioned already.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from himae.engine.heads import activate
from himae.engine.inference import Engine, fits
from himae.engine.targets import Precision
from himae.errors import UsageError
from himae.models.config import Config, Pooling
from himae.models.outputs import WindowOutputs

if TYPE_CHECKING:
    from torch import nn

Arrays = Mapping[str, NDArray]


def resolve_device(name: str) -> str:
    """Return `cpu` or `cuda`. Only `auto` imports PyTorch, to look for a GPU."""
    if name in ("cpu", "cuda"):
        return name
    from himae.nn.devices import pick_device

    return pick_device(name)


def resolve_precision(config: Config, device: str, asked: Precision | None) -> Precision:
    """Return the precision that is asked for, or else int8 if the model passed its check and can use it."""
    if asked not in (None, "int8", "fp32"):
        raise UsageError(f"`precision=` is int8 or fp32, not {asked!r}.")
    on_engine = engine_runs(config, device)
    if asked == "int8" and not on_engine:
        raise UsageError('int8 needs the card\'s encoder, 10 s windows and the CPU. Use `precision="fp32"`.')
    if asked:
        return asked
    return "int8" if on_engine and config.passed_int8_check else "fp32"


def engine_runs(config: Config, device: str, length: int | None = None) -> bool:
    """Say whether the engine runs a model, on its own windows or on ones of this conditioned length."""
    return device == "cpu" and fits(_for_inference(config), length)


def choose_backend(
    config: Config, arrays: Arrays, device: str, precision: Precision, length: int
) -> "Engine | PyTorch":
    """Prepare a model for windows that have `length` samples once they are conditioned."""
    if engine_runs(config, device, length):
        return Engine(arrays, _for_inference(config), precision)
    return PyTorch(arrays, config, device)


def run_module(module: "nn.Module", windows: NDArray[np.float32], device: str = "cpu") -> NDArray[np.float32]:
    """Run any module on conditioned (N, L) windows, in fp32, with its encoder on the engine if that can be.

    It puts the module on `device`, in evaluation mode.
    """
    from himae.nn import PooledEncoder, Predictor
    from himae.nn.devices import pick_device
    from himae.nn.inference import run_in_batches
    from himae.nn.weights import to_arrays

    device = pick_device(device)
    module.to(device).eval()
    embedder = module.embedder if type(module) is Predictor else module
    config = Config(embedder.encoder.architecture) if type(embedder) is PooledEncoder else None
    if config is None or not engine_runs(config, device, windows.shape[1]):
        return run_in_batches(module, windows, device)[0]
    arrays = to_arrays(module)
    embeddings = Engine(arrays, config).embed(windows, cast(PooledEncoder, embedder).pooling)
    if embedder is module:
        return embeddings
    return embeddings @ arrays["linear.weight"].T + arrays["linear.bias"]


class PyTorch:
    """A model on PyTorch, with the methods of `Engine`."""

    def __init__(self, arrays: Arrays, config: Config, device: str) -> None:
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
        return activate(self.config.heads, logits)

    def outputs(self, windows: NDArray, raw: bool) -> WindowOutputs:
        """Give the scores, with the pulse head's outputs if the model has one."""
        if not self.config.pulse:
            return WindowOutputs(self.score(windows, raw))

        def forward(batch: Any) -> tuple[Any, ...]:
            logits, pulse = self.module.with_pulse(batch)
            return logits, pulse.heart_rate_logits, pulse.frames[:, : self.config.frames]

        wave = self._wave(windows, raw)
        logits, heart_rate_logits, frames = self._run(forward, wave)
        return WindowOutputs(activate(self.config.heads, logits), heart_rate_logits, frames, wave)

    def features(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        """Give what the linear heads of a model with a pulse head read."""
        (features,) = self._run(lambda batch: self.module.features(batch)[0], self._wave(windows, raw))
        return features

    def decode(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        """Pass (N, L) windows through an autoencoder."""
        (decoded,) = self._run(self.module, windows)
        return decoded[:, 0]

    def _wave(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        return self.config.conditioning.apply(windows) if raw else windows

    def _run(self, forward: Any, wave: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        from himae.nn.inference import run_in_batches

        results = run_in_batches(forward, wave, self.device)
        missing = np.isnan(wave).any(axis=1)
        for result in results:
            result[missing] = np.nan
        return results


def _for_inference(config: Config) -> Config:
    """Leave out the pulse head of an autoencoder, which only pretraining uses."""
    return config if config.heads else replace(config, pulse=None)
