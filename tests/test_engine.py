from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import himae
from himae.engine import layout, native
from himae.engine.layout import EVERYTHING
from himae.engine.native import NativeEncoder
from himae.engine.targets import ARM, X86
from himae.models.config import Config, Head, Pooling
from himae.nn import HiMAE, PooledEncoder, Predictor
from himae.nn.weights import to_arrays
from himae.signal.conditioning import Conditioning
from himae.signal.windows import STATUS_NAMES


@pytest.fixture(scope="module")
def windows():
    samples = himae.simulate(400, ["sinus", "af", "pvc"], motion=0.3).recording.samples
    return Conditioning().apply(samples.reshape(-1, 1000))


@pytest.fixture(scope="module")
def real_windows(data):
    samples = himae.read(data / "formats/empatica-e4/BVP.csv").samples
    return Conditioning().apply(samples.reshape(-1, 640))


def by_pytorch(model, windows, pooling=EVERYTHING):
    with torch.no_grad():
        return PooledEncoder(model.new_encoder(), pooling)(torch.from_numpy(windows)[:, None]).numpy()


def assert_close(ours, theirs):
    """Within 1e-4 of each window's largest value, and of each value that is not near zero."""
    assert np.all(np.abs(ours - theirs).max(axis=1) <= 1e-4 * np.abs(theirs).max(axis=1))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["base", "screen"])
@pytest.mark.parametrize("source", ["windows", "real_windows"])
@pytest.mark.parametrize("isa", native.supported(), ids=lambda isa: isa.name)
def test_every_instruction_set_of_this_machine_equals_pytorch(isa, source, name, request, monkeypatch):
    monkeypatch.setenv("HIMAE_ISA", isa.name)
    model, x = himae.load(name), request.getfixturevalue(source)
    assert_close(model.embed_conditioned(x, EVERYTHING), by_pytorch(model, x))


@pytest.mark.parametrize("other", [X86[0], ARM[0]], ids=lambda isa: isa.name)
def test_other_machines_schedules_give_the_same_numbers_on_this_one(other, windows, tmp_path):
    from himae.engine.build import build

    build(replace(other, features=native.supported()[0].features), tmp_path / "kernel.so")
    model = himae.load("screen")
    ours = NativeEncoder(model.arrays, model.config, other, tmp_path / "kernel.so")
    expected = by_pytorch(model, Conditioning().apply(windows))
    assert_close(ours.embed(windows, EVERYTHING, raw=True), expected)
    assert_close(ours.score(windows, raw=True), model.score_raw(windows))


@pytest.mark.parametrize("rate", [15, 24.9, 25, 64, 100, 125.1, 1024, 2000])
def test_the_kernel_conditions_any_rate_as_numpy_does(rate):
    samples = round(10 * rate)
    wave = himae.simulate(50, "pvc", rate=rate, motion=0.2).recording.samples[: 4 * samples]
    raw = (2e6 + 1000 * wave + 100 * np.arange(len(wave)) / rate).reshape(4, samples)
    model = himae.load("screen")
    assert_close(model.embed_raw(raw, EVERYTHING), by_pytorch(model, Conditioning().apply(raw)))


@pytest.mark.parametrize("classes", [3, 20])
def test_heads_of_each_kind_equal_pytorch(classes, windows):
    """Twenty classes are more than the kernel holds."""
    torch.manual_seed(0)
    base, pooling = himae.load("base"), Pooling(4, ("max", "mean"))
    heads = (
        Head("a", "binary"),
        Head("b", "multiclass", tuple(map(str, range(classes)))),
        Head("c", "regression"),
    )
    network = Predictor(PooledEncoder(base.new_encoder(), pooling), 256, heads).eval()
    model = himae.Model(Config(pooling=pooling, heads=heads), to_arrays(network))
    with torch.no_grad():
        a, b, c = network(torch.from_numpy(windows)[:, None]).split([1, classes, 1], dim=1)
    ours = np.stack(list(model.score_conditioned(windows).values()), axis=1)
    assert_close(ours, torch.cat([a.sigmoid(), b.softmax(1), c], dim=1).numpy())


def test_extreme_logits_keep_their_order(windows):
    model = himae.load("screen")
    model.arrays["linear.weight"] = np.zeros_like(model.arrays["linear.weight"])
    logits = np.float32([-200, -30, 0, 200])
    model.arrays["linear.bias"] = logits
    pvc, af, _, quality = model.score_raw(windows[:1])[0]
    assert (pvc, af, quality) == (pytest.approx(0, abs=1e-20), pytest.approx(np.exp(-30), rel=1e-3, abs=0), 1)


@pytest.mark.parametrize("isa", native.supported(), ids=lambda isa: isa.name)
def test_the_kernels_status_and_flags_are_those_of_screen(isa):
    raw = himae.simulate(120, ["sinus", "af", "pvc"], rate=25).recording.samples.reshape(-1, 250).copy()
    raw[1], raw[3] = np.random.default_rng(0).normal(size=250), raw[3].clip(max=np.median(raw[3]))
    raw[5, :40], raw[7, 100:150], raw[9, 100:150] = 1, np.nan, 9.9e37
    model = himae.load("screen")
    results = NativeEncoder(model.arrays, model.config, isa).run(raw, True, layout.EMBEDDING)
    table, words = himae.screen(himae.Recording(raw.ravel(), 25, polarity="up")), results.view(np.int32)
    assert STATUS_NAMES[words[:, layout.STATUS]].tolist() == table["status"].to_list()
    assert set(table["status"]) == set(STATUS_NAMES)
    flags = words[words[:, layout.STATUS] == 0, layout.FLAGS : layout.FLAGS + 2]
    np.testing.assert_array_equal(flags, table.filter(status="ok")["pvc_flag", "af_flag"])
    assert np.flatnonzero(np.isnan(results[:, layout.SCORES])).tolist() == [7, 9]


@pytest.mark.parametrize(
    "pooling", [Pooling(5, ("mean",)), Pooling(2, ("max", "std")), Pooling("all", ("std",))]
)
def test_any_weights_and_pooling_run_with_no_compiling(pooling, windows):
    torch.manual_seed(0)
    network = HiMAE(patch=10)
    network(torch.from_numpy(windows[:8])[:, None])  # moves the batch statistics off their defaults
    model = himae.Model(Config(network.architecture), to_arrays(network))
    assert_close(model.embed_conditioned(windows, pooling), by_pytorch(model, windows, pooling))
    assert "_native" in vars(model)


def test_unaligned_strided_and_read_only_arrays(windows):
    model = himae.load("base")
    expected = model.embed_conditioned(windows)
    unaligned = np.frombuffer(b"x" + windows.tobytes(), np.float32, offset=1).reshape(windows.shape)
    shifted = np.r_[np.float32(0), windows.ravel()][1:].reshape(windows.shape)
    for x in (unaligned, shifted, np.asfortranarray(windows), np.repeat(windows, 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(model.embed_conditioned(x), expected)


def test_threads_share_one_model(windows, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    model = himae.load("base")
    expected = np.vstack([model.embed_conditioned(window[None]) for window in windows])
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.embed_conditioned, [windows] * 8):
            np.testing.assert_array_equal(result, expected)


def test_an_instruction_set_that_the_processor_lacks_is_refused(monkeypatch, windows):
    monkeypatch.setenv("HIMAE_ISA", "mmx")
    with pytest.raises(himae.UsageError, match="runs only"):
        himae.load("base").embed(windows)
