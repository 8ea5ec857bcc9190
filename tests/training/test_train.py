import h5py
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import himae
from himae import Training
from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import single_split
from himae.sklearn import Embedder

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


def test_the_threshold_is_the_validation_peoples(store, tmp_path):
    model = himae.train(store, "af", tmp_path, "frozen", Training(specificity=0.75))
    cohort = Cohort.of(store, ["af"])
    validation = single_split(cohort, 0)["validation"]
    negatives = model.score_conditioned(store[validation])["af"][cohort.targets[validation, 0] == 0]
    assert 0.75 <= np.mean(negatives < model.config.heads[0].threshold) < 0.75 + 1 / len(negatives)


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
