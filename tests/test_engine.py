import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import himae
from himae.engine import cosines, native, targets, weights
from himae.engine.agreement import check_int8
from himae.engine.inference import Engine
from himae.engine.layout import EVERYTHING, RESULTS
from himae.models.backends import PyTorch
from himae.models.config import Config, Head, Pooling
from himae.nn import HiMAE, PooledEncoder, Predictor
from himae.nn.weights import to_arrays
from himae.signal.conditioning import Conditioning
from himae.signal.windows import Status, repair_and_judge

ALL_WORDS = slice(0, RESULTS["features"].stop)
INSTRUCTION_SETS = list(dict.fromkeys(kernel.isa.name for kernel in native.supported_kernels()))


@pytest.fixture(scope="module")
def screen():
    return himae.load("screen", precision="fp32")


@pytest.fixture(scope="module")
def raw():
    return himae.simulate(180, ["sinus", "af", "pvc"], motion=0.3).recording.samples.reshape(-1, 1000)


@pytest.fixture(scope="module")
def windows(raw):
    return Conditioning().apply(raw)


@pytest.fixture(scope="module")
def real_raw(data):
    return himae.read(data / "formats/empatica-e4/BVP.csv").samples.reshape(-1, 640)


@pytest.fixture(scope="module")
def clean_raw():
    return himae.simulate(2400, ["sinus", "af", "bigeminy"], rate=25).recording.samples.reshape(-1, 250)


def pytorch(model):
    return PyTorch(model.arrays, model.config, "cpu")


def engine(model, precision="fp32"):
    return Engine(model.arrays, model.config, precision)


def assert_close(ours, theirs):
    """Within 1e-4 of each window's largest value, and of each value that is not near zero."""
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(theirs), -1)
    largest = np.abs(theirs).max(axis=1)
    assert np.all(np.abs(ours - theirs).max(axis=1) <= 1e-4 * largest)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4 * max(1, largest.max() / 5))


def parts(outputs):
    return list(vars(outputs).values())


def relative_error(ours, exact):
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact - exact.mean(axis=0))


def run_python(code):
    """In a new process, where a crash or a hang fails one test."""
    preamble = "import himae, numpy as np\nx = himae.simulate(200).recording.samples.reshape(-1, 1000)\n"
    subprocess.run([sys.executable, "-c", preamble + code], check=True, timeout=120)


@pytest.mark.parametrize("source", ["raw", "real_raw"])
@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_every_instruction_set_equals_pytorch_in_fp32(isa, source, screen, request, monkeypatch):
    monkeypatch.setenv("HIMAE_ISA", isa)
    x, ours, theirs = request.getfixturevalue(source)[:12], engine(screen), pytorch(screen)
    for part, expected in zip(parts(ours.outputs(x, True)), parts(theirs.outputs(x, True)), strict=True):
        assert part.shape == expected.shape
        assert_close(part, expected)
    assert_close(ours.features(x, raw=True), theirs.features(x, raw=True))


@pytest.mark.parametrize("isa", [isa for isa in INSTRUCTION_SETS if isa != "baseline"])
def test_every_instruction_set_is_near_fp32_in_int8(isa, screen, raw, monkeypatch):
    monkeypatch.setenv("HIMAE_ISA", isa)
    exact, rounded = engine(screen).outputs(raw, raw=True), engine(screen, "int8").outputs(raw, raw=True)
    for name in ("scores", "heart_rate_logits", "frames"):
        assert 1e-5 < relative_error(getattr(rounded, name), getattr(exact, name)) < 0.05


@pytest.mark.skipif("baseline" not in INSTRUCTION_SETS, reason="needs x86-64")
def test_without_avx2_int8_gives_way_to_fp32_and_cannot_be_checked(screen, clean_raw, monkeypatch):
    monkeypatch.setenv("HIMAE_ISA", "baseline")
    scores = [engine(screen, precision).score(clean_raw[:2], raw=True) for precision in ("int8", "fp32")]
    np.testing.assert_array_equal(*scores)
    assert not check_int8(screen.arrays, screen.config, clean_raw).passed


