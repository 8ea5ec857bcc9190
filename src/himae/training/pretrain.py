"""Pretraining HiMAE: a corpus in, a model folder with its loss curve and reconstructions out."""

from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from himae.cohorts.prepare import Data, open_data
from himae.cohorts.seen import record_seen, without_seen
from himae.cohorts.splits import Split, pretraining_split
from himae.cohorts.store import INDEX, Store
from himae.errors import UsageError
from himae.models.config import Architecture, Config
from himae.models.folder import MODEL_FOLDER
from himae.models.model import Model, load
from himae.nn import HiMAE
from himae.nn.weights import to_arrays
from himae.observer import QUIET, Observer
from himae.output import FolderKind, Kind, beside, claim, table_with, write_table
from himae.report.pretraining import draw_losses, draw_reconstructions
from himae.signal.conditioning import Conditioning
from himae.training.pretraining.loop import Pretrainer, cluster_environment, fit
from himae.training.pretraining.objectives import Masked, Objective, Synthetic, spread_over
from himae.training.pretraining.settings import Pretraining
from himae.training.pretraining.tasks import Tasks, suits_tasks, synthetic_objective

PICTURED = 6
_LOSSES = Kind("a table of pretraining losses", table_with("windows", "train", "validation"))
_PICTURE = Kind("a picture of pretraining", beside("losses.csv", _LOSSES))
PRETRAINED_FOLDER: FolderKind = {
    **MODEL_FOLDER,
    "losses.csv": _LOSSES,
    "losses.png": _PICTURE,
    "reconstructions.png": _PICTURE,
}


def pretrain(
    data: Data,
    output: str | PathLike[str],
    settings: Pretraining | None = None,
    *,
    architecture: Architecture | None = None,
    init: Model | str | PathLike[str] | None = None,
    window: float | None = None,
    tasks: Tasks | None = None,
    overwrite: bool = False,
    observer: Observer = QUIET,
    **reading: Any,
) -> Model:
    """Pretrain an autoencoder on unlabelled recordings, and save it.

    By default it learns the synthetic tasks, which are made from the corpus itself, beside masked
    reconstruction. The same call resumes a run that was stopped.

    Parameters
    ----------
    data : path, table or Store
        A manifest, an HDF5 file of windows, or a window store. A `split` column is honoured.
    output : path
        The model folder to write.
    settings : Pretraining, optional
    architecture : Architecture, optional
        By default the paper's.
    init : Model, path or "base", optional
        An autoencoder to carry on from, with its architecture, conditioning and pooling.
    window : float, optional
        Seconds in a window, by default 10.
    tasks : Tasks, optional
        Other shares for the synthetic tasks, and labelled beats for them, as the recipes use.
    overwrite : bool
        Replace a model that is already in `output`.
    observer : Observer
        Is told of progress.
    **reading
        The reading options of `himae.read`.

    Returns
    -------
    Model
        With the weights that did best on the validation participants.

    Raises
    ------
    UsageError
        If `init` has heads or another architecture, `output` is taken, or the devices cannot be started.
    InputError
        If the data has no usable windows, or fewer than two participants.

    Examples
    --------
    >>> himae.pretrain("manifest.csv", "my-base", himae.Pretraining(windows=100_000), init="base")
    """
    settings, tasks, folder = settings or Pretraining(), tasks or Tasks(), Path(output)
    start = None if init is None else load(init)
    if start and (start.config.heads or architecture not in (None, start.config.architecture)):
        raise UsageError("`init=` must be an autoencoder, such as base, and its architecture is kept.")
    cluster_environment(settings)
    claim(folder, PRETRAINED_FOLDER, overwrite)

    conditioning = start.config.conditioning if start else conditioning_for(data, settings, observer)
    with open_data(data, conditioning, window, observer, **reading) as store:
        split = pretraining_split(store, settings.seed, observer)
        torch.manual_seed(settings.seed)
        autoencoder = start.module().train() if start else HiMAE(architecture)
        assert isinstance(autoencoder, HiMAE)
        objective: Objective
        if _learns_tasks(autoencoder, store, settings, observer):
            objective = synthetic_objective(autoencoder, start, store, split, settings, tasks)
        else:
            objective = Masked(autoencoder, store, split, settings)

        with fit(objective, store.digest() + repr(tasks.shares), folder, observer) as pretrainer:
            provenance = _provenance(pretrainer, store, split, start, tasks)
            model = _as_model(objective, store.conditioning, start, provenance)
            if pretrainer.trainer.is_global_zero:
                _write_figures(pretrainer, autoencoder, store, split, folder)
                model.save(folder, overwrite=True)
                observer.note(f"Wrote {folder}: validation loss {provenance['validation_loss']:.4f}.")
    return model


