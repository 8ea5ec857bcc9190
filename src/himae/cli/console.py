"""What the commands print while they work, on standard error, and their tables."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from himae.errors import as_flags
from himae.observer import Observer, Outcome
from himae.report.cells import counted, duration, printable

MOST_LINES = 12  # more inputs than this are summarised
LOG_EVERY_S = 60  # where no terminal shows a bar, as in a cluster's log

console = Console(stderr=True, highlight=False, soft_wrap=True)


def say(message: str, style: str = "") -> None:
    """Print as plain text: a file's name must not be able to style or steer the terminal."""
    console.print(Text(printable(as_flags(message)), style))


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]], title: str = "") -> None:
    """A result, so it goes to standard output."""
    table = Table(*(Column(Text(name), overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(highlight=False).print(*[Text(printable(title), "bold")] * bool(title), table)


def describe(outcome: Outcome, verb: str) -> str:
    span = f", {duration(outcome.seconds)}" if outcome.seconds else ""
    return f"{outcome.name}: {outcome.reading}{span}; {outcome.error or _shares(outcome.windows, verb)}"


def _shares(windows: Mapping[str, int], verb: str) -> str:
    ok, total = windows.get("ok", 0), sum(windows.values())
    rest = ", ".join(f"{count:,} {status}" for status, count in windows.items() if status != "ok")
    return f"{ok:,} of {total:,} windows {verb} ({ok / total:.0%}){f'; {rest}' if rest else ''}"


class Reporter(Observer):
    def __init__(self, bars: Progress, verb: str) -> None:
        self.bars, self.verb = bars, verb
        self.tasks: dict[str, TaskID] = {}
        self.first: list[Outcome] = []
        self.kinds: dict[tuple[object, ...], tuple[Outcome, Counter[str], list[float]]] = {}
        self.failed = 0
        self.logged = time.monotonic()

    def progress(self, task: str, done: int, total: int) -> None:
        if task not in self.tasks:
            self.tasks[task] = self.bars.add_task(task)
        self.bars.update(self.tasks[task], completed=done, total=total)
        if done == total:
            self.bars.remove_task(self.tasks.pop(task))
            self.summarise()
        elif not console.is_terminal and time.monotonic() - self.logged >= LOG_EVERY_S:
            self.logged = time.monotonic()
            say(
                "; ".join(f"{one.description}: {one.completed:,} of {one.total:,}" for one in self.bars.tasks)
            )

    def note(self, message: str) -> None:
        say(message)

    def finished(self, outcome: Outcome) -> None:
        if outcome.error:
            self.failed += 1
            say(f"Skipped {outcome.name}: {outcome.error}", "red")
            return
        self.first += [outcome] * (len(self.first) <= MOST_LINES)
        kind = (
            outcome.format,
            outcome.channel,
            round(outcome.rate or 0),
            outcome.polarity,
            outcome.polarity_guessed,
        )
        _, windows, rates = self.kinds.setdefault(kind, (outcome, Counter(), []))
        windows.update(outcome.windows)
        rates.append(outcome.rate or 0)

    def summarise(self) -> None:
        """A line for each input, or, for many, for each way in which they were read."""
        groups = [
            replace(
                one,
                name=counted(len(rates), "file"),
                rate=sum(rates) / len(rates),
                seconds=None,
                windows=windows,
            )
            for one, windows, rates in self.kinds.values()
        ]
        for outcome in groups if len(self.first) > MOST_LINES else self.first:
            say(describe(outcome, self.verb))
        self.first, self.kinds = [], {}


@contextmanager
def reporting(verb: str = "kept") -> Iterator[Reporter]:
    """Show progress on a terminal, and exit with 1 after the block if any input failed."""
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bars:
        yield (reporter := Reporter(bars, verb))
        reporter.summarise()
    if reporter.failed:
        say(f"{counted(reporter.failed, 'input')} failed; the rest was done.", "red")
        raise typer.Exit(1)