def test_embeddings_stay_in_fp32(screen, windows):
    expected = engine(screen).embed(windows, EVERYTHING)
    np.testing.assert_array_equal(engine(screen, "int8").embed(windows, EVERYTHING), expected)


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs QEMU and a cross compiler")
def test_the_arm_wheels_kernels_give_the_same_results_and_leave_x18_alone(screen, raw, tmp_path):
    from himae.engine.build import build_library

    platform = targets.PLATFORMS["linux-aarch64"]
    library = build_library(platform, tmp_path / "kernels.so")
    instructions = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", library], text=True)
    assert "sdot" in instructions
    assert not re.search(r"\b[xw]18\b", instructions)
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include <stdlib.h>
        _Alignas(64) float weights[2000000], tables[{cosines.size(1000)}], results[{ALL_WORDS.stop}];
        _Alignas(64) char scratch[{targets.DESKTOP_SCRATCH_BYTES}];
        double raw[1000];
        int himae_instruction_sets(void);
        void himae_run_many(int, float *, float *, char *, double *, int, int, float *, int, int);
        int main(int count, char **arguments) {{
            fread(raw, 1, sizeof raw, stdin);
            fread(tables, 1, sizeof tables, stdin);
            fread(weights, 1, sizeof weights, stdin);
            int kernel = atoi(arguments[1]);
            himae_run_many(kernel, weights, tables, scratch, raw, 1, 1000, results, 0, {ALL_WORDS.stop});
            fwrite(results, 1, sizeof results, stdout);
            printf("%4d", himae_instruction_sets());
        }}""")
    subprocess.run(["aarch64-linux-gnu-gcc", "main.c", library, "-o", "main"], cwd=tmp_path, check=True)
    here = native.NativeNetwork(screen.arrays, screen.config, native.choose_kernel("fp32"))
    exact = here.run(raw, True, ALL_WORDS)
    spread = np.linalg.norm(exact.std(axis=0))
    tables = cosines.tables(Conditioning(), 1000)
    for index, kernel in enumerate(platform.kernels):
        has_dot_product = kernel.isa == targets.NEON_DOT
        core = "cortex-a76" if has_dot_product else "cortex-a53"
        qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", core, tmp_path / "main", str(index)]
        inputs = raw[0], tables, weights.pack(screen.arrays, screen.config, kernel)
        output = subprocess.check_output(qemu, input=b"".join(array.tobytes() for array in inputs))
        tolerance = 1e-4 if kernel.arithmetic.precision == "fp32" else 0.05
        assert np.linalg.norm(np.frombuffer(output[:-4], np.float32) - exact[0]) < tolerance * spread
        assert bool(int(output[-4:]) & targets.ISA_BITS["neondot"]) == has_dot_product


@pytest.mark.parametrize("rate", [15, 24.9, 25, 64, 100, 125.1, 1024, 2000])
def test_the_kernel_conditions_any_rate_as_numpy_does(rate, screen):
    samples = round(10 * rate)
    pulses = himae.simulate(50, "pvc", rate=rate, motion=0.2).recording.samples[: 4 * samples]
    counts = (2e6 + 1000 * pulses + 1000 * np.arange(len(pulses)) / rate).reshape(4, samples)
    wave = engine(screen).outputs(counts, raw=True).wave
    np.testing.assert_allclose(wave, Conditioning().apply(counts), atol=3e-5)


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
    with torch.no_grad():
        a, b, c = network(torch.from_numpy(windows)[:, None]).split([1, classes, 1], dim=1)
    ours = Engine(to_arrays(network), Config(pooling=pooling, heads=heads)).score(windows)
    assert_close(ours, torch.cat([a.sigmoid(), b.softmax(1), c], dim=1).numpy())


def test_extreme_logits_keep_their_order(screen, windows):
    config = replace(
        screen.config, heads=tuple(Head(name, "binary") for name in "abc"), gate=None, polarity=None
    )
    linear = {
        "linear.weight": np.zeros((3, config.feature_width)),
        "linear.bias": np.float32([-200, -30, 200]),
    }
    never, rarely, always = Engine({**screen.arrays, **linear}, config).score(windows[:1])[0]
    assert never == pytest.approx(0, abs=1e-20)
    assert rarely == pytest.approx(np.exp(-30), rel=1e-3, abs=0)
    assert always == 1


@st.composite
def spoilt_windows(draw):
    """A pulse in counts, near the edge of one of the hard rules or well past it."""
    samples = draw(st.sampled_from([250, 500, 1000]))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    counts = draw(st.sampled_from([3, 40, 5000])) * np.sin(np.linspace(0, 70, samples)) + rng.normal(
        size=samples
    )
    rail = np.quantile(counts, draw(st.floats(0.7, 1)))
    counts = np.minimum(counts, rail + draw(st.sampled_from([0, 2, 20])) * rng.uniform(size=samples))
    start = draw(st.integers(0, samples // 2))
    held = draw(st.sampled_from([0, 0, 1])) * (samples * 15 // 100 + draw(st.integers(-1, 2)))
    counts[start : start + held] = counts[start]
    return draw(st.sampled_from([-1, 1])) * np.round(counts + draw(st.sampled_from([0, 2e6])))


def hard_rules(window):
    return native.load_library().himae_hard_rules(window.ctypes, len(window))


def test_the_watchs_hard_rules_are_numpys():
    met = set()

    @settings(max_examples=200)
    @given(spoilt_windows())
    def check(window):
        status = hard_rules(window)
        assert status == repair_and_judge(window[None].copy(), len(window) / 10)[0]
        met.add(status)

    check()
    assert met == {Status.OK, Status.FLAT, Status.CLIPPED}


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("missing", [np.nan, -np.inf, 9.9e37])
def test_a_missing_sample_spoils_only_its_window(missing, precision, screen, raw):
    holed = raw[:3].copy()
    holed[1, -1] = missing
    assert hard_rules(holed[1]) == Status.GAP
    network = engine(screen, precision)
    spoilt, intact = (parts(network.outputs(x, raw=True)) for x in (holed, raw[:3]))
    for part, whole in zip(spoilt, intact, strict=True):
        assert np.isnan(part[1]).all()
        np.testing.assert_array_equal(part[[0, 2]], whole[[0, 2]])


def test_a_constant_window_has_finite_scores_in_int8(screen):
    flat = np.full((1, 250), 7.0)
    assert np.isfinite(engine(screen, "int8").score(flat, raw=True)).all()


@pytest.mark.parametrize("pooling", [Pooling(5, ("mean",)), Pooling(2, ("max", "std")), EVERYTHING])
def test_any_weights_and_pooling_run_with_no_compiling(pooling, windows):
    torch.manual_seed(0)
    network = HiMAE(patch=10)
    network(torch.from_numpy(windows[:8])[:, None])  # moves the batch statistics off their defaults
    model = himae.Model(Config(network.architecture), to_arrays(network))
    assert_close(engine(model).embed(windows, pooling), pytorch(model).embed(windows, pooling, raw=False))


def test_unaligned_strided_and_read_only_arrays(windows):
    model = himae.load("base")
    expected = model.embed_conditioned(windows)
    unaligned = np.frombuffer(b"x" + windows.tobytes(), np.float32, offset=1).reshape(windows.shape)
    shifted = np.r_[np.float32(0), windows.ravel()][1:].reshape(windows.shape)
    for x in (unaligned, shifted, np.asfortranarray(windows), np.repeat(windows, 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(model.embed_conditioned(x), expected)


def test_no_windows_give_no_rows(screen):
    shapes = [part.shape for part in parts(engine(screen).outputs(np.empty((0, 250)), raw=True))]
    assert shapes == [(0, len(screen.config.outputs)), (0, 64), (0, 250, 4), (0, 1000)]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_threads_share_one_model_and_a_window_needs_no_other(precision, screen, windows, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    network = engine(screen, precision)
    expected = np.vstack([network.score(window[None]) for window in windows[::-1]])[::-1]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(network.score, [windows] * 8):
            np.testing.assert_array_equal(result, expected)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_small_stack_and_a_forked_pool():
    run_python("""
