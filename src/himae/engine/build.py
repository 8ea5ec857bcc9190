"""Compiling the kernels with Halide and linking them with Zig. As a module, this rebuilds them in place."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import halide as hl
import loky

from himae.engine import layout, targets
from himae.engine.kernel.arm32 import with_dot_products
from himae.engine.kernel.builder import Pipeline
from himae.engine.kernel.conditioning import conditioning_pipeline
from himae.engine.kernel.network import network_pipeline
from himae.engine.targets import Kernel, Platform, Precision
from himae.signal import windows

C_FOLDER = Path(__file__).with_name("c")
HALIDE_OPTIONS = "no_runtime-no_asserts-no_bounds_query-user_context"
RULE_CONSTANTS = (
    "LARGEST_SAMPLE", "FLAT_SECONDS", "ROUNDING", "CLIPPED_SHARE",
    "RAIL_BAND", "APPROACH_BAND", "RAIL_TO_APPROACH",
)  # fmt: skip

Arguments = list[str | Path]


def build_library(
    platform: Platform, library: Path = targets.LIBRARY, kernels: Sequence[Kernel] = ()
) -> Path:
    """Build the library that Python loads on a platform, with all its kernels unless some are named."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        arguments = _engine_arguments(
            folder, platform, kernels or platform.kernels, targets.DESKTOP_SCRATCH_BYTES
        )
        if "linux" in platform.zig_target:
            arguments.append("-nostdlib")  # so that it loads under any C library
        zig_cc(folder, *arguments, C_FOLDER / "desktop.c", "-shared", "-o", "linked.so")
        library.unlink(missing_ok=True)  # a running program may have the old one mapped
        shutil.copy(folder / "linked.so", library)
    return library


def watch_arguments(folder: Path, platform: Platform, precision: Precision) -> Arguments:
    """Compile a watch's kernels into `folder`. Return the arguments of `zig_cc` that link `himae_run`."""
    if platform.kernels == targets.X86_64:
        platform = replace(platform, kernels=targets.X86_64_WATCH)
    kernels = [kernel for kernel in platform.kernels if kernel.arithmetic.precision == precision]
    arguments = _engine_arguments(folder, platform, kernels, targets.SCRATCH_BYTES[precision])
    if platform.kernels == targets.ARM64 and "linux" in platform.zig_target:
        arguments.append(_libc_stub(folder, platform))
    return [*arguments, C_FOLDER / "watch.c"]


def zig_cc(folder: Path, *arguments: str | Path) -> None:
    """Run Zig's C compiler in a folder."""
    subprocess.run([sys.executable, "-m", "ziglang", "cc", "-O2", "-s", *arguments], cwd=folder, check=True)


def _engine_arguments(folder: Path, platform: Platform, kernels: Sequence[Kernel], scratch: int) -> Arguments:
    """Compile the kernels. Return the arguments that link them with the C code that calls them."""
    pipelines: dict[str, tuple[Callable[[Kernel], Pipeline], Kernel]] = {}
    table = []
    for kernel in kernels:
        conditioner = platform.conditioner(kernel)
        condition, network = f"himae_condition_{conditioner.isa.name}", f"himae_network_{kernel.name}"
        pipelines[condition] = conditioning_pipeline, conditioner
        pipelines[network] = network_pipeline, kernel
        table.append(f"EACH({condition}, {network}, HAS_{kernel.isa.name.upper()})")
    _write_header(folder / "generated.h", {"KERNELS(EACH)": " ".join(table), "SCRATCH_BYTES": scratch})

    with loky.ProcessPoolExecutor(min(len(pipelines), loky.cpu_count())) as pool:
        objects = [
            pool.submit(_compile, define, kernel, platform, folder / f"{symbol}.ll")
            for symbol, (define, kernel) in pipelines.items()
        ]
    return [
        *_target(platform),
        "-fno-stack-protector",
        f"-I{C_FOLDER}",
        f"-I{folder}",
        *(compiled.result() for compiled in objects),
        *(C_FOLDER / name for name in ("window.c", "rules.c", "processor.c")),
    ]


