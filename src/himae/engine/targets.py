"""The instruction sets for which the kernel is compiled, fastest first."""

import platform
from dataclasses import dataclass
from pathlib import Path

Tiles = tuple[int, ...]
"""For each stage, how many steps Winograd's method gives at once. Longer tiles need fewer multiplications
and more weights."""

SHORT, LONG = (4,) * 5, (8,) * 5
MIXED = (8, 8, 8, 8, 4)  # the last stage has too few long tiles to fill 32 registers
AVX2 = "sse41-avx-f16c-fma-avx2"


@dataclass(frozen=True)
class InstructionSet:
    name: str
    features: str
    """As Halide names them."""
    needs: tuple[str, ...]
    """As NumPy names them."""
    lanes: int
    vectors: int
    steps: int
    """A matrix product keeps `vectors` x `steps` accumulators of `lanes` floats in registers."""
    tiles: Tiles = SHORT
    unroll: int = 4
    """Rows of a matrix product in each turn of its loop."""

    @property
    def library(self) -> Path:
        return Path(__file__).parent / f"kernel-{self.name}.so"


X86 = (
    InstructionSet("avx512", f"{AVX2}-avx512-avx512_skylake", ("AVX512_SKX",), 16, 2, 8, MIXED, unroll=1),
    InstructionSet("avx2", AVX2, ("AVX2", "FMA3"), 8, 2, 4, LONG),
    InstructionSet("baseline", "", (), 4, 2, 4),
)
ARM = (InstructionSet("neon", "", (), 4, 4, 4),)
ARM32 = InstructionSet("neon32", "", (), 4, 2, 4, unroll=1)  # half the registers, which unrolling overflows
OURS = X86 if platform.machine().lower() in ("x86_64", "amd64") else ARM
