"""The instruction sets for which the kernel is compiled, fastest first."""

import platform
from dataclasses import dataclass
from pathlib import Path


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

    @property
    def library(self) -> Path:
        return Path(__file__).parent / f"kernel-{self.name}.so"


X86 = (
    InstructionSet("avx512", "sse41-avx-f16c-fma-avx2-avx512-avx512_skylake", ("AVX512_SKX",), 16, 2, 8),
    InstructionSet("avx2", "sse41-avx-f16c-fma-avx2", ("AVX2", "FMA3"), 8, 2, 4),
    InstructionSet("baseline", "", (), 4, 2, 4),
)
ARM = (InstructionSet("neon", "", (), 4, 4, 4),)
ARM32 = InstructionSet("neon32", "", (), 4, 2, 4)  # half the registers
OURS = X86 if platform.machine().lower() in ("x86_64", "amd64") else ARM
