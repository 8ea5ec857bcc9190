from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import himae
from himae.config import Config, Pooling
from himae.engine import native
from himae.engine.layout import EVERYTHING
from himae.engine.native import NativeEncoder
from himae.engine.targets import ARM, X86
from himae.nn import HiMAE, PooledEncoder
from himae.nn.weights import to_arrays
from himae.signal.conditioning import Conditioning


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
    ours = NativeEncoder(model.arrays, tmp_path / "kernel.so").embed(windows, EVERYTHING)
    assert_close(ours, by_pytorch(model, windows))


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
