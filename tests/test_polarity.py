import h5py
import numpy as np
import pytest
from polars.testing import assert_frame_equal

import himae
from himae.signal.conditioning import Conditioning
from himae.signal.polarity import Vote, vote_by_shape


def wave(seconds=60, rhythm="sinus", rate=25, **options):
    return himae.simulate(seconds, rhythm, rate=rate, **options).recording.samples.copy()


@pytest.mark.parametrize("rhythm", ["sinus", "af", "bigeminy"])
@pytest.mark.parametrize(("sign", "polarity"), [(1, "up"), (-1, "down")])
def test_a_guess_is_recorded_and_scores_like_the_known_polarity(rhythm, sign, polarity):
    samples = sign * wave(rhythm=rhythm)
    guessed = himae.screen(himae.Recording(samples, 25))
    assert set(guessed["guessed_polarity"]) == {polarity}
    known = himae.screen(himae.Recording(samples, 25, polarity=polarity))
    assert_frame_equal(guessed.drop("guessed_polarity"), known)


@pytest.mark.parametrize(("sign", "stated", "true"), [(-1, "up", "down"), (1, "down", "up")])
def test_a_stated_polarity_that_the_waveform_contradicts_is_named(sign, stated, true):
    with pytest.warns(UserWarning, match=f'upside down.*`polarity="{true}"`'):
        himae.screen(himae.Recording(sign * wave(), 25, polarity=stated), gate=False)


def test_a_signal_that_is_half_each_way_up_gets_no_score():
    recording = himae.Recording(np.r_[wave(30), -wave(30)], 25)
    table = himae.screen(recording)
    assert table.select("status", "af", "guessed_polarity").unique().rows() == [("noisy", None, "unsure")]
    assert set(himae.screen(recording, gate=False)["status"]) == {"ok"}


def test_a_short_pulse_among_noise_and_gaps_decides():
    noise = np.random.default_rng(0).normal(size=25 * 1200)
    samples = np.r_[noise, np.full(25 * 600, np.nan), -wave(60)]
    assert himae.screen(himae.Recording(samples, 25)).tail(6)["guessed_polarity"].to_list() == ["down"] * 6


def test_each_person_in_a_file_of_windows_has_their_own(tmp_path):
    upright = np.stack([wave(40, rate=100, seed=seed).reshape(4, 1000) for seed in (0, 1)], axis=1)
    for name, signs in (("mixed.h5", [[1], [-1]]), ("upright.h5", 1)):
        with h5py.File(tmp_path / name, "w") as file:
            file["ppg"], file["patient_ids"] = (upright * signs).reshape(8, 1000), [b"a", b"b"] * 4
    table = himae.screen(tmp_path / "mixed.h5")
    assert table["guessed_polarity"].to_list() == ["up", "down"] * 4
    assert_frame_equal(table.select("af"), himae.screen(tmp_path / "upright.h5", polarity="up").select("af"))
    stores = [himae.prepare(tmp_path / name, tmp_path / name[0]) for name in ("mixed.h5", "upright.h5")]
    np.testing.assert_array_equal(*(store[np.arange(8)] for store in stores))


@pytest.mark.parametrize(
    ("leanings", "weights", "verdict"),
    [
        ([1, 1, -1], [1, 1, 0.1], "up"),
        ([-1, 1, 1], [3, 0.1, 0.1], "down"),
        ([1, -1], [2, 1.5], "unsure"),
        ([1], [0.5], "unsure"),
    ],
)
def test_a_vote_needs_weight_and_agreement(leanings, weights, verdict):
    vote = Vote(lambda raw: raw.T, least_weight=1, least_leaning=0.5)
    vote.add(np.c_[leanings, weights])
    assert vote.verdict == verdict


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("sign", "polarity"), [(1, "up"), (-1, "down")])
def test_short_windows_vote_by_shape(seed, sign, polarity):
    vote = vote_by_shape(Conditioning(4))
    vote.add(sign * wave(40, seed=seed).reshape(10, 100))
    assert vote.polarity == polarity


@pytest.mark.parametrize(
    "name", ["empatica-e4/BVP.csv", "galaxy-watch5.csv", "galaxy-watch4.csv", "wfdb/a103l"]
)
def test_the_vote_agrees_with_real_devices(data, name):
    recording = himae.read(data / "formats" / name)
    true = recording.polarity or "up"
    guessed = himae.screen(himae.Recording(recording.samples, recording.rate))
    known = himae.screen(himae.Recording(recording.samples, recording.rate, polarity=true))
    has_little_pulse = (known["status"] == "ok").mean() < 0.1
    assert guessed["guessed_polarity"][0] in ((true, "unsure") if has_little_pulse else (true,))
