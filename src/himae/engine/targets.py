"""What the kernel is compiled for: instruction sets, the arithmetic on each, and platforms."""

import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

LIBRARY = Path(__file__).with_name("kernels.so")  # by this name on every system
SCRATCH_BYTES = {"fp32": 256 * 1024, "int8": 80 * 1024}  # for a watch's window
DESKTOP_SCRATCH_BYTES = 512 * 1024

Precision = Literal["fp32", "int8"]

Tiles = tuple[int, ...]
"""For each stage, how many steps Winograd's method gives at once; 1 is a direct convolution. Longer tiles
need fewer multiplications and more weights."""

DIRECT: Tiles = (1, 1, 1, 1, 1)
SHORT: Tiles = (4, 4, 4, 4, 4)
LONG: Tiles = (8, 8, 8, 8, 8)
MIXED: Tiles = (8, 8, 8, 8, 4)  # the last stage has too few long tiles to fill 32 registers


@dataclass(frozen=True)
class InstructionSet:
    """A family of processors with the same vector instructions."""

    name: str
    halide_features: str
    llvm_cpu: str
    llvm_features: str
    """With `llvm_cpu`, exactly the instructions that may be used. Halide's own features are coarser."""
    lanes: int
    """Floats in a vector."""


@dataclass(frozen=True)
class Arithmetic:
    """The types in which a convolution multiplies."""

    activations: type[np.number]
    weights: type[np.number]
    group: int = 1
    """How many rows of a matrix lie together, because one instruction sums their products."""
    has_dot_product: bool = True

    @property
    def precision(self) -> Precision:
        """The precision that a user asks for to get this arithmetic."""
        return "fp32" if self.weights is np.float32 else "int8"


FLOATS = Arithmetic(np.float32, np.float32)
UNSIGNED_BYTES = Arithmetic(np.uint8, np.int8, group=4)
SIGNED_BYTES = Arithmetic(np.int8, np.int8, group=4)
PLAIN_BYTES = Arithmetic(np.int8, np.int8, group=4, has_dot_product=False)
WIDENED_BYTES = Arithmetic(np.int16, np.int16, group=2)  # the spare bits hold Winograd's transforms exactly


@dataclass(frozen=True)
class Kernel:
    """One compiled form of the network."""

    isa: InstructionSet
    arithmetic: Arithmetic
    tiles: Tiles
    vectors: int
    steps: int
    """A matrix product keeps `vectors` x `steps` sums in registers."""
    unroll: int = 4
    """Groups of rows in each turn of a matrix product's loop."""
    by_lane: bool = False
    """Whether one load serves a whole turn, with each group then taken from its lane of the vector."""

    @property
    def name(self) -> str:
        """Such as int8_avx2."""
        return f"{self.arithmetic.precision}_{self.isa.name}"


_AVX2 = "sse41-avx-f16c-fma-avx2"
_AVX512 = f"{_AVX2}-avx512-avx512_skylake"
_VNNI = f"{_AVX512}-avx512_zen4"  # the only way to have Halide emit it, at any width
AVX512_VNNI = InstructionSet("avx512vnni", _VNNI, "x86-64-v4", "+avx512vnni", 16)
AVX512 = InstructionSet("avx512", _AVX512, "x86-64-v4", "", 16)
AVX_VNNI = InstructionSet("avxvnni", _VNNI, "x86-64-v3", "+avxvnni", 8)
AVX2 = InstructionSet("avx2", _AVX2, "x86-64-v3", "", 8)
BASELINE = InstructionSet("baseline", "", "x86-64", "", 4)
# Android, macOS and Windows all keep the register x18 for themselves.
NEON_DOT = InstructionSet("neondot", "arm_dot_prod", "generic", "+neon,+reserve-x18,+dotprod", 4)
NEON = InstructionSet("neon", "", "generic", "+neon,+reserve-x18", 4)
NEON32_DOT = InstructionSet("neondot", "", "generic", "+armv8.2-a,+neon,+dotprod", 4)
NEON32 = InstructionSet("neon", "", "generic", "+armv7-a,+neon", 4)