def _compile(define: Callable[[Kernel], Pipeline], kernel: Kernel, platform: Platform, code: Path) -> Path:
    return _assemble(_lower(define(kernel), code, platform, kernel), platform)


def _lower(pipeline: Pipeline, code: Path, platform: Platform, kernel: Kernel) -> Path:
    """Write a pipeline as optimised LLVM code, for exactly the instructions of its kernel.

    Halide's own targets are too coarse. Its VNNI implies instructions that Cascade Lake lacks, its 32-bit ARM
    splits every multiply-add in two, and its 64-bit ARM overwrites x18.
    """
    isa = kernel.isa
    parts = (platform.halide_target, isa.halide_features, HALIDE_OPTIONS)
    target = hl.Target("-".join(part for part in parts if part))
    pipeline.output.compile_to_llvm_assembly(str(code), pipeline.arguments, code.stem, target)
    text = re.sub(r'"(target-cpu|target-features|tune-cpu)"="[^"]*"', "", code.read_text())
    attributes = f'"target-cpu"="{isa.llvm_cpu}" "target-features"="{isa.llvm_features}"'
    text = re.sub(r"(?m)^(attributes #\d+ = {.*)}", rf"\1{attributes} }}", text)
    code.write_text(with_dot_products(text) if isa == targets.NEON32_DOT else text)
    return code


def _assemble(code: Path, platform: Platform) -> Path:
    compiled = code.with_suffix(".o")
    options = ["-Xclang", "-disable-llvm-passes"]  # Halide has run them
    if platform.kernels == targets.ARM32:
        options += ["-mllvm", "-pre-RA-sched=source"]  # any other order overflows the 16 registers
    zig_cc(code.parent, *_target(platform), *options, "-w", "-c", code, "-o", compiled)
    return compiled


def _target(platform: Platform) -> list[str]:
    """Return Zig's options for code that runs on all of a platform's processors."""
    options = ["-target", platform.zig_target, "-fPIC"]
    if platform.kernels == targets.ARM64:
        options.append("-ffixed-x18")
    if platform.kernels == targets.ARM32:
        options += ["-mcpu=cortex_a9"]  # with NEON, which every Wear OS watch has, and nothing newer
        options += ["-fno-unwind-tables", "-fno-asynchronous-unwind-tables"]  # they would need a runtime
    if platform.zig_target.endswith("androideabi"):
        options.append("-mfloat-abi=softfp")
    return options


def _libc_stub(folder: Path, platform: Platform) -> Path:
    """Return a library to link against, which makes the loader take `getauxval` from the real one."""
    stub = folder / ("libc.so" if "android" in platform.zig_target else "libc.so.6")
    options = ("-shared", "-nostdlib", f"-Wl,-soname,{stub.name}")
    zig_cc(folder, *_target(platform), *options, C_FOLDER / "libc.c", "-o", stub)
    return stub


def _write_header(path: Path, macros: dict[str, object]) -> None:
    """Write these macros, and the constants that the C code shares with Python."""
    macros = macros | {
        "RESULT_WORDS": layout.RESULTS["features"].stop,
        **{name: getattr(layout, name) for name in ("LENGTH", "OUTPUTS", "OUTPUT_COUNT", "HAS_PULSE")},
        **{f"FIELD_{name.upper()}": start for name, start in layout.HEAD_FIELDS.items()},
        **{name: getattr(windows, name) for name in RULE_CONSTANTS},
        **{f"STATUS_{status.name}": status.value for status in windows.Status},
        **{f"HAS_{name.upper()}": bit for name, bit in targets.ISA_BITS.items()},
    }
    path.write_text("".join(f"#define {name} {value}\n" for name, value in macros.items()))


if __name__ == "__main__":
    build_library(targets.this_platform() or sys.exit("No kernel is made for this platform."))
