"""The watch export. Compiling is slow, so the tests share one in int8 and one in fp32."""

import ctypes
import os
import re
import shutil
import subprocess
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from filelock import FileLock

import himae
from himae.engine.build import zig_cc
from himae.export import export, watch
from himae.export.check import sample_counts
from himae.export.watch import libraries
from himae.export.watch.blob import make_blob
from himae.export.watch.golden import GOLDEN, RESULT, TOLERANCES, golden_vectors
from himae.models.config import Architecture
from himae.signal.windows import STATUS_NAMES

HERE = Path(__file__).parent
ABIS = {
    "armeabi-v7a": ("arm-linux-gnueabihf", "qemu-arm"),
    "arm64-v8a": ("aarch64-linux-gnu", "qemu-aarch64"),
}
CORES = [  # without dot products, then with them
    ("armeabi-v7a", "cortex-a7"),
    ("armeabi-v7a", "max"),
    ("arm64-v8a", "cortex-a53"),
    ("arm64-v8a", "cortex-a76"),
]


def tool(name):
    """CI installs these, so there a missing one is a failure."""
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    return name


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def exported_once(tmp_path_factory, name, *arguments, **options):
    """The workers of pytest-xdist share the folder above their own."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            export(*arguments, "watch", folder, **options)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return exported_once(tmp_path_factory, "watch", "screen", precision="int8")


@pytest.fixture(scope="module")
def own_folder(tmp_path_factory, own_model):
    """A user's model, which is in fp32 like any of format 1, built for the desktop alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(libraries, "ANDROID", {})
        patch.setattr(watch, "find_javac", lambda: None)
        return exported_once(tmp_path_factory, "own-watch", own_model())


def on_arm(folder, source, abi, core, build):
    """Build a program against an Android library, and give the command that runs it.

    The Android libraries pass no floats and call only getauxval, so Linux can load them too.
    """
    triple, qemu = ABIS[abi]
    code = bytearray((folder / "jniLibs" / abi / "libhimae.so").read_bytes())
    if abi == "armeabi-v7a":
        code[37] = 4  # the ELF header's mark for passing floats in registers, which Debian's loader wants
    (build / "libhimae.so").write_bytes(code)
    options = [f"-I{folder}/include", f"-I{folder}/selftest", build / "libhimae.so"]
    run(tool(f"{triple}-gcc"), source, *options, "-o", build / "program", check=True)
    (build / "libc.so").symlink_to(f"/usr/{triple}/lib/libc.so.6")
    system = ["-cpu", core, "-L", f"/usr/{triple}", "-E", f"LD_LIBRARY_PATH={build}"]
    return [tool(qemu), *system, build / "program", folder / "assets/himae.bin"]


def mishandled(samples):
    """Packets of a second as a bad connection delivers them, and a few samples with no reading."""
    no_reading = pl.int_range(pl.len()).is_in([300, 301, *range(1510, 1540)])
    samples = samples.with_columns(status=pl.when(no_reading).then(-1).otherwise("status"))
    packets = list(samples.iter_slices(25))
    packets[20] = packets[20].slice(2)  # a hole that is bridged
    packets.insert(42, packets.pop(33))  # late
    packets.insert(50, packets[47])  # repeated
    del packets[93:95]  # lost
    return pl.concat(packets)


def galaxy(data, name):
    if name == "galaxy-watch5":
        table = pl.read_csv(data / f"formats/{name}.csv").slice(2000, 3500)
        return table.select("timestamp", count="ppg", status="status")
    table = pl.read_csv(data / f"formats/{name}.csv").head(3500)
    return table.select(timestamp=(1000 * pl.col("time")).round(), count="PPG GREEN", status=0).cast(pl.Int64)


def paroxysm():
    wave = himae.simulate([50, 110, 80], ["sinus", "af", "sinus"], rate=25, seed=0).recording.samples
    columns = {"timestamp": 1.7e12 + 40 * np.arange(len(wave)), "count": 2e6 - 1000 * wave, "status": 0}
    return pl.DataFrame(columns).cast(pl.Int64)


