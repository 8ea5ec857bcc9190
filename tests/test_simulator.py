from datetime import datetime

import numpy as np
import pytest

from himae import UsageError, simulate
from himae.signal.beats import FEATURES, beat_features, find_upstrokes
from himae.signal.conditioning import Conditioning


def conditioned(simulation):
    return Conditioning().apply(simulation.recording.samples.reshape(-1, 1000))


def test_the_seed_decides_everything():
    first, again, other = (simulate(20, "pvc", motion=0.2, seed=seed).recording.samples for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("heart_rate", [45, 72, 130])
def test_pulses_rise_at_the_true_beat_times(heart_rate):
    simulation = simulate(10, heart_rate=heart_rate, seed=3)
    window = conditioned(simulation)
    rises = find_upstrokes(window[0])[0] / 100
    assert np.abs(rises[:, None] - simulation.beats.times - 0.08).min(axis=1).max() < 0.08
    assert beat_features(window)[0, FEATURES.index("rate")] == pytest.approx(heart_rate, rel=0.05)
    assert simulation.labels()["heart_rate"][0] == pytest.approx(heart_rate, rel=0.05)


@pytest.mark.parametrize(
    ("rhythm", "kind", "low", "high"), [("pvc", "V", 1.93, 2.07), ("pac", "S", 1.5, 1.92)]
)
def test_only_a_ventricular_beat_gets_a_fully_compensating_pause(rhythm, kind, low, high):
    beats = simulate(300, rhythm, heart_rate=60, seed=0).beats
    early = np.flatnonzero(beats.kinds[1:-1] == kind) + 1
    assert np.all(beats.times[early] - beats.times[early - 1] < 0.9)
    assert low < np.mean(beats.times[early + 1] - beats.times[early - 1]) < high


def test_a_ventricular_pulse_is_weak():
    simulation = simulate(60, "bigeminy", noise=0, seed=0)
    wave, beats = simulation.recording.samples, simulation.beats
    inside = (beats.times > 0) & (beats.times < 59)
    rise = np.array(
        [wave[at : at + 20].max() - wave[at] for at in np.rint(beats.times[inside] * 100).astype(int)]
    )
    assert rise[beats.kinds[inside] == "V"].max() < rise[beats.kinds[inside] == "N"].min()


def test_labels_follow_the_rhythms_in_order():
    simulation = simulate(90, ["sinus", "af", "bigeminy"], seed=0)
    labels, features = simulation.labels(), beat_features(conditioned(simulation))
    assert labels["af"].to_list() == [0, 0, 0, 1, 1, 1, 0, 0, 0]
    assert labels["pvc"].to_list() == [0] * 6 + [1] * 3
    change = features[:, FEATURES.index("successive_change")]
    assert change[3:6].min() > change[:3].max()


def test_motion_takes_its_share_of_the_time():
    still, moving = (simulate(600, motion=motion, noise=0, seed=0).recording.samples for motion in (0, 0.3))
    assert np.mean(still != moving) == pytest.approx(0.3, abs=0.02)


def test_an_unknown_rhythm_is_refused():
    with pytest.raises(UsageError, match="sinus, pvc"):
        simulate(10, "flutter")


def test_each_rhythm_can_have_its_own_length_and_heart_rate():
    start = datetime(2026, 3, 1, 22)
    simulation = simulate([40, 70, 30], ["sinus", "af", "sinus"], heart_rate=[60, 100, 150], start=start)
    labels = simulation.labels()
    assert labels["af"].to_list() == [0] * 4 + [1] * 7 + [0] * 3
    assert labels["heart_rate"].gather([1, -1]).to_list() == pytest.approx([60, 150], rel=0.05)
    assert simulation.segments[1][:3] == ("af", 40, 110)
    assert simulation.recording.start == start


def test_a_long_wave_has_no_seam_between_its_blocks():
    steps = np.abs(np.diff(simulate(700, noise=0).recording.samples))
    assert steps[60_000:].max() < 1.2 * steps[:60_000].max()


def test_the_ecg_peaks_before_each_pulse():
    simulation = simulate(30, "pvc")
    times = simulation.beats.times
    peaks = np.rint((times[(times > 1) & (times < 29)] - 0.2) * 250).astype(int)
    assert simulation.ecg(250)[peaks].min() > 0.9
