"""Compiling the kernel with Halide and linking it with Zig. Run as a module, this rebuilds it in place."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import halide as hl

from himae.engine.kernel import Pipeline, embedding_pipeline
from himae.engine.targets import OURS, InstructionSet

BARE = "no_runtime-no_asserts-no_bounds_query"
PROCESSORS = {"x86-64": "x86_64", "arm-64": "aarch64", "arm-32": "arm"}
SYSTEMS = {"linux": ["linux", "-nostdlib"], "osx": ["macos"], "windows": ["windows-gnu", "msvc.c"]}


def this_host() -> str:
    """The start of a Halide target, such as x86-64-linux."""
    return "-".join(str(hl.get_host_target()).split("-")[:3])


def compile_into(folder: Path, pipeline: Pipeline, host: str, isa: InstructionSet) -> None:
    """Write kernel.o."""
    target = hl.Target("-".join(filter(None, (host, isa.features, BARE))))
    pipeline.output.compile_to_object(f"{folder}/kernel.o", pipeline.arguments, pipeline.symbol, target)


def zig_cc(folder: Path, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "ziglang", "cc", "-O2", "-s", *arguments], cwd=folder, check=True)


def link_shared(folder: Path, host: str, *sources: str | Path) -> Path:
    """Link kernel.o, and any C sources, into a library that Python on `host` can load."""
    processor, _, system = host.rpartition("-")
    name, *options = SYSTEMS[system]
    (folder / "msvc.c").write_text("int _fltused;\n")  # Halide's Windows objects refer to it
    zig_cc(
        folder,
        "-target",
        f"{PROCESSORS[processor]}-{name}",
        "-shared",
        "kernel.o",
        *sources,
        *options,
        "-o",
        "kernel.so",
    )
    return folder / "kernel.so"


def build(isa: InstructionSet, library: Path) -> None:
    with TemporaryDirectory() as scratch:
        compile_into(Path(scratch), embedding_pipeline(isa), this_host(), isa)
        linked = link_shared(Path(scratch), this_host())
        library.unlink(missing_ok=True)  # a running program may have the old one mapped
        shutil.copy(linked, library)


def build_all() -> list[Path]:
    for isa in OURS:
        build(isa, isa.library)
    return [isa.library for isa in OURS]


if __name__ == "__main__":
    build_all()
