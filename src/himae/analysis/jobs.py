"""`screen`, `beats` and `embed` as jobs over many inputs. Each yields a table for every input, in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.analysis.analysis import analyse
from himae.analysis.scoring import Scorer
from himae.analysis.tables import BEAT_COLUMNS, clock_times, repeated, window_keys, with_origin
from himae.batch import run_each
from himae.errors import InputError
from himae.models.config import Pooling
from himae.models.folder import SCREEN
from himae.models.model import Model, load
from himae.models.polarity import vote_for
from himae.observer import QUIET, Observer, Outcome
from himae.readers.sources import Input, Source, open_source
from himae.signal.windows import Status

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_GAP_ROWS = 8640  # a day's; an empty embedding takes as much memory as a full one


@dataclass(frozen=True)
class Running:
    """Where a job runs, and who hears of it."""

    workers: int | None = None
    cluster: str | None = None
    observer: Observer = QUIET

    def each(
        self, work: Callable[[Item], tuple[Result, Outcome]], items: Sequence[Item], model: Model
    ) -> Iterator[Result]:
        """Run the batch driver. A GPU gets one process, since each would hold a context of its own."""
        workers = self.workers if model.device == "cpu" else 1
        return run_each(work, items, workers=workers, cluster=self.cluster, observer=self.observer)


def window_tables(
    inputs: Sequence[Input],
    scorer: Scorer,
    running: Running,
    report: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Iterator[pl.DataFrame]:
    """Yield the tables of `screen`, and after the last one write the `report`, if one is named."""
    if report is None:
        return running.each(partial(_windows_of, scorer), inputs, scorer.model)
    from himae.analysis.summary.screening import reported_tables

    return reported_tables(inputs, scorer, running, Path(report), overwrite)


def beat_tables(inputs: Sequence[Input], model: Model, running: Running) -> Iterator[pl.DataFrame]:
    """Yield the tables of `beats`."""
    if not model.config.pulse:
        running.observer.note("This model has no head for beats, so the bundled model `screen` finds them.")
        model = load(SCREEN, model.device, model.asked_precision)
    return running.each(partial(_beats_of, Scorer(model)), inputs, model)


def embedding_tables(
    inputs: Sequence[Input], model: Model, stage: int | str | None, pooling: str | None, running: Running
) -> Iterator[pl.DataFrame]:
    """Yield the tables of `embed`."""
    chosen = model.config.pooling.override(stage, pooling)
    chosen.stages(model.config.architecture)  # refuses a stage that the model lacks
    return running.each(partial(_embeddings_of, model, chosen), inputs, model)


def _windows_of(scorer: Scorer, given: Input) -> tuple[pl.DataFrame, Outcome]:
    analysis = analyse(given, scorer)
    return analysis.windows, analysis.outcome


def _beats_of(scorer: Scorer, given: Input) -> tuple[pl.DataFrame, Outcome]:
    source = scorer.open(given)
    if source.recording is None:
        raise InputError("holds pre-cut windows, which are not consecutive: beats need a whole recording")
    analysis = analyse(source, scorer, beats=True)
    beats = analysis.beats
    assert beats is not None
    time_s = beats["time_s"].to_numpy()
    columns = [
        repeated("recording", given.name, len(beats)),
        *(beats[name] for name in BEAT_COLUMNS[1:]),
        *clock_times(source, time_s),
    ]
    return with_origin(columns, source, time_s), analysis.outcome


def _embeddings_of(model: Model, pooling: Pooling, given: Input) -> tuple[pl.DataFrame, Outcome]:
    source = open_source(given, model.config.conditioning, vote=vote_for(model))
    statuses, parts = [], []
    for _, windows in source.blocks():
        statuses.append(windows.status)
        parts.append(pl.Series("embedding", windows.map(partial(model.embed_raw, pooling=pooling))))
    return _embedding_table(source, statuses, parts), source.outcome(statuses)


def _embedding_table(source: Source, statuses: list[NDArray], parts: list[pl.Series]) -> pl.DataFrame:
    """Spread each block's embeddings, which only its OK windows have, over its rows."""
    status = np.concatenate(statuses)
    start_s = source.rows["start_s"].to_numpy()
    if np.count_nonzero(status == Status.GAP) > MOST_GAP_ROWS and source.recording is not None:
        statuses = [block[block != Status.GAP] for block in statuses]
        start_s = start_s[status != Status.GAP]
        status = np.concatenate(statuses)
    for i, block in enumerate(statuses):
        ok = block == Status.OK
        if not ok.all():
            rows = pl.Series(np.where(ok, ok.cumsum() - 1, np.nan), nan_to_null=True).cast(pl.UInt32)
            parts[i] = parts[i].gather(rows)
    columns = [
        *window_keys(source.input.name, start_s, status),
        pl.concat(parts, rechunk=False),
        *clock_times(source, start_s),
    ]
    return with_origin(columns, source, start_s)
