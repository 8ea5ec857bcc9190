import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch

import himae
from himae.models.config import Config, Head, PulseShape
from himae.models.folder import BUNDLED
from himae.models.heads import fold_standardisation
from himae.models.outputs import WindowOutputs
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
    model = himae.load("screen", precision="fp32")
    with torch.no_grad():
        outputs = model.module()(torch.from_numpy(model.config.conditioning.apply(x))[:, None])
    scores = model.score(x)
    np.testing.assert_allclose(scores["af"], outputs[:, 1].sigmoid(), atol=1e-4)
    np.testing.assert_allclose(scores["heart_rate"], outputs[:, 2], rtol=1e-4)


def test_a_pulse_heads_outputs_equal_pytorchs_at_any_rate(pulse_model, x):
    outputs, wave = pulse_model.outputs(x[:, ::4]), pulse_model.config.conditioning.apply(x[:, ::4])
    with torch.no_grad():
        logits, pulse = pulse_model.module().with_pulse(torch.from_numpy(wave)[:, None])
    np.testing.assert_allclose(outputs.wave, wave, atol=1e-4)
    np.testing.assert_allclose(outputs.scores[:, 0], logits[:, 0].sigmoid(), atol=1e-4)
    np.testing.assert_allclose(outputs.frames, pulse.frames[:, :250], atol=1e-3)
    np.testing.assert_allclose(outputs.heart_rate_logits, pulse.heart_rate_logits, atol=1e-3)
    linear = pulse_model.features(wave) @ pulse_model.arrays["linear.weight"].T
    np.testing.assert_allclose(linear + pulse_model.arrays["linear.bias"], logits, atol=1e-3)
    np.testing.assert_array_equal(
        WindowOutputs.concatenate([outputs[:1], outputs[1:]]).frames, outputs.frames
    )
    assert pulse_model.outputs(x[:0]).frames.shape == (0, 250, 4)


def test_an_autoencoder_keeps_but_does_not_use_what_pretraining_left(x):
    base = himae.load("base")
    config = replace(base.config, pulse=PulseShape(width=4), tasks=("one", "two"))
    arrays = {name: np.ones(shape, np.float32) for name, shape in config.tensor_shapes().items()}
    arrays |= {name: one for name, one in base.arrays.items() if not name.startswith(("pulse", "tasks"))}
    model = himae.Model(config, arrays)
    assert model.arrays["tasks.weight"].shape == (2, base.embed(x).shape[1] + 8)
    assert isinstance(model.module(), HiMAE)
    assert "autoencoder; 10 s windows at 100 Hz; 1,245,953 parameters" in repr(model)
    np.testing.assert_array_equal(model.embed(x), base.embed(x))


@pytest.mark.parametrize("hide", [lambda x, at: np.where(at, np.nan, x), np.ma.masked_array])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_missing_or_masked_sample_spoils_only_its_window(x, hide, dtype):
    missing = np.zeros(x.shape, bool)
    missing[1, 5] = True
    spoilt, model = hide((1000 * x).astype(dtype), missing), himae.load("screen")
    for results in (
        model.score(spoilt)["pvc"],
        model.score(list(spoilt))["pvc"],
        model.outputs(spoilt[:, 1::4]).scores[:, 0],
        model.embed(spoilt)[:, 0],
    ):
        assert np.isnan(results).tolist() == [False, True, False, False]


def test_folding_gives_the_standardised_layers_outputs():
    random = np.random.default_rng(0)
    weight, features = random.normal(size=(2, 3)), random.normal(size=(5, 3))
    (bias, centre, unit), (mean, spread) = random.uniform(1, 2, (3, 2)), random.uniform(1, 2, (2, 3))
    expected = ((features - mean) / spread @ weight.T + bias) * unit + centre
    for convert in (np.asarray, torch.tensor):
        folded = fold_standardisation(*map(convert, (weight, bias, mean, spread, centre, unit)))
        np.testing.assert_allclose(convert(features) @ folded[0].T + folded[1], expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"gate": "age"},
        {"polarity": "nonesuch"},
        {"tasks": ("one",)},
        {"heads": (Head("age", "regression"),) * 2},
    ],
)
def test_a_config_that_contradicts_itself_is_refused(changes):
    with pytest.raises(himae.UsageError):
        Config(**{"heads": (Head("age", "regression"),)} | changes)