import multiprocessing, os, threading
from concurrent.futures import ThreadPoolExecutor
os.environ["OMP_NUM_THREADS"] = "2"
models = [himae.load("screen", precision=precision) for precision in ("fp32", "int8")]
def score(x):
    return np.array([model.score(x)["af"] for model in models])
expected = score(x)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert np.array_equal(pool.map(score, [x, x]), [expected, expected])
threading.stack_size(256 * 1024)
with ThreadPoolExecutor() as thread:
    assert np.array_equal(thread.submit(score, x).result(), expected)
    assert len(thread.submit(himae.screen, himae.Recording(x.ravel(), 100)).result()) == len(x)
""")


def test_the_build_imports_none_of_the_packages_that_only_the_product_needs():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    at_run_time, to_build = (
        {re.match(r"[\w-]+", line)[0].removeprefix("python-") for line in lines}
        for lines in (project["project"]["dependencies"], project["build-system"]["requires"])
    )
    absent = dict.fromkeys(at_run_time - to_build)
    assert "polars" in absent
    code = f"import sys; sys.modules.update({absent}); import himae.engine.build"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_instruction_set_that_the_processor_lacks_is_refused(monkeypatch, windows):
    monkeypatch.setenv("HIMAE_ISA", "mmx")
    with pytest.raises(himae.UsageError, match="runs only"):
        himae.load("base").embed(windows)


def test_without_the_kernel_numpy_gives_the_same_and_says_so(screen, raw, monkeypatch):
    holed = raw[:6].copy()
    holed[5, 3] = np.nan
    expected = [
        *parts(engine(screen).outputs(holed, raw=True)),
        engine(screen).embed(holed, EVERYTHING, True),
    ]
    monkeypatch.setattr(native, "is_built", lambda: False)
    slow = engine(screen, "int8")
    with pytest.warns(RuntimeWarning, match="runs on NumPy"):
        found = [*parts(slow.outputs(holed, raw=True)), slow.embed(holed, EVERYTHING, True)]
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours[:5], theirs[:5])
        assert np.isnan(ours[5]).all()
    assert not check_int8(screen.arrays, screen.config, raw).passed


def with_one_head(screen, head, weight):
    config = replace(screen.config, heads=(head,), gate=None, polarity=None)
    return {**screen.arrays, "linear.weight": weight[None], "linear.bias": np.zeros(1, np.float32)}, config


@pytest.fixture(scope="module")
def directions(screen, clean_raw):
    """Two read-outs: along the features' greatest variation, and across all that these windows show."""
    features = engine(screen).features(clean_raw, raw=True).astype(np.float64)
    main = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)[2][0]
    seen = np.linalg.svd(features, full_matrices=False)[2]
    noise = np.random.default_rng(0).normal(size=features.shape[1])
    blind = noise - seen.T @ (seen @ noise)
    blind += 1e-4 * np.linalg.lstsq(features, np.resize([1.0, -1.0], len(features)))[0]  # either side of zero
    return main / (features @ main).std(), blind


