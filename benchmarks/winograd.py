"""Each kernel that uses Winograd's method, beside the same kernel with direct convolutions.

Most of its time goes on compiling the direct ones. Name kernels, such as int8_avx2, to time only those.
"""

import sys
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import himae
from himae.engine import layout, native, targets, weights
from himae.engine.build import build_library
from himae.engine.targets import DIRECT, Kernel

MODEL = himae.load("screen")


def microseconds(library: Path, kernels: tuple[Kernel, ...], kernel: Kernel) -> float:
    """Return the least time for one conditioned window, in a library that holds these kernels."""
    packed = weights.pack(MODEL.arrays, MODEL.config, kernel)
    scratch, scores = layout.aligned(targets.DESKTOP_SCRATCH_BYTES // 4), layout.aligned(layout.OUTPUTS)
    wave = np.sin(np.linspace(0, 70, layout.LENGTH))
    run = partial(native.load_library(library).himae_run_many, kernels.index(kernel), packed.ctypes, None)
    arguments = (scratch.ctypes, wave.ctypes, 1, len(wave), scores.ctypes, 0, len(scores))
    return 1e6 * min(timeit.repeat(partial(run, *arguments), number=1, repeat=500))


def main(names: list[str]) -> None:
    """Print the table."""
    platform = targets.this_platform()
    tiled = [kernel for kernel in native.supported_kernels() if kernel.tiles != DIRECT]
    pairs = {kernel: replace(kernel, tiles=DIRECT) for kernel in tiled if kernel.name in names or not names}
    direct = tuple(pairs.values())
    with TemporaryDirectory() as scratch:
        with_direct = replace(platform, kernels=tuple(pairs.get(each, each) for each in platform.kernels))
        library = build_library(with_direct, Path(scratch, "direct.so"), direct)
        print("| Kernel | Winograd | Direct |\n| --- | --- | --- |")
        for kernel, plain in pairs.items():
            shipped = microseconds(targets.LIBRARY, platform.kernels, kernel)
            print(f"| {kernel.name} | {shipped:,.0f} µs | {microseconds(library, direct, plain):,.0f} µs |")


if __name__ == "__main__":
    main(sys.argv[1:])