def test_int8_is_the_default_only_after_a_passed_check(x, tmp_path):
    screen = himae.load("screen")
    unchecked = himae.Model(replace(screen.config, int8_check=None), screen.arrays)
    windows = screen.config.conditioning.apply(np.tile(x[:2], (100, 1)))
    assert unchecked.precision == unchecked.with_int8_check(windows[:10]).precision == "fp32"
    check = unchecked.with_int8_check(windows).config.int8_check
    assert (check["windows"], check["flags_same"]) == (200, 1)

    himae.Model(replace(screen.config, int8_check=check | {"passed": True}), screen.arrays).save(tmp_path)
    checked = himae.load(tmp_path)
    assert 0 < np.abs(checked.score(x)["af"] - unchecked.score(x)["af"]).mean() < 0.1
    np.testing.assert_array_equal(checked.embed(x), unchecked.embed(x))
    in_fp32 = himae.load(tmp_path, precision="fp32")
    np.testing.assert_array_equal(in_fp32.score(x)["af"], unchecked.score(x)["af"])


def test_a_model_keeps_its_settings_in_a_worker_and_when_loaded_again():
    model = himae.load("screen", precision="fp32")
    assert himae.load(model) is model
    assert pickle.loads(pickle.dumps(model)).precision == "fp32"
    with pytest.raises(himae.UsageError, match="int8 or fp32"):
        himae.load(model, precision="fp16")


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


def test_saving_loses_neither_a_model_nor_a_users_files(folder, tmp_path):
    base = himae.load("base")
    with pytest.raises(himae.UsageError, match="overwrite=True"):
        base.save(folder)
    assert himae.load(folder).config.heads
    (folder / "README.md").write_text("my notes")
    base.save(folder, overwrite=True)
    assert not himae.load(folder).config.heads
    assert (folder / "README.md").read_text() == "my notes"

    (tmp_path / "config.json").write_text('{"mine": 1}')
    with pytest.raises(himae.UsageError, match="not a trained model"):
        base.save(tmp_path)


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


def save_as_the_authors_do(network, path, **hyper_parameters):
    names = {
        "encoder.stages.": "encoder_layers.",
        "decoder.": "decoder_layers.",
        "output.": "final_deconv.",
        ".up.": ".upconv.",
    }
    state = {}
    for name, value in network.state_dict().items():
        name = name.replace(".main.", ".main_path." if name.startswith("encoder") else ".conv_block.")
        for ours, theirs in names.items():
            name = name.replace(ours, theirs)
        state[f"model.{name}"] = value
    torch.save({"state_dict": state, "epoch": 3, "hyper_parameters": hyper_parameters}, path)
    return path


@pytest.mark.parametrize(
    ("shape", "stated", "samples"),
    [
        ({}, {}, 1000),
        ({"widths": (4, 8), "stride": 4}, {"f_s": 25, "T": 30, "stride": 4}, 750),
        ({"widths": (4, 8), "stride": 4}, {"cfg": {"sampling_freq": 25, "model_params": {"stride": 4}}}, 250),
    ],
)
def test_the_authors_checkpoint_gets_unfiltered_input_as_it_states(tmp_path, x, shape, stated, samples):
    torch.manual_seed(0)
    network, x = HiMAE(**shape).eval(), x[:, :samples]
    model = himae.load(save_as_the_authors_do(network, tmp_path / "authors.ckpt", **stated))
    scaled = 2 * (x - x.min(1, keepdims=True)) / np.ptp(x, axis=1, keepdims=True) - 1
    with torch.no_grad():
        expected = network.encode(torch.tensor(scaled[:, None]).float())[-1].mean(2)
    last = len(network.architecture.widths)
    np.testing.assert_allclose(model.embed(x, stage=last, pooling="mean"), expected, atol=1e-5)
    assert model.config.conditioning.rate == (25 if stated else 100)


@pytest.mark.parametrize(
    "stated", [{"source": "ecg"}, {"f_s": 25, "fs": 100}, {"f_s": 0}, {"T": 300}, {"stride": [2, 4]}]
)
def test_a_checkpoint_whose_settings_cannot_be_honoured_is_refused(tmp_path, stated):
    with pytest.raises(himae.InputError, match=r"hyper_parameters|other than"):
        himae.load(save_as_the_authors_do(HiMAE(widths=(4,)), tmp_path / "authors.ckpt", **stated))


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