# Each family's kernels, fastest first. The last instruction set is one that all its processors have.
X86_64 = (
    Kernel(AVX512_VNNI, UNSIGNED_BYTES, DIRECT, vectors=2, steps=8, unroll=1),
    Kernel(AVX512, WIDENED_BYTES, SHORT, vectors=2, steps=8, unroll=1),
    Kernel(AVX512, FLOATS, MIXED, vectors=2, steps=8, unroll=1),
    Kernel(AVX_VNNI, UNSIGNED_BYTES, DIRECT, vectors=2, steps=4),
    Kernel(AVX2, WIDENED_BYTES, SHORT, vectors=2, steps=4),
    Kernel(AVX2, FLOATS, LONG, vectors=2, steps=4),
    Kernel(BASELINE, FLOATS, SHORT, vectors=2, steps=4),  # without AVX2, int8 would be slower
)
X86_64_WATCH = (  # for emulators and checks: these read the same weights as ARM's
    Kernel(BASELINE, PLAIN_BYTES, DIRECT, vectors=1, steps=4),
    X86_64[-1],
)
ARM64 = (
    Kernel(NEON_DOT, SIGNED_BYTES, DIRECT, vectors=4, steps=4, by_lane=True),
    Kernel(NEON, PLAIN_BYTES, DIRECT, vectors=2, steps=4, by_lane=True),
    Kernel(NEON, FLOATS, SHORT, vectors=4, steps=4),
)
ARM32 = (  # half the registers
    Kernel(NEON32_DOT, SIGNED_BYTES, DIRECT, vectors=2, steps=4, unroll=2),
    Kernel(NEON32, PLAIN_BYTES, DIRECT, vectors=2, steps=2),
    Kernel(NEON32, FLOATS, SHORT, vectors=2, steps=4, unroll=1),
)


ISA_BITS = {
    name: 1 << bit for bit, name in enumerate(dict.fromkeys(kernel.isa.name for kernel in X86_64 + ARM64))
}
"""How c/processor.c reports each instruction set."""


@dataclass(frozen=True)
class Platform:
    """An operating system on a family of processors."""

    halide_target: str
    zig_target: str
    kernels: tuple[Kernel, ...]
    wheel_tag: str | None = None
    """None where no wheel is built."""

    def conditioner(self, kernel: Kernel) -> Kernel:
        """Return the fp32 kernel whose conditioning goes with `kernel`: the fastest that needs no more."""
        slower = self.kernels[self.kernels.index(kernel) :]
        return next(other for other in slower if other.arithmetic == FLOATS)


PLATFORMS = {
    "linux-x86_64": Platform("x86-64-linux", "x86_64-linux-gnu", X86_64, "manylinux_2_17_x86_64"),
    "linux-aarch64": Platform("arm-64-linux", "aarch64-linux-gnu", ARM64, "manylinux_2_17_aarch64"),
    "linux-armv7": Platform("arm-32-linux", "arm-linux-gnueabihf", ARM32),
    "macos-x86_64": Platform("x86-64-osx", "x86_64-macos.11.0", X86_64, "macosx_11_0_x86_64"),
    "macos-arm64": Platform("arm-64-osx", "aarch64-macos.11.0", ARM64, "macosx_11_0_arm64"),
    "windows-x86_64": Platform("x86-64-windows", "x86_64-windows-gnu", X86_64, "win_amd64"),
    "android-x86_64": Platform("x86-64-android", "x86_64-linux-android", X86_64),
    "android-arm64": Platform("arm-64-android", "aarch64-linux-android", ARM64),
    "android-armv7": Platform("arm-32-android", "arm-linux-androideabi", ARM32),
}


def this_platform() -> Platform | None:
    """Return the platform that Python runs on, or None if no kernel is made for it."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower().replace("amd64", "x86_64")
    return PLATFORMS.get(f"{system}-{machine}")
