"""A made-up network that knows the truth, so that the monitor is tested apart from any weights."""

import numpy as np
import pytest

from himae import Recording
from himae.models.config import HEART_RATE_BINS, HEART_RATE_RANGE, Config, Head, PulseShape
from himae.models.outputs import WindowOutputs
from himae.monitor import Tracker
from himae.signal.windows import Status

CONFIG = Config(heads=(Head("af", "binary", threshold=0.5),), pulse=PulseShape())
BINS = np.geomspace(*HEART_RATE_RANGE, HEART_RATE_BINS)


def bump(bpm, width=0.03):
    """Logits that favour one rate."""
    return np.maximum(-0.5 * (np.log(BINS / bpm) / width) ** 2, -12)


def during(times, spans):
    return sum(((start <= times) & (times < end) for start, end in spans), np.zeros(np.shape(times))) > 0


class Oracle:
    """Under `noise` the frames say nothing, but the heart-rate bins are still right."""

    config = CONFIG

    def __init__(self, beats, seconds, *, kinds=None, af=(), noise=(), gaps=(), rate=100, logits=None):
        self.beats, self.af, self.noise, self.gaps, self.logits = np.asarray(beats), af, noise, gaps, logits
        self.kinds = np.array(["normal"] * len(beats) if kinds is None else kinds)
        self.recording = Recording(np.zeros(round(seconds * rate)), rate)
        self.looked = []
        self.stride = 0  # a minute; under noise the frames then follow it

    def look(self, start_s):
        self.looked += list(start_s)
        first, count = self.recording.locate(start_s, 10)
        status = np.where(during(start_s + 5, self.noise), Status.NOISY, Status.OK).astype(np.uint8)
        status[(count == 0) | during(start_s, [(start - 9.99, end) for start, end in self.gaps])] = Status.GAP
        run = status != Status.GAP
        spans = np.column_stack([first, count])[run] / self.recording.rate
        windows = [self.window(*span) for span in spans]
        shapes = [(1,), (64,), (250, 4), (1000,)]
        arrays = [np.array([w[i] for w in windows], "f4").reshape(-1, *s) for i, s in enumerate(shapes)]
        return status, WindowOutputs(*arrays)

    def window(self, begin, length):
        near = (self.beats > begin - 2) & (self.beats < begin + 12)
        beats, kinds = self.beats[near], self.kinds[near]
        times = begin + np.arange(1000) * length / 1000
        offsets = times[:, None] - beats
        closeness = np.exp(-0.5 * (offsets[::4] / 0.04) ** 2)
        noisy = during(times[::4], self.noise)
        swaying = 0.2 + 0.15 * np.sin(2 * np.pi * self.stride / 60 * times[::4])
        beat = np.where(noisy, swaying, 0.001 + 0.98 * closeness.max(axis=1, initial=0))
        pvc, pac = (10 * (closeness[:, kinds == k].max(axis=1, initial=0) > 0.1) - 5 for k in ("pvc", "pac"))
        frames = np.column_stack([np.log(beat / (1 - beat)), pvc, pac, np.where(noisy, -5, 5)])
        wave = np.tanh(offsets / 0.05).sum(axis=1) - 2 * (times - begin)
        if self.logits:
            logits = self.logits(begin)
        else:
            logits = bump(6 * length / np.diff(beats).mean()) if len(beats) > 1 else np.zeros(64)
        return [0.99 if during(begin + 5, self.af) else 0.01], logits, frames, wave

    def timeline(self, beats=True, block=1000, config=CONFIG):
        tracker = Tracker(config, self.recording, self.look, beats=beats)
        starts = np.arange(0, self.recording.duration - 9.99, 10)
        for first in range(0, len(starts), block):
            tracker.add(starts[first : first + block], *self.look(starts[first : first + block]))
        return tracker.finish()


@pytest.fixture(scope="session")
def oracle():
    return Oracle


@pytest.fixture(scope="session", name="bump")
def bump_fixture():
    return bump
