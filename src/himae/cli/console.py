"""What the commands print: progress and messages on standard error, results on standard output."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import typer

from himae.errors import as_flags
from himae.observer import Observer, Outcome
from himae.report.cells import counted, duration, printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

MOST_LINES = 12  # more inputs than this are summarised
LOG_EVERY_S = 60  # where no terminal shows a bar, as in a cluster's log


def say(message: str, colour: str | None = None) -> None:
    """Print a message as plain text: a file's name must not be able to style or steer the terminal."""
    typer.secho(printable(as_flags(message)), fg=colour, file=sys.stderr)


def show(line: str) -> None:
    """Print a line of results as plain text."""
    typer.echo(printable(as_flags(line)))


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]], title: str = "") -> None:
    """Print a table of results."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(name), overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(highlight=False)
    if title:
        console.print(Text(printable(title), "bold"))
    console.print(table)


def describe(outcome: Outcome, verb: str) -> str:
    """Say in one line how an input was read, and what became of its windows."""
    span = f", {duration(outcome.seconds)}" if outcome.seconds else ""
    return f"{outcome.name}: {outcome.reading}{span}; {outcome.error or _shares(outcome.windows, verb)}"


def _shares(windows: Mapping[str, int], verb: str) -> str:
    ok, total = windows.get("ok", 0), sum(windows.values())
    share = f"{ok:,} of {total:,} windows {verb} ({ok / max(total, 1):.0%})"
    rest = ", ".join(f"{count:,} {status}" for status, count in windows.items() if status != "ok")
    return f"{share}; {rest}" if rest else share


@dataclass
class _Alike:
    """Inputs that were read in the same way."""

    example: Outcome
    rates: list[float] = field(default_factory=list)
    windows: Counter[str] = field(default_factory=Counter)

    def as_one(self) -> Outcome:
        name, rate = counted(len(self.rates), "file"), sum(self.rates) / len(self.rates)
        return replace(self.example, name=name, rate=rate, seconds=None, windows=self.windows)


class Reporter(Observer):
    """Shows a job's progress, as bars on a terminal and as a line a minute in a log, and its outcomes."""

    def __init__(self, bars: "Progress | None", verb: str) -> None:
        self.bars = bars
        self.verb = verb
        self.failed = 0
        self._bar_of: dict[str, TaskID] = {}
        self._running: dict[str, tuple[int, int]] = {}
        self._first: list[Outcome] = []
        self._alike: dict[tuple[object, ...], _Alike] = {}
        self._logged = time.monotonic()

    def progress(self, task: str, done: int, total: int) -> None:
        """Show how far the tasks have come, and the outcomes when one ends."""
        self._running[task] = (done, total)
        if self.bars:
            self._draw(self.bars, task, done, total)
        if done == total:
            del self._running[task]
            self.summarise()
        elif not self.bars and time.monotonic() - self._logged >= LOG_EVERY_S:
            self._logged = time.monotonic()
            say("; ".join(f"{name}: {now:,} of {end:,}" for name, (now, end) in self._running.items()))

    def note(self, message: str) -> None:
        """Print it at once."""
        say(message)

    def finished(self, outcome: Outcome) -> None:
        """Give any warning at once, and keep all but a failure for the summary."""
        if outcome.warning:
            say(outcome.warning, "red")
        if outcome.error:
            self.failed += 1
            return
        if len(self._first) <= MOST_LINES:
            self._first.append(outcome)
        rate = outcome.rate or 0
        way = (outcome.format, outcome.channel, round(rate), outcome.polarity_in_words)
        alike = self._alike.setdefault(way, _Alike(outcome))
        alike.windows.update(outcome.windows)
        alike.rates.append(rate)

    def summarise(self) -> None:
        """Print a line for each input or, of many, for each way in which they were read."""
        outcomes = self._first
        if len(outcomes) > MOST_LINES:
            outcomes = [alike.as_one() for alike in self._alike.values()]
        for outcome in outcomes:
            say(describe(outcome, self.verb))
        self._first, self._alike = [], {}

    def _draw(self, bars: "Progress", task: str, done: int, total: int) -> None:
        if task not in self._bar_of:
            self._bar_of[task] = bars.add_task(task, total=total)
        bars.update(self._bar_of[task], completed=done, total=total)
        if done == total:
            bars.remove_task(self._bar_of.pop(task))


@contextmanager
def reporting(verb: str = "kept") -> Iterator[Reporter]:
    """Follow a job, and exit with 1 after the block if any input failed."""
    with _progress_bars() as bars:
        reporter = Reporter(bars, verb)
        yield reporter
        reporter.summarise()
    if reporter.failed:
        say(f"{counted(reporter.failed, 'input')} failed; the rest was done.", "red")
        raise typer.Exit(1)


@contextmanager
def _progress_bars() -> Iterator["Progress | None"]:
    """Start bars on a terminal. While they show, rich prints whatever is said above them."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        yield bars
