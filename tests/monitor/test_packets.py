import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from himae import Recording
from himae.monitor.live import Cutter
from himae.signal.conditioning import Conditioning
from himae.signal.windows import Status, cut, repair_and_judge, whole_windows

QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
EPOCH_MS = 1.7e12


def rows_of(packets, rate=25):
    """The window at each multiple of 10 s, or None where it has a gap."""
    cutter = Cutter(rate, 10)
    windows = [window for packet in packets for window in cutter.push(*packet)] + list(cutter.finish())
    return {span.start_s: raw[0] if span.whole else None for span, raw, _ in windows if span.is_row}


def ramp_packets(seconds, size=25, period_ms=40.0):
    """Each sample is its own number, so that a misplaced one shows."""
    numbers = np.arange(25.0 * seconds)
    stamps = np.round(EPOCH_MS + period_ms * numbers + np.random.default_rng(0).uniform(-3, 3, len(numbers)))
    return [(numbers[i : i + size], stamps[i : i + size], None) for i in range(0, len(numbers), size)]


def assert_ramps(rows, starts, gaps=()):
    assert list(rows) == list(starts)
    assert [start for start, raw in rows.items() if raw is None] == list(gaps)
    for start in set(starts) - set(gaps):
        np.testing.assert_allclose(rows[start], 25 * start + np.arange(250))


@QUICK
@given(
    rate=st.sampled_from([15, 24.93, 25, 25.05, 54.75, 64, 128.07]),
    seconds=st.floats(1, 70),
    size=st.integers(1, 3000),
    holes=st.lists(st.tuples(st.integers(0, 1500), st.integers(1, 8)), max_size=6),
)
def test_even_samples_are_cut_and_bridged_as_a_file_is(rate, seconds, size, holes):
    samples = np.random.default_rng(0).normal(size=round(rate * seconds))
    for first, length in holes:
        samples[first : first + length] = np.nan
    rows = rows_of([(samples[i : i + size], None, None) for i in range(0, len(samples), size)], rate)

    recording = Recording(samples, rate)
    starts = whole_windows(recording.reach, 10)
    windows = cut(recording, starts, Conditioning())
    assert list(rows) == starts.tolist()
    assert [raw is None for raw in rows.values()] == (windows.status == Status.GAP).tolist()
    for which, raw in windows.groups:
        for start, expected in zip(starts[which], raw, strict=True):
            np.testing.assert_allclose(rows[start], expected)


@QUICK
@given(
    size=st.sampled_from([1, 25, 300]),
    late=st.sets(st.integers(1, 3), max_size=2),
    repeated=st.sets(st.integers(0, 4), max_size=3),
)
def test_late_and_repeated_packets_change_nothing(size, late, repeated):
    packets = ramp_packets(60, size)
    for i in late - {j + 1 for j in late}:
        packets[i], packets[i + 1] = packets[i + 1], packets[i]
    for i in repeated:
        packets.insert(i + 2, packets[i])
    assert_ramps(rows_of(packets), range(0, 60, 10))


@QUICK
@given(
    ceiling=st.floats(0.5, 1.1),
    wander=st.sampled_from([0, 0.002, 0.02]),
    still=st.integers(0, 60),
    level=st.sampled_from([0, 2e6, 1e13]),
)
def test_an_ordinary_window_passes_the_hard_rules(ceiling, wander, still, level):
    wave = np.minimum(np.sin(0.3 * np.arange(250)), ceiling) + wander * np.random.default_rng(0).random(250)
    wave[100 : 100 + still] = 0
    [window] = Cutter(25, 10).push(level + wave, None, None)
    assert not window.is_ordinary or repair_and_judge(window.raw, 25)[0] == Status.OK


def test_lost_samples_are_found_and_short_holes_bridged():
    packets = ramp_packets(60, size=1)
    del packets[900:908], packets[300:303], packets[100]
    assert_ramps(rows_of(packets), range(0, 60, 10), gaps=[30])


def test_a_sample_with_a_negative_status_is_missing():
    [(samples, stamps, _)] = ramp_packets(30, size=750)
    statuses = np.zeros(750, int)
    statuses[[50, *range(300, 320)]] = -1
    assert_ramps(rows_of([(np.where(statuses, -1, samples), stamps, statuses)]), range(0, 30, 10), gaps=[10])


@pytest.mark.parametrize("period_ms", [39.5, 40.15, 41])
def test_a_sensor_off_its_nominal_rate_loses_nothing_and_keeps_time(period_ms):
    for start, raw in rows_of(ramp_packets(600, period_ms=period_ms)).items():
        assert (np.diff(raw) == 1).all()
        assert raw[0] * period_ms / 1000 == pytest.approx(start, abs=0.07)


@pytest.mark.parametrize("period_ms", [20, 32, 55, 80])
def test_a_sensor_at_another_rate_gives_no_window(period_ms):
    rows = rows_of(ramp_packets(120, size=1, period_ms=period_ms))
    assert [raw for raw in rows.values() if raw is None] == list(rows.values())
    assert len(rows) >= 5


def test_a_break_of_days_is_crossed_at_once():
    later = [(samples, stamps + 30 * 86400e3, None) for samples, stamps, _ in ramp_packets(45)]
    rows = rows_of(ramp_packets(20) + later)
    usable = [start for start, raw in rows.items() if raw is not None]
    assert usable[:2] == [0, 10]
    assert usable[-1] == 30 * 86400 + 30
    assert len(rows) < 400


@pytest.mark.parametrize("fault", ["set back", "one stamp of zero", "one stamp far ahead"])
def test_the_stream_recovers_from_a_broken_clock(fault):
    packets = ramp_packets(120)
    if fault == "set back":
        packets[20:] = [(samples, stamps - 3600e3, None) for samples, stamps, _ in packets[20:]]
    else:
        packets[20][1][7] = 0 if fault == "one stamp of zero" else EPOCH_MS + 1e9
    usable = [raw for raw in rows_of(packets).values() if raw is not None]
    assert len(usable) >= 7
    assert all((np.diff(raw) == 1).all() for raw in usable)
    assert usable[-1][-1] > 2700
