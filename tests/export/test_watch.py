import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import himae
from himae.export import export, graphs, watch
from himae.export.check import sample_counts
from himae.models.config import Architecture, Config, Head, Pooling
from himae.nn import Encoder, PooledEncoder, Predictor
from himae.nn.weights import to_arrays
from himae.signal.windows import STATUS_NAMES

HEADS = (
    Head('a"*/ <b>', "binary", ("0", "1"), 0.5),
    Head("rhythm", "multiclass", ("x", "y", "z")),
    Head("age", "regression"),
)


def own_model(shape=None):
    torch.manual_seed(0)
    shape, pooling = shape or Architecture(), Pooling(2, ("max", "mean"))
    network = Predictor(PooledEncoder(Encoder(shape), pooling), pooling.width(shape), HEADS)
    torch.nn.init.normal_(network.linear.weight)
    return himae.Model(Config(shape, pooling=pooling, heads=HEADS), to_arrays(network))


def tool(name):
    """CI installs these, so there a missing one is a failure."""
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    return name


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_onnx_takes_any_batch_of_raw_windows(cli, tmp_path):
    import onnxruntime

    assert cli("export", "screen", "--format", "onnx", "-o", tmp_path / "m.onnx")[0] == 0
    x = 500 + 30 * himae.simulate(30, "af").recording.samples.reshape(3, 1000).astype(np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for batch in (x, x[:1]):
        np.testing.assert_allclose(
            session.run(["af"], {"ppg": batch})[0], himae.load("screen").score(batch)["af"], atol=1e-3
        )
    assert str(Path(himae.__file__).parent).encode() not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.parametrize(
    ("format", "model"), [("torchscript", "base"), ("torchscript", None), ("executorch", "screen")]
)
def test_other_formats_match_their_source(format, model, tmp_path):
    assert export(model or own_model(Architecture((4, 8), 3)), format, tmp_path / "model") < 1e-3
    assert (tmp_path / "model").stat().st_size > 1e6


def test_an_export_that_differs_is_not_kept(tmp_path, monkeypatch):
    matrices = graphs.matrices
    monkeypatch.setattr(graphs, "matrices", lambda *given: (-matrices(*given)[0], matrices(*given)[1]))
    with pytest.raises(himae.HimaeError, match="differs from its source"):
        export("screen", "torchscript", tmp_path / "model")
    assert not any(tmp_path.iterdir())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    export("screen", "watch", folder := tmp_path_factory.mktemp("export") / "watch", linux=True)
    return folder


@pytest.fixture(scope="module")
def desktop_library(folder, tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    return watch.host_library(folder, build).rename(build / "libhimae.so")


def test_the_watch_folder_is_small_and_has_each_abi(folder):
    machines = {path.parent.name: path.read_bytes()[18] for path in folder.glob("jniLibs/*/libhimae.so")}
    assert machines == {"armeabi-v7a": 40, "arm64-v8a": 183, "x86_64": 62}
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 6e6


@pytest.mark.parametrize("source", ["simulated", "real"])
@pytest.mark.parametrize(
    ("place", "qemu", "compiler"),
    [
        ("linux/armv7", "qemu-arm", "arm-linux-gnueabihf"),
        ("jniLibs/armeabi-v7a", "qemu-arm", "arm-linux-gnueabihf"),
        ("linux/aarch64", "qemu-aarch64", "aarch64-linux-gnu"),
        ("jniLibs/arm64-v8a", "qemu-aarch64", "aarch64-linux-gnu"),
    ],
)
def test_arm_builds_match_python_on_a_512_kb_stack(folder, place, qemu, compiler, source, request, tmp_path):
    """The Android builds call nothing and pass no floats, so Linux can load them too."""
    golden = folder / "selftest/golden.bin"
    if source == "real":
        counts = himae.read(request.getfixturevalue("data") / "formats/galaxy-watch5.csv").samples[:5000]
        vectors = watch.golden_vectors(himae.load("screen"), [(25, one) for one in counts.reshape(20, 250)])
        assert (vectors["status"] == 0).any()
        vectors.tofile(golden := tmp_path / "golden.bin")
    library, code = tmp_path, bytearray((folder / place / "libhimae.so").read_bytes())
    if place.endswith("v7a"):
        code[37] = 4  # the ELF header's mark for passing floats in registers, which Debian's loader wants
    (library / "libhimae.so").write_bytes(code)
    build = [
        folder / "selftest/selftest.c",
        f"-I{folder}/include",
        f"-L{library}",
        "-lhimae",
        "-o",
        tmp_path / "selftest",
    ]
    run(tool(f"{compiler}-gcc"), *build, check=True)
    emulator = [tool(qemu), "-s", "512K", "-L", f"/usr/{compiler}", "-E", f"LD_LIBRARY_PATH={library}"]
    result = run(*emulator, tmp_path / "selftest", folder / "assets/himae.bin", golden)
    assert result.returncode == 0, result.stderr
    assert re.match(r"(\d\d) of \1 windows match", result.stderr)


def test_cmake_builds_a_self_test_that_can_fail_and_whose_log_bench_reads(
    folder, desktop_library, tmp_path, cli
):
    run(tool("cmake"), "-S", folder, "-B", tmp_path, f"-DHIMAE_LIBRARY={desktop_library}", check=True)
    run("cmake", "--build", tmp_path, check=True)
    selftest = [tmp_path / "himae_selftest", folder / "assets/himae.bin"]
    (tmp_path / "log.csv").write_text(run(*selftest, folder / "selftest/golden.bin", "3", check=True).stdout)
    assert cli("bench", "--log", tmp_path / "log.csv")[0] == 0
    vectors = np.fromfile(folder / "selftest/golden.bin", watch.GOLDEN)
    assert set(vectors["status"]) == {0, 2, 3, 4}
    vectors["scores"][0, 1] += 0.01
    vectors.tofile(tmp_path / "wrong.bin")
    assert run(*selftest, tmp_path / "wrong.bin").returncode == 1


def test_the_java_wrapper_runs_on_a_desktop_jvm(folder, desktop_library, tmp_path):
    counts = sample_counts(10, 25)[4]
    (tmp_path / "Main.java").write_text(f"""
        import org.himae.Himae;
        class Main {{
            public static void main(String[] paths) throws Exception {{
                Himae himae = new Himae(new java.io.FileInputStream(paths[0]));
                int status = himae.screen(new int[] {{{", ".join(map(str, counts))}}}, Himae.SYSTOLE_DOWN);
                int af = Himae.OUTPUT_AF;
                System.out.println(status + " " + himae.score(af) + " " + himae.flag(af));
            }}
        }}""")
    run(
        tool("javac"),
        "-d",
        tmp_path,
        tmp_path / "Main.java",
        folder / "java/org/himae/Himae.java",
        check=True,
    )
    java = ["java", f"-Djava.library.path={desktop_library.parent}", "-cp", tmp_path, "Main"]
    status, score, flag = run(*java, folder / "assets/himae.bin", check=True).stdout.split()
    expected = himae.screen(himae.Recording(counts, 25, polarity="down")).row(0, named=True)
    assert (status, flag == "true") == ("0", expected["af_flag"])
    assert float(score) == pytest.approx(expected["af"], abs=1e-3)
    assert "not the himae.bin" in run(*java, folder / "selftest/golden.bin").stderr


def test_ones_own_heads_go_on_the_watch_and_their_names_stay_names(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "ANDROID", {})
    assert export(own_model(), "watch", tmp_path) < 1e-3
    assert "HIMAE_OUTPUT_A_B_,\n    HIMAE_OUTPUT_RHYTHM_X," in (tmp_path / "include/himae.h").read_text()


@pytest.mark.parametrize("gate", [True, False])
def test_ones_own_model_gets_the_status_on_the_watch_that_it_gets_from_screen(gate, desktop_library):
    """The library is another export's: any library takes any model."""
    model, counts = own_model(), sample_counts(10, 25)
    counts[0] = np.random.default_rng(0).normal(2e6, 1000, 250)
    weights = watch.blob.make_blob(model, himae.load("screen") if gate else None)
    library, results = ctypes.CDLL(str(desktop_library)), np.zeros(len(counts), watch.RESULT)
    assert library.himae_is_model(weights.ctypes, ctypes.c_size_t(weights.nbytes))
    assert not library.himae_is_model(weights.ctypes, ctypes.c_size_t(weights.nbytes // 2))
    for i, window in enumerate(counts):
        library.himae_screen(weights.ctypes, window.ctypes, 25, -1, results[i:].ctypes)
    table = himae.screen(himae.Recording(counts.ravel(), 25, polarity="down"), model, gate=gate)
    assert STATUS_NAMES[results["status"]].tolist() == table["status"].to_list()
    assert ("noisy" in table["status"]) == gate
    np.testing.assert_allclose(results["scores"][:, 4], table["age"], rtol=1e-3, atol=1e-3)


def test_a_watch_export_refuses_what_it_cannot_do(tmp_path):
    with pytest.raises(himae.UsageError, match="card's architecture"):
        export(own_model(Architecture((4, 8))), "watch", tmp_path)
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(himae.UsageError, match="holds other files"):
        export("screen", "watch", tmp_path)
