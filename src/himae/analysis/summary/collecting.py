"""Analysing every input once, and gathering what was found by person."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from himae.analysis.analysis import analyse
from himae.analysis.jobs import Running
from himae.analysis.scoring import Scorer
from himae.analysis.summary.findings import Findings, findings_of
from himae.analysis.summary.spool import Spool
from himae.observer import Observer, Outcome
from himae.readers.sources import Input

MIXED_CLOCKS = (
    "of this person's recordings, some give local time with no zone and others universal time, "
    "so they cannot be joined: name the zone with `timezone=`"
)
IN_UTC = (
    "Some files give universal time only, so their days follow UTC and they get no night heart rate. "
    "Name the local zone with `timezone=`."
)


@dataclass(frozen=True)
class _Task:
    input: Input
    person_id: str
    has_others: bool
    """Whether the person has other recordings."""


@dataclass
class Listener(Observer):
    """Passes everything on to the user's observer, and keeps the failures for the report."""

    observer: Observer
    failures: list[Outcome] = field(default_factory=list)

    def progress(self, task: str, done: int, total: int) -> None:
        """Pass it on."""
        self.observer.progress(task, done, total)

    def note(self, message: str) -> None:
        """Pass it on."""
        self.observer.note(message)

    def finished(self, outcome: Outcome) -> None:
        """Pass it on, and keep it if it is a failure."""
        if outcome.error:
            self.failures.append(outcome)
        self.observer.finished(outcome)


def collect(
    inputs: Sequence[Input], scorer: Scorer, running: Running, spool: Spool, *, waves: bool, tables: bool
) -> Iterator[pl.DataFrame]:
    """Fill the spool. With `tables`, yield each input's table of windows on the way."""
    work = partial(_analysed, scorer, waves, tables)
    in_utc = False
    owners: dict[str, str] = {}  # of each recording's content
    for table, found in running.each(work, _tasks(inputs), scorer.model):
        for findings in found:
            if _clocks_clash(findings, spool):
                running.observer.finished(replace(findings.part.outcome, error=MIXED_CLOCKS))
                continue
            spool.add(findings)
            owner = owners.setdefault(findings.part.digest, findings.person_id)
            if owner != findings.person_id and "ok" in findings.part.outcome.windows:
                running.observer.note(
                    f"{findings.person_id} has the same signal as {owner}: is it one person?"
                )
            in_utc |= findings.part.start is not None and not findings.part.knows_local_time
        if table is not None:
            yield table
    if in_utc:
        running.observer.note(IN_UTC)


def _tasks(inputs: Sequence[Input]) -> list[_Task]:
    """Take an input that names no person for one, also where two in memory have the same name."""
    people = []
    seen: Counter[str] = Counter()
    for given in inputs:
        seen[given.name] += 1
        unique_name = given.name if seen[given.name] == 1 else f"{given.name} ({seen[given.name]})"
        people.append(given.person_id or unique_name)
    counts = Counter(people)
    return [_Task(given, person, counts[person] > 1) for given, person in zip(inputs, people, strict=True)]


def _analysed(
    scorer: Scorer, waves: bool, tables: bool, task: _Task
) -> tuple[tuple[pl.DataFrame | None, list[Findings]], Outcome]:
    analysis = analyse(task.input, scorer, beats=True)
    found = findings_of(analysis, task.person_id, scorer.model.config, waves, task.has_others)
    return (analysis.windows if tables else None, found), analysis.outcome


def _clocks_clash(findings: Findings, spool: Spool) -> bool:
    start = findings.part.start
    earlier = next((part.start for part in spool.parts_of(findings.person_id) if part.start), None)
    if start is None or earlier is None:
        return False
    return (start.tzinfo is None) != (earlier.tzinfo is None)
