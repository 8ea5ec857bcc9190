import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch

import himae
from himae.models.model import BUNDLED
from himae.nn import HiMAE


@pytest.fixture(scope="module")
def x():
    return himae.simulate(40, ["sinus", "af"], seed=0).recording.samples.reshape(4, 1000)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED / "screen", tmp_path / "model")


def test_embeddings_ignore_offset_scale_and_the_rest_of_the_batch(x):
    model = himae.load("base")
    embeddings = model.embed(x)
    assert embeddings.dtype == np.float32
    assert embeddings.shape == (4, model.config.pooling.width(model.config.architecture))
    np.testing.assert_allclose(model.embed(2e6 + 1000 * x[:, None]), embeddings, atol=1e-3)
    np.testing.assert_allclose(model.embed(x[2].tolist()), embeddings[2:3], atol=1e-3)
    assert model.embed(x, stage=5, pooling="mean").shape == (4, 256)
    assert model.embed(x[:0]).shape == (0, embeddings.shape[1])


def test_scores_equal_the_pytorch_modules(x):
    model = himae.load("screen")
    with torch.no_grad():
        outputs = model.module()(torch.from_numpy(model.config.conditioning.apply(x))[:, None])
    scores = model.score(x)
    np.testing.assert_allclose(scores["af"], outputs[:, 1].sigmoid(), atol=1e-4)
    np.testing.assert_allclose(scores["heart_rate"], outputs[:, 2], rtol=1e-4)


def test_a_missing_sample_spoils_only_its_window(x):
    spoilt = x.copy()
    spoilt[1, 5] = np.nan
    assert np.isnan(himae.load("screen").score(spoilt)["pvc"]).tolist() == [False, True, False, False]


def test_wrong_shapes_and_missing_heads_are_explained(x):
    with pytest.raises(himae.InputError, match=r"\(N, 1000\)"):
        himae.load("base").embed(np.zeros((2, 250)))
    with pytest.raises(himae.UsageError, match="no heads"):
        himae.load("base").score(x)
    with pytest.raises(himae.InputError, match="neither a bundled model"):
        himae.load("nonesuch")


def test_a_saved_model_loads_whole(tmp_path, x):
    model = himae.load("screen")
    model.save(tmp_path)
    again = himae.load(tmp_path)
    assert again.config == model.config
    np.testing.assert_array_equal(again.score(x)["pvc"], model.score(x)["pvc"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "upgrade himae"),
        ({"surprise": 1}, "surprise"),
        ({"heads": 3}, "does not describe"),
    ],
)
def test_loading_is_strict_about_the_config(folder, change, message):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(himae.InputError, match=message):
        himae.load(folder)


@pytest.mark.parametrize(
    "damage",
    [
        lambda arrays: arrays.pop("linear.bias"),
        lambda arrays: arrays.update(extra=np.zeros(1, np.float32)),
        lambda arrays: arrays.update({"linear.bias": np.zeros(9, np.float32)}),
        lambda arrays: arrays.update({"linear.bias": arrays["linear.bias"] * np.nan}),
    ],
)
def test_loading_is_strict_about_the_weights(folder, damage):
    arrays = safetensors.numpy.load_file(folder / "model.safetensors")
    damage(arrays)
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    with pytest.raises(himae.InputError, match="Cannot load"):
        himae.load(folder)


def test_truncated_weights_are_refused(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:50_000])
    with pytest.raises(himae.InputError, match="Cannot load"):
        himae.load(folder)


def test_the_authors_checkpoint_loads_and_gets_unfiltered_input(tmp_path, x):
    torch.manual_seed(0)
    network, state = HiMAE().eval(), {}
    for name, value in network.state_dict().items():
        part, rest = name.split(".", 1)
        state[
            {
                "encoder": "model.encoder_layers."
                + rest.removeprefix("stages.").replace("main", "main_path"),
                "decoder": "model.decoder_layers."
                + rest.replace("main", "conv_block").replace("up.", "upconv."),
                "output": "model.final_deconv." + rest,
            }[part]
        ] = value
    torch.save({"state_dict": state, "epoch": 3}, tmp_path / "authors.ckpt")
    scaled = 2 * (x - x.min(1, keepdims=True)) / np.ptp(x, axis=1, keepdims=True) - 1
    with torch.no_grad():
        expected = network.encode(torch.tensor(scaled[:, None]).float())[4].mean(2)
    np.testing.assert_allclose(
        himae.load(tmp_path / "authors.ckpt").embed(x, stage=5, pooling="mean"), expected, atol=1e-5
    )


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Payload()}, tmp_path / "model.ckpt")
    with pytest.raises(himae.InputError, match="only tensors"):
        himae.load(tmp_path / "model.ckpt")
    assert not (tmp_path / "ran").exists()


def test_a_folder_named_like_a_bundled_model_is_used_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    himae.load("base").save("screen")
    assert not himae.load("screen").config.heads
    assert "pvc" in himae.screen(himae.simulate(10).recording).columns
