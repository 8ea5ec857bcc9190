"""`screen`, `beats` and `embed`: recordings in, one table out."""

from os import PathLike

import polars as pl

from himae.analysis.inputs import Inputs, list_inputs
from himae.analysis.jobs import Running, beat_tables, embedding_tables, window_tables
from himae.analysis.scoring import Scorer
from himae.analysis.tables import joined
from himae.models.folder import BASE, SCREEN
from himae.models.model import Model, Precision, load
from himae.observer import QUIET, Observer
from himae.readers.options import ReadOptions
from himae.signal.recording import Polarity


def screen(
    inputs: Inputs,
    model: Model | str | PathLike[str] = SCREEN,
    *,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    timezone: str | None = None,
    gate: bool = True,
    precision: Precision | None = None,
    report: str | PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
) -> pl.DataFrame:
    """Score every 10 s of each recording for PVC, AF and heart rate.

    Parameters
    ----------
    inputs
        A file, folder or manifest, a `Recording`, a pandas or polars table or Series, an MNE `Raw`, or a
        list of these.
    model
        Anything that `load` takes, with heads.
    rate, channel, polarity, time, time_unit, timezone
        What the inputs leave open, as for `read`. A manifest's own cells come first.
    gate
        Whether to withhold the scores of windows that are noisy, or that may be upside down.
    precision
        The network's arithmetic, "int8" or "fp32"; by default the model's.
    report
        An HTML page to write as well.
    overwrite
        Let the report replace a file that is not an earlier report.
    workers
        The number of processes; by default one for each core.
    cluster
        The address of a Dask scheduler to use instead.
    observer
        Hears of progress, and of how each input was read.

    Returns
    -------
    polars.DataFrame
        A row for each window: `recording`, `start_s` and `status`; each head's score and flag, which are
        null unless the status is `ok`; and, where they apply, `time`, `heart_rate_sd`, `af_episode`,
        `person_id`, a manifest's covariates and `guessed_polarity`. `heart_rate` is tracked across windows,
        so `noisy` rows may have one too.

    Raises
    ------
    InputError
        If no input can be used. Of several, one that fails is skipped with a warning.
    UsageError
        If an option cannot work, or the report would replace a file that is not ours.

    Examples
    --------
    >>> table = himae.screen("BVP.csv", timezone="Europe/Paris")
    >>> table.filter(af_episode=1)
    """
    listed = list_inputs(inputs, ReadOptions(rate, channel, polarity, time, time_unit, timezone))
    scorer = Scorer(load(model, precision=precision), gate)
    return joined(window_tables(listed, scorer, Running(workers, cluster, observer), report, overwrite))


def beats(
    inputs: Inputs,
    model: Model | str | PathLike[str] = SCREEN,
    *,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    timezone: str | None = None,
    precision: Precision | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
) -> pl.DataFrame:
    """Find every beat of each recording, with its interval and kind.

    Parameters
    ----------
    inputs
        As for `screen`, except for pre-cut windows.
    model
        Anything that `load` takes. For one with no head for beats, the bundled `screen` finds them.
    rate, channel, polarity, time, time_unit, timezone
        What the inputs leave open, as for `read`.
    precision, workers, cluster, observer
        As for `screen`.

    Returns
    -------
    polars.DataFrame
        A row for each beat: `recording`; `time_s`, the pulse's steepest rise; `interval_ms` since the beat
        before, null unless both are trusted; `kind` (`normal`, `pvc` or `pac`); `confidence`; and, where
        they apply, `time`, `person_id`, a manifest's covariates and `guessed_polarity`.

    Raises
    ------
    InputError
        If no input can be used. Of several, one that fails is skipped with a warning.
    UsageError
        If an option cannot work.

    Examples
    --------
    >>> beats = himae.beats("BVP.csv")
    >>> beats["interval_ms"].median()
    """
    listed = list_inputs(inputs, ReadOptions(rate, channel, polarity, time, time_unit, timezone))
    running = Running(workers, cluster, observer)
    return joined(beat_tables(listed, load(model, precision=precision), running))


def embed(
    inputs: Inputs,
    model: Model | str | PathLike[str] = BASE,
    *,
    stage: int | str | None = None,
    pooling: str | None = None,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    timezone: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
) -> pl.DataFrame:
    """Give an embedding for every 10 s of each recording. There is no gate: a noisy window is embedded.

    Parameters
    ----------
    inputs
        As for `screen`.
    model
        Anything that `load` takes.
    stage
        The encoder stage to pool, from 1 up, or "all"; by default the model's choice.
    pooling
        "mean", "std" or "max", or several, as in "mean+std"; by default the model's choice.
    rate, channel, polarity, time, time_unit, timezone
        What the inputs leave open, as for `read`.
    workers, cluster, observer
        As for `screen`.

    Returns
    -------
    polars.DataFrame
        A row for each window: `recording`, `start_s`, `status`, and `embedding`, which is null unless the
        status is `ok`; then, where they apply, `time`, `person_id`, a manifest's covariates and
        `guessed_polarity`. A recording with more than 8,640 `gap` windows, a day's, has no rows for them.

    Raises
    ------
    InputError
        If no input can be used. Of several, one that fails is skipped with a warning.
    UsageError
        If an option cannot work.

    Examples
    --------
    >>> table = himae.embed("BVP.csv", stage=5, pooling="mean")
    >>> table["embedding"].drop_nulls().to_numpy().shape[1]
    256
    """
    listed = list_inputs(inputs, ReadOptions(rate, channel, polarity, time, time_unit, timezone))
    running = Running(workers, cluster, observer)
    return joined(embedding_tables(listed, load(model), stage, pooling, running))
