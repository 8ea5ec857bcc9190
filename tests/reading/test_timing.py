import numpy as np
import pytest

from himae.errors import InputError
from himae.signal.recording import Recording
from himae.signal.timing import fit_timeline
from himae.signal.timing.live import Timekeeper
from himae.signal.timing.order import restore_order


def replay(stamps, true_times):
    """A recording whose samples are their own true times, with its 10 s windows."""
    timeline = fit_timeline(np.asarray(stamps, dtype=float))
    recording = Recording(timeline.fill(true_times), timeline.clock.rate, clock=timeline.clock)
    first, count = recording.locate(np.arange(int(recording.duration / 10)) * 10, 10)
    return recording, first, count


def per_packet(times, sizes, which):
    starts = np.cumsum(np.append(0, np.resize(sizes, len(times))))
    starts = starts[starts < len(times)]
    sizes = np.diff(starts, append=len(times))
    return np.repeat(times[starts + (sizes - 1 if which == "last" else 0)], sizes)


def late(times, rng, size, seconds):
    return np.repeat(rng.uniform(0, seconds, len(times) // size + 1), size)[: len(times)]


STAMPINGS = {
    "exact": lambda t, rng: t,
    "rounded to ms": lambda t, rng: t.round(3),
    "Windows clock": lambda t, rng: np.floor(t * 64) / 64,
    "whole seconds": lambda t, rng: np.floor(t + 0.37),
    "jitter": lambda t, rng: t + rng.normal(0, 0.008, len(t)),
    "heavy jitter": lambda t, rng: t + rng.uniform(0, 0.1, len(t)),
    "packets, first": lambda t, rng: per_packet(t, [25], "first"),
    "packets, last": lambda t, rng: per_packet(t, [12], "last"),
    "uneven packets, first": lambda t, rng: per_packet(t, rng.integers(3, 20, 99), "first"),
    "uneven packets, last": lambda t, rng: per_packet(t, rng.integers(3, 20, 99), "last"),
    "late packets": lambda t, rng: per_packet(t, [25], "last") + late(t, rng, 25, 0.1),
    "bursts": lambda t, rng: per_packet(t, [20], "last") + np.arange(len(t)) % 20 * 1e-4,
    "steps back between packets": lambda t, rng: t + late(t, rng, 50, 0.15),
    "each packet runs long": lambda t, rng: t + np.arange(len(t)) % 25 * 0.003,
    "stall": lambda t, rng: np.where((t > 33) & (t < 37), 37, t),
    "one stray stamp": lambda t, rng: t + 3600 * (np.arange(len(t)) == 777),
}


@pytest.mark.parametrize("rate", [25, 64, 135, 750])
@pytest.mark.parametrize("stamping", STAMPINGS)
def test_untidy_stamps_give_a_steady_clock(stamping, rate):
    times = np.arange(125 * rate) / rate
    recording, first, count = replay(STAMPINGS[stamping](times, np.random.default_rng(0)), times)
    assert recording.rate == pytest.approx(rate, rel=1e-3)
    assert not np.isnan(recording.samples).any()
    assert len(count) == 12
    assert len(set(count)) == 1
    np.testing.assert_allclose(recording.samples[first], np.arange(12) * 10, atol=0.1)


@pytest.mark.parametrize("rate", [25, 100])
@pytest.mark.parametrize("stamping", STAMPINGS)
def test_a_hole_is_a_gap_and_later_windows_keep_their_time(stamping, rate):
    times = np.arange(125 * rate) / rate
    kept = (times < 48) | (times >= 72)
    stamps = STAMPINGS[stamping](times, np.random.default_rng(1))
    recording, first, count = replay(stamps[kept], times[kept])
    assert np.flatnonzero(count == 0).tolist() == [4, 5, 6, 7]
    np.testing.assert_allclose(count[count > 0], 10 * rate, rtol=0.01)
    coarse = stamping == "whole seconds" or "uneven" in stamping
    np.testing.assert_allclose(recording.samples[first[8:]], [80, 90, 100, 110], atol=0.8 if coarse else 0.2)


@pytest.mark.parametrize("rate", [25, 64, 100])
def test_a_few_lost_samples_become_nan(rate):
    times = np.arange(60 * rate) / rate
    lost = [100, 101, 102, 105, 900, *range(1000, 1400, 40)]
    recording, _, count = replay(np.delete(times, lost).round(3), np.delete(times, lost))
    assert (recording.rate, recording.duration) == (rate, 60)
    assert np.flatnonzero(np.isnan(recording.samples)).tolist() == lost
    assert count.all()


@pytest.mark.parametrize("stamping", ["packets, first", "late packets"])
def test_one_lost_packet_is_noticed(stamping):
    times = np.arange(3000) / 25
    kept = np.arange(3000) // 25 != 55
    _, _, count = replay(STAMPINGS[stamping](times, np.random.default_rng(2))[kept], times[kept])
    assert np.flatnonzero(count == 0).tolist() == [5]


def test_a_watch_that_records_in_short_bouts():
    times = (np.arange(6)[:, None] * 300 + np.arange(750) / 25).ravel()
    recording, first, count = replay(times, times)
    assert recording.rate == 25
    assert recording.samples[first[count > 0]].tolist() == [
        300 * b + 10 * w for b in range(6) for w in range(3)
    ]


def test_windows_follow_drift():
    times = np.cumsum(1 / np.linspace(24.5, 25.5, 15_000))
    recording, first, count = replay(times.round(3), times - times[0])
    assert (count[0], count[-1]) == pytest.approx((245, 255), abs=1)
    np.testing.assert_allclose(recording.samples[first], np.arange(len(first)) * 10, atol=0.1)


@pytest.mark.parametrize(("before", "after"), [(25, 100), (100, 25), (50, 64)])
def test_windows_follow_a_change_of_rate(before, after):
    times = np.append(np.arange(0, 125, 1 / before), np.arange(125, 251, 1 / after))
    recording, first, count = replay(times, times)
    np.testing.assert_allclose(recording.samples[first], np.arange(25) * 10, atol=0.1)
    np.testing.assert_allclose(recording.samples[first + count // 2], np.arange(25) * 10 + 5, atol=0.1)


def test_a_clock_that_is_set_back():
    times = np.arange(2500) / 25
    assert replay(times - 0.5 * (times >= 45), times)[2].tolist() == [250] * 10
    assert replay(times - 3600 * (times >= 45), times)[2].tolist() == [250] * 4 + [0] + [250] * 5


def test_holes_are_found_all_through_a_long_recording():
    rng = np.random.default_rng(3)
    opens = np.append(np.arange(1, 20) * 20_011, [1 << 17, 2 << 17])
    times = np.arange(420_000) / 25
    times += 20 * np.searchsorted(np.sort(opens), np.arange(len(times)), side="right")
    recording, first, count = replay(times + rng.uniform(0, 0.01, len(times)), times)
    assert recording.duration == pytest.approx(times[-1], abs=0.1)
    ok = count > 0
    assert (~ok).sum() in range(2 * len(opens), 3 * len(opens) + 1)
    np.testing.assert_allclose(recording.samples[first[ok]], np.flatnonzero(ok) * 10, atol=0.1)
    np.testing.assert_allclose(
        recording.samples[(first + count - 1)[ok]], np.flatnonzero(ok) * 10 + 10, atol=0.15
    )


def test_a_jump_of_fifty_years_is_refused():
    with pytest.raises(InputError, match="timestamp that jumps after sample 301"):
        fit_timeline(np.arange(500) / 25 + 50 * 365 * 86400 * (np.arange(500) > 300))


@pytest.mark.parametrize("stamping", ["heavy jitter", "steps back between packets", "each packet runs long"])
def test_wrong_stamps_do_not_reorder_samples(wave, stamping):
    stamps = STAMPINGS[stamping](np.arange(750) / 25, np.random.default_rng(4))
    assert (np.diff(stamps) < 0).any()
    np.testing.assert_array_equal(restore_order(stamps, wave)[1], wave)


@pytest.mark.parametrize(
    "rows",
    [
        np.arange(750)[::-1],
        np.r_[:100, 103, 100:103, 104:400, 401, 400, 402:750],
        np.r_[:100, 130:160, 100:130, 160:750],
        np.r_[:200, 170:750],
        np.random.default_rng(5).permutation(750),
    ],
    ids=["newest first", "rows swapped", "packets swapped", "packet sent twice", "shuffled"],
)
def test_misplaced_rows_are_put_back(wave, rows):
    np.testing.assert_array_equal(restore_order(rows / 25, wave[rows])[1], wave)


def test_a_long_hole_in_a_short_recording_with_heavy_jitter():
    true = np.r_[0:450, 9000:9700] / 25
    recording, _, count = replay(true + np.random.default_rng(0).uniform(-0.04, 0.04, len(true)), true)
    assert recording.rate == pytest.approx(25, abs=0.1)
    assert np.flatnonzero(count).tolist() == [0, *range(36 + (not count[36]), 38)]


POLLINGS = {
    "busy now and then": lambda rng: np.where(np.arange(30_000) % 3200 < 700, rng.uniform(4, 5, 30_000), 2),
    "at random": lambda rng: 2 + rng.exponential(5, 12_000),
    "a camera that drops frames": lambda rng: rng.choice([33.3, 66.6], 2000, p=[0.8, 0.2]),
}


@pytest.mark.parametrize("polling", POLLINGS)
def test_uneven_samples_are_placed_by_their_stamps(polling):
    times = np.cumsum(np.append(0, POLLINGS[polling](np.random.default_rng(0)))) / 1000
    times += 20 * (times > 35)
    recording, first, count = replay(times, times)
    assert np.flatnonzero(count == 0).tolist() == [3, 4, 5]
    for start in np.flatnonzero(count):
        window = recording.samples[first[start] :][: count[start]]
        np.testing.assert_allclose(window, 10 * start + np.arange(len(window)) * 10 / len(window), atol=0.06)


def test_a_stream_with_a_drifting_clock_keeps_its_time():
    position = np.arange(25 * 4 * 3600)
    true = position / 25.01 + 2 * np.sin(position / 3e5)
    stamps = true + np.random.default_rng(0).uniform(-0.03, 0.03, len(true))
    keeper = Timekeeper()
    parts = [keeper.push(position[i : i + 1000], stamps[i : i + 1000]) for i in range(0, len(true), 1000)]
    samples, seconds = np.hstack([*parts, keeper.finish()])
    np.testing.assert_array_equal(samples, position)
    np.testing.assert_allclose(seconds, true, atol=0.2)
