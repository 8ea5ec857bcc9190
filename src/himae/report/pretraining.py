"""The two pictures that pretraining leaves in a model folder."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from numpy.typing import NDArray

from himae.output import atomic


def draw_losses(history: pl.DataFrame, path: Path) -> None:
    """Plot the training and validation loss against the windows seen."""
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for part in ("train", "validation"):
        axes.plot(history["windows"], history[part], marker=".", label=part)
    axes.set(xlabel="Windows seen", ylabel="Squared error on masked samples", ylim=0)
    axes.legend(frameon=False)
    _save(figure, path)


def draw_reconstructions(windows: NDArray, masks: NDArray, rebuilt: NDArray, path: Path) -> None:
    """Plot masked windows with what the model filled in."""
    figure = Figure(figsize=(10, 0.8 + 1.2 * len(windows)), layout="constrained")
    rows = figure.subplots(len(windows), sharex=True, squeeze=False)[:, 0]
    seconds = np.arange(windows.shape[1]) / 100
    for axes, window, mask, guess in zip(rows, windows, masks, rebuilt, strict=True):
        axes.plot(seconds, window, color="0.75", label="hidden")
        axes.plot(seconds, np.where(mask, np.nan, window), color="black", label="shown to the model")
        axes.plot(seconds, np.where(mask, guess, np.nan), color="tab:red", linewidth=1, label="reconstructed")
        axes.set_yticks([])
    rows[-1].set_xlabel("Seconds (validation participants)")
    figure.legend(*rows[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=110)
