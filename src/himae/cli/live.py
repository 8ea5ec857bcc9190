"""`himae screen -`: following standard input until it ends or a signal comes, and keeping every row."""

import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue

import polars as pl
import typer

from himae.analysis.scoring import Scorer
from himae.analysis.spool import csv_lines, write_tables
from himae.analysis.tables import SCORES
from himae.analysis.text_stream import stream_text
from himae.cli.console import reporting, say
from himae.cli.options import Reading
from himae.cli.stopping import deferring_signals
from himae.output import claim, naming_full_disk, write_text
from himae.readers.options import ReadOptions

BLOCK_BYTES = 1 << 18
BLOCKS_AHEAD = 4
POLL_S = 0.05


def follow(scorer: Scorer, reading: Reading, output: Path | None, overwrite: bool) -> None:
    """Screen standard input into `output`, or to standard output."""
    options = ReadOptions(**vars(reading))
    if output:
        claim(output, SCORES, overwrite, _descriptors())
    with deferring_signals() as stopped, reporting("scored") as reporter:
        tables = stream_text(_standard_input(stopped), scorer, options, reporter)
        if output is None:
            for i, table in enumerate(tables):
                typer.echo(csv_lines(table, header=i == 0), nl=False)
            return
        if output.suffix.lower() == ".csv":
            _append_rows(tables, output)
        else:
            write_tables(tables, output)
        reporter.summarise()
        say(f"Wrote {output}")


def _append_rows(tables: Iterator[pl.DataFrame], path: Path) -> None:
    """Put each row on disk as it comes, so that the file can be watched and survives any end."""
    write_text(csv_lines(next(tables), header=True), path)
    with naming_full_disk(path), path.open("a", encoding="utf-8") as file:
        for table in tables:
            file.write(csv_lines(table, header=False))
            file.flush()


def _descriptors() -> list[int]:
    with suppress(io.UnsupportedOperation):
        return [sys.stdin.fileno()]
    return []


def _standard_input(stopped: Callable[[], bool]) -> Iterator[bytes]:
    """Yield bytes as they come. Another thread waits for them, so that an idle input cannot delay a stop."""
    arrived: Queue[bytes] = Queue(BLOCKS_AHEAD)
    threading.Thread(target=_read_into, args=(arrived,), daemon=True).start()
    blocks_after_stop = 0
    while blocks_after_stop <= BLOCKS_AHEAD:
        try:
            block = arrived.get(timeout=POLL_S)
        except Empty:
            if stopped():
                return
            continue
        if not block:
            yield b"" if stopped() else b"\n"  # a logger that was stopped too may have left half a line
            return
        yield block
        blocks_after_stop += stopped()


def _read_into(arrived: Queue[bytes]) -> None:
    file = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)  # a buffer's lock would hold up the exit
    try:
        while block := file.read(BLOCK_BYTES):
            arrived.put(block)
    finally:
        arrived.put(b"")
