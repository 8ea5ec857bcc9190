"""Screening delimited text as it arrives: its first lines settle the layout, and the rest go to a Stream."""

from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl
from numpy.typing import NDArray

from himae.analysis.scoring import Scorer
from himae.analysis.stream import Stream
from himae.errors import InputError
from himae.observer import Observer, Outcome
from himae.readers.live import TextParser
from himae.readers.options import ReadOptions
from himae.signal.recording import Recording
from himae.signal.windows import STATUS_NAMES

NAME = "-"
HEAD_LINES = 450  # enough for any header, and some rows under it
LONGEST_LINE = 1 << 20


def stream_text(
    blocks: Iterable[bytes], scorer: Scorer, options: ReadOptions, observer: Observer
) -> Iterator[pl.DataFrame]:
    """Yield rows as soon as their windows are whole. A last line that has no line end is left out."""
    runs = _whole_lines(blocks)
    parser = TextParser(_head(runs), options)
    recording = parser.recording
    stream = Stream(
        recording.rate,
        scorer.model,
        polarity=recording.polarity,
        gate=scorer.gate,
        name=NAME,
        start=recording.start,
    )
    counts: Counter[str] = Counter()
    for rows in _rows(stream, parser, runs):
        if len(rows):
            counts.update(rows["status"].to_list())
            yield rows
    if not counts:
        needed = scorer.model.config.conditioning.seconds
        raise InputError(f"standard input ended before a whole window of {needed:g} s had come")
    observer.finished(_outcome(recording, stream, counts))


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup bytes into runs of whole lines."""
    rest = b""
    for block in blocks:
        lines, end, rest = (rest + block).rpartition(b"\n")
        if len(rest) > LONGEST_LINE:
            raise InputError("standard input must be text with one sample on each line")
        if end:
            yield lines + end


def _head(runs: Iterator[bytes]) -> bytes:
    head = b""
    for run in runs:
        head += run
        if head.count(b"\n") >= HEAD_LINES:
            break
    return head


def _rows(stream: Stream, parser: TextParser, runs: Iterator[bytes]) -> Iterator[pl.DataFrame]:
    try:
        for samples, seconds in _packets(parser, runs):
            yield stream.push(samples, None if seconds is None else 1000 * seconds)
    except InputError:
        yield stream.close()  # the rows that were held back are still good
        raise
    yield stream.close()


def _packets(parser: TextParser, runs: Iterator[bytes]) -> Iterator[tuple[NDArray, NDArray | None]]:
    yield parser.first
    yield from map(parser.parse, runs)
    yield parser.finish()


def _outcome(recording: Recording, stream: Stream, counts: Counter[str]) -> Outcome:
    vote = stream.vote
    return Outcome(
        NAME,
        recording.source,
        recording.channel,
        recording.rate,
        recording.polarity if vote is None else vote.polarity,
        polarity_guessed=vote is not None,
        polarity_sure=vote is None or vote.sure,
        windows={status: counts[status] for status in STATUS_NAMES.tolist() if counts[status]},
    )