def streamed(samples, model):
    """The windows, beats and events of `Stream`."""
    stream = himae.Stream(25, model, polarity="down", beats=True)
    rows = stream.push(
        samples["count"].to_numpy(), samples["timestamp"].to_numpy(), samples["status"].to_numpy()
    )
    return pl.concat([rows, stream.close()]), stream.take_beats(), stream.take_events()


def printed(text, kind):
    """The numbers on one kind of a program's lines."""
    return np.array([line.split(",")[1:] for line in text.splitlines() if line.startswith(f"{kind},")], float)


def assert_matches_stream(text, samples, precision):
    """In int8 the rounding differs between processors, so a near tie may fall the other way."""
    model, exact = himae.load("screen", precision=precision), precision == "fp32"
    rows, beats, events = streamed(samples, model)
    start_s, status, af_episode, heart_rate, _, pvc, af = printed(text, "window").T[:7]
    assert start_s.tolist() == rows["start_s"].to_list()
    assert {"ok", "gap"} <= set(rows["status"])
    same = STATUS_NAMES[status.astype(int)] == rows["status"].to_numpy()
    assert np.sum(~same) <= (0 if exact else 1)
    assert af_episode.tolist() == rows["af_episode"].to_list()
    for name, scores in (("pvc", pvc), ("af", af)):
        np.testing.assert_allclose(scores[same], rows[name].to_numpy()[same], atol=TOLERANCES[precision])
    assert np.sum(np.isnan(heart_rate) != rows["heart_rate"].is_null().to_numpy()) <= (0 if exact else 1)
    assert np.nanmean(np.abs(heart_rate - rows["heart_rate"].to_numpy())) < (0.01 if exact else 0.5)

    times = printed(text, "beat")[:, 0]
    matched = np.abs(times[:, None] - beats["time_s"].to_numpy()).min(axis=1) < (0.001 if exact else 0.01)
    assert len(beats) > 80
    assert matched.sum() >= (1 if exact else 0.95) * max(len(beats), len(times))
    ended = events.filter(event="episode_ended").select("start_s", "end_s")
    assert printed(text, "episode_ended").tolist() == ended.to_numpy().tolist()
    assert len(printed(text, "episode_started")) == len(ended)


def test_the_aar_is_all_that_an_app_needs_with_a_model_under_a_megabyte(folder):
    tool("javac")
    aar = ZipFile(folder / "himae.aar")
    machines = {name.split("/")[1]: aar.read(name)[18] for name in aar.namelist() if name.startswith("jni/")}
    assert machines == {"armeabi-v7a": 40, "arm64-v8a": 183, "x86_64": 62}
    assert 700_000 < len(aar.read("assets/himae.bin")) < 1_000_000
    classes = ZipFile(BytesIO(aar.read("classes.jar"))).namelist()
    assert {"org/himae/Himae.class", "org/himae/Monitor.class"} <= set(classes)
    assert b"org.himae.Monitor" in aar.read("proguard.txt")
    assert b'package="org.himae"' in aar.read("AndroidManifest.xml")


def test_the_arm64_library_leaves_androids_register_alone(folder):
    code = run(tool("aarch64-linux-gnu-objdump"), "-d", folder / "jniLibs/arm64-v8a/libhimae.so").stdout
    assert re.search(r"\b[xw]19\b", code)
    assert not re.search(r"\b[xw]18\b", code)


