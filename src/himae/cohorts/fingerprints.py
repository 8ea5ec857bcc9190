"""Digests of a signal's content, which survive saving it in another format and cutting it differently.

A landmark is a sample that is the highest, or the lowest, for over a second on each side. Its digest
hashes the order, by height, of 65 samples around it. That order does not depend on the gain, offset or
sign, on where the file begins, or on any window. Rounding changes it for some landmarks, and one is enough.

Models keep these digests for ever, so nothing here may change what they are.
"""

import hashlib
import math
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

POINTS = 65
SLOWEST_POINTS_HZ = 17.5  # the spacing of the points doubles at 35, 70, 140... Hz, which no sensor uses
FEWEST_LEVELS = 16
FEWEST_CROSSINGS = 28  # a sensor's start-up and its ringing after a knock reach 24, in everyone's files alike
MOST_REPEATS = 0.1
PIECE_S = 60
SAMPLES_AT_ONCE = 1 << 20
WINDOWS_AT_ONCE = 1024
MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"himae fingerprint").digest(8 * POINTS), "<u8")
SCHEMA = pl.Schema({"piece": pl.UInt32, "position": pl.UInt32, "digest": pl.UInt64})
"""`piece` is the minute of a recording or the number of a window, and `position` the landmark's sample."""
WHOLE = 2**32 - 1
"""The position of the digest of a whole recording or window, which may be too short to hold a landmark."""


def fingerprint_signal(samples: NDArray, rate: float) -> pl.DataFrame:
    """Give the digests of a continuous signal."""
    if not len(samples):
        return SCHEMA.to_frame()
    reach = _reach(rate)
    parts = []
    for first in range(0, len(samples), SAMPLES_AT_ONCE):
        positions, digests = _landmarks(samples[first : first + SAMPLES_AT_ONCE + 2 * reach], reach)
        positions += first
        parts.append(_table(positions // (PIECE_S * rate), positions, digests))
    landmarks = pl.concat(parts)
    # A heart never repeats itself exactly. A monitor's test pattern does, and for every patient.
    unique = landmarks.filter(pl.col("digest").is_unique())
    if len(unique) < (1 - MOST_REPEATS) * len(landmarks):
        unique = unique.clear()
    return pl.concat([_whole(samples[None]), unique])


def fingerprint_windows(windows: NDArray, rate: float) -> pl.DataFrame:
    """Give the digests of (N, n) separate windows."""
    reach = _reach(rate)
    positions, digests = _landmarks(windows.ravel(), reach)
    rows, offsets = np.divmod(positions, windows.shape[1])
    inside = (offsets >= reach) & (offsets < windows.shape[1] - reach)
    return pl.concat([_whole(windows), _table(rows[inside], offsets[inside], digests[inside])])


def fingerprint_stored(take: Callable[[NDArray], NDArray], owners: pl.DataFrame, rate: float) -> pl.DataFrame:
    """Give the digests of stored windows, each beside its row of `owners`. `take` reads them by number."""
    parts = [SCHEMA.to_frame()]
    for first in range(0, len(owners), WINDOWS_AT_ONCE):
        rows = np.arange(first, min(first + WINDOWS_AT_ONCE, len(owners)))
        windows = take(rows).reshape(len(rows), -1)
        parts.append(fingerprint_windows(windows, rate).with_columns(pl.col("piece") + first))
    digests = pl.concat(parts)
    return owners[digests["piece"]].hstack(digests)


def _reach(rate: float) -> int:
    """Count the samples on each side of a landmark."""
    doublings = max(math.floor(math.log2(rate / SLOWEST_POINTS_HZ)), 0)
    return POINTS // 2 * 2**doublings


def _landmarks(samples: NDArray, reach: int) -> tuple[NDArray, NDArray]:
    """Find the position and the digest of each landmark."""
    if len(samples) <= 2 * reach:
        return np.empty(0, int), np.empty(0, np.uint64)
    positions, points = [], []
    for signed in (samples, -samples):
        # A landmark is also the highest of its block, which leaves few samples to check.
        blocks = signed[: len(signed) // reach * reach].reshape(-1, reach)
        peaks = blocks.argmax(axis=1) + reach * np.arange(len(blocks))
        peaks = peaks[(peaks >= reach) & (peaks < len(signed) - reach)]
        around = sliding_window_view(signed, 2 * reach + 1)[peaks - reach]
        highest = around.argmax(axis=1) == reach
        positions.append(peaks[highest])
        points.append(around[highest, :: reach // (POINTS // 2)])
    digests, distinctive = _digests(np.concatenate(points))
    return np.concatenate(positions)[distinctive], digests[distinctive]


def _whole(rows: NDArray) -> pl.DataFrame:
    """Digest points that are spread over each row, whichever way up it is."""
    points = rows[:, np.arange(POINTS) * (rows.shape[1] - 1) // (POINTS - 1)]
    digests, distinctive = _digests(points)
    inverted_digests, inverted_distinctive = _digests(-points)
    kept = np.flatnonzero(distinctive & inverted_distinctive)
    return _table(kept, np.full(len(kept), WHOLE), np.minimum(digests, inverted_digests)[kept])


def _digests(points: NDArray) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """Hash each row's order, and say whether it is intricate enough not to recur by chance."""
    order = np.argsort(points, axis=1, kind="stable")
    heights = np.take_along_axis(points, order, axis=1)
    levels = 1 + np.count_nonzero(heights[:, 1:] > heights[:, :-1], axis=1)
    # Where the wave crosses a height three times or more, points that are close in height lie apart in time.
    apart_from_last = np.abs(order[:, 2:] - order[:, 1:-1]) > 1
    apart_from_last_but_one = np.abs(order[:, 2:] - order[:, :-2]) > 1
    crossings = np.count_nonzero(apart_from_last & apart_from_last_but_one, axis=1)
    distinctive = (
        np.isfinite(points).all(axis=1) & (levels >= FEWEST_LEVELS) & (crossings >= FEWEST_CROSSINGS)
    )
    return order.astype(np.uint64) @ MULTIPLIERS, distinctive


def _table(pieces: NDArray, positions: NDArray, digests: NDArray) -> pl.DataFrame:
    columns = [pieces.astype(np.uint32), positions.astype(np.uint32), digests]
    return pl.DataFrame(columns, schema=SCHEMA, orient="col")
