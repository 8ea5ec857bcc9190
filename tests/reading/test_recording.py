from datetime import datetime
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from himae.errors import InputError, UsageError
from himae.signal.clock import Clock
from himae.signal.recording import Recording


@pytest.mark.parametrize("convert", [list, tuple, pl.Series, lambda x: x.astype("i4"), lambda x: x[:, None]])
def test_any_array_like_gives_the_same_samples(wave, convert):
    samples = Recording(convert(wave), 25).samples
    assert samples.dtype == np.float64
    np.testing.assert_array_equal(samples, wave)


def test_a_sliced_pandas_series_is_read_by_position(wave):
    pandas = pytest.importorskip("pandas")
    np.testing.assert_array_equal(Recording(pandas.Series(wave)[100:], 25).samples, wave[100:])


def test_the_callers_array_is_left_alone():
    given = np.array([1.0, np.inf, 3.0])
    np.testing.assert_array_equal(Recording(given, 25, polarity="down").samples, [1, np.nan, 3])
    assert np.isinf(given[1])
    given[1] = 2
    assert not Recording(given, 25).samples.flags.writeable
    assert given.flags.writeable


def test_masked_and_none_samples_are_missing():
    for given in (np.ma.array([1, 2, 3], mask=[0, 1, 0]), [1, None, 3]):
        np.testing.assert_array_equal(Recording(given, 25).samples, [1, np.nan, 3])


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        ([70, 72], 1, "too low for a waveform"),
        ([1, 2], 50_000, "above the limit"),
        ([], 25, "no samples"),
        (np.ones((3, 100)), 25, "one channel"),
        (["a", "b"], 25, "real numbers"),
        ([1j, 2], 25, "real numbers"),
        ([[1], [2, 3]], 25, "real numbers"),
    ],
)
def test_unusable_input_is_refused(samples, rate, message):
    with pytest.raises(InputError, match=message):
        Recording(samples, rate)


@pytest.mark.parametrize(
    "options", [{"rate": 0}, {"rate": np.nan}, {"rate": None}, {"rate": 25, "polarity": "?"}]
)
def test_impossible_options_are_usage_errors(options):
    with pytest.raises(UsageError):
        Recording([1, 2], **options)


@pytest.mark.parametrize("rate", [15, 19.6, 25, 31.25, 54.75, 117, 4000])
def test_windows_of_a_steady_clock_are_equal_and_inside(rate):
    recording = Recording(np.zeros(int(np.ceil(70 * rate))), rate)
    start = np.arange(7) * 10
    first, count = recording.locate(start, 10)
    assert set(count) == {round(10 * rate)}
    assert np.abs(first - start * rate).max() <= 1
    assert (first + count).max() <= len(recording.samples)
    assert not recording.locate([-1, 61], 10)[1].any()


def test_only_windows_that_touch_a_hole_are_lost():
    recording = Recording(np.zeros(1000), 25, clock=Clock.steady(1000, 25).with_holes([500], [10]))
    first, count = recording.locate([0, 10, 10.1, 20, 29.9, 30, 40], 10)
    assert recording.duration == 50
    assert count.tolist() == [250, 250, 0, 0, 0, 250, 250]
    assert first[count > 0].tolist() == [0, 250, 500, 750]


def test_a_recording_prints_what_is_known_about_it():
    recording = Recording(
        np.zeros(90_000), 25, name="a", channel="ppg", polarity="up", start=datetime(2024, 5, 1)
    )
    assert (
        repr(recording)
        == "<Recording 'a': 1:00:00 at 25 Hz, from 2024-05-01 00:00:00, channel 'ppg', systole up>"
    )


def test_a_plot_breaks_at_a_hole_and_marks_the_beats_in_view():
    clock = Clock.steady(1000, 25).with_holes([500], [10])
    recording = Recording(np.arange(1000), 25, clock=clock, name="$a_$")
    beats = pl.DataFrame({"time_s": [1, 16, 17, 32], "kind": ["pac", "normal", "pvc", "normal"]})
    ax = recording.plot(15, 35, beats, ax=Figure().subplots())
    ax.figure.savefig(BytesIO(), dpi=20)
    wave, *marks = ax.lines
    assert np.flatnonzero(np.isnan(wave.get_ydata())).tolist() == [125]
    assert {mark.get_label(): mark.get_xydata().tolist() for mark in marks} == {
        "normal": [[16, 400], [32, 550]],
        "pvc": [[17, 425]],
    }
    with pytest.raises(UsageError, match="lasts 50 s"):
        recording.plot(60)
