"""`summary`: recordings in; tables of people, days, episodes and variability out, with a report."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields, replace
from itertools import islice
from os import PathLike
from pathlib import Path

import polars as pl

from himae.analysis.inputs import Inputs, input_files, list_inputs
from himae.analysis.jobs import Running
from himae.analysis.scoring import Scorer
from himae.analysis.summary.collecting import Listener, collect
from himae.analysis.summary.people import people_of
from himae.analysis.summary.spool import Spool
from himae.analysis.summary.tables import Signer, Summary, model_version
from himae.errors import UsageError
from himae.models.folder import SCREEN
from himae.models.model import Model, Precision, load
from himae.observer import QUIET, Observer
from himae.output import Kind, atomic, claim, column_names, defuse_formulas
from himae.readers.options import ReadOptions
from himae.readers.sources import Input
from himae.report.site import REPORT, Site
from himae.signal.recording import Polarity

__all__ = ["Summary", "summary"]

TABLES = tuple(field.name for field in fields(Summary))
WRITTEN_TOGETHER = 32  # people


def _is_our_table(path: Path) -> bool:
    names = column_names(path)
    return names[:1] == ["person_id"] and {"model", "model_version", "version", "device"} <= set(names)


SUMMARY_FOLDER = {f"{name}.csv": Kind("a table of a summary", _is_our_table) for name in TABLES}
SUMMARY_FOLDER["report.html"] = REPORT


def summary(
    inputs: Inputs,
    output: str | PathLike[str] | None = None,
    *,
    model: Model | str | PathLike[str] = SCREEN,
    person: str | None = None,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    timezone: str | None = None,
    precision: Precision | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
) -> Summary:
    """Sum up each person's recordings: wear time, heart rate, AF and PVC burden, and variability.

    A person's recordings are joined by their clocks, and time that several of them hold counts once.

    Parameters
    ----------
    inputs
        As for `screen`. A manifest's `person_id` says whose each recording is; otherwise each is a person.
    output
        A folder to write the four tables to as CSV, with `report.html`.
    model
        Anything that `load` takes, with heads. The tables have the columns that its heads allow.
    person
        The id of the one person whose recordings these all are.
    rate, channel, polarity, time, time_unit
        What the inputs leave open, as for `read`.
    timezone
        The wearer's zone, such as "Europe/Paris". Days follow its midnight.
    precision, workers, cluster, observer
        As for `screen`.
    overwrite
        Replace files in `output` that are not an earlier summary's.

    Returns
    -------
    Summary
        The polars tables `people`, `days`, `episodes` and `hrv`. A figure that rests on too little signal
        is null.

    Raises
    ------
    InputError
        If no input can be used. Of several, one that fails is skipped with a warning.
    UsageError
        If an option cannot work, or a file that is not ours would be replaced.

    Examples
    --------
    >>> tables = himae.summary("manifest.csv", "results", timezone="Europe/Paris")
    >>> tables.days.select("person_id", "date", "af_burden", "heart_rate_night")
    """
    listed = list_inputs(inputs, ReadOptions(rate, channel, polarity, time, time_unit, timezone))
    scorer = Scorer(load(model, precision=precision))
    running = Running(workers, cluster, observer)
    folder = None if output is None else Path(output)
    listed = as_person(listed, person)
    named = inputs if isinstance(inputs, list | tuple) else [inputs]
    paths = [Path(one) for one in named if isinstance(one, str | PathLike)]
    return _stacked(list(summaries(listed, paths, scorer, model_name(model), running, folder, overwrite)))


def as_person(inputs: list[Input], person: str | None) -> list[Input]:
    """Give all the inputs to one person, if one is named."""
    if person is None:
        return inputs
    if any(given.person_id not in (None, str(person)) for given in inputs):
        raise UsageError("The manifest names other people than `person=`: leave one of the two out.")
    return [replace(given, person_id=str(person)) for given in inputs]


def model_name(model: Model | str | PathLike[str]) -> str:
    """Name a model for the tables, without the folders that lead to it."""
    if isinstance(model, Model):
        return SCREEN.name if model_version(model) == model_version(load(SCREEN)) else "custom"
    return str(model) if "://" in str(model) else Path(model).absolute().name


def summaries(
    inputs: Sequence[Input],
    named: Sequence[Path],
    scorer: Scorer,
    name: str,
    running: Running,
    output: Path | None,
    overwrite: bool,
) -> Iterator[Summary]:
    """Yield the rows of a few people at a time, and write them to any `output` once all are done.

    The paths that the user `named`, such as a manifest, are inputs too, and so are never replaced.
    """
    config, version = scorer.model.config, model_version(scorer.model)
    site = None
    if output:
        files = [*named, *input_files(inputs)]
        claim(output, SUMMARY_FOLDER, overwrite, files)
        site = Site(output / "report.html", config, version, overwrite, files)
    signer = Signer(name, version, (given.covariates for given in inputs))
    listener = Listener(running.observer)

    with ExitStack() as stack:
        spool = stack.enter_context(closing(Spool()))
        for _ in collect(
            inputs, scorer, replace(running, observer=listener), spool, waves=bool(site), tables=False
        ):
            pass
        scratch = {}
        if output:
            scratch = {table: stack.enter_context(atomic(output / f"{table}.csv")) for table in TABLES}
        people = people_of(spool, config, site, listener, running.workers, signer)
        header = True
        while batch := list(islice(people, WRITTEN_TOGETHER)):
            rows = _stacked(batch)
            for table, path in scratch.items():
                _append(getattr(rows, table), path, header)
            header = False
            yield rows


def _stacked(summaries: Sequence[Summary]) -> Summary:
    return Summary(*(pl.concat(getattr(one, name) for one in summaries).rechunk() for name in TABLES))


def _append(rows: pl.DataFrame, path: Path, header: bool) -> None:
    with path.open("ab") as file:
        defuse_formulas(rows.lazy()).collect().write_csv(file, include_header=header)
