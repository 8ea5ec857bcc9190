"""The card's ablations: one change of architecture at a time, compared by validation reconstruction error."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from himae.cohorts.prepare import Data, open_data
from himae.cohorts.store import Store
from himae.models.config import Architecture
from himae.models.folder import CONFIG
from himae.models.model import load
from himae.observer import QUIET, Observer
from himae.output import Kind, claim, table_with, write_table
from himae.training.pretrain import PRETRAINED_FOLDER, conditioning_for, pretrain
from himae.training.pretraining.settings import Pretraining

VALUES: dict[str, Sequence[Any]] = {
    "widths": [(16, 32, 64), (16, 32, 64, 128)],
    "patch": [1, 10, 20],
    "kernel": [3, 9],
    "stride": [3, 4],
    "mask_ratio": [0.5, 0.65, 0.9],
}
COLUMNS = ("setting", "value", "parameters", "validation_loss")
SWEEP_FOLDER = {"sweep.csv": Kind("the table of a sweep", table_with(*COLUMNS))}


def sweep(
    data: Data,
    output: str | PathLike[str],
    settings: Pretraining | None = None,
    values: Mapping[str, Sequence[Any]] | None = None,
    *,
    overwrite: bool = False,
    observer: Observer = QUIET,
    **reading: Any,
) -> pl.DataFrame:
    """Pretrain the paper's architecture and variants of it by masked reconstruction, and compare them.

    Each variant gets a model folder inside `output`, and the same call again keeps those that are finished.
    Patch and mask ratio change the task itself, so their errors only say how hard it is.

    Parameters
    ----------
    data : path, table or Store
        As for `pretrain`.
    output : path
        The folder for the variants and `sweep.csv`.
    settings : Pretraining, optional
        The objective is always masked reconstruction alone.
    values : dict, optional
        For each field of `Architecture` to vary, the values to try. By default five fields, in 12 variants.
    overwrite : bool
        Replace variants that were trained on other data or with other settings.
    observer : Observer
        Is told of progress.
    **reading
        The reading options of `himae.read`.

    Returns
    -------
    polars.DataFrame
        `setting`, `value`, `parameters` and `validation_loss`, with a row for each variant.

    Raises
    ------
    UsageError
        If `output` holds other models, or files that are not ours.
    """
    settings, folder = replace(settings or Pretraining(), objective="masked"), Path(output)
    variants = {Architecture(): ("paper", None)} | _variants(values or VALUES)
    targets = {shape: folder / "-".join(filter(None, names)) for shape, names in variants.items()}
    if not any(target.is_dir() for target in targets.values()) or (folder / "sweep.csv").exists():
        claim(folder, SWEEP_FOLDER, overwrite)
    with open_data(data, conditioning_for(data, settings, observer), None, observer, **reading) as store:
        missing = [shape for shape, target in targets.items() if not _is_finished(target, store, settings)]
        for shape in missing:
            claim(targets[shape], PRETRAINED_FOLDER, overwrite)
        for done, shape in enumerate(missing):
            observer.progress("Variants", done, len(missing))
            own = replace(settings, filtered=True)  # the store is cut already
            pretrain(store, targets[shape], own, architecture=shape, overwrite=True, observer=observer)
            observer.progress("Variants", done + 1, len(missing))
    rows = [(*names, *_size_and_loss(targets[shape])) for shape, names in variants.items()]
    table = pl.DataFrame(rows, COLUMNS, orient="row")
    write_table(table, folder / "sweep.csv")
    return table


def _variants(values: Mapping[str, Sequence[Any]]) -> dict[Architecture, tuple[str, str | None]]:
    """Each architecture that differs from the paper's, with its setting and that setting's value as text."""
    variants: dict[Architecture, tuple[str, str | None]] = {}
    for name, options in values.items():
        for value in options:
            text = "-".join(map(str, value)) if isinstance(value, Sequence) else str(value)
            variants[replace(Architecture(), **{name: value})] = name, text
    variants.pop(Architecture(), None)
    return variants


def _is_finished(target: Path, store: Store, settings: Pretraining) -> bool:
    if not (target / CONFIG).exists():
        return False
    provenance = load(target).config.provenance
    wanted = asdict(replace(settings, filtered=True))
    return provenance.get("data") == store.digest() and provenance.get("settings") == wanted


def _size_and_loss(target: Path) -> tuple[int, float]:
    model = load(target)
    size = sum(weight.numel() for weight in model.module().parameters())
    return size, model.config.provenance["validation_loss"]
