"""A folder that drops into a Wear OS project."""

import ctypes
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2
import numpy as np
from numpy.typing import NDArray

from himae.engine.build import ARMV7, OBJECTS, compile_into, link_shared, this_host, zig_cc
from himae.engine.layout import OUTPUTS
from himae.engine.targets import ARM, ARM32, OURS, X86
from himae.errors import HimaeError, UsageError
from himae.export.check import TOLERANCE, difference, sample_counts
from himae.export.watch import blob
from himae.models.gate import quality_model_for
from himae.models.model import Model
from himae.signal.recording import Recording
from himae.signal.windows import Status, cut

FILES = Path(__file__).parent / "files"
PLACES = {
    "README.md": ".",
    "CMakeLists.txt": ".",
    "himae.h": "include",
    "Himae.java": "java/org/himae",
    "selftest.c": "selftest",
}
ANDROID = {
    "jniLibs/armeabi-v7a": ("arm-32-android", ARM32, ARMV7["android"]),
    "jniLibs/arm64-v8a": ("arm-64-android", ARM[0], ["aarch64-linux-android"]),
    "jniLibs/x86_64": ("x86-64-android", X86[-1], ["x86_64-linux-android"]),
}
LINUX = {
    "linux/armv7": ("arm-32-linux", ARM32, ARMV7["linux"]),
    "linux/aarch64": ("arm-64-linux", ARM[0], ["aarch64-linux-gnu"]),
}
ALONE = ("-nostdlib", "-ffreestanding", "-fno-stack-protector", "-Wl,-z,defs", "-Wl,-z,max-page-size=16384")
GOLDEN = np.dtype([("rate", "<i4"), ("counts", "<i4", 1000), ("status", "<i4"), ("scores", "<f4", OUTPUTS)])
RESULT = np.dtype([("status", "i4"), ("scores", "f4", OUTPUTS), ("flags", "i4", OUTPUTS)])


def export_watch(
    model: Model, folder: Path, linux: bool = False, gate: bool = True, overwrite: bool = False
) -> float:
    model.require_heads()
    judge = quality_model_for(model) if gate else None
    weights, golden = blob.make_blob(model, judge), golden_vectors(model, gate=gate)
    if folder.is_file() or (any(folder.glob("*")) and not (folder / "assets/himae.bin").exists()):
        raise UsageError(f"{folder} holds other files: export to a new folder, and copy from it.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent.resolve()) as scratch,
        TemporaryDirectory(ignore_cleanup_errors=True) as build,
    ):
        (staged := Path(scratch, "watch")).mkdir()  # a temporary folder itself is private to its owner
        _write_sources(model, judge, weights.nbytes, staged)
        for name, array in (("assets/himae.bin", weights), ("selftest/golden.bin", golden)):
            (staged / name).parent.mkdir(exist_ok=True)
            array.tofile(staged / name)
        largest = _check(host_library(staged, Path(build)), weights, golden, len(model.arrays["linear.bias"]))
        for place, (host, isa, target) in (ANDROID | LINUX if linux else ANDROID).items():
            compile_into(Path(build), host, isa)
            (staged / place).mkdir(parents=True)
            sources = (*_library_sources(staged), FILES / "freestanding.c", *OBJECTS)
            zig_cc(
                Path(build),
                "-target",
                *target,
                "-shared",
                *ALONE,
                *sources,
                "-Wl,-soname,libhimae.so",
                "-o",
                staged / place / "libhimae.so",
            )
        shutil.copytree(staged, folder, copy_function=_move, dirs_exist_ok=True)
    return largest


def host_library(export: Path, build: Path) -> Path:
    """The same library for this machine."""
    compile_into(build, this_host(), OURS[-1])
    return link_shared(build, this_host(), *_library_sources(export))


def golden_vectors(
    model: Model, recordings: list[tuple[int, NDArray]] | None = None, gate: bool = True
) -> NDArray:
    """Windows of counts with systole down, each with its rate, and what Python makes of them."""
    if recordings is None:
        recordings = [(rate, counts) for rate in (25, 100) for counts in sample_counts(10, rate)]
        first = recordings[0][1]
        recordings += [(25, np.full(250, 7)), (25, first.clip(max=int(np.median(first))))]
    golden, judge = np.zeros(len(recordings), GOLDEN), quality_model_for(model) if gate else None
    for vector, (rate, counts) in zip(golden, recordings, strict=True):
        window = cut(Recording(-counts, rate), np.zeros(1), model.config.conditioning)
        scores = model.score_conditioned(window.signal)
        noisy = window.ok[0] and judge and not judge.passes_gate(judge.score_conditioned(window.signal))[0]
        vector["rate"], vector["status"] = rate, Status.NOISY if noisy else window.status[0]
        vector["counts"][: len(counts)] = counts
        vector["scores"][: len(scores)] = np.concatenate(list(scores.values()))
    return golden


def _check(library: Path, weights: NDArray, golden: NDArray, outputs: int) -> float:
    screen, results = ctypes.CDLL(str(library)).himae_screen, np.zeros(len(golden), RESULT)
    for i, vector in enumerate(golden):
        screen(weights.ctypes, vector["counts"].ctypes, int(vector["rate"]), -1, results[i:].ctypes)
    if not np.array_equal(results["status"], golden["status"]):
        raise HimaeError("The export rejects other windows than its source does, so it was not written.")
    ok = golden["status"] == Status.OK
    return difference(results["scores"][ok, :outputs], golden["scores"][ok, :outputs])


def _library_sources(export: Path) -> list[str | Path]:
    macros = (f"-D{name}={value}" for name, value in blob.MACROS.items())
    return [f"-I{export / 'include'}", *macros, FILES / "himae.c", FILES / "jni.c"]


def _write_sources(model: Model, judge: Model | None, size: int, folder: Path) -> None:
    # A label must not be able to write code.
    words = [re.sub(r"[^A-Z0-9]+", "_", name.upper()) for name in model.config.outputs]
    values = {
        "outputs": [f"{word}_{i}" if words.count(word) > 1 else word for i, word in enumerate(words)],
        "statuses": [status for status in Status if status != Status.GAP],
        "most_outputs": OUTPUTS,
        "model_bytes": size,
        "gate": "none" if judge is None else "own" if judge is model else "borrowed",
        "tolerance": TOLERANCE,
    }
    for name, place in PLACES.items():
        template = jinja2.Template(
            (FILES / f"{name}.jinja").read_text(encoding="utf-8"),
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        (folder / place).mkdir(parents=True, exist_ok=True)
        (folder / place / name).write_text(template.render(values), encoding="utf-8")


def _move(source: str, target: str) -> None:
    Path(source).replace(target)
