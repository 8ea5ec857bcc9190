"""Pretraining HiMAE: data in, a model folder with its loss curve and reconstructions out."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path

import polars as pl
import torch

from himae.cohorts.prepare import Data, open_data
from himae.cohorts.splits import pretraining_split
from himae.errors import UsageError
from himae.models.config import Architecture, Config
from himae.models.model import Model, load
from himae.nn import HiMAE
from himae.nn.weights import to_arrays
from himae.observer import QUIET, Observer
from himae.output import write_table
from himae.report.pretraining import draw_losses, draw_reconstructions
from himae.training.pretraining.loop import fit_masked
from himae.training.pretraining.settings import Pretraining

PICTURED = 6


def pretrain(
    data: Data,
    output: str | PathLike[str],
    settings: Pretraining | None = None,
    *,
    architecture: Architecture | None = None,
    init: Model | str | PathLike[str] | None = None,
    window: float | None = None,
    observer: Observer = QUIET,
    **reading: object,
) -> Model:
    """Train a new autoencoder, or carry on from the weights of `init`. The same call resumes a killed run."""
    settings, folder = settings or Pretraining(), Path(output)
    start = None if init is None else load(init)
    if start and (start.config.heads or architecture not in (None, start.config.architecture)):
        raise UsageError(
            "Pretraining carries on only from an autoencoder, such as base, and keeps its architecture."
        )
    torch.manual_seed(settings.seed)
    network = start.module().train() if start else HiMAE(architecture)
    assert isinstance(network, HiMAE)
    with open_data(data, start.config.conditioning if start else None, window, observer, **reading) as store:
        split = pretraining_split(store, settings.seed, observer)
        with fit_masked(network, store, split, settings, folder, observer) as task:
            provenance = {
                "objective": "masked reconstruction",
                "settings": asdict(settings) | {"batch": task.plan.batch},
                "data": store.digest(),
                "started_from": start.config.provenance if start else None,
                "windows_seen": task.history[-1]["windows"],
                "windows": {part: len(indices) for part, indices in split.items()},
                "validation_loss": min(past["validation"] for past in task.history),
                "test_loss": task.held_out_error("test") if len(split["test"]) else None,
            }
            model = Model(
                Config(network.architecture, store.conditioning, provenance=provenance), to_arrays(network)
            )
            if task.trainer.is_global_zero:
                model.save(folder)
                history = pl.DataFrame(task.history)
                write_table(history, folder / "losses.csv")
                draw_losses(history, folder / "losses.png")
                shown = split["validation"][:: -(-len(split["validation"]) // PICTURED)]
                _picture(network, torch.from_numpy(store[shown])[:, None], folder / "reconstructions.png")
                observer.note(
                    f"Wrote {folder}: validation error {provenance['validation_loss']:.4f} on masked samples."
                )
    return model


@torch.no_grad()
def _picture(network: HiMAE, x: torch.Tensor, path: Path) -> None:
    mask = network.draw_mask(x, torch.Generator().manual_seed(0))
    rebuilt = network.cpu().eval().reconstruct(x, mask)
    draw_reconstructions(x[:, 0].numpy(), mask[:, 0].numpy(), rebuilt[:, 0].numpy(), path)
