"""Keeping the notes of a job, so that they reach its tables and its report."""

import polars as pl

from himae.observer import Observer, Outcome


class Notebook(Observer):
    """Takes notes for an evaluation's `notes` table, and passes the rest on to another observer."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.notes: list[str] = []
        self.skipped: list[str] = []

    def progress(self, task: str, done: int, total: int) -> None:
        """Pass on progress."""
        self.observer.progress(task, done, total)

    def note(self, message: str) -> None:
        """Remember a note."""
        self.notes.append(message)

    def finished(self, outcome: Outcome) -> None:
        """Pass on an input's outcome, and remember it if it failed."""
        if outcome.error:
            self.skipped.append(outcome.name)
        self.observer.finished(outcome)

    def added_to(self, notes: pl.DataFrame, tasks: pl.Series) -> pl.DataFrame:
        """Put what was remembered before an evaluation's own notes, under each of its tasks."""
        remembered = list(dict.fromkeys(self.notes))
        if self.skipped:
            remembered.append(f"{len(self.skipped):,} inputs could not be used, the first {self.skipped[0]}.")
        rows = [(task, note) for task in tasks.unique(maintain_order=True) for note in remembered]
        return pl.concat([pl.DataFrame(rows, notes.schema, orient="row"), notes.unique(maintain_order=True)])