def test_windows_exports_each_public_and_java_function(folder, tmp_path):
    sources = libraries.SOURCES[:3]
    options = libraries.compiler_options("int8", folder / "include")
    options += ["-target", "x86_64-windows-gnu", f"-I{himae.__path__[0]}/engine/c"]
    for source in sources:
        zig_cc(tmp_path, *options, "-c", source, "-o", f"{source.stem}.obj")
    directives = b"".join(file.read_bytes() for file in tmp_path.glob("*.obj"))
    exported = {name.decode() for name in re.findall(rb"-export:(\w+)", directives)}
    declared = set(
        re.findall(r"^HIMAE_API \w+ (\w+)", (folder / "include/himae.h").read_text(), re.MULTILINE)
    )
    for java in folder.glob("java/org/himae/*.java"):
        declared |= {
            f"Java_org_himae_{java.stem}_{name}"
            for name in re.findall(r"static native \w+ (\w+)", java.read_text())
        }
    assert exported == declared
    assert "himae_screen" in exported


@pytest.mark.parametrize(("abi", "core"), CORES[1::2])
def test_arm_builds_pass_the_self_test(folder, abi, core, tmp_path):
    command = on_arm(folder, folder / "selftest/selftest.c", abi, core, tmp_path)
    result = run(*command, folder / "selftest/golden.bin")
    assert result.returncode == 0, result.stderr
    assert re.match(r"(\d\d) of \1 windows match", result.stderr)


@pytest.mark.parametrize(("abi", "core"), CORES)
def test_on_arm_the_monitor_matches_stream_on_a_galaxy_watchs_packets(folder, data, abi, core, tmp_path):
    samples = mishandled(galaxy(data, "galaxy-watch5" if core in ("max", "cortex-a53") else "galaxy-watch4"))
    command = on_arm(folder, HERE / "stack.c", abi, core, tmp_path)
    result = run(*command, "25", "down", input=samples.write_csv(include_header=False), check=True)
    assert_matches_stream(result.stdout, samples, "int8")
    assert 64 < int(result.stderr) / 1024 < watch.STACK_KB["int8"]


def test_cmake_builds_a_self_test_that_can_fail_and_whose_log_bench_reads(folder, tmp_path, cli):
    run(tool("cmake"), "-S", folder, "-B", tmp_path, check=True)
    run("cmake", "--build", tmp_path, check=True)
    selftest = [tmp_path / "himae_selftest", folder / "assets/himae.bin"]
    (tmp_path / "log.csv").write_text(run(*selftest, folder / "selftest/golden.bin", "3", check=True).stdout)
    assert cli("bench", "--log", tmp_path / "log.csv")[0] == 0
    vectors = np.fromfile(folder / "selftest/golden.bin", GOLDEN)
    assert set(vectors["status"]) == {0, 2, 3, 4}
    vectors["scores"][vectors["status"].argmin(), 1] += 0.2
    vectors.tofile(tmp_path / "wrong.bin")
    assert run(*selftest, tmp_path / "wrong.bin").returncode == 1

    nanoseconds = paroxysm().with_columns(pl.col("timestamp") * 1_000_000).write_csv(include_header=False)
    result = run(tmp_path / "himae_replay", selftest[1], "25", "down", input=nanoseconds)
    assert (result.returncode, result.stdout, "not milliseconds" in result.stderr) == (1, "", True)


def test_in_fp32_the_monitor_gives_just_what_stream_gives(own_folder, tmp_path):
    """The library is another export's: any library takes any model of its precision."""
    make_blob(himae.load("screen", precision="fp32"), gate=True).tofile(tmp_path / "himae.bin")
    library, header = own_folder / "desktop/libhimae.so", (own_folder / "include/himae.h").read_text()
    (tmp_path / "himae.h").write_text(header.replace("FINDS_BEATS 0", "FINDS_BEATS 1"))
    source = [
        own_folder / "selftest/replay.c",
        f"-I{tmp_path}",
        library,
        f"-Wl,-rpath,{library.parent}",
    ]
    run(tool("cc"), *source, "-o", tmp_path / "replay", check=True)
    samples = mishandled(paroxysm())
    replay = [tmp_path / "replay", tmp_path / "himae.bin", "25", "down"]
    text = run(*replay, input=samples.write_csv(include_header=False), check=True).stdout
    assert len(printed(text, "episode_ended")) == 1
    assert_matches_stream(text, samples, "fp32")


