"""`screen` with a report: each worker keeps what the page needs, so that no input is read twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from himae.analysis.analysis import analyse
from himae.analysis.inputs import input_files
from himae.analysis.jobs import Running
from himae.analysis.scoring import Scorer
from himae.analysis.summary.findings import Findings, findings_of
from himae.analysis.summary.reporting import ScreeningReport
from himae.observer import Observer, Outcome
from himae.output import require_suffix
from himae.readers.sources import Input


def reported_tables(
    inputs: Sequence[Input], scorer: Scorer, running: Running, path: Path, overwrite: bool
) -> Iterator[pl.DataFrame]:
    """Yield the tables of `screen`, and then write their report."""
    require_suffix(path, ".html", ".htm")
    with ScreeningReport(path, scorer.model, overwrite=overwrite, inputs=input_files(inputs)) as report:
        running = replace(running, observer=_ReportingFailures(running.observer, report))
        for windows, findings in running.each(partial(_windows_and_findings, scorer), inputs, scorer.model):
            report.add(findings)
            yield windows


def _windows_and_findings(scorer: Scorer, given: Input) -> tuple[tuple[pl.DataFrame, Findings], Outcome]:
    analysis = analyse(given, scorer, beats=True)
    return (analysis.windows, findings_of(analysis)), analysis.outcome


class _ReportingFailures(Observer):
    """Passes everything on, and also lists the inputs that failed in the report."""

    def __init__(self, observer: Observer, report: ScreeningReport) -> None:
        self.observer = observer
        self.report = report

    def progress(self, task: str, done: int, total: int) -> None:
        self.observer.progress(task, done, total)

    def finished(self, outcome: Outcome) -> None:
        if outcome.error:
            self.report.add_failure(outcome)
        self.observer.finished(outcome)
