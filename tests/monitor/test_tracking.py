from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from himae.models.config import Head
from himae.monitor import find_episodes, in_episodes

QUICK = settings(max_examples=25, deadline=None, derandomize=True, database=None)
AF, SINUS = 0.99, 0.01


def regular(bpm, start, end):
    return np.arange(start + 0.3, end - 0.2, 60 / bpm)


def episodes_of(scores, threshold=0.5):
    found = find_episodes(10.0 * np.arange(len(scores)), scores, threshold, 10)
    return [(start, end) for start, end, _ in found.tolist()]


@pytest.mark.parametrize("bpm", [33, 61.5, 118, 205])
def test_a_steady_rate_is_found_between_the_bins(oracle, bpm):
    timeline = oracle(regular(bpm, 0, 60), 60).timeline(beats=False)
    assert timeline.heart_rate == pytest.approx(bpm, rel=0.006)
    assert (timeline.heart_rate_sd < 0.04 * bpm).all()


def test_a_sudden_tachycardia_is_followed(oracle):
    beats = np.concatenate([regular(62, 0, 100), regular(170, 100, 200)])
    rates = oracle(beats, 200).timeline(beats=False).heart_rate
    assert rates[:9] == pytest.approx(62, abs=2)
    assert rates[11:] == pytest.approx(170, abs=4)


def test_windows_that_favour_the_stride_are_outvoted_by_their_neighbours(oracle, bump):
    def logits(start_s):
        return np.logaddexp(bump(165), bump(135) - 1) if 40 <= start_s < 70 else bump(135)

    timeline = oracle([], 120, noise=[(40, 75)], logits=logits).timeline(beats=False)
    assert timeline.heart_rate == pytest.approx(135, abs=3)


def test_steps_that_begin_at_once_are_not_taken_for_the_heart(oracle, bump):
    def logits(start_s):
        return bump(85) if start_s < 60 else bump(165) if start_s < 150 else bump(125)

    timeline = oracle([], 210, noise=[(65, 155)], logits=logits).timeline(beats=False)
    rates, sds = timeline.heart_rate[6:15], timeline.heart_rate_sd[6:15]
    assert not ((rates > 150) & (sds < 10)).any()
    assert timeline.heart_rate[16:] == pytest.approx(125, abs=3)


@pytest.mark.parametrize("stride", [165, 85], ids=["steps", "arms"])
def test_the_heart_is_the_line_that_the_stride_does_not_explain(oracle, bump, stride):
    logits = np.logaddexp(bump(stride), bump(135) - 1)
    truth = oracle(regular(135, 0, 120), 120, noise=[(0, 200)], logits=lambda _: logits)
    truth.stride = stride
    assert truth.timeline(beats=False).heart_rate == pytest.approx(135, abs=4)


def test_a_walkers_steps_do_not_outvote_the_network(oracle, bump):
    truth = oracle(regular(110, 0, 120), 120, noise=[(0, 200)], logits=lambda _: bump(88))
    truth.stride = 88
    assert truth.timeline(beats=False).heart_rate == pytest.approx(88, abs=4)


def test_one_noisy_window_with_a_peak_is_no_pulse(oracle, bump):
    def logits(start_s):
        return bump(90) if start_s == 50 else 0.2 * bump(90)

    assert np.isnan(oracle([], 120, noise=[(0, 200)], logits=logits).timeline().heart_rate).all()


def test_a_heart_that_climbs_to_the_rate_of_the_steps_is_followed(oracle, bump):
    def bpm(start_s):
        return np.minimum(90 + 0.5 * start_s, 170)

    timeline = oracle([], 300, noise=[(30, 270)], logits=lambda s: bump(bpm(s))).timeline(beats=False)
    assert timeline.heart_rate == pytest.approx(bpm(10 * np.arange(30)), rel=0.04)


def test_two_equal_candidates_give_a_wide_sd_or_no_rate(oracle, bump):
    timeline = oracle([], 60, noise=[(0, 60)], logits=lambda _: np.logaddexp(bump(165), bump(135))).timeline()
    assert not (timeline.heart_rate_sd < 12).any()


def test_a_long_gap_is_not_bridged(oracle, bump):
    def logits(start_s):
        return bump(60) if start_s < 100 else np.logaddexp(bump(130), bump(60) - 3)

    rates = oracle([], 700, gaps=[(60, 660)], logits=logits).timeline(beats=False).heart_rate
    assert np.isnan(rates[6:66]).all()
    assert rates[66:] == pytest.approx(130, abs=3)


def test_a_watch_on_a_desk_gets_no_rate_and_no_beats(oracle, bump):
    def logits(start_s):
        return bump(70) if start_s < 60 else 0.02 * bump(90)

    timeline = oracle(regular(70, 0, 60), 600, noise=[(60, 700)], logits=logits).timeline()
    assert np.isfinite(timeline.heart_rate[:6]).all()
    assert np.isnan(timeline.heart_rate[6:]).all()
    assert timeline.beats["time_s"].max() < 66


