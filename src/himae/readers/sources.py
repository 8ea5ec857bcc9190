"""Any input, a recording or a file of pre-cut windows, as windows that are cut on demand."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.observer import Outcome
from himae.readers import read, recordings_in
from himae.readers.precut import Precut, read_precut
from himae.signal.conditioning import Conditioning
from himae.signal.polarity import decide_polarity
from himae.signal.recording import Polarity, Recording
from himae.signal.windows import STATUS_NAMES, Windows, cut, whole_windows

BLOCK, BLOCK_RATE = 1024, 128  # windows cut at a time, and the rate above which they are fewer
VOTERS = 256  # windows that vote on an unknown polarity


@dataclass(frozen=True)
class Input:
    """A file with the user's reading options."""

    path: Path
    name: str
    rate: float | None = None
    channel: str | None = None
    polarity: Polarity | None = None
    keys: tuple[str, ...] = ()
    """For one of the authors' pretraining shards, the groups that the index names."""
    fatal: bool = field(default=False, repr=False)
    """Whether reading it has killed a process."""

    @property
    def may_crash_reader(self) -> bool:
        """A damaged Parquet file can make polars abort, which no handler catches."""
        return self.path.suffix.lower() in (".parquet", ".pq")

    def mark_crashed(self) -> "Input":
        return self if self.fatal else replace(self, fatal=True)

    @property
    def size(self) -> int:
        """Bytes on disk, with the signal file that belongs to a WFDB header."""
        return sum(file.stat().st_size for file in self.files)

    @property
    def files(self) -> list[Path]:
        beside = (
            [self.path.with_suffix(end) for end in (".dat", ".mat")] if self.path.suffix == ".hea" else []
        )
        return [file for file in (self.path, *beside) if file.is_file()]

    def expand(self) -> list["Input"]:
        """A folder stands for the recordings in it."""
        inside = recordings_in(self.path) if self.path.is_dir() else []
        named = [(file, str(Path(self.name) / file.relative_to(self.path))) for file in inside]
        return [replace(self, path=file, name=name) for file, name in named] or [self]


@dataclass(frozen=True)
class Source:
    understood: Outcome
    rows: pl.DataFrame
    """One row for each window: `start_s`, and the participant and labels of a pre-cut one."""
    cut: Callable[[NDArray], Windows]
    """Start times to windows, in the polarity in which they were recorded."""

    def blocks(self) -> Iterator[tuple[pl.DataFrame, Windows]]:
        """The rows with their windows, systole up, a block at a time."""
        if self.understood.error:
            raise InputError(self.understood.error)
        size = round(BLOCK * min(BLOCK_RATE / (self.understood.rate or BLOCK_RATE), 1))
        for rows in self.rows.iter_slices(size):
            yield rows, self.upright(rows["start_s"].to_numpy())

    def upright(self, start_s: NDArray) -> Windows:
        return self.cut(start_s).upright(self.understood.polarity)

    def outcome(self, statuses: Iterable[NDArray]) -> Outcome:
        """What was understood, with a count of the blocks' statuses."""
        counts = Counter(code for block in statuses for code in block.tolist())
        return replace(self.understood, windows={str(STATUS_NAMES[i]): counts[i] for i in sorted(counts)})


def open_source(given: Input | Recording, conditioning: Conditioning, hop: float | None = None) -> Source:
    """Raises InputError, without naming the input, when it cannot be read."""
    if isinstance(given, Recording):
        source = _from_recording(given, given.name, conditioning, hop)
    elif given.fatal:
        raise InputError(
            "its reader crashed, so it is damaged or too large for memory: copy it again, or split it"
        )
    elif given.path.is_dir():
        raise InputError("this folder holds no recordings")
    elif precut := read_precut(given.path, given.keys):
        source = _from_precut(precut, given, conditioning)
    else:
        recording = read(given.path, rate=given.rate, channel=given.channel, polarity=given.polarity)
        source = _from_recording(recording, given.name, conditioning, hop)
    if source.understood.polarity or source.rows.is_empty():
        return source
    start_s = source.rows["start_s"].to_numpy()
    voters = source.cut(start_s[:: -(-len(start_s) // VOTERS)])
    decided = decide_polarity(voters.signal[voters.ok])
    return replace(source, understood=replace(source.understood, polarity=decided, polarity_guessed=True))


def _from_recording(recording: Recording, name: str, conditioning: Conditioning, hop: float | None) -> Source:
    start_s = whole_windows(recording.reach, conditioning.seconds, hop)
    understood = Outcome(
        name,
        recording.source,
        recording.channel,
        recording.rate,
        recording.polarity,
        seconds=recording.reach,
    )
    if not len(start_s):
        understood = replace(
            understood, error=_too_short("holds only", recording.duration, recording.rate, conditioning)
        )
    rows = pl.DataFrame({"start_s": start_s})
    return Source(understood, rows, lambda at: cut(recording, at, conditioning))


def _from_precut(precut: Precut, given: Input, conditioning: Conditioning) -> Source:
    """Stored windows are laid end to end in time; one longer than the model's window is cut into several."""
    if not precut.rows.height:
        raise InputError("holds no windows")
    if given.rate is None and precut.length != 1000:
        raise InputError(f"its windows have {precut.length} samples, not 1000: give their rate with --rate")
    rate = Recording(np.zeros(2), 100.0 if given.rate is None else given.rate).rate
    stored_s = precut.length / rate
    offsets = whole_windows(stored_s, conditioning.seconds)
    if not len(offsets):
        raise InputError(_too_short("each stored window holds only", stored_s, rate, conditioning))
    stored = np.repeat(np.arange(precut.rows.height), len(offsets))
    start_s = stored * stored_s + np.tile(offsets, precut.rows.height)

    def cut_stored(at: NDArray) -> Windows:
        row, part = np.divmod(np.searchsorted(start_s, at), len(offsets))
        needed, position = np.unique(row, return_inverse=True)
        joined = Recording(precut.take(needed).ravel(), rate)
        return cut(joined, position * stored_s + offsets[part], conditioning)

    rows = precut.rows.drop("start_s", strict=False)
    rows = rows[stored].with_columns(start_s=start_s) if rows.width else pl.DataFrame({"start_s": start_s})
    return Source(Outcome(given.name, "HDF5 windows", "ppg", rate, given.polarity), rows, cut_stored)


def _too_short(subject: str, seconds: float, rate: float, conditioning: Conditioning) -> str:
    return (
        f"{subject} {seconds:.1f} s of signal at {rate:.4g} Hz, and a window needs {conditioning.seconds:g} s"
    )
