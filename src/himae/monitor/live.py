"""The steps that a watch runs, for `Stream`: packets to windows, and windows to what spans them."""

from collections.abc import Iterator
from ctypes import Structure, addressof, c_double, c_float, c_int32, c_void_p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from himae.models.config import Config
from himae.monitor import native
from himae.monitor.beats import finds_beats
from himae.monitor.episodes import AF, af_threshold
from himae.monitor.evidence import Outputs

EVENTS = (None, "episode_started", "episode_ended")
SAMPLES_PER_CALL = 1024


class Span(Structure):
    """When a window was taken: `himae_span`."""

    _fields_ = (
        ("start_s", c_double),
        ("begin_s", c_double),
        ("end_s", c_double),
        ("is_row", c_int32),
        ("whole", c_int32),
    )


class Update(Structure):
    """What a window changed: `himae_update`."""

    _fields_ = (
        ("heart_rate", c_float),
        ("heart_rate_sd", c_float),
        ("af_episode", c_int32),
        ("event", c_int32),
        ("episode_start_s", c_double),
        ("episode_end_s", c_double),
        ("episode_scored_s", c_double),
        ("beat_count", c_int32),
        ("beats", c_double * (native.MOST_BEATS * native.BEAT.itemsize // 8)),
    )

    def new_beats(self) -> NDArray[np.void]:
        """Return a copy of the beats that became certain, as `native.BEAT`s."""
        return np.frombuffer(self.beats, native.BEAT, self.beat_count).copy()


class _Evidence(Structure):
    _fields_ = (
        ("status", c_int32),
        ("af", c_float),
        ("heart_rate_logits", c_void_p),
        ("frames", c_void_p),
        ("wave", c_void_p),
    )


class Window(NamedTuple):
    """A window that the cutter has finished."""

    span: Span
    raw: NDArray[np.float64]
    """Of the shape (1, n)."""
    is_ordinary: bool
    """Whether it is so far from flat or clipped that the hard rules need not be asked."""


class Cutter:
    """Turns packets into a window every half window.

    Its buffers stay in place, since finding an array's address takes longer than pushing a packet.
    """

    def __init__(self, rate: float, seconds: float) -> None:
        steps = native.library()
        self._push, self._next = steps.himae_cutter_push, steps.himae_cutter_next
        self._is_ordinary, self._rate = steps.himae_is_ordinary, rate
        self._state = native.new_state("cutter")
        self._ring = (c_double * (steps.himae_ring_bytes(rate, seconds) // 8))()
        steps.himae_cutter_init(self._state, rate, seconds)
        self._span = Span()
        self._raw = np.empty((1, round(rate * seconds)))
        self._samples, self._stamps = np.empty((2, SAMPLES_PER_CALL))
        self._statuses = np.empty(SAMPLES_PER_CALL, np.int32)
        self._state_at, self._ring_at, self._span_at = map(addressof, (self._state, self._ring, self._span))
        buffers = (self._raw, self._samples, self._stamps, self._statuses)
        self._raw_at, self._samples_at, self._stamps_at, self._statuses_at = (a.ctypes.data for a in buffers)

    def push(
        self, samples: NDArray, timestamps_ms: NDArray | None, statuses: NDArray | None
    ) -> Iterator[Window]:
        """Take in a packet of any size, and yield the windows that it completes."""
        stamps_at = None if timestamps_ms is None else self._stamps_at
        statuses_at = None if statuses is None else self._statuses_at
        taken = 0
        while taken < len(samples):
            count = min(len(samples) - taken, SAMPLES_PER_CALL)
            part = slice(taken, taken + count)
            self._samples[:count] = samples[part]
            if timestamps_ms is not None:
                self._stamps[:count] = timestamps_ms[part]
            if statuses is not None:
                self._statuses[:count] = statuses[part]
            taken += self._push(
                self._state_at, self._ring_at, self._samples_at, stamps_at, statuses_at, count
            )
            while self._next(self._state_at, self._ring_at, False, self._span_at, self._raw_at):
                yield self._window()

    def finish(self) -> Iterator[Window]:
        """Yield the windows that were waiting for late samples."""
        while self._next(self._state_at, self._ring_at, True, self._span_at, self._raw_at):
            yield self._window()

    def _window(self) -> Window:
        is_ordinary = self._is_ordinary(self._raw_at, self._raw.size, self._rate)
        return Window(Span.from_buffer_copy(self._span), self._raw.copy(), is_ordinary)


class LiveTracker:
    """Heart rate, episodes and beats from the past alone. Each call overwrites the `Update` of the last."""

    def __init__(self, config: Config, beats: bool) -> None:
        self._steps = native.library()
        self._state = native.new_state("tracker")
        threshold = af_threshold(config)
        self._af_column = None if threshold is None else config.outputs.index(AF)
        self._steps.himae_tracker_init(self._state, config.conditioning.seconds, threshold or 0, beats)
        self._has_pulse, self._has_frames = bool(config.pulse), finds_beats(config)
        self._logits = np.zeros(native.BINS, np.float32)
        self._frames = np.zeros((native.FRAMES, 4), np.float32)
        self._wave = np.zeros(native.WAVE, np.float32)
        pulse_outputs = (self._logits, self._frames, self._wave) if config.pulse else ()
        self._evidence = _Evidence(0, np.nan, *(array.ctypes.data for array in pulse_outputs))
        self._update = Update()
        self._evidence_at, self._update_at = addressof(self._evidence), addressof(self._update)

    def wants(self, span: Span) -> bool:
        """Return whether this window is worth running the network for."""
        return bool(self._steps.himae_tracker_wants(self._state, addressof(span)))

    def add(self, span: Span, status: int, outputs: Outputs | None) -> Update:
        """Take in one window, with its outputs if it is OK or noisy."""
        self._evidence.status = status
        if outputs is not None:
            if self._af_column is not None:
                self._evidence.af = outputs.scores[0, self._af_column]
            if self._has_pulse:
                self._logits[:] = outputs.heart_rate_logits[0]
            if self._has_frames:
                self._frames[:] = outputs.frames[0]
                self._wave[:] = outputs.wave[0]
        self._steps.himae_tracker_add(self._state, addressof(span), self._evidence_at, self._update_at)
        return self._update

    def finish(self) -> Update:
        """Give the last beats, and end an episode that is still open."""
        self._steps.himae_tracker_finish(self._state, self._update_at)
        return self._update
