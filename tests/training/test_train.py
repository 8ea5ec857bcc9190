import h5py
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import himae
from himae import Training
from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import single_split
from himae.models.config import Head
from himae.sklearn import Embedder
from himae.training import probe

QUICK = Training(batch=16, windows=640, checks=2, learning_rate=1e-3, device="cpu")


def unseen(rhythm, heart_rate=75):
    return np.stack(
        [himae.simulate(10, rhythm, heart_rate=heart_rate, seed=100 + i).recording.samples for i in range(12)]
    )


def encoder_moved(model):
    name = "encoder.stages.0.main.0.weight"
    return np.abs(model.arrays[name] - himae.load("base").arrays[name]).max()


@pytest.mark.parametrize("regime", ["frozen", "fine-tuned"])
def test_binary_multiclass_and_regression_heads_learn_together(store, tmp_path, regime):
    himae.train(store, ["af", "rhythm", "heart_rate"], tmp_path, regime, QUICK)
    model = himae.load(tmp_path)
    assert [head.kind for head in model.config.heads] == ["binary", "multiclass", "regression"]
    assert (encoder_moved(model) == 0) == (regime == "frozen")
    af, slow, fast = (
        model.score(unseen("af")),
        model.score(unseen("sinus", 60)),
        model.score(unseen("sinus", 95)),
    )
    assert np.mean(af["af"][:, None] > np.r_[slow["af"], fast["af"]]) > 0.9
    assert af["rhythm=af"] + af["rhythm=sinus"] + af["rhythm=bigeminy"] == pytest.approx(1, abs=1e-5)
    assert fast["heart_rate"].mean() - slow["heart_rate"].mean() > 10


def test_scratch_forgets_the_starting_weights(store, tmp_path):
    model = himae.train(store, "af", tmp_path, "scratch", Training(seed=1, batch=16, windows=32, checks=1))
    ours, base = (one.arrays["encoder.stages.1.main.0.weight"].ravel() for one in (model, himae.load("base")))
    assert abs(np.corrcoef(ours, base)[0, 1]) < 0.1


def test_the_threshold_reaches_its_target_and_is_never_tiny(store, tmp_path):
    cohort = Cohort.of(store, ["af"])
    split = single_split(cohort, 0)
    negatives = split["validation"][cohort.targets[split["validation"], 0] == 0]
    for specificity in 0.1, 0.99:
        model = himae.train(store, "af", tmp_path / str(specificity), "frozen", specificity=specificity)
        threshold = model.config.heads[0].threshold
        assert np.mean(model.score_conditioned(store[negatives])["af"] < threshold) >= specificity
        assert threshold >= cohort.targets[split["train"], 0].mean()


def test_figures_have_intervals_where_there_are_enough_people(cli, table, tmp_path):
    split = pl.Series(["test"] * 12 + ["val"] * 4 + ["train"] * 8)
    table.with_columns(split=split).write_csv(tmp_path / "manifest.csv")
    options = (
        "--label",
        "fibrillation=rhythm",
        "--positive",
        "AF",
        "--regime",
        "frozen",
        "-o",
        tmp_path / "model",
    )
    code, said = cli("train", tmp_path / "manifest.csv", *options)
    assert code == 0, said
    assert "too few to promise" in said
    results = himae.load(tmp_path / "model").config.provenance["results"]
    test = results["test"]["fibrillation"]
    assert 0.5 < test["auroc_low"] <= test["auroc"] <= test["auroc_high"]
    assert f"specificity {test['specificity']:.3f} [{test['specificity_low']:.3f}" in said
    assert results["validation"]["fibrillation"]["auroc_low"] is None


def test_a_head_added_to_screen_changes_none_of_its_outputs(store, tmp_path):
    model = himae.train(store, "bigeminy=rhythm", tmp_path, model="screen", positive="bigeminy")
    simulated = himae.simulate(60, ["pvc", "af"], motion=0.2, seed=99).recording
    recording = himae.Recording(-simulated.samples, simulated.rate)
    before = himae.screen(recording, himae.load("screen", precision=model.precision))
    after = himae.screen(recording, tmp_path)
    assert after.drop("bigeminy", "bigeminy_flag").equals(before)
    assert himae.beats(recording, tmp_path).equals(
        himae.beats(recording, himae.load("screen", precision=model.precision))
    )
    assert (
        model.score(unseen("bigeminy"))["bigeminy"].mean() > model.score(unseen("sinus"))["bigeminy"].mean()
    )


def test_a_few_people_do_not_change_a_head_of_screen(store, tmp_path):
    model, screen = himae.train(store, "af", tmp_path, model="screen"), himae.load("screen")
    assert np.array_equal(model.arrays["linear.weight"], screen.arrays["linear.weight"])
    assert model.config.head("af").threshold >= screen.config.head("af").threshold


def test_a_head_is_corrected_where_validation_clearly_favours_that(table, tmp_path):
    screen = himae.load("screen")
    blind = himae.Model(
        screen.config, screen.arrays | {"linear.weight": screen.arrays["linear.weight"].copy()}
    )
    blind.arrays["linear.weight"][screen.config.outputs.index("af")] = 0
    split = table.with_columns(split=pl.Series(["val"] * 12 + ["train"] * 12))
    model = himae.train(split, "af", tmp_path, model=blind)
    assert model.config.provenance["results"]["validation"]["af"]["auroc"] > 0.8


