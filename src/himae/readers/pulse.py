"""How much of a channel looks like a pulse. This compares channels; a model's gate judges windows."""

from typing import NamedTuple

import numpy as np

from himae.signal.conditioning import Conditioning
from himae.signal.recording import Recording
from himae.signal.windows import cut, whole_windows

_WINDOWS = 120  # that are looked at, spread over the recording
_BEAT_SECONDS = (0.28, 2.0)
_FAST_HZ, _MOST_FAST_POWER = 5.0, 0.2  # an ECG and noise have a larger share of their power above it


class PulseRating(NamedTuple):
    """Higher is better, in this order."""

    usable: float
    """The share of windows with a usable pulse."""
    likeness: float
    """The mean correlation of a window with itself, one beat later."""


def rate_pulse(recording: Recording) -> PulseRating:
    """Rate a channel by whether its windows repeat at a heart's pace, in the shape of a pulse."""
    conditioning = Conditioning()
    start_s = whole_windows(recording.reach, conditioning.seconds)
    start_s = start_s[:: len(start_s) // _WINDOWS + 1]
    windows = cut(recording, start_s, conditioning)
    if not windows.ok.any():
        return PulseRating(0.0, 0.0)
    waves = _standardised(windows.signal[windows.ok].astype(np.float64))
    likeness = _likeness(waves, conditioning.rate)
    usable = _is_smooth(waves, conditioning.rate) & _is_shaped_like_a_pulse(waves, likeness)
    return PulseRating(float(usable.sum() / len(start_s)), float(likeness.sum() / len(start_s)))


def _is_smooth(waves: np.ndarray, rate: float) -> np.ndarray:
    power = np.abs(np.fft.rfft(waves)) ** 2
    is_fast = np.fft.rfftfreq(waves.shape[1], 1 / rate) >= _FAST_HZ
    return power[:, is_fast].sum(axis=1) <= _MOST_FAST_POWER * power.sum(axis=1)


def _is_shaped_like_a_pulse(waves: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Tell a pulse from hum, flicker or a swinging arm, which fall as fast as they rise and have no peaks."""
    steepness = np.abs(np.mean(_standardised(np.diff(waves)) ** 3, axis=1))  # the skew of the slope
    kurtosis = np.mean(waves**4, axis=1)  # 1.5 for a sine
    usual = (likeness >= 0.35) & (steepness >= 0.15)
    irregular = (steepness >= 1) & (kurtosis <= 3)  # as in atrial fibrillation
    peaked = (likeness >= 0.7) & (kurtosis >= 2.5)
    return usual | irregular | peaked


def _standardised(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)


def _likeness(waves: np.ndarray, rate: float) -> np.ndarray:
    """Find the highest autocorrelation at the lag of a beat, after it has first fallen below zero."""
    length = waves.shape[1]
    shortest, longest = (round(seconds * rate) for seconds in _BEAT_SECONDS)
    power = np.abs(np.fft.rfft(waves, 2 * length)) ** 2
    correlation = np.fft.irfft(power)[:, :longest] / (length - np.arange(longest))
    has_fallen = np.minimum.accumulate(correlation, axis=1) < 0
    return np.where(has_fallen, correlation, 0)[:, shortest:].max(axis=1)
