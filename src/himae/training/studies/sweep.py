"""The card's ablations: one change of architecture at a time, compared by validation reconstruction error."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from himae.cohorts.prepare import Data, open_data
from himae.models.config import Architecture
from himae.models.model import CONFIG, load
from himae.observer import QUIET, Observer
from himae.output import write_table
from himae.training.pretrain import pretrain
from himae.training.pretraining.settings import Pretraining

VALUES: dict[str, Sequence[Any]] = {
    "widths": [(16, 32, 64), (16, 32, 64, 128)],
    "patch": [1, 10, 20],
    "kernel": [3, 9],
    "stride": [3, 4],
    "mask_ratio": [0.5, 0.65, 0.9],
}


def sweep(
    data: Data,
    output: str | PathLike[str],
    settings: Pretraining | None = None,
    values: Mapping[str, Sequence[Any]] | None = None,
    *,
    observer: Observer = QUIET,
    **reading: object,
) -> pl.DataFrame:
    """Pretrain the paper's architecture and each variant into a folder of its own, and write `sweep.csv`.

    Finished variants are kept. Patch and mask ratio change the task itself: their errors say how hard it is.
    """
    settings, folder = settings or Pretraining(), Path(output)
    variants = {Architecture(): ("paper", "")}
    for name, options in (values or VALUES).items():
        for value in options:
            variants.setdefault(replace(Architecture(), **{name: value}), (name, _text(value)))
    rows = []
    with open_data(data, None, None, observer, **reading) as store:
        wanted = {"settings": asdict(settings), "data": store.digest()}
        for done, (architecture, (name, value)) in enumerate(variants.items()):
            observer.progress("Variants", done, len(variants))
            target = folder / "-".join(filter(None, (name, value)))
            if not (target / CONFIG).exists() or any(
                load(target).config.provenance.get(k) != v for k, v in wanted.items()
            ):
                pretrain(store, target, settings, architecture=architecture, observer=observer)
            model = load(target)
            size = sum(weight.numel() for weight in model.module().parameters())
            rows.append((name, value or None, size, model.config.provenance["validation_loss"]))
        observer.progress("Variants", len(variants), len(variants))
    table = pl.DataFrame(rows, ["setting", "value", "parameters", "validation_loss"], orient="row")
    write_table(table, folder / "sweep.csv")
    return table


def _text(value: Any) -> str:
    return "-".join(map(str, value)) if isinstance(value, Sequence) else str(value)