def conditioning_for(data: Data, settings: Pretraining, observer: Observer) -> Conditioning | None:
    """How to condition the windows of a new model; None leaves it to the store, or to the default."""
    if settings.filtered:
        return None
    if isinstance(data, Store) or (isinstance(data, str | PathLike) and Path(data, INDEX).exists()):
        observer.note("A store keeps its own conditioning. For the paper's, prepare it unfiltered.")
        return None
    return Conditioning(band=None)


def _learns_tasks(autoencoder: HiMAE, store: Store, settings: Pretraining, observer: Observer) -> bool:
    if settings.objective == "masked":
        return False
    if not suits_tasks(autoencoder.architecture, store.conditioning):
        observer.note(
            "The synthetic tasks need filtered 10 s windows and a last stage with steps of 32 samples, "
            "so this run learns masked reconstruction alone."
        )
        return False
    return True


def _provenance(
    pretrainer: Pretrainer, store: Store, split: Split, start: Model | None, tasks: Tasks
) -> dict[str, Any]:
    learnt_from = np.union1d(split["train"], split["validation"])
    labelled = None
    if tasks.annotated_people:
        annotated = store.rows()["person_id"].is_in(list(tasks.annotated_people)).to_numpy()
        labelled = learnt_from[annotated[learnt_from]]
    inherited = start.config.provenance if start else None
    is_synthetic = isinstance(pretrainer.objective, Synthetic)
    return {
        "objective": "synthetic tasks and masked reconstruction" if is_synthetic else "masked reconstruction",
        "settings": asdict(pretrainer.plan.settings),
        "batch": pretrainer.plan.batch,
        "shares": dict(tasks.shares) if is_synthetic else None,
        "data": store.digest(),
        "started_from": inherited and without_seen(inherited),
        "windows_seen": pretrainer.history[-1]["windows"],
        "windows": {part: len(indices) for part, indices in split.items()},
        "validation_loss": min(past["validation"] for past in pretrainer.history),
        "test_loss": pretrainer.held_out_loss("test") if len(split["test"]) else None,
        "seen": record_seen(store, labelled, learnt_from, inherited),
    }


def _as_model(
    objective: Objective, conditioning: Conditioning, start: Model | None, provenance: dict[str, Any]
) -> Model:
    network = objective.network
    if isinstance(objective, Synthetic):
        return Model(replace(network.config, provenance=provenance), network.arrays())
    config = Config(network.architecture, conditioning, provenance=provenance)
    if start:
        config = replace(config, pooling=start.config.pooling)
    return Model(config, to_arrays(network))


@torch.no_grad()
def _write_figures(
    pretrainer: Pretrainer, autoencoder: HiMAE, store: Store, split: Split, folder: Path
) -> None:
    history = pl.DataFrame(pretrainer.history)
    write_table(history, folder / "losses.csv")
    draw_losses(history, folder / "losses.png")
    x = torch.from_numpy(store[spread_over(split["validation"], PICTURED)])[:, None]
    mask = autoencoder.draw_mask(x, torch.Generator().manual_seed(0))
    rebuilt = autoencoder.cpu().eval().reconstruct(x, mask)
    draw_reconstructions(
        x[:, 0].numpy(), mask[:, 0].numpy(), rebuilt[:, 0].numpy(), folder / "reconstructions.png"
    )
