"""A trained model, and how to load one."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from himae.engine.inference import Engine
from himae.engine.targets import Precision
from himae.errors import InputError, UsageError
from himae.models.backends import PyTorch, choose_backend, engine_runs, resolve_device, resolve_precision
from himae.models.config import Config, Pooling
from himae.models.folder import checked_tensors, decode_weights, read_model, write_model
from himae.models.inputs import as_mask, as_rows, as_windows
from himae.models.outputs import WindowOutputs

if TYPE_CHECKING:
    from himae.nn import Backbone, Encoder, HiMAE, Predictor


class Model:
    """An encoder with its conditioning, and either its heads or its decoder. `himae.load` gives one.

    Parameters
    ----------
    config : Config
        What `config.json` holds.
    arrays : dict of ndarray
        The tensors of `model.safetensors`.
    device : {"cpu", "cuda", "auto"}
    precision : {"int8", "fp32"}, optional
        The arithmetic of scores. By default int8, if the model passed its check against fp32 when it was
        made and the native engine runs it. Embeddings are always computed in fp32.

    Attributes
    ----------
    config, arrays, device, precision
        As above; `precision` is the one in use.

    Raises
    ------
    InputError
        If the tensors are not those that `config` describes.
    UsageError
        If the device is unknown, or int8 is asked for where the engine cannot run.

    Examples
    --------
    >>> x = himae.simulate(20).recording.samples.reshape(2, 1000)
    >>> himae.load("base").embed(x).shape
    (2, 1488)
    """

    def __init__(
        self,
        config: Config,
        arrays: Mapping[str, NDArray],
        device: str = "cpu",
        precision: Precision | None = None,
    ) -> None:
        self.config = config
        self.arrays = checked_tensors(config, arrays)
        self.device = resolve_device(device)
        self.asked_precision = precision
        self.precision = resolve_precision(config, self.device, precision)
        self._backends: dict[int, Engine | PyTorch] = {}

    def __repr__(self) -> str:
        conditioning = self.config.conditioning
        purpose = f"heads {', '.join(head.name for head in self.config.heads)}"
        parts = [
            purpose if self.config.heads else "autoencoder",
            f"{conditioning.seconds:g} s windows at {conditioning.rate:g} Hz",
            f"{self.parameter_count:,} parameters",
            f"{self.precision} on {self.device}",
        ]
        if self.config.heads and self.config.pulse:
            parts.insert(1, "finds beats")
        return f"<himae.Model: {'; '.join(parts)}>"

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[object, ...]]:
        weights = safetensors.numpy.save(self.arrays)
        return _rebuild, (self.config.to_json(), weights, self.device, self.asked_precision)

    @property
    def parameter_count(self) -> int:
        """The number of weights in `module()`."""
        unused = () if self.config.heads else ("pulse.", "tasks.")
        names = [name for name in self.arrays if ".running_" not in name and not name.startswith(unused)]
        return sum(self.arrays[name].size for name in names)

    def embed(
        self, x: ArrayLike, *, stage: int | str | None = None, pooling: str | None = None
    ) -> NDArray[np.float32]:
        """Turn windows into embeddings.

        Parameters
        ----------
        x : array of shape (N, 1000)
            Windows at the model's rate (100 Hz), systole up, of any offset and scale.
        stage : int or "all", optional
            The encoder stage to pool, from 1. By default, the model's own choice.
        pooling : str, optional
            Any of mean, std and max, joined by +. By default, the model's own choice.

        Returns
        -------
        ndarray of shape (N, D)
            A window with a missing or masked sample gives NaN.

        Raises
        ------
        InputError
            If `x` does not hold windows of the model's length.
        """
        raw = as_windows(x, self.config.conditioning)
        return self.embed_raw(raw, self.config.pooling.override(stage, pooling))

    def score(self, x: ArrayLike) -> dict[str, NDArray[np.float32]]:
        """Score windows with each head. None is rejected here, however noisy; `himae.screen` does that.

        Parameters
        ----------
        x : array of shape (N, 1000)
            Windows as `embed` takes them.

        Returns
        -------
        dict of ndarray of shape (N,)
            For each output, probabilities or values in the label's unit. A window with a missing or masked
            sample gives NaN.

        Raises
        ------
        InputError
            If `x` does not hold windows of the model's length.
        UsageError
            If the model has no heads.
        """
        return self.named(self.score_raw(as_windows(x, self.config.conditioning)))

    def outputs(self, raw: ArrayLike) -> WindowOutputs:
        """Compute the scores and, with a pulse head, what beats and heart rate are found from.

        Parameters
        ----------
        raw : array of shape (N, n)
            Windows that last as long as the model's, at any rate, systole up.

        Returns
        -------
        WindowOutputs
            A window with a missing or masked sample gives NaN.

        Raises
        ------
        InputError
            If `raw` is not a row of numbers for each window.
        UsageError
            If the model has no heads.
        """
        self.require_heads()
        return self._backend().outputs(as_rows(raw), raw=True)

    def reconstruct(self, x: ArrayLike, mask: ArrayLike) -> NDArray[np.float64]:
        """Fill masked samples with the autoencoder's prediction, and keep the others. It needs PyTorch.

        Parameters
        ----------
        x : array of shape (N, 1000)
            Windows as `embed` takes them. Missing samples are filled too.
        mask : array of bool, of the shape of `x` or of one window
            True where a sample is hidden. Hidden values have no effect.

        Returns
        -------
        ndarray of the shape of `x`
            In the units of `x`. A window with under two visible samples has NaN in place of the others.

        Raises
        ------
        InputError
            If `x` or `mask` has another shape.
        UsageError
            If the model has heads, and so no decoder.
        """
        from himae.models.reconstruction import fill_masked

        if self.config.heads:
            raise UsageError("A model with heads has no decoder: use `base`, or one from himae pretrain.")
        raw = as_windows(x, self.config.conditioning)
        hidden = as_mask(mask, raw.shape) | ~np.isfinite(raw)
        network = PyTorch(self.arrays, self.config, self.device).decode
        filled = fill_masked(network, raw, hidden, self.config.conditioning.rate)
        return filled.reshape(np.shape(x))

    def backbone(
        self,
        *,
        rate: float | None = None,
        channels: int = 1,
        stage: int | str | None = None,
        pooling: str | None = None,
    ) -> "Backbone":
        """Build a new, trainable PyTorch module from raw signal of any length to what `embed` gives.

        Parameters
        ----------
        rate : float, optional
            Of the input, in Hz. By default, the model's own (100).
        channels : int
            Of the input. The first is PPG. The others start with weights of 0, and gain effect by training.
        stage, pooling
            As for `embed`.

        Returns
        -------
        himae.nn.Backbone
            In evaluation mode, on the CPU.

        Raises
        ------
        UsageError
            If an argument has a value that cannot work.
        """
        from himae.nn.backbone import Backbone, widened

        conditioning = self.config.conditioning
        encoder = widened(self.new_encoder(), channels)
        chosen = self.config.pooling.override(stage, pooling)
        return Backbone(encoder, conditioning, chosen, conditioning.rate if rate is None else rate).eval()

    def module(self) -> "HiMAE | Predictor":
        """Build a new PyTorch module with these weights, for conditioned windows (B, 1, L).

        Returns
        -------
        HiMAE or Predictor
            The autoencoder, or the encoder with its heads, in evaluation mode.
        """
        from himae.nn.weights import build

        return build(self.config, self.arrays)

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Write a model folder, with a model card, README.md, unless you keep one of your own there.

        Parameters
        ----------
        folder : str or path
        overwrite : bool
            Replace a model that is there.

        Raises
        ------
        UsageError
            If a model, or a file that himae did not write, would be lost.
        """
        write_model(self.config, self.arrays, Path(folder), overwrite)

    def with_int8_check(
        self, windows: NDArray[np.float32], labels: Mapping[str, ArrayLike] | None = None
    ) -> "Model":
        """Compare int8 with fp32, and record the result. A model that passes uses int8 by default.

        Parameters
        ----------
        windows : ndarray of shape (N, 1000)
            Conditioned windows like those that the model will score. Under 200 cannot pass.
        labels : dict of array of shape (N,), optional
            0, 1 or NaN, by the name of a score. A score without labels is held to its own flags in fp32.

        Returns
        -------
        Model
            With the result in `config.int8_check`; that is None if the engine cannot run the model.
        """
        from himae.engine.agreement import check_int8

        self.require_heads()
        result = None
        if engine_runs(self.config, "cpu"):
            result = asdict(check_int8(self.arrays, self.config, windows, raw=False, labels=labels))
        return Model(replace(self.config, int8_check=result), self.arrays, self.device, self.asked_precision)

    def embed_raw(self, raw: NDArray, pooling: Pooling | None = None) -> NDArray[np.float32]:
        """Embed (N, n) windows of the model's duration, at any rate."""
        return self._backend().embed(raw, pooling or self.config.pooling, raw=True)

    def score_raw(self, raw: NDArray) -> NDArray[np.float32]:
        """Score (N, n) windows of the model's duration, at any rate: (N, outputs)."""
        self.require_heads()
        return self._backend().score(raw, raw=True)

    def embed_conditioned(
        self, windows: NDArray[np.float32], pooling: Pooling | None = None
    ) -> NDArray[np.float32]:
        """Embed windows of any length that are conditioned already, as those of a store are."""
        return self._backend(windows.shape[1]).embed(windows, pooling or self.config.pooling, raw=False)

    def score_conditioned(self, windows: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        """Score windows of any length that are conditioned already, as those of a store are."""
        self.require_heads()
        return self.named(self._backend(windows.shape[1]).score(windows, raw=False))

    def features(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give what the linear heads read for conditioned windows: the embedding, then any pulse context."""
        if not (self.config.heads and self.config.pulse):
            return self.embed_conditioned(windows)
        return self._backend(windows.shape[1]).features(windows, raw=False)

    def named(self, scores: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        """Name the columns of (N, outputs) scores."""
        return dict(zip(self.config.outputs, np.ascontiguousarray(scores.T), strict=True))

    def passes_gate(self, scores: dict[str, NDArray[np.float32]]) -> NDArray[np.bool_]:
        """Say which windows this model's own quality head accepts: all of them, if it has none."""
        gate = self.config.head(self.config.gate) if self.config.gate else None
        if gate is None or gate.threshold is None:
            return np.ones(len(next(iter(scores.values()))), bool)
        return scores[gate.name] >= gate.threshold

    def require_heads(self) -> None:
        """Raise `UsageError` for an autoencoder, which has no scores."""
        if not self.config.heads:
            raise UsageError("This model has no heads: use the model `screen`, or add some with himae train.")

    def new_encoder(self) -> "Encoder":
        """Build a new PyTorch encoder with these weights."""
        from himae.nn.weights import encoder_of

        return encoder_of(self.module())

    def _backend(self, length: int | None = None) -> Engine | PyTorch:
        """Prepare, once, the back end for conditioned windows of this length; by default, the model's."""
        length = length or self.config.conditioning.length
        if length not in self._backends:
            self._backends[length] = choose_backend(
                self.config, self.arrays, self.device, self.precision, length
            )
        return self._backends[length]


def load(
    model: Model | str | PathLike[str], device: str | None = None, precision: Precision | None = None
) -> Model:
    """Load a model.

    Parameters
    ----------
    model : str, path or Model
        A model folder; else `base` or `screen`, which are bundled; `hf://owner/name` on the Hugging Face
        Hub, optionally with `@revision`; or a checkpoint of the paper's authors.
        A `Model` keeps its own device and precision unless others are given.
    device : {"cpu", "cuda", "auto"}, optional
        By default, the CPU. The others need PyTorch.
    precision : {"int8", "fp32"}, optional
        By default int8, if the model passed its check against fp32 when it was made.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If it is no model, or a damaged one.
    UsageError
        If the device or the precision cannot be used.

    Examples
    --------
    >>> himae.load("screen", precision="fp32").precision
    'fp32'
    """
    if isinstance(model, Model):
        settings = (device or model.device, precision or model.asked_precision)
        unchanged = settings == (model.device, model.asked_precision)
        return model if unchanged else Model(model.config, model.arrays, *settings)
    try:
        return Model(*read_model(model), device or "cpu", precision)
    except InputError as error:
        raise InputError(f"Cannot load the model {model}: {error}") from error


@lru_cache(maxsize=2)
def _rebuild(config: str, weights: bytes, device: str, precision: Precision | None) -> Model:
    """Unpack a model in a worker, which keeps its prepared kernel when it is sent the same model again."""
    return Model(Config.from_json(config), decode_weights(weights), device, precision)
