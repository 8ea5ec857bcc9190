import numpy as np
import pytest

import himae
from himae.signal.conditioning import Conditioning
from himae.signal.windows import STATUS_NAMES, cut, whole_windows


def pulse(rate, seconds=30):
    t = np.arange(round(rate * seconds)) / rate
    return sum(np.sin(2 * np.pi * 1.17 * n * t) / n**1.3 for n in range(1, 5))


def windows_of(samples, rate):
    recording = himae.Recording(samples, rate)
    return cut(recording, whole_windows(recording.reach, 10), Conditioning())


def statuses(samples, rate=100):
    return STATUS_NAMES[windows_of(samples, rate).status].tolist()


def test_a_pulse_inside_the_band_keeps_its_shape_and_spans_the_unit_range():
    wave = pulse(100, 10)
    signal = windows_of(wave, 100).signal[0]
    assert (signal.min(), signal.max()) == pytest.approx((-1, 1))
    assert np.corrcoef(signal[100:-100], wave[100:-100])[0, 1] > 0.999


@pytest.mark.parametrize("rate", [15, 19.6, 25, 31.25, 54.75, 64, 117, 1000, 4000, 20_000])
def test_any_rate_gives_the_windows_that_100_hz_gives(rate):
    ours, reference = windows_of(pulse(rate), rate).signal, windows_of(pulse(100), 100).signal
    assert ours.shape == (3, 1000)
    least = 0.999 if rate * 10 % 1 == 0 else 0.95  # else a window starts up to half a sample off
    assert (
        min(np.corrcoef(a, b)[0, 1] for a, b in zip(ours[:, 30:-30], reference[:, 30:-30], strict=True))
        > least
    )


@pytest.mark.parametrize(("offset", "gain"), [(2e6, 1000), (-1e9, 10), (0, 1e-12), (5, 1e15)])
def test_offset_gain_and_trend_change_nothing(offset, gain):
    wave = pulse(25)
    shifted = offset + gain * (wave + np.linspace(0, 40, len(wave)))
    np.testing.assert_allclose(windows_of(shifted, 25).signal, windows_of(wave, 25).signal, atol=1e-4)


def test_hum_above_the_band_is_removed():
    wave = pulse(250)
    hum = np.sin(2 * np.pi * 50 * np.arange(len(wave)) / 250)
    np.testing.assert_allclose(windows_of(wave + hum, 250).signal, windows_of(wave, 250).signal, atol=0.15)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda x: x[300:303].fill(np.nan), "ok"),
        (lambda x: x[300:330].fill(np.nan), "gap"),
        (lambda x: x[300:330].fill(np.inf), "gap"),
        (lambda x: x[300:330].fill(9.9e37), "gap"),
        (lambda x: x[::3].fill(np.nan), "gap"),
        (lambda x: x.fill(7), "flat"),
        (lambda x: np.copyto(x, 1000 + 1e-10 * x), "flat"),
        (lambda x: x[200:450].fill(0), "flat"),
        (lambda x: x.clip(max=0.4, out=x), "clipped"),
        (lambda x: x.clip(min=-0.4, out=x), "clipped"),
        (lambda x: np.copyto(x, x.clip(max=0.4) + np.resize([0, 2e-3, -1e-3], 1000)), "clipped"),
        (lambda x: np.copyto(x, x.clip(min=-0.4) + np.resize([0, 2e-3, -1e-3], 1000)), "clipped"),
    ],
)
def test_a_damaged_window_gets_its_reason_and_changes_no_other(damage, expected):
    wave, clean = pulse(100), windows_of(pulse(100), 100).signal
    damage(wave[1000:2000])
    given = wave.copy()
    assert statuses(wave) == ["ok", expected, "ok"]
    np.testing.assert_allclose(windows_of(wave, 100).signal[::2], clean[::2], atol=1e-5)
    np.testing.assert_array_equal(wave, given)


def test_coarse_or_held_samples_are_not_mistaken_for_clipping():
    assert statuses(np.rint(pulse(100) * 12)) == ["ok"] * 3
    assert statuses(np.repeat(pulse(25), 40), 1000) == ["ok"] * 3


@pytest.mark.parametrize("bpm", [30, 45, 60])
def test_the_long_level_diastole_of_a_slow_heart_is_no_rail(bpm):
    phase = np.arange(3000) / 100 % (60 / bpm)
    beat = np.exp(-0.5 * ((phase - 0.25) / 0.08) ** 2) + 0.4 * np.exp(-0.5 * ((phase - 0.55) / 0.1) ** 2)
    assert statuses(beat) == ["ok"] * 3


@pytest.mark.parametrize(
    ("rate", "samples", "windows"),
    [(100, 2999, 2), (100, 3000, 3), (1000, 9999, 0), (54.75, 1641, 2), (54.75, 1642, 3)],
)
def test_only_whole_windows_count(rate, samples, windows):
    assert statuses(pulse(rate, 31)[:samples], rate) == ["ok"] * windows
