"""Compiling the kernel with Halide and linking it with Zig. Run as a module, this rebuilds it in place."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import halide as hl

from himae.engine.kernel import Kernel
from himae.engine.targets import OURS, InstructionSet

BARE = "no_runtime-no_asserts-no_bounds_query"
PROCESSORS = {"x86-64": "x86_64", "arm-64": "aarch64"}
SYSTEMS = {"linux": ["linux", "-nostdlib"], "osx": ["macos"], "windows": ["windows-gnu", "msvc.c"]}


def build(isa: InstructionSet, library: Path, host: str | None = None) -> None:
    """`host` is the start of a Halide target, such as x86-64-linux; by default, this machine's."""
    family, bits, system = (host or str(hl.get_host_target())).split("-")[:3]
    kernel = Kernel(isa)
    target = hl.Target("-".join(filter(None, (family, bits, system, isa.features, BARE))))
    name, *options = SYSTEMS[system]
    link = [
        "cc",
        "-target",
        f"{PROCESSORS[f'{family}-{bits}']}-{name}",
        "-shared",
        "-s",
        "kernel.o",
        *options,
    ]
    with TemporaryDirectory() as scratch:
        kernel.output.compile_to_object(
            f"{scratch}/kernel.o", [kernel.windows, kernel.weights], "himae_embed", target
        )
        Path(scratch, "msvc.c").write_text("int _fltused;\n")  # Halide's Windows objects refer to it
        subprocess.run([sys.executable, "-m", "ziglang", *link, "-o", "kernel.so"], cwd=scratch, check=True)
        library.unlink(missing_ok=True)  # a running program may have the old one mapped
        shutil.copy(Path(scratch, "kernel.so"), library)


def build_all() -> list[Path]:
    for isa in OURS:
        build(isa, isa.library)
    return [isa.library for isa in OURS]


if __name__ == "__main__":
    build_all()
