"""Compiling the kernel with Halide and linking it with Zig. Run as a module, this rebuilds it in place."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import halide as hl

from himae.engine.kernel import pipeline
from himae.engine.targets import OURS, InstructionSet

SYMBOL = "himae_kernel"
ARMV7 = {  # with NEON, which every Wear OS watch has, and nothing newer
    "android": ["arm-linux-androideabi", "-mcpu=cortex_a9", "-mfloat-abi=softfp"],
    "linux": ["arm-linux-gnueabihf", "-mcpu=cortex_a9"],
}
BARE = "no_runtime-no_asserts-no_bounds_query"
PROCESSORS = {"x86-64": "x86_64", "arm-64": "aarch64", "arm-32": "arm"}
OBJECTS = ("kernel.o", "-fPIC", "-fno-stack-protector", Path(__file__).with_name("entry.c"))
SYSTEMS = {"linux": ["linux", "-nostdlib"], "osx": ["macos"], "windows": ["windows-gnu", "msvc.c"]}


def this_host() -> str:
    """The start of a Halide target, such as x86-64-linux."""
    return "-".join(str(hl.get_host_target()).split("-")[:3])


def compile_into(folder: Path, host: str, isa: InstructionSet) -> None:
    """Write kernel.o."""
    target = hl.Target("-".join(filter(None, (host, isa.features, BARE))))
    output, arguments = pipeline(isa)
    if not host.startswith("arm-32"):
        output.compile_to_object(f"{folder}/kernel.o", arguments, SYMBOL, target)
        return
    # Halide tunes 32-bit ARM for the Cortex-A9, and so splits every multiply-add in two. Zig does not.
    output.compile_to_llvm_assembly(str(code := folder / "kernel.ll"), arguments, SYMBOL, target)
    code.write_text(code.read_text().replace('"cortex-a9"', '"generic"'))
    zig_cc(folder, "-target", *ARMV7[host.rpartition("-")[2]], "-fPIC", "-w", "-c", code, "-o", "kernel.o")


def zig_cc(folder: Path, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "ziglang", "cc", "-O2", "-s", *arguments], cwd=folder, check=True)


def link_shared(folder: Path, host: str, *sources: str | Path) -> Path:
    """Link kernel.o, its entry point and any C sources into a library that Python on `host` can load."""
    processor, _, system = host.rpartition("-")
    name, *options = SYSTEMS[system]
    (folder / "msvc.c").write_text("int _fltused;\n")  # Halide's Windows objects refer to it
    zig_cc(
        folder,
        "-target",
        f"{PROCESSORS[processor]}-{name}",
        "-shared",
        *OBJECTS,
        *sources,
        *options,
        "-o",
        "kernel.so",
    )
    return folder / "kernel.so"


def build(isa: InstructionSet, library: Path) -> None:
    with TemporaryDirectory() as scratch:
        compile_into(Path(scratch), this_host(), isa)
        linked = link_shared(Path(scratch), this_host())
        library.unlink(missing_ok=True)  # a running program may have the old one mapped
        shutil.copy(linked, library)


def build_all() -> list[Path]:
    for isa in OURS:
        build(isa, isa.library)
    return [isa.library for isa in OURS]


if __name__ == "__main__":
    build_all()