def test_fine_tuning_says_what_it_drops(cli, store, tmp_path):
    options = ("--model", "screen", "--regime", "fine-tuned", "--windows", 16, "--batch-size", 16)
    code, said = cli("train", store.folder, "--label", "af", "-o", tmp_path, *options)
    assert code == 0, said
    assert "drops the starting model's pvc, heart_rate" in said
    assert himae.load(tmp_path).config.outputs == ["af"]


def test_a_model_is_never_tested_on_people_that_it_learnt_from(store, manifest, tmp_path):
    first = himae.train(store, "af", tmp_path / "first", "frozen")
    second = himae.train(store, "again=af", tmp_path / "second", model=first)  # with the same test people
    with pytest.raises(himae.InputError, match="has learnt from the labels"):
        himae.train(store, "af", tmp_path / "third", settings=Training(seed=1), model=second)
    with pytest.raises(himae.InputError, match="has learnt from the labels"):
        himae.validate(manifest, "af", model=first, workers=1)
    with pytest.raises(himae.InputError, match="first-encoder has learnt from the labels"):
        himae.study(store, "af", tmp_path / "study", models=[str(tmp_path / "first")], folds=3)


def test_no_model_or_file_of_the_user_is_replaced_without_overwrite(store, tmp_path):
    himae.train(store, "af", tmp_path / "model", "frozen")
    with pytest.raises(himae.UsageError, match="would be lost"):
        himae.train(store, "af", tmp_path / "model", model=tmp_path / "model")
    himae.train(store, "af", tmp_path / "model", model=tmp_path / "model", overwrite=True)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(himae.UsageError, match="not a trained model"):
        himae.train(store, "af", tmp_path)


def test_arrays_train_the_same_model_as_their_store(store, tmp_path):
    rows = store.rows()
    arrays = store[np.arange(len(store))], rows["af"].to_numpy(), rows["person_id"].to_list()
    from_arrays = himae.train(arrays, "af", tmp_path / "a", "frozen", polarity="up")
    from_store = himae.train(store, "af", tmp_path / "b", "frozen")
    x = np.vstack([unseen("af"), unseen("sinus")])
    assert np.corrcoef(from_arrays.score(x)["af"], from_store.score(x)["af"])[0, 1] > 0.9


def test_a_probe_is_the_penalised_logistic_regression():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(300, 4))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = np.argmax(x[:, :3] + generator.gumbel(size=(300, 3)), axis=1)
    heads = [Head("two", "binary", ("0", "1")), Head("three", "multiclass", ("a", "b", "c"))]
    examples = probe.Features(x, np.column_stack([y == 0, y]).astype(float))
    layers = probe.fit_probe(heads, examples, examples, [10.0])
    for name, truth in ("two", y == 0), ("three", y):
        expected = LogisticRegression(C=0.1).fit(x, truth).coef_
        np.testing.assert_allclose(layers[name].weight, expected, atol=0.02)


def test_the_bundled_gate_guards_ones_own_heads(store, tmp_path):
    himae.train(store, "af", tmp_path, "frozen")
    samples = np.r_[unseen("af")[0], np.random.default_rng(0).normal(size=1000)]
    table = himae.screen(himae.Recording(samples, 100, polarity="up"), tmp_path)
    assert table["status"].to_list() == ["ok", "noisy"]
    assert table["af"][0] == pytest.approx(himae.load(tmp_path).score(samples[:1000])["af"][0], abs=1e-4)


def test_the_paper_preset_and_short_windows(manifest, tmp_path):
    settings = Training.preset("paper", epochs=1)
    model = himae.train(manifest, "heart_rate", tmp_path, None, settings, window=2.1)
    assert model.arrays["linear.weight"].shape == (1, 256)
    assert himae.screen(manifest.parent / "1.csv", model)["start_s"][:2].to_list() == [0, 2.1]


def test_windows_without_participants_are_refused(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["labels"] = unseen("af"), [0, 1] * 6
    with pytest.raises(himae.InputError, match="would leak"):
        himae.train(tmp_path / "w.h5", "labels", tmp_path / "model")


def test_the_embedder_works_in_a_pipeline(store):
    rows, x = store.rows(), store[np.arange(len(store))]
    pipeline = make_pipeline(Embedder(), LogisticRegression(max_iter=1000))
    scores = cross_val_score(
        pipeline, x, rows["af"], groups=rows["person_id"], cv=GroupKFold(3), scoring="roc_auc"
    )
    assert scores.mean() > 0.85
    np.testing.assert_array_equal(Embedder().fit_transform(x[:3]), himae.load("base").embed(x[:3]))
    with pytest.raises(ValueError, match="seconds="):
        Embedder().fit(x[:, :250])


@parametrize_with_checks([Embedder(seconds=1, stage=1)])
def test_the_embedder_passes_the_estimator_checks(estimator, check):
    check(estimator)
