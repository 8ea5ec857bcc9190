"""Beats from the frames of overlapping windows."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.models.config import Config
from himae.monitor import native
from himae.monitor.evidence import Evidence
from himae.monitor.heart_rate import smooth_rates

SECONDS = 10.0


def finds_beats(config: Config) -> bool:
    """Return whether this model has a pulse head, on windows of the card's length and rate."""
    conditioning = config.conditioning
    return bool(config.pulse) and (conditioning.seconds, conditioning.rate) == (SECONDS, 100)


class BeatFinder:
    """Takes a recording's windows stretch by stretch, and keeps only the beats."""

    def __init__(self) -> None:
        self._state = native.new_state("beats")
        self._found: list[NDArray[np.void]] = []

    def add(self, parts: Sequence[Evidence]) -> None:
        """Take in the windows of one stretch, each of which begins after all those of earlier calls."""
        windows = np.concatenate([part.windows for part in parts])
        order = np.argsort(windows["begin_s"], kind="stable")
        windows = windows[order]
        rates = smooth_rates(windows, SECONDS)

        frames = [native.with_contiguous_rows(part.frames) for part in parts]
        waves = [native.with_contiguous_rows(part.wave) for part in parts]
        frame_rows = np.concatenate([native.row_addresses(array) for array in frames])[order]
        wave_rows = np.concatenate([native.row_addresses(array) for array in waves])[order]
        found = np.empty(native.MOST_BEATS * len(windows), native.BEAT)
        arrays = (windows, frame_rows, wave_rows, rates, found)
        count = native.library().himae_find_beats(self._state, len(windows), *(a.ctypes.data for a in arrays))
        self._found.append(found[:count].copy())

    def finish(self) -> NDArray[np.void]:
        """Return all the beats, as `native.BEAT`s."""
        last = np.empty(native.MOST_BEATS, native.BEAT)
        count = native.library().himae_beats_finish(self._state, last.ctypes.data)
        return np.concatenate([*self._found, last[:count]])


def beat_table(beats: NDArray[np.void]) -> pl.DataFrame:
    """Turn `native.BEAT`s into a table."""
    return pl.DataFrame(
        [
            pl.Series("time_s", beats["time_s"].round(4)),
            pl.Series("interval_ms", beats["interval_ms"].round(1), nan_to_null=True),
            pl.Series("kind", native.KINDS).gather(beats["kind"].astype(np.uint32)),
            pl.Series("confidence", beats["confidence"].round(3)),
            pl.Series("scored", beats["scored"] != 0),
        ]
    )
