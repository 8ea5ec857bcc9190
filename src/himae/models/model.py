"""A trained model: a folder with `config.json` and `model.safetensors`."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from himae.engine import layout, native
from himae.errors import InputError, UsageError
from himae.models.config import Config, Head, Pooling
from himae.output import atomic
from himae.signal.conditioning import Conditioning

if TYPE_CHECKING:
    from himae.nn import Encoder, HiMAE, Predictor

BUNDLED = Path(__file__).parent / "weights"
BASE, SCREEN = BUNDLED / "base", BUNDLED / "screen"
CONFIG, WEIGHTS = "config.json", "model.safetensors"
CHECKPOINT_SUFFIXES = (".ckpt", ".pt", ".pth")
UNFILTERED = Conditioning(band=None)


class Model:
    def __init__(self, config: Config, arrays: dict[str, NDArray], device: str = "cpu") -> None:
        found = {name: array.shape for name, array in arrays.items() if np.isfinite(array).all()}
        if wrong := sorted({name for name, _ in config.tensor_shapes().items() ^ found.items()}):
            raise InputError(f"the tensor {wrong[0]} is missing, surplus, not finite or of the wrong shape.")
        self.config, self.arrays, self.device = config, arrays, device

    def embed(
        self, x: ArrayLike, *, stage: int | str | None = None, pooling: str | None = None
    ) -> NDArray[np.float32]:
        """(N, 1000) windows at 100 Hz, systole up, of any offset and scale, to (N, D) embeddings.

        A window with a missing sample gives NaN.
        """
        return self.embed_raw(self._as_windows(x), self.config.pooling.override(stage, pooling))

    def score(self, x: ArrayLike) -> dict[str, NDArray[np.float32]]:
        """Each head's output for windows as `embed` takes them: probabilities, or values in the label's unit.

        No window is rejected here, however noisy; `himae.screen` does that.
        """
        return self.named(self.score_raw(self._as_windows(x)))

    def embed_raw(self, raw: NDArray, pooling: Pooling | None = None) -> NDArray[np.float32]:
        """For (N, n) windows of the model's duration, at any rate."""
        return self._embed(raw, pooling, raw=True)

    def score_raw(self, raw: NDArray) -> NDArray[np.float32]:
        """(N, outputs), for windows as `embed_raw` takes them."""
        return self._score(raw, raw=True)

    def embed_conditioned(
        self, windows: NDArray[np.float32], pooling: Pooling | None = None
    ) -> NDArray[np.float32]:
        return self._embed(windows, pooling, raw=False)

    def score_conditioned(self, windows: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        return self.named(self._score(windows, raw=False))

    def named(self, scores: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        return dict(zip(self.config.outputs, np.ascontiguousarray(scores.T), strict=True))

    def passes_gate(self, scores: dict[str, NDArray[np.float32]]) -> NDArray[np.bool_]:
        """Which windows the quality head accepts: all of them, if there is none."""
        gate = next((head for head in self.config.heads if head.name == self.config.gate), None)
        if gate is None or gate.threshold is None:
            return np.ones(len(next(iter(scores.values()))), bool)
        return scores[gate.name] >= gate.threshold

    def require_heads(self) -> None:
        if not self.config.heads:
            raise UsageError("This model has no heads: use the model `screen`, or add some with himae train.")

    def module(self) -> "HiMAE | Predictor":
        """A new PyTorch module with these weights: the autoencoder, or the encoder with its heads."""
        from himae.nn.weights import build

        return build(self.config, self.arrays)

    def new_encoder(self) -> "Encoder":
        module: Any = self.module()
        return module.embedder.encoder if self.config.heads else module.encoder

    def save(self, folder: str | PathLike[str]) -> None:
        with atomic(Path(folder) / CONFIG) as config, atomic(Path(folder) / WEIGHTS) as weights:
            config.write_text(self.config.to_json(), encoding="utf-8")
            weights.write_bytes(safetensors.numpy.save(self.arrays))

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[object, ...]]:
        """A worker that is sent the same model again keeps the encoder that it has prepared."""
        return _rebuild, (self.config.to_json(), safetensors.numpy.save(self.arrays), self.device)

    def _embed(self, windows: NDArray, pooling: Pooling | None, raw: bool) -> NDArray[np.float32]:
        pooling = pooling or self.config.pooling
        if self._is_native(windows, raw):
            return self._native.embed(windows, pooling, raw)
        from himae.nn.heads import PooledEncoder
        from himae.nn.inference import run

        windows = self.config.conditioning.apply(windows) if raw else windows
        embeddings = run(PooledEncoder(self._encoder, pooling), windows, self.device)
        embeddings[np.isnan(windows[:, 0])] = np.nan
        return embeddings

    def _score(self, windows: NDArray, raw: bool) -> NDArray[np.float32]:
        if 0 < len(self.config.outputs) <= layout.OUTPUTS and self._is_native(windows, raw):
            return self._native.score(windows, raw)
        self.require_heads()
        logits = self._embed(windows, None, raw) @ self.arrays["linear.weight"].T + self.arrays["linear.bias"]
        return np.stack(list(activate(self.config.heads, logits).values()), axis=1)

    def _is_native(self, windows: NDArray, raw: bool) -> bool:
        """PyTorch takes over on a GPU, and for a shape other than the card's."""
        return self.device == "cpu" and self._fits and (raw or windows.shape[1] == layout.LENGTH)

    @cached_property
    def _fits(self) -> bool:
        return native.fits(self.config.architecture, self.config.conditioning.length)

    @cached_property
    def _native(self) -> native.NativeEncoder:
        return native.NativeEncoder(self.arrays, self.config)

    @cached_property
    def _encoder(self) -> "Encoder":
        return self.new_encoder()

    def _as_windows(self, x: Any) -> NDArray:
        conditioning = self.config.conditioning
        if type(x) is np.ndarray and x.dtype.kind == "f" and x.shape[1:] == (conditioning.length,):
            return x
        try:
            raw = np.atleast_2d(x if getattr(x, "dtype", None) == np.float32 else np.asarray(x, np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(f"Windows must be an array of numbers ({error}).") from error
        if raw.shape[1:] not in ((conditioning.length,), (1, conditioning.length)):
            raise InputError(
                f"Expected windows of shape (N, {conditioning.length}) at {conditioning.rate:g} Hz, "
                f"not {raw.shape}. For a recording at any rate, use himae.screen or himae.embed."
            )
        return raw.reshape(len(raw), conditioning.length)


def quality_model_for(model: Model) -> Model | None:
    """The model whose quality head is this one's gate: itself, else `screen` if their windows are alike."""
    judge = model if model.config.gate else load(SCREEN, model.device)
    return judge if judge.config.conditioning == model.config.conditioning else None


def activate(heads: tuple[Head, ...], outputs: NDArray) -> dict[str, NDArray[np.float32]]:
    """A linear layer's (N, outputs) as named scores: logits become probabilities."""
    scores: dict[str, NDArray[np.float32]] = {}
    rows = outputs.T.astype(np.float64)
    for head in heads:
        values, rows = rows[: len(head.outputs)], rows[len(head.outputs) :]
        if head.kind == "binary":
            values = 0.5 + 0.5 * np.tanh(values / 2)
        elif head.kind == "multiclass":
            values = np.exp(values - values.max(axis=0))
            values /= values.sum(axis=0)
        scores.update(zip(head.outputs, values.astype(np.float32, order="C"), strict=True))
    return scores


def load(model: "Model | str | PathLike[str]", device: str = "cpu") -> Model:
    """A model folder, else a bundled model (`base`, `screen`), or a checkpoint of the paper's authors."""
    if isinstance(model, Model):
        return model
    folder = (
        BUNDLED / model if model in ("base", "screen") and not Path(model, CONFIG).exists() else Path(model)
    )
    if folder.is_file() and folder.suffix in CHECKPOINT_SUFFIXES:
        from himae.nn.weights import read_authors_checkpoint

        architecture, arrays = read_authors_checkpoint(folder)
        return Model(Config(architecture, UNFILTERED, provenance={"checkpoint": folder.name}), arrays, device)
    try:
        return _rebuild.__wrapped__((folder / CONFIG).read_bytes(), (folder / WEIGHTS).read_bytes(), device)
    except OSError as error:
        raise InputError(f"{model} is neither a bundled model (base, screen) nor a model folder.") from error
    except (InputError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot load the model {model}: {error}") from error


@lru_cache(maxsize=2)
def _rebuild(config: str | bytes, weights: bytes, device: str) -> Model:
    return Model(Config.from_json(config), safetensors.numpy.load(weights), device)
