"""Screening a signal while it arrives, in constant memory."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from io import BytesIO
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from himae.analysis.screening import Job, screening_job, window_table
from himae.errors import InputError, UsageError
from himae.models.model import SCREEN, Model, load
from himae.observer import Observer, Outcome
from himae.readers.devices import recognise
from himae.readers.options import Options
from himae.readers.tables.files import reading
from himae.readers.tables.layout import Table
from himae.readers.tables.text import MAX_LINE, open_text
from himae.readers.tabular import from_table
from himae.readers.timing import Timekeeper, Timeline
from himae.signal.polarity import decide_polarity
from himae.signal.recording import Floats, Polarity, Recording, as_samples, check_options
from himae.signal.windows import STATUS_NAMES, cut, whole_windows

VOTERS = 30  # windows held back to decide an unknown polarity
HEAD_LINES = 450  # enough for any header, and some rows under it
CONTEXT_S = 60  # of lines that are kept after their windows are scored, since they tell jitter from holes


class _Cursor:
    """Scores each window once, from a recording that gains at its end and loses at its start."""

    def __init__(self, job: Job) -> None:
        self.job, self.done, self.dropped_s = job, 0, 0.0
        self.polarity: Polarity | None = None

    @property
    def next_s(self) -> float:
        """Where the first unscored window begins in the current recording."""
        return self.done * self.job.conditioning.seconds - self.dropped_s

    def advance(self, recording: Recording, margin_s: float, final: bool) -> pl.DataFrame:
        conditioning = self.job.conditioning
        starts = whole_windows(
            recording.reach - self.next_s - (0 if final else margin_s), conditioning.seconds
        )
        self.polarity = self.polarity or recording.polarity
        if not (self.polarity or final or len(starts) >= VOTERS):
            starts = starts[:0]
        windows = cut(recording, self.next_s + starts, conditioning)
        if not self.polarity and len(starts):
            self.polarity = decide_polarity(windows.signal[windows.ok])
        rows = pl.DataFrame({"start_s": (self.done + np.arange(len(starts))) * float(conditioning.seconds)})
        self.done += len(starts)
        return window_table(recording.name, rows, *self.job.compute(windows.upright(self.polarity)))


class Stream:
    """Takes packets of any size, and gives the rows that `himae.screen` would give for all of them joined.

    Samples are evenly spaced: push NaN for lost ones. Without `polarity`, the first 30 windows decide it.
    """

    def __init__(
        self,
        rate: float,
        model: Model | str | PathLike[str] = SCREEN,
        *,
        polarity: Polarity | None = None,
        gate: bool = True,
        name: str = "recording",
    ) -> None:
        self._recording = partial(Recording, rate=rate, polarity=polarity, name=name)
        self._rate = self._recording([0]).rate
        self._cursor = _Cursor(screening_job(load(model), gate))
        self._nothing = self._cursor.advance(self._recording([0]), 0, final=False)
        self._packets: list[np.ndarray] = []
        self._held = self._dropped = 0
        self._closed = False

    def push(self, samples: ArrayLike) -> pl.DataFrame:
        """The rows of the windows that this packet completes, often none."""
        if self._closed:
            raise UsageError("This stream is closed: start a new one.")
        if np.size(samples):
            self._packets.append(as_samples(np.atleast_1d(samples)).copy())
            self._held += len(self._packets[-1])
        cursor = self._cursor
        due_s = cursor.next_s + cursor.job.conditioning.seconds * (1 if cursor.polarity else VOTERS)
        return self._advance(final=False) if self._held >= due_s * self._rate else self._nothing

    def close(self) -> pl.DataFrame:
        """The rows that were still held back."""
        self._closed = True
        return self._advance(final=True) if self._held else self._nothing

    def _advance(self, final: bool) -> pl.DataFrame:
        held, cursor = np.concatenate(self._packets), self._cursor
        # Only at the very end may a window fall short of its samples.
        margin_s = 0 if (cursor.job.conditioning.seconds * self._rate) % 1 == 0 else 1.5 / self._rate
        rows = cursor.advance(self._recording(held), margin_s, final)
        spent = min(max(int(cursor.next_s * self._rate) - 1, 0), len(held))
        self._packets, self._held, self._dropped = [held[spent:]], len(held) - spent, self._dropped + spent
        cursor.dropped_s = self._dropped / self._rate
        return rows


def stream_text(file: Any, job: Job, options: Options, observer: Observer) -> Iterator[pl.DataFrame]:
    """Screen delimited text as it arrives. The ordinary reader sees its header and its latest lines."""
    check_options(options.rate, options.polarity)
    cursor, lines, partial_line, due = _Cursor(job), list[bytes](), b"", HEAD_LINES
    counts = dict.fromkeys(STATUS_NAMES.tolist(), 0)

    keeper = Timekeeper()

    @cache
    def table() -> Table:
        """The first lines settle the layout. The rows are whichever are held when it is read."""
        return open_text(lambda: BytesIO(b"\n".join([*lines, b""])))

    def parsed(fit: Callable[[Floats], Timeline]) -> Recording:
        with reading("text"):
            return from_table(table(), options, fit=fit)

    while True:
        block = file.read1(1 << 20)
        *whole, partial_line = (partial_line + (block or b"\n")).split(b"\n")
        if len(partial_line) > MAX_LINE:
            raise InputError("a stream needs one sample on each line")
        lines += [line.rstrip(b"\r") for line in whole]
        if block and len(lines) < due:
            continue
        recording = parsed(keeper.fit)
        if len(rows := cursor.advance(recording, 1, final=not block)):
            for status, count in rows["status"].value_counts().rows():
                counts[status] += count
            yield rows
        if not block:
            break
        header = table().layout.start + recognise(table())[1].header_rows
        lines_a_second = (len(lines) - header) / len(recording.samples) * recording.rate
        needed = round((recording.duration - cursor.next_s + CONTEXT_S) * lines_a_second)
        if len(lines) - header - needed > CONTEXT_S * lines_a_second:
            del lines[header:-needed]
            # With timestamps, the rest keeps its times; without, it starts at 0 again.
            rest = parsed(keeper.forget)
            cursor.dropped_s += 0 if rest.clock.times[0] else recording.duration - rest.duration
        due = len(lines) + round(2 * lines_a_second)

    if not cursor.done:
        raise InputError(f"holds only {recording.duration:.1f} s of signal, which is less than one window")
    guessed, windows = not recording.polarity, {status: count for status, count in counts.items() if count}
    observer.finished(
        Outcome(
            recording.name,
            recording.source,
            recording.channel,
            recording.rate,
            cursor.polarity,
            guessed,
            windows=windows,
        )
    )
