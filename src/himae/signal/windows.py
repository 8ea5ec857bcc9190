"""Cutting a recording into windows, and the hard rules that reject one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from himae.signal.conditioning import Conditioning
from himae.signal.recording import Recording

LARGEST_SAMPLE = 1e30  # beyond this lie loggers' markers for "no value", such as 9.9e37
BRIDGED_SAMPLES, BRIDGED_SECONDS = 3, 0.05  # a hole up to the longer of the two is interpolated
BRIDGED_SHARE = 0.1
FLAT_SECONDS = 1.5
ROUNDING = 1e-12  # a window that varies by less than this share of its level is flat
CLIPPED_SHARE = 0.15


class Status(IntEnum):
    OK = 0
    GAP = 1
    FLAT = 2
    CLIPPED = 3
    NOISY = 4  # given by a model's quality head, not by a rule here


STATUS_NAMES = np.array([status.name.lower() for status in Status])


@dataclass(frozen=True)
class Windows:
    status: NDArray[np.uint8]
    conditioning: Conditioning
    groups: list[tuple[NDArray[np.intp], NDArray[np.float64]]]
    """The windows that are OK, by their number of samples: which they are, and their raw samples."""

    @property
    def ok(self) -> NDArray[np.bool_]:
        return self.status == Status.OK

    @cached_property
    def signal(self) -> NDArray[np.float32]:
        """(N, L), conditioned; zeros where the status is not OK."""
        usable = self.map(self.conditioning.apply)
        if len(usable) == len(self.status):
            return usable
        signal = np.zeros((len(self.status), self.conditioning.length), np.float32)
        signal[self.ok] = usable
        return signal

    def map(self, function: Callable[[NDArray], NDArray]) -> NDArray:
        """The rows that `function` makes of the raw windows that are OK, in order."""
        groups = self.groups or [(np.empty(0, np.intp), np.empty((0, self.conditioning.length)))]
        results = [function(raw) for _, raw in groups]
        order = np.concatenate([rows for rows, _ in groups]).argsort()
        return results[0] if len(results) == 1 else np.concatenate(results)[order]

    def upright(self, polarity: str | None) -> "Windows":
        return (
            replace(self, groups=[(rows, -raw) for rows, raw in self.groups]) if polarity == "down" else self
        )

    def rejecting(self, noisy: NDArray[np.bool_]) -> "Windows":
        """Without those of the OK windows that are `noisy`."""
        status = self.status.copy()
        status[np.flatnonzero(self.ok)[noisy]] = Status.NOISY
        return replace(self, status=status, groups=[_only_ok(status, *group) for group in self.groups])


def whole_windows(duration: float, seconds: float, hop: float | None = None) -> NDArray:
    """The start of every window that fits in `duration`."""
    hop = hop or seconds
    return np.arange(max(int((duration - seconds + 1e-5) // hop) + 1, 0)) * float(hop)


def cut(recording: Recording, start_s: NDArray, conditioning: Conditioning) -> Windows:
    """The windows that begin at `start_s`, with the polarity in which they were recorded."""
    first, count = recording.locate(start_s, conditioning.seconds)
    status, groups = np.full(len(first), Status.GAP, np.uint8), []
    for n in sorted(set(count[count > 1].tolist())):
        rows = np.flatnonzero(count == n)
        raw = sliding_window_view(recording.samples, n)[first[rows]]
        status[rows] = _repair_and_judge(raw, n / conditioning.seconds)
        groups.append(_only_ok(status, rows, raw))
    return Windows(status, conditioning, groups)


def _only_ok(status: NDArray[np.uint8], rows: NDArray, raw: NDArray) -> tuple[NDArray, NDArray]:
    ok = status[rows] == Status.OK
    return (rows, raw) if ok.all() else (rows[ok], raw[ok])


def _repair_and_judge(raw: NDArray[np.float64], rate: float) -> NDArray[np.uint8]:
    """Bridge small holes in place and give each window's status. Only suspects get a close look."""
    status = np.zeros(len(raw), np.uint8)
    low, high = raw.min(axis=1), raw.max(axis=1)
    whole = (low > -LARGEST_SAMPLE) & (high < LARGEST_SAMPLE)
    status[whole & (high <= low + ROUNDING * np.abs(low))] = Status.FLAT
    for i in np.flatnonzero(~whole):
        if not _bridge(raw[i], rate):
            status[i] = Status.GAP

    repeats = raw[:, 1:] == raw[:, :-1]
    suspect = repeats.sum(axis=1, dtype=np.int32) >= min(CLIPPED_SHARE / 3 * raw.shape[1], rate / 2)
    for i in np.flatnonzero(suspect & (status == Status.OK)):
        at_rail = max(np.mean(raw[i] == raw[i].min()), np.mean(raw[i] == raw[i].max()))
        if repeats[i].all() or _longest_run(repeats[i]) >= FLAT_SECONDS * rate:
            status[i] = Status.FLAT
        elif at_rail > CLIPPED_SHARE:
            status[i] = Status.CLIPPED
    return status


def _bridge(window: NDArray[np.float64], rate: float) -> bool:
    missing = ~(np.abs(window) < LARGEST_SAMPLE)
    if missing.mean() > BRIDGED_SHARE or _longest_run(missing) > max(BRIDGED_SAMPLES, BRIDGED_SECONDS * rate):
        return False
    window[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), window[~missing])
    return True


def _longest_run(flags: NDArray[np.bool_]) -> int:
    return int(np.diff(np.flatnonzero(~flags), prepend=-1, append=len(flags)).max()) - 1
