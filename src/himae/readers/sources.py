"""Any input, a recording or a file of pre-cut windows, as upright windows that are cut on demand."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.observer import Outcome
from himae.readers import read_with, recordings_in
from himae.readers.folders import files_of
from himae.readers.options import ReadOptions
from himae.readers.precut import Precut, read_precut
from himae.signal.conditioning import Conditioning
from himae.signal.polarity import NewVote, Vote, vote_by_shape
from himae.signal.recording import Recording, check_rate
from himae.signal.windows import STATUS_NAMES, Windows, cut, whole_windows

BLOCK = 1024  # windows that are cut at a time
BLOCK_SAMPLES = 1280 * BLOCK  # so longer or faster windows come in smaller blocks
VOTERS_IN_A_ROUND = 24
MOST_VOTERS = 1024  # windows that vote on one polarity
USUAL = Conditioning()


@dataclass(frozen=True)
class Input:
    """A file, or a recording in memory, with what the user said about it."""

    path: Path | None
    name: str
    options: ReadOptions = field(default_factory=ReadOptions)
    keys: tuple[str, ...] = ()
    """For one of the authors' pretraining shards, the groups that the index names."""
    person_id: str | None = None
    covariates: Mapping[str, Any] = field(default_factory=dict, hash=False)
    recording: Recording | None = None
    precut: Precut | None = field(default=None, hash=False)
    """Where `path` is None, it is in memory, as one of these two."""

    @property
    def size(self) -> int:
        """Its bytes, on disk or in memory."""
        if self.recording is not None:
            return self.recording.samples.nbytes
        return sum(file.stat().st_size for file in self.files)

    @property
    def files(self) -> list[Path]:
        """The files that hold it: a WFDB record has a header and signal files."""
        return [] if self.path is None else files_of(self.path)

    def expand(self) -> list["Input"]:
        """Replace a folder with the recordings in it."""
        if self.path is None or not self.path.is_dir():
            return [self]
        inside = [
            replace(self, path=file, name=str(self.name / file.relative_to(self.path)))
            for file in recordings_in(self.path)
        ]
        return inside or [self]


@dataclass(frozen=True)
class Guesses:
    """The polarities that were decided from the waveform: one for each stretch of one person's windows."""

    from_s: NDArray[np.float64]
    votes: list[Vote]

    def at(self, start_s: NDArray) -> NDArray[np.intp]:
        """Find which vote holds for each window."""
        return np.maximum(np.searchsorted(self.from_s, start_s, side="right") - 1, 0)

    def down(self, start_s: NDArray) -> NDArray[np.bool_]:
        """Tell the windows in which systole seems to point down."""
        return np.array([vote.polarity == "down" for vote in self.votes])[self.at(start_s)]

    def sure(self, start_s: NDArray) -> NDArray[np.bool_]:
        """Tell the windows whose polarity can be trusted."""
        return np.array([vote.sure for vote in self.votes])[self.at(start_s)]

    def column(self, start_s: NDArray) -> pl.Series:
        """Record the decision for each row of a table."""
        verdicts = pl.Series("guessed_polarity", [vote.verdict for vote in self.votes], pl.String)
        return verdicts.gather(self.at(start_s))


@dataclass(frozen=True)
class Source:
    """An input that has been read. It holds either a `recording` or `precut` windows."""

    input: Input
    understood: Outcome
    conditioning: Conditioning
    rows: pl.DataFrame
    """One row for each window: `start_s`, and the participant and labels of a pre-cut one."""
    cut: Callable[[NDArray], Windows]
    """From start times to windows, in the polarity in which they were recorded."""
    recording: Recording | None = None
    precut: Precut | None = None
    guesses: Guesses | None = None
    """None where the device or the user gave the polarity."""

    def blocks(self) -> Iterator[tuple[pl.DataFrame, Windows]]:
        """Yield the rows with their upright windows, a block at a time."""
        if self.understood.error:
            raise InputError(self.understood.error)
        for rows in self.rows.iter_slices(self.block_size):
            yield rows, self.upright(rows["start_s"].to_numpy())

    @property
    def block_size(self) -> int:
        """How many windows to cut at a time."""
        samples = self.conditioning.seconds * (self.understood.rate or USUAL.rate)
        return min(BLOCK, max(int(BLOCK_SAMPLES / samples), 1))

    def upright(self, start_s: NDArray) -> Windows:
        """Cut windows with systole up."""
        windows = self.cut(start_s)
        if self.understood.polarity != "mixed" or self.guesses is None:
            return windows.upright(self.understood.polarity)
        signs = np.where(self.guesses.down(start_s), -1.0, 1.0)
        return replace(windows, groups=[(rows, raw * signs[rows, None]) for rows, raw in windows.groups])

    def outcome(self, statuses: Iterable[NDArray]) -> Outcome:
        """Say what was understood, with a count of the blocks' statuses."""
        counts = np.zeros(len(STATUS_NAMES), np.int64)
        for block in statuses:
            counts += np.bincount(block, minlength=len(counts))
        pairs = zip(STATUS_NAMES.tolist(), counts.tolist(), strict=True)
        return replace(self.understood, windows={name: count for name, count in pairs if count})

    def recut(self, conditioning: Conditioning, hop: float | None = None) -> "Source":
        """Cut the same signal, with the same polarity, for another model."""
        signal = self.recording or self.precut
        assert signal is not None
        other = _source_of(self.input, signal, conditioning, hop)
        return _with_guesses(other, self.guesses) if self.guesses else other