def test_overlapping_windows_are_spent_only_on_noise(oracle):
    truth = oracle(regular(70, 0, 100), 100, noise=[(30, 50)])
    plain = truth.timeline(beats=False)
    assert sorted(start for start in truth.looked if start % 10) == [35, 45]
    np.testing.assert_array_equal(truth.timeline(beats=True).heart_rate, plain.heart_rate)


@QUICK
@given(
    seed=st.integers(0, 1000),
    rate=st.sampled_from([24.93, 25, 64, 125]),
    mean_s=st.floats(0.4, 1.6),
    block=st.integers(1, 5),
)
def test_each_beat_of_an_irregular_rhythm_is_found_once_and_within_2_ms(oracle, seed, rate, mean_s, block):
    beats = 0.3 + np.cumsum(mean_s * np.random.default_rng(seed).uniform(0.75, 1.4, 150))
    beats = beats[beats < 43]
    found = oracle(beats, 43.4, rate=rate).timeline(block=block).beats
    np.testing.assert_allclose(found["time_s"], beats, atol=0.002)
    np.testing.assert_allclose(found["interval_ms"][1:], 1000 * np.diff(beats), atol=2)


def test_under_motion_the_rate_fills_in_beats_that_are_not_trusted(oracle):
    beats = regular(120, 0, 90)
    found = oracle(beats, 90, noise=[(30, 50)]).timeline().beats
    hidden = found.filter(found["time_s"].is_between(31, 49))
    assert len(found) == pytest.approx(len(beats), abs=2)
    assert hidden["interval_ms"].is_null().all()
    assert hidden["confidence"].max() < 0.5


def test_a_pause_is_not_filled_in_and_no_interval_spans_a_gap(oracle):
    beats = np.delete(regular(60, 0, 100), [15, 16])
    found = oracle(beats, 100, gaps=[(52, 54)]).timeline().beats
    assert found["interval_ms"].max() == pytest.approx(3000, abs=2)
    assert found.filter(found["time_s"] > 53)["interval_ms"][0] is None
    assert np.isin(found["time_s"].to_numpy().round(1), beats.round(1)).all()


def test_kinds_are_kept_but_af_has_no_pacs(oracle):
    beats = regular(60, 0, 150)
    kinds = np.array(["normal"] * len(beats))
    kinds[[10, 110]], kinds[[20, 120]] = "pvc", "pac"
    found = oracle(beats, 150, kinds=kinds, af=[(80, 150)]).timeline().beats
    kinds[120] = "normal"
    assert found["kind"].to_list() == kinds.tolist()


def test_a_model_gets_what_its_heads_allow(oracle):
    truth = oracle(regular(70, 0, 100), 100, af=[(0, 100)])
    no_pulse = truth.timeline(config=replace(truth.config, pulse=None))
    assert (no_pulse.heart_rate, no_pulse.beats) == (None, None)
    assert no_pulse.episodes.rows() == [(0, 100, 100)]
    no_af = truth.timeline(config=replace(truth.config, heads=(Head("stress", "binary"),)))
    assert no_af.af_episode is None
    assert no_af.episodes.is_empty()


@pytest.mark.parametrize(
    ("scores", "episodes"),
    [
        ([SINUS] * 6 + [AF] * 6 + [SINUS] * 9, [(60, 120)]),
        ([SINUS, SINUS, AF, AF] * 20, []),
        ([SINUS] * 3 + [np.nan] * 2 + [AF] * 4, [(40, 90)]),
        ([SINUS] * 3 + [AF] * 3 + [SINUS] * 6, [(30, 60)]),
        ([AF, AF, AF, SINUS] * 10 + [AF], [(0, 410)]),
        ([AF] * 6 + [np.nan] * 12 + [AF] * 2, [(0, 200)]),
        ([AF] * 6 + [np.nan] * 100 + [AF] * 6, [(0, 60), (1060, 1120)]),
        ([AF, *[np.nan] * 30] * 20, []),
        ([], []),
    ],
)
def test_episodes(scores, episodes):
    assert episodes_of(scores) == episodes


def test_evidence_is_measured_from_the_threshold():
    assert episodes_of([0.4] * 20) == []
    assert episodes_of([0.4] * 20, threshold=0.02) == [(0, 200)]


@QUICK
@given(st.lists(st.tuples(st.sampled_from([AF, SINUS, 0.6, np.nan]), st.integers(1, 70)), max_size=12))
def test_episodes_are_apart_and_count_their_scored_windows(runs):
    scores = np.array([score for score, length in runs for _ in range(length)])
    starts = 10.0 * np.arange(len(scores))
    found = find_episodes(starts, scores, 0.5, 10)
    assert (found["start_s"][1:] > found["end_s"][:-1]).all()
    assert (found["scored_s"] >= 30).all()
    assert found["scored_s"].sum() == 10 * np.sum(in_episodes(starts + 5, found) & np.isfinite(scores))
