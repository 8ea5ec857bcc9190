import numpy as np
import polars as pl
import pytest

import himae


@pytest.fixture(scope="module")
def calibrated(store, tmp_path_factory):
    return himae.calibrate(store, "af", tmp_path_factory.mktemp("calibrated"), specificity=0.8)


def test_the_threshold_reaches_its_target_and_scores_become_probabilities(calibrated, manifest):
    scored = himae.screen(manifest, calibrated, workers=1).drop_nulls("af")
    flags = scored.filter(af_label=0)["af_flag"]
    assert 0.8 - 1 / len(flags) <= 1 - flags.mean() <= 0.8 + 2 / len(flags)
    assert scored["af"].mean() == pytest.approx(scored["af_label"].mean(), abs=0.03)
    record = calibrated.config.provenance["calibrated"]["af"]
    assert 0.4 < record["specificity_low"] < record["specificity"] < record["specificity_high"]


def test_scores_that_are_rounded_to_one_still_give_the_target(store, tmp_path):
    screen = himae.load("screen")
    arrays = screen.arrays | {name: screen.arrays[name].copy() for name in ("linear.weight", "linear.bias")}
    for name in "linear.weight", "linear.bias":
        arrays[name][screen.config.outputs.index("af")] *= 4
    model = himae.calibrate(store, "af", tmp_path, model=himae.Model(screen.config, arrays), sensitivity=0.5)
    scores = model.score_conditioned(store[np.flatnonzero(store.rows()["af"] == 1)])["af"]
    assert np.mean(scores >= model.config.head("af").threshold) == pytest.approx(0.5, abs=0.1)


def test_every_other_output_stays_exactly_as_it_was(calibrated):
    recording = himae.simulate(60, ["pvc", "sinus"], motion=0.2, seed=99).recording
    before, after = (himae.screen(recording, model) for model in ("screen", calibrated))
    assert after.select(pl.exclude("^af.*$")).equals(before.select(pl.exclude("^af.*$")))
    assert not after["af"].equals(before["af"])
    assert after["af"].arg_sort().equals(before["af"].arg_sort())


def test_the_command_reaches_a_sensitivity_and_keeps_an_earlier_model(cli, store, tmp_path):
    command = ("calibrate", store.folder, "--label", "af", "--sensitivity", 0.8, "-o", tmp_path)
    code, said = cli(*command)
    assert code == 0, said
    assert "cross-validated" in said
    model, positive = himae.load(tmp_path), np.flatnonzero(store.rows()["af"] == 1)
    flags = model.score_conditioned(store[positive])["af"] >= model.config.head("af").threshold
    assert flags.mean() == pytest.approx(0.8, abs=0.1)
    assert "--overwrite" in cli(*command)[1]


def test_its_people_cannot_test_that_head_but_can_set_it_again(calibrated, manifest, store, tmp_path):
    with pytest.raises(himae.InputError, match="has learnt from the labels"):
        himae.validate(manifest, "af", model=calibrated, workers=1)
    assert len(himae.validate(store, "heart_rate", model=calibrated, resamples=20).regression) == 1
    stricter = himae.calibrate(store, "af", tmp_path, model=calibrated, specificity=0.9)
    assert stricter.config.head("af").threshold > calibrated.config.head("af").threshold


def test_one_manifest_with_a_split_serves_to_calibrate_and_to_validate(table, tmp_path):
    split = table.with_columns(split=pl.Series(["test"] * 4 + ["train"] * 20))
    model = himae.calibrate(split, "af", tmp_path, specificity=0.8)
    people = himae.validate(split, "af", model=model, resamples=20, workers=1).people
    assert people["person_id"].to_list() == ["000", "001", "002", "003"]


def test_healthy_people_alone_set_only_the_threshold(table, tmp_path):
    model = himae.calibrate(table.filter(af="0"), "af", tmp_path, specificity=0.8)
    screen = himae.load("screen")
    assert np.array_equal(model.arrays["linear.weight"], screen.arrays["linear.weight"])
    assert model.config.head("af").threshold != screen.config.head("af").threshold


@pytest.mark.parametrize(
    ("label", "options", "cause"),
    [
        ("af", {"specificity": 0.99}, "too small.*299 scored negative windows"),
        ("af", {"specificity": 0.9, "sensitivity": 0.9}, "one target"),
        ("af", {"specificity": 95}, "between 0 and 1"),
        ("heart_rate", {}, "binary"),
        ("quality", {}, "no head quality"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(store, tmp_path, label, options, cause):
    with pytest.raises(himae.HimaeError, match=cause):
        himae.calibrate(store, label, tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_labels_the_wrong_way_round_are_refused(table, tmp_path):
    swapped = table.with_columns(pl.col("af").replace({"0": "1", "1": "0"}))
    with pytest.raises(himae.InputError, match="wrong way round"):
        himae.calibrate(swapped, "af", tmp_path, specificity=0.8)


def test_many_windows_do_not_make_up_for_few_people(table, tmp_path):
    with pytest.raises(himae.InputError, match="at least 10 participants"):
        himae.calibrate(table[:10], "af", tmp_path, specificity=0.6)
