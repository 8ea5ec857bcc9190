"""Following one recording through its windows, with past and future."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.models.config import Config
from himae.monitor import native
from himae.monitor.beats import BeatFinder, beat_table, finds_beats
from himae.monitor.episodes import AF, af_threshold, find_episodes, in_episodes
from himae.monitor.evidence import Evidence, Look, Outputs, gather
from himae.monitor.heart_rate import smooth_rates
from himae.signal.recording import Recording


@dataclass(frozen=True)
class Timeline:
    """What spans a recording's windows. Whatever the model's heads do not allow is None."""

    heart_rate: NDArray[np.float32] | None
    """For each window, in bpm; NaN where it is too unsure."""
    heart_rate_sd: NDArray[np.float32] | None
    af_episode: NDArray[np.int8] | None
    """For each window, 1 if it lies in an episode."""
    episode_records: NDArray[np.void]
    beat_records: NDArray[np.void] | None

    @cached_property
    def episodes(self) -> pl.DataFrame:
        """The `start_s`, `end_s` and `scored_s` of each AF episode."""
        return pl.DataFrame(self.episode_records)

    @cached_property
    def beats(self) -> pl.DataFrame | None:
        """Each beat's `time_s`, `interval_ms`, `kind` and `confidence`, and whether its kind was `scored`."""
        return None if self.beat_records is None else beat_table(self.beat_records)


class Tracker:
    """Takes the windows of a recording's table, block by block and in order, and gives its `Timeline`.

    It asks `look` for overlapping windows where they pay: halfway after one with a pulse under motion
    and, for `beats`, halfway after every one. Heart rate and episodes do not depend on `beats`.
    """

    def __init__(self, config: Config, recording: Recording, look: Look, *, beats: bool = False) -> None:
        self._config = config
        self._recording = recording
        self._look = look
        self._seconds = config.conditioning.seconds
        self._threshold = af_threshold(config)
        self._beat_finder = BeatFinder() if beats and finds_beats(config) else None
        self._row_starts = [np.empty(0)]
        self._scored_starts = [np.empty(0)]
        self._af_scores = [np.empty(0, np.float32)]
        self._rate_windows = [np.empty(0, native.WINDOW)]

    def add(self, start_s: NDArray, status: NDArray[np.uint8], outputs: Outputs) -> None:
        """Take in a block of rows, with the outputs of those that are OK or noisy."""
        start_s = np.asarray(start_s, np.float64)
        self._row_starts.append(start_s)
        if not len(start_s):
            return
        rows = gather(self._config, self._recording, start_s, status, outputs)
        noisy = rows.windows["noisy"] != 0
        if self._threshold is not None:
            self._scored_starts.append(rows.windows["start_s"][~noisy])
            self._af_scores.append(outputs.scores[~noisy, self._config.outputs.index(AF)])
        if not self._config.pulse:
            return
        after_noise = rows.windows["start_s"][rows.windows["wants_halfway"] != 0] + self._seconds / 2
        parts = [rows] if len(rows.windows) else []
        parts += self._evidence_at(after_noise)
        self._rate_windows += [part.windows for part in parts]
        if self._beat_finder:
            parts += self._evidence_at(np.setdiff1d(self._starts_for_beats(start_s), after_noise))
        if self._beat_finder and parts:
            self._beat_finder.add(parts)

    def finish(self) -> Timeline:
        """Return the timeline of all the rows that were added."""
        start_s = np.concatenate(self._row_starts)
        heart_rate = heart_rate_sd = af_episode = beats = None
        if self._config.pulse:
            heart_rate, heart_rate_sd = self._rates_at(start_s)
        episodes = np.empty(0, native.EPISODE)
        if self._threshold is not None:
            scores = np.concatenate(self._af_scores)
            episodes = find_episodes(
                np.concatenate(self._scored_starts), scores, self._threshold, self._seconds
            )
            af_episode = in_episodes(start_s + self._seconds / 2, episodes).astype(np.int8)
        if self._beat_finder:
            beats = self._beat_finder.finish()
            pac_in_af = (beats["kind"] == native.KINDS.index("pac")) & in_episodes(beats["time_s"], episodes)
            beats["kind"][pac_in_af] = native.KINDS.index("normal")
        return Timeline(heart_rate, heart_rate_sd, af_episode, episodes, beats)

    def _evidence_at(self, start_s: NDArray[np.float64]) -> list[Evidence]:
        """Run the network on more windows: one part, or none if no window is usable."""
        if not len(start_s):
            return []
        evidence = gather(self._config, self._recording, start_s, *self._look(start_s))
        return [evidence] if len(evidence.windows) else []

    def _starts_for_beats(self, row_starts: NDArray) -> NDArray[np.float64]:
        """Return the halfway windows, and those that touch a hole or the end."""
        clock = self._recording.clock
        holes = np.flatnonzero(np.diff(clock.positions) == 0)
        stops = np.append(clock.times[holes], clock.times[-1])
        edges = np.concatenate([clock.times[holes + 1], stops - self._seconds])
        edges = edges[(row_starts[0] < edges) & (edges < row_starts[-1] + self._seconds)]
        return np.setdiff1d(np.concatenate([row_starts + self._seconds / 2, edges]), row_starts)

    def _rates_at(self, row_starts: NDArray[np.float64]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        windows = np.concatenate(self._rate_windows)
        windows = windows[np.argsort(windows["start_s"])]
        rates = smooth_rates(windows, self._seconds)
        _, rows, tracked = np.intersect1d(
            row_starts, windows["start_s"], assume_unique=True, return_indices=True
        )
        bpm, sd = np.full((2, len(row_starts)), np.nan, np.float32)
        bpm[rows] = rates["bpm"][tracked]
        sd[rows] = rates["sd"][tracked]
        return bpm, sd
