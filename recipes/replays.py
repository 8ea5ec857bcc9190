"""Two ways to play a clean window's pulses at other beat times, written apart from the tasks."""

import numpy as np
from scipy.signal.windows import hann

from himae.signal.beats import find_upstrokes
from himae.training.synthetic.corpus import find_feet


def overlapped(window: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Let each pulse keep its shape and size, and fade into the next. No task is made this way."""
    peaks, _ = find_upstrokes(window)
    starts, wave = np.rint(100 * times).astype(int) + 1000, np.zeros(3000)
    fade = hann(25)
    for i in np.flatnonzero((starts > 500) & (starts < 2100))[1:-1]:
        own = 1 + i % (len(peaks) - 3)
        before, after = starts[i] - starts[i - 1], starts[i + 1] - starts[i]
        lead, hold = min(22, before // 2), peaks[own + 1] - peaks[own] - 22
        # A long diastole rests at the foot, and a short one is cut off.
        steps = np.arange(-lead - 6, after - min(22, after // 2) + 6)
        pulse = window[peaks[own] + np.minimum(steps, hold + 6)]
        pulse[:12], pulse[-12:] = pulse[:12] * fade[:12], pulse[-12:] * fade[12:24]
        wave[starts[i] + steps] += pulse
    return wave[1000:2000]


def stretched(window: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Stretch each pulse evenly to its new interval, as some of the tasks do."""
    edges, samples = find_feet(window), np.arange(len(window))
    levelled = window - np.interp(samples, edges, window[edges])
    beat = np.interp(samples / 100, times, range(len(times)))
    return np.interp(np.interp(beat % (len(edges) - 1), range(len(edges)), edges), samples, levelled)
