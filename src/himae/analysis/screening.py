"""Files or recordings in, a table with a row for each window out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError, UsageError
from himae.models.config import Config, Pooling
from himae.models.model import BASE, SCREEN, Model, load, quality_model_for
from himae.observer import QUIET, Observer, Outcome
from himae.parallel import batches, map_batches
from himae.readers.sources import Input, open_source
from himae.signal.conditioning import Conditioning
from himae.signal.recording import Polarity, Recording
from himae.signal.windows import STATUS_NAMES, Status, Windows

One = Recording | str | PathLike[str]
Inputs = One | Iterable[One]


@dataclass(frozen=True)
class Job:
    """What to compute for each block of windows: their final status, and columns for those that are OK."""

    config: Config
    compute: Callable[[Windows], tuple[NDArray[np.uint8], pl.DataFrame]]

    @property
    def conditioning(self) -> Conditioning:
        return self.config.conditioning


def screen(
    inputs: Inputs,
    model: Model | str | PathLike[str] = SCREEN,
    *,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    gate: bool = True,
    report: str | PathLike[str] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
) -> pl.DataFrame:
    """`recording`, `start_s`, `status`, then each head's score and flag, which are null unless it is ok.

    Of several inputs, one that cannot be read is skipped with a warning. `report` is an HTML page to write.
    """
    listed = list_inputs(inputs, rate, channel, polarity)
    return _joined(tables(screening_job(load(model), gate), listed, workers, cluster, observer, report))


def embed(
    inputs: Inputs,
    model: Model | str | PathLike[str] = BASE,
    *,
    stage: int | str | None = None,
    pooling: str | None = None,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
) -> pl.DataFrame:
    """Like `screen`, with an `embedding` column. Only the hard rules reject: a noisy window is embedded."""
    listed = list_inputs(inputs, rate, channel, polarity)
    return _joined(tables(embedding_job(load(model), stage, pooling), listed, workers, cluster, observer))


def screening_job(model: Model, gate: bool = True) -> Job:
    model.require_heads()
    return Job(model.config, partial(_scores, model, quality_model_for(model) if gate else None))


def embedding_job(model: Model, stage: int | str | None, pooling: str | None) -> Job:
    chosen = model.config.pooling.override(stage, pooling)
    chosen.stages(model.config.architecture)
    return Job(model.config, partial(_embeddings, model, chosen))


def list_inputs(
    inputs: Inputs, rate: float | None = None, channel: str | None = None, polarity: Polarity | None = None
) -> list[Input | Recording]:
    listed: list[Input | Recording] = []
    for one in (
        [inputs]
        if isinstance(inputs, Recording | str | PathLike) or not isinstance(inputs, Iterable)
        else inputs
    ):
        if isinstance(one, str | PathLike):
            listed += Input(Path(one).absolute(), str(one), rate, channel, polarity).expand()
        elif not isinstance(one, Recording):
            raise UsageError("Pass paths, or wrap an array as himae.Recording(samples, rate=...).")
        elif rate or channel or polarity:
            raise UsageError("A Recording carries its own rate and polarity: set them where it is made.")
        else:
            listed.append(one)
    if not listed:
        raise UsageError("There are no inputs.")
    return list(dict.fromkeys(listed))


def tables(
    job: Job,
    inputs: Sequence[Input | Recording],
    workers: int | None,
    cluster: str | None,
    observer: Observer,
    report: str | PathLike[str] | None = None,
) -> Iterator[pl.DataFrame]:
    """A table for each batch of inputs, in order. Raises if no input at all can be used."""
    groups = batches(inputs, [one.size if isinstance(one, Input) else one.samples.nbytes for one in inputs])
    if report:
        from himae.report.recordings import MOST_IN_DETAIL, ScreeningReport

        page = ScreeningReport(job.config, detailed=len(inputs) <= MOST_IN_DETAIL)
    done = failed = 0
    observer.progress("Files", done, len(inputs))
    may_crash_reader = any(isinstance(one, Input) and one.may_crash_reader for one in inputs)
    results = map_batches(partial(_run, job), groups, workers, cluster, may_crash_reader, _condemned)
    for (table, outcomes), group in zip(results, groups, strict=True):
        if len(inputs) == 1 and outcomes[0].error:
            raise InputError(f"{outcomes[0].name}: {outcomes[0].error}")
        first = 0
        for given, outcome in zip(group, outcomes, strict=True):
            observer.finished(outcome)
            failed, count = failed + bool(outcome.error), sum(outcome.windows.values())
            if report:
                page.add(given, outcome, table.slice(first, count))
            first += count
        observer.progress("Files", done := done + len(outcomes), len(inputs))
        if len(table):
            yield table
    if failed == len(inputs):
        raise InputError(f"None of the {failed:,} inputs could be used.")
    if report:
        page.write(Path(report))


def _condemned(given: Input | Recording) -> Input | Recording:
    return given.mark_crashed() if isinstance(given, Input) else given


def _joined(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts, how="diagonal")


def _run(job: Job, inputs: Sequence[Input | Recording]) -> tuple[pl.DataFrame, list[Outcome]]:
    parts, outcomes = [], []
    for given in inputs:
        try:
            source = open_source(given, job.conditioning)
            blocks = [(rows, *job.compute(windows)) for rows, windows in source.blocks()]
        except InputError as error:
            outcomes.append(Outcome(given.name, error=str(error)))
            continue
        parts += [window_table(given.name, *block) for block in blocks]
        outcomes.append(source.outcome(status for _, status, _ in blocks))
    return _joined(parts) if parts else pl.DataFrame(), outcomes


def window_table(
    name: str, rows: pl.DataFrame, status: NDArray[np.uint8], results: pl.DataFrame
) -> pl.DataFrame:
    ok = status == Status.OK
    spread = pl.Series(np.where(ok, ok.cumsum() - 1, np.nan), nan_to_null=True).cast(pl.UInt32)
    table = rows.select(recording=pl.lit(name), start_s="start_s", status=pl.Series(STATUS_NAMES[status]))
    people = [rows["person_id"]] if "person_id" in rows.columns else []
    return table.hstack([*(column.gather(spread) for column in results), *people])


def _scores(model: Model, judge: Model | None, windows: Windows) -> tuple[NDArray[np.uint8], pl.DataFrame]:
    outputs = windows.map((judge or model).score_raw)
    if judge:
        passed = judge.passes_gate(judge.named(outputs))
        windows = windows.rejecting(~passed)
        outputs = outputs[passed] if judge is model else windows.map(model.score_raw)
    scores = model.named(outputs)
    columns: dict[str, NDArray] = {}
    for head in model.config.heads:
        if head.name != model.config.gate:
            columns |= {name: scores[name] for name in head.outputs}
            if head.threshold is not None:
                flags = scores[head.name].astype(float) >= head.threshold
                columns[f"{head.name}_flag"] = flags.astype(np.int8)
    return windows.status, pl.DataFrame(columns)


def _embeddings(model: Model, pooling: Pooling, windows: Windows) -> tuple[NDArray[np.uint8], pl.DataFrame]:
    embeddings = windows.map(partial(model.embed_raw, pooling=pooling))
    return windows.status, pl.DataFrame({"embedding": embeddings})