def open_source(
    given: Input, conditioning: Conditioning, hop: float | None = None, vote: NewVote | None = None
) -> Source:
    """Read an input and, where it is unknown, decide its polarity by `vote`, or else by shape.

    Raises InputError, without naming the input, when it cannot be read.
    """
    signal = _read(given)
    source = _source_of(given, signal, conditioning, hop)
    if source.understood.polarity or source.rows.is_empty():
        return source

    voters = source
    if (conditioning.seconds, hop) != (USUAL.seconds, None) and _longest_window(source) >= USUAL.seconds:
        voters = _source_of(given, signal, USUAL, None)  # so that every model gets the same polarity
    return _with_guesses(source, _guess(voters, vote or vote_by_shape))


def _read(given: Input) -> Recording | Precut:
    if given.path is None:
        signal = given.recording or given.precut
        assert signal is not None
        return signal
    if given.path.is_dir():
        raise InputError("this folder holds no recordings")
    return read_precut(given.path, given.keys) or read_with(given.path, given.options, given.name)


def _source_of(
    given: Input, signal: Recording | Precut, conditioning: Conditioning, hop: float | None
) -> Source:
    if isinstance(signal, Precut):
        return _from_precut(given, signal, conditioning)
    start_s = whole_windows(signal.reach, conditioning.seconds, hop)
    error = None if len(start_s) else _too_short("holds only", signal.duration, signal.rate, conditioning)
    understood = Outcome(
        given.name,
        signal.source,
        signal.channel,
        signal.rate,
        signal.polarity,
        seconds=signal.reach,
        error=error,
    )
    rows = pl.Series("start_s", start_s).to_frame()
    return Source(given, understood, conditioning, rows, lambda at: cut(signal, at, conditioning), signal)


def _from_precut(given: Input, precut: Precut, conditioning: Conditioning) -> Source:
    """Lay stored windows end to end in time. One longer than the model's window is cut into several."""
    count = precut.rows.height
    if not count:
        raise InputError("holds no windows")
    rate = _precut_rate(precut, given.options)
    stored_s = precut.length / rate
    offsets = whole_windows(stored_s, conditioning.seconds)
    if not len(offsets):
        raise InputError(_too_short("each stored window holds only", stored_s, rate, conditioning))
    stored = np.repeat(np.arange(count), len(offsets))
    start_s = stored * stored_s + np.tile(offsets, count)

    def cut_stored(at: NDArray) -> Windows:
        row, part = np.divmod(np.searchsorted(start_s, at), len(offsets))
        needed, position = np.unique(row, return_inverse=True)
        joined = Recording(precut.take(needed).ravel(), rate)
        return cut(joined, position * stored_s + offsets[part], conditioning)

    columns = [column.gather(stored) for column in precut.rows if column.name != "start_s"]
    rows = pl.DataFrame([*columns, pl.Series("start_s", start_s)])
    understood = Outcome(given.name, "HDF5 windows", "ppg", rate, given.options.polarity)
    return Source(given, understood, conditioning, rows, cut_stored, precut=precut)


def _precut_rate(precut: Precut, options: ReadOptions) -> float:
    if precut.rate or options.rate:
        rate = options.settled_rate(precut.rate)
        check_rate(rate)
        return rate
    if precut.length != USUAL.length:
        raise InputError(
            f"its windows have {precut.length} samples, not {USUAL.length}: give their rate with `rate=`"
        )
    return USUAL.rate


def _too_short(subject: str, seconds: float, rate: float, conditioning: Conditioning) -> str:
    needed = conditioning.seconds
    return f"{subject} {seconds:.1f} s of signal at {rate:.4g} Hz, and a window needs {needed:g} s"


def _longest_window(source: Source) -> float:
    if source.precut is None:
        return source.understood.seconds or 0
    return source.precut.length / (source.understood.rate or USUAL.rate)


def _guess(source: Source, new_vote: NewVote) -> Guesses:
    """Hold one vote for a recording, and one for each person in a file of windows."""
    start_s = source.rows["start_s"].to_numpy()
    if source.recording is not None:
        _, samples = source.recording.locate(start_s, source.conditioning.seconds)
        start_s = start_s[samples > 0]  # a long hole must not use up the voters
    if "person_id" not in source.rows.columns:
        return Guesses(np.zeros(1), [_vote_among(source, start_s, new_vote)])

    people = source.rows.group_by("person_id").agg("start_s")
    votes = {person: _vote_among(source, np.array(own), new_vote) for person, own in people.iter_rows()}
    stretches = source.rows.filter(pl.col("person_id").rle_id().is_first_distinct())
    return Guesses(stretches["start_s"].to_numpy(), [votes[person] for person in stretches["person_id"]])


def _vote_among(source: Source, start_s: NDArray, new_vote: NewVote) -> Vote:
    """Ask windows in rounds, each of which spans the whole time, until the vote is settled."""
    vote = new_vote(source.conditioning)
    if len(start_s) > MOST_VOTERS:
        start_s = start_s[np.linspace(0, len(start_s) - 1, MOST_VOTERS).astype(int)]
    rounds = -(-len(start_s) // VOTERS_IN_A_ROUND)
    for first in range(rounds):
        for _, raw in source.cut(start_s[first::rounds]).groups:
            vote.add(raw)
        if vote.settled:
            break
    return vote


def _with_guesses(source: Source, guesses: Guesses) -> Source:
    polarities = {vote.polarity for vote in guesses.votes}
    understood = replace(
        source.understood,
        polarity=polarities.pop() if len(polarities) == 1 else "mixed",
        polarity_guessed=True,
        polarity_sure=all(vote.sure for vote in guesses.votes),
    )
    return replace(source, understood=understood, guesses=guesses)
