"""Cutting a recording into windows, and the hard rules that reject one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from himae.signal.conditioning import Conditioning

if TYPE_CHECKING:  # the engine's build reads this module, and has no polars
    from himae.signal.recording import Recording

LARGEST_SAMPLE = 1e30  # beyond this lie loggers' markers for "no value", such as 9.9e37
BRIDGED_SAMPLES, BRIDGED_SECONDS = 3, 0.05  # a hole up to the longer of the two is interpolated
BRIDGED_SHARE = 0.1
FLAT_SECONDS = 1.5
ROUNDING = 1e-12  # a window that varies by less than this share of its level is flat
CLIPPED_SHARE = 0.15
# A rail may wander by a few counts. Samples within 1/RAIL_BAND of the window's range from an extreme are on
# it, and the others within 1/APPROACH_BAND approach it. A pulse levels off slowly; a clipped one at a corner.
RAIL_BAND, APPROACH_BAND = 200, 32
RAIL_TO_APPROACH = 12


class Status(IntEnum):
    """Why a window has no score, or OK."""

    OK = 0
    GAP = 1
    FLAT = 2
    CLIPPED = 3
    NOISY = 4  # given by a model's quality head, not by a rule here


STATUS_NAMES = np.array([status.name.lower() for status in Status])


@dataclass(frozen=True)
class Windows:
    """Windows of one length in seconds, each with its status."""

    status: NDArray[np.uint8]
    conditioning: Conditioning
    groups: list[tuple[NDArray[np.intp], NDArray[np.float64]]]
    """The windows that are OK, by their number of samples: which they are, and their raw samples."""

    @property
    def ok(self) -> NDArray[np.bool_]:
        """Which windows can be scored."""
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
        """Return the rows that `function` makes of the raw windows that are OK, in order."""
        groups = self.groups or [(np.empty(0, np.intp), np.empty((0, self.conditioning.length)))]
        results = [function(raw) for _, raw in groups]
        if len(results) == 1:
            return results[0]
        order = np.concatenate([rows for rows, _ in groups]).argsort()
        return np.concatenate(results)[order]

    def upright(self, polarity: str | None) -> "Windows":
        """Return the windows with systole up, given how they were recorded."""
        if polarity != "down":
            return self
        return replace(self, groups=[(rows, -raw) for rows, raw in self.groups])

    def rejecting(self, noisy: NDArray[np.bool_]) -> "Windows":
        """Return the windows without those of the OK windows that are `noisy`."""
        status = self.status.copy()
        status[np.flatnonzero(self.ok)[noisy]] = Status.NOISY
        return replace(self, status=status, groups=[_only_ok(status, *group) for group in self.groups])


def whole_windows(duration: float, seconds: float, hop: float | None = None) -> NDArray:
    """Return the start of every window that fits in `duration`."""
    hop = hop or seconds
    count = int((duration - seconds + 1e-5) // hop) + 1
    return np.arange(max(count, 0)) * float(hop)


def cut(recording: "Recording", start_s: NDArray, conditioning: Conditioning) -> Windows:
    """Cut the windows that begin at `start_s`, with the polarity in which they were recorded."""
    first, count = recording.locate(start_s, conditioning.seconds)
    status = np.full(len(first), Status.GAP, np.uint8)
    groups = []
    for n in sorted(set(count[count > 1].tolist())):
        rows = np.flatnonzero(count == n)
        raw = sliding_window_view(recording.samples, n)[first[rows]]
        status[rows] = repair_and_judge(raw, n / conditioning.seconds)
        groups.append(_only_ok(status, rows, raw))
    return Windows(status, conditioning, groups)


def _only_ok(status: NDArray[np.uint8], rows: NDArray, raw: NDArray) -> tuple[NDArray, NDArray]:
    ok = status[rows] == Status.OK
    return (rows, raw) if ok.all() else (rows[ok], raw[ok])


def repair_and_judge(raw: NDArray[np.float64], rate: float) -> NDArray[np.uint8]:
    """Bridge small holes in place and give each window's status. Only suspects get a close look."""
    status = np.zeros(len(raw), np.uint8)
    low, high = raw.min(axis=1), raw.max(axis=1)
    whole = (low > -LARGEST_SAMPLE) & (high < LARGEST_SAMPLE)
    for i in np.flatnonzero(~whole):
        if not _bridge(raw[i], rate):
            status[i] = Status.GAP
            raw[i] = 0
        low[i], high[i] = raw[i].min(), raw[i].max()

    band = (high - low) / RAIL_BAND
    on_floor = _count(raw <= (low + band)[:, None])
    on_ceiling = _count(raw >= (high - band)[:, None])
    repeats = raw[:, 1:] == raw[:, :-1]
    constant = high <= low + ROUNDING * np.abs(low)
    crowded = np.maximum(on_floor, on_ceiling) > CLIPPED_SHARE * raw.shape[1]
    suspect = constant | crowded | (_count(repeats) >= FLAT_SECONDS * rate)
    for i in np.flatnonzero(suspect & (status == Status.OK)):
        if constant[i] or _longest_run(repeats[i]) >= FLAT_SECONDS * rate:
            status[i] = Status.FLAT
        elif crowded[i] and (_is_rail(raw[i] - low[i]) or _is_rail(high[i] - raw[i])):
            status[i] = Status.CLIPPED
    return status


def _count(flags: NDArray[np.bool_]) -> NDArray[np.int32]:
    return flags.sum(axis=1, dtype=np.int32)


def _is_rail(distance: NDArray[np.float64]) -> bool:
    """Say whether a window is clipped at one extreme, given each sample's distance from it."""
    most = CLIPPED_SHARE * len(distance)
    if np.count_nonzero(distance == 0) > most:
        return True
    span = distance.max()
    on_rail = np.count_nonzero(RAIL_BAND * distance <= span)
    approaching = np.count_nonzero(APPROACH_BAND * distance <= span) - on_rail
    return bool(on_rail > most and on_rail > RAIL_TO_APPROACH * approaching)


def _bridge(window: NDArray[np.float64], rate: float) -> bool:
    """Interpolate the missing samples in place, unless they are too many."""
    missing = ~(np.abs(window) < LARGEST_SAMPLE)
    if missing.mean() > BRIDGED_SHARE:
        return False
    if _longest_run(missing) > max(BRIDGED_SAMPLES, BRIDGED_SECONDS * rate):
        return False
    window[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), window[~missing])
    return True


def _longest_run(flags: NDArray[np.bool_]) -> int:
    return int(np.diff(np.flatnonzero(~flags), prepend=-1, append=len(flags)).max()) - 1
