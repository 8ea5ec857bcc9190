"""A folder that drops into a Wear OS project."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2

from himae.engine.layout import OUTPUTS
from himae.export.watch import libraries
from himae.export.watch.aar import find_javac, write_aar
from himae.export.watch.blob import SIGNATURE, make_blob
from himae.export.watch.golden import TOLERANCES, check_library, golden_vectors, sample_windows
from himae.models.model import Model, load
from himae.monitor.episodes import af_threshold
from himae.monitor.native import MOST_BEATS
from himae.output import FolderKind, Kind, atomic, beside, claim, text_with
from himae.signal.windows import Status

BLOB = "assets/himae.bin"
TEXTS = {
    "README.md": "# HiMAE for Wear OS",
    "CMakeLists.txt": "project(himae C)",
    "include/himae.h": "HiMAE for a watch",
    "java/org/himae/Himae.java": "HiMAE for a watch",
    "java/org/himae/Monitor.java": "package org.himae;",
    "selftest/selftest.c": "selftest himae.bin",
    "selftest/replay.c": "replay himae.bin",
}
"""The files that are made from templates, each with words by which an earlier one is known."""
STACK_KB = {"int8": 128, "fp32": 512}
MONITOR_BYTES = 112 * 1024  # live.c asserts that the state fits


def _is_blob(path: Path) -> bool:
    """Tell himae.bin by its signature, which version 0.2.0 put at the end."""
    content = path.read_bytes()
    return SIGNATURE in (content[1:4], content[-63:-60])


_BLOB = Kind("a watch's model", _is_blob)
_BINARIES = (
    "himae.aar",
    "selftest/golden.bin",
    "jniLibs/*/libhimae.so",
    "linux/*/libhimae.so",
    "desktop/*himae.*",
)
WATCH_FOLDER: FolderKind = {
    BLOB: _BLOB,
    **{name: Kind("part of a watch export", text_with(words)) for name, words in TEXTS.items()},
    **{
        name: Kind("part of a watch export", beside("../" * name.count("/") + BLOB, _BLOB))
        for name in _BINARIES
    },
}


def export_watch(model: Model, folder: Path, linux: bool, gate: bool, overwrite: bool) -> float:
    """Write the folder if this machine's build agrees with Python, and return their largest difference."""
    model.require_heads()
    model = load(model, precision=model.precision)  # a library has one precision, so a borrowed gate follows
    blob = make_blob(model, gate)
    claimed = claim(folder, WATCH_FOLDER, overwrite)
    golden = golden_vectors(model, sample_windows(), gate)
    with TemporaryDirectory() as scratch:
        staged = Path(scratch)
        _write_texts(model, gate, blob.nbytes, staged)
        (staged / BLOB).parent.mkdir()
        blob.tofile(staged / BLOB)
        golden.tofile(staged / "selftest/golden.bin")

        platform, place = libraries.desktop()
        libraries.build_library(platform, model.precision, staged / "include", staged / place)
        largest = check_library(staged / place, blob, golden, model)
        wanted = libraries.ANDROID | libraries.LINUX if linux else libraries.ANDROID
        for platform, place in wanted.items():
            libraries.build_library(platform, model.precision, staged / "include", staged / place)
        if javac := find_javac():
            write_aar(staged, javac)
        _publish(staged, folder)
    claimed.remove_stale()
    return largest


def _write_texts(model: Model, gate: bool, model_bytes: int, folder: Path) -> None:
    config = model.config
    values = {
        "outputs": _identifiers(config.outputs),
        "statuses": list(Status),
        "most_outputs": OUTPUTS,
        "most_beats": MOST_BEATS,
        "model_bytes": model_bytes,
        "monitor_bytes": MONITOR_BYTES,
        "precision": model.precision,
        "stack_kb": STACK_KB[model.precision],
        "tolerance": TOLERANCES[model.precision],
        "gated": gate,
        "borrows_gate": gate and not config.gate,
        "has_pulse": bool(config.pulse),
        "has_af": af_threshold(config) is not None,
        "desktop": libraries.desktop()[0],
    }
    loader = jinja2.FileSystemLoader(libraries.FILES)
    templates = jinja2.Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    for name in TEXTS:
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(templates.get_template(f"{file.name}.jinja").render(values), encoding="utf-8")


def _identifiers(names: list[str]) -> list[str]:
    """Turn the outputs' names into distinct words of C and Java, so that a label cannot write code."""
    words = [re.sub(r"[^A-Z0-9]+", "_", name.upper()) for name in names]
    return [f"{word}_{i}" if words.count(word) > 1 else word for i, word in enumerate(words)]


def _publish(staged: Path, folder: Path) -> None:
    """Copy the files into place, the model first, since the others are recognised by it."""
    files = sorted(file for file in staged.rglob("*") if file.is_file() and file != staged / BLOB)
    for file in (staged / BLOB, *files):
        with atomic(folder / file.relative_to(staged)) as scratch:
            shutil.copyfile(file, scratch)
