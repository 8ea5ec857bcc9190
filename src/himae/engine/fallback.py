"""The network in NumPy and fp32, for an installation that has no compiled kernels."""

import numpy as np
from numpy.typing import NDArray

from himae.engine import layout
from himae.engine.gelu import FITS, tail
from himae.engine.heads import activate
from himae.engine.layout import OUTPUTS, POOLED, RESULTS, Layer
from himae.engine.targets import DIRECT, FLOATS
from himae.engine.weights import Arrays, folded
from himae.models.config import STATISTICS, VARIANCE_FLOOR, Config
from himae.signal.windows import LARGEST_SAMPLE

WINDOWS_PER_PASS = 4  # keeps the feature maps in the processor's cache
NETWORK = layout.network(FLOATS, DIRECT)


class NumpyNetwork:
    """Gives the results of `NativeNetwork`. Feature maps are (window, step, channel)."""

    def __init__(self, arrays: Arrays, config: Config) -> None:
        layers = NETWORK.encoder_layers + (NETWORK.pulse_layers if config.pulse else [])
        self._layers = {}
        for layer in layers:
            weight, bias = folded(layer, arrays)
            self._layers[layer] = weight.reshape(-1, layer.outputs), bias
        self._arrays = arrays
        self._config = config

    def run(
        self, windows: NDArray, raw: bool, words: slice, keep: NDArray | None = None
    ) -> NDArray[np.float32]:
        """Return these `words` of each window's results, or those of them that `keep` lists."""
        columns = np.arange(words.start, words.stop)[slice(None) if keep is None else keep]
        results = np.full((len(windows), len(columns)), np.nan, np.float32)
        for start in range(0, len(windows), WINDOWS_PER_PASS):
            part = windows[start : start + WINDOWS_PER_PASS]
            whole = np.flatnonzero((np.abs(part, dtype=np.float64) < LARGEST_SAMPLE).all(axis=1))
            if len(whole):
                wave = self._config.conditioning.apply(part[whole]) if raw else part[whole]
                results[start + whole] = self._results(wave.astype(np.float32))[:, columns]
        return results

    def _results(self, wave: NDArray[np.float32]) -> NDArray[np.float32]:
        results = np.zeros((len(wave), RESULTS["features"].stop), np.float32)
        parts = {name: results[:, words] for name, words in RESULTS.items()}
        parts["wave"][:] = wave
        last, parts["features"][:, :POOLED] = self._encode(wave)
        if self._config.pulse:
            hidden = _gelu(self._convolve(NETWORK.project, last))
            for layer in NETWORK.context:
                hidden += _gelu(self._convolve(layer, hidden))
            context = np.hstack([hidden.mean(axis=1), hidden.max(axis=1)])
            summary = np.hstack([last.mean(axis=1), context])[:, None]
            parts["features"][:, POOLED:] = context
            parts["frames"][:] = self._convolve(NETWORK.frames, hidden).reshape(len(wave), -1)
            parts["heart_rate_logits"][:] = self._convolve(NETWORK.heart_rate, summary)[:, 0]
        if 0 < (outputs := len(self._config.outputs)) <= OUTPUTS:
            features = parts["features"][:, layout.feature_columns(self._config)]
            logits = features @ self._arrays["linear.weight"].T + self._arrays["linear.bias"]
            parts["scores"][:, :outputs] = activate(self._config.heads, logits)
        return results

    def _encode(self, wave: NDArray[np.float32]) -> tuple[NDArray, NDArray]:
        """Return the last feature map, and every stage's statistics."""
        x, pooled = wave[:, :, None], []
        for first, second, shortcut in NETWORK.stages:
            hidden = _gelu(self._convolve(first, x))
            x = _gelu(self._convolve(second, hidden) + self._convolve(shortcut, x))
            statistics = {
                "mean": x.mean(axis=1),
                "std": np.sqrt(x.var(axis=1) + VARIANCE_FLOOR),
                "max": x.max(axis=1),
            }
            pooled += [statistics[name] for name in STATISTICS]
        return x, np.hstack(pooled)

    def _convolve(self, layer: Layer, x: NDArray) -> NDArray:
        matrix, bias = self._layers[layer]
        count, length, _ = x.shape
        padded = np.pad(x, ((0, 0), (layer.padding, layer.padding), (0, 0)))
        steps = np.arange(0, length, layer.stride)[:, None] + layer.dilation * np.arange(layer.kernel)
        rows = padded.take(steps, axis=1).reshape(-1, len(matrix))
        return (rows @ matrix + bias).reshape(count, -1, layer.outputs)


def _gelu(x: NDArray) -> NDArray:
    fit = FITS["fp32"]
    magnitude = np.minimum(np.abs(x), fit.reach)
    return np.maximum(x, 0) - magnitude * tail(magnitude, fit)