def test_an_app_on_a_desktop_jvm_screens_and_monitors_across_restarts(folder, tmp_path):
    tool("javac")
    aar = ZipFile(folder / "himae.aar")
    classes, model = aar.extract("classes.jar", tmp_path), aar.extract("assets/himae.bin", tmp_path)
    app = ["java", f"-Djava.library.path={folder}/desktop", "-cp", classes, HERE / "App.java"]
    samples = mishandled(paroxysm())
    result = run(*app, model, input=samples.write_csv(include_header=False))
    assert result.returncode == 0, result.stderr
    assert len(printed(result.stdout, "episode_ended")) == 1
    assert_matches_stream(result.stdout, samples, "int8")
    np.testing.assert_array_equal(
        printed(result.stdout, "screen")[0], printed(result.stdout, "window")[0, [1, 6]]
    )


def test_ones_own_heads_go_on_the_watch_and_their_names_stay_names(own_folder):
    assert "HIMAE_OUTPUT_A_B_,\n    HIMAE_OUTPUT_RHYTHM_X," in (own_folder / "include/himae.h").read_text()


@pytest.mark.parametrize("gate", [True, False])
def test_ones_own_model_gets_the_status_on_the_watch_that_it_gets_from_screen(gate, own_folder, own_model):
    model, counts = himae.load(own_model(), precision="fp32"), sample_counts(10, 25)
    counts[0] = np.random.default_rng(0).normal(2e6, 1000, 250)
    blob, library = make_blob(model, gate), ctypes.CDLL(str(own_folder / "desktop/libhimae.so"))
    assert library.himae_is_model(blob.ctypes, ctypes.c_size_t(blob.nbytes))
    assert not library.himae_is_model(blob.ctypes, ctypes.c_size_t(blob.nbytes // 2))
    in_int8 = make_blob(himae.load(model, precision="int8"), gate)
    assert not library.himae_is_model(in_int8.ctypes, ctypes.c_size_t(in_int8.nbytes))

    results = np.zeros(len(counts), RESULT)
    for i, window in enumerate(counts):
        library.himae_screen(blob.ctypes, window.ctypes, 25, -1, results[i:].ctypes)
    table = himae.screen(himae.Recording(counts.ravel(), 25, polarity="down"), model, gate=gate)
    assert STATUS_NAMES[results["status"]].tolist() == table["status"].to_list()
    assert golden_vectors(model, counts, gate)["status"].tolist() == results["status"].tolist()
    assert ("noisy" in table["status"]) == gate
    np.testing.assert_allclose(results["scores"][:, 4], table["age"], rtol=1e-3, atol=1e-3)


def test_an_export_replaces_only_an_earlier_one(folder, tmp_path, monkeypatch, cli):
    def copy_library(platform, precision, include, library):
        shutil.copytree(folder / "desktop", library.parent)

    monkeypatch.setattr(libraries, "build_library", copy_library)
    monkeypatch.setattr(libraries, "ANDROID", {})
    monkeypatch.setattr(watch, "find_javac", lambda: None)
    again = shutil.copytree(folder, tmp_path / "again")
    (again / "notes.txt").write_text("mine")
    code, said = cli("export", "screen", "--format", "watch", "-o", again, "--precision", "int8")
    assert (code, "needs a JDK" in said) == (0, True)
    assert not [*again.glob("jniLibs/*/*.so"), *again.glob("*.aar")]  # they hold the earlier model
    assert (again / "notes.txt").exists()
    (again / "CMakeLists.txt").write_text("project(mine)")
    with pytest.raises(himae.UsageError, match=r"CMakeLists\.txt exists"):
        export("screen", "watch", again, precision="int8")


def test_a_watch_export_refuses_what_it_cannot_hold(own_model, tmp_path):
    with pytest.raises(himae.UsageError, match="card's architecture"):
        export(own_model(Architecture((4, 8))), "watch", tmp_path)
    with pytest.raises(himae.UsageError, match="only HiMAE"):
        export("papagei", "watch", tmp_path)