def test_the_check_passes_a_robust_head_on_enough_windows(screen, clean_raw, directions):
    model = with_one_head(screen, Head("heart_rate", "regression"), 5 * directions[0])
    agreement = check_int8(*model, clean_raw)
    assert agreement.passed
    assert 0 < agreement.heart_rate_change < 0.3
    assert not check_int8(*model, clean_raw[:100]).passed


@pytest.mark.parametrize(
    ("head", "figure"),
    [
        (Head("heart_rate", "regression"), "heart_rate_change"),
        (Head("age", "regression"), "value_change"),
        (Head("event", "binary", threshold=0.5), "auroc_change"),
    ],
)
def test_the_check_fails_a_head_that_amplifies_rounding(head, figure, screen, clean_raw, directions):
    agreement = check_int8(*with_one_head(screen, head, 100 * directions[1]), clean_raw)
    assert not agreement.passed
    assert getattr(agreement, figure) > (0.002 if head.kind == "binary" else 0.3)


def test_the_check_counts_statuses_and_takes_labels(screen, clean_raw, directions):
    arrays, config = with_one_head(screen, Head("event", "binary", threshold=0.5), 100 * directions[1])
    assert check_int8(arrays, replace(config, gate="event"), clean_raw).statuses_same < 0.995
    unlabelled = check_int8(arrays, config, clean_raw, labels={"event": np.full(len(clean_raw), np.nan)})
    assert unlabelled.auroc_change == 0
    assert unlabelled.flags_same < 0.995
