"""ARM instructions and stack for one window, under QEMU. Needs the Debian packages that .ci/run installs."""

import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from himae.export import export
from himae.export.watch import GOLDEN

BUILDS = {"armv7": ("qemu-arm", "arm-linux-gnueabihf"), "aarch64": ("qemu-aarch64", "aarch64-linux-gnu")}


def instructions(log: Path) -> int:
    """QEMU lists each block of code when it translates it, and names it each time that it runs."""
    sizes, total, block = {}, 0, None
    for line in log.open():
        if line.startswith("Trace"):
            total += sizes[int(line.split("/")[1], 16)]
        elif line.startswith("IN:"):
            block = None
        elif found := re.match(r"0x(\w+):", line):
            if block is None:
                sizes[block := int(found[1], 16)] = 0
            sizes[block] += 1
    return total


def measure(folder: Path, place: str, qemu: str, triple: str) -> None:
    library, program, log = folder / "linux" / place, folder / "program", folder / "log"
    sources = [folder / "selftest/selftest.c", f"-I{folder}/include", f"-L{library}", "-lhimae"]
    subprocess.run([f"{triple}-gcc", *sources, "-o", program], check=True)
    vectors = np.fromfile(folder / "selftest/golden.bin", GOLDEN)

    def runs(windows: np.ndarray, *options: object) -> bool:
        windows.tofile(folder / "some.bin")
        command = [qemu, *options, "-L", f"/usr/{triple}", "-E", f"LD_LIBRARY_PATH={library}", program]
        return not subprocess.run(
            [*command, folder / "assets/himae.bin", folder / "some.bin"], capture_output=True
        ).returncode

    counts = []
    for rate in (25, 100):
        one = vectors[vectors["rate"] == rate][:1]
        totals = [
            instructions(log) for n in (1, 2) if runs(one.repeat(n), "-d", "in_asm,exec,nochain", "-D", log)
        ]
        counts.append(f"{(totals[1] - totals[0]) / 1e6:.1f}M at {rate} Hz")
    stack = next(size for size in range(256, 1024, 16) if runs(one, "-s", f"{size}K"))
    print(f"{place}: {', '.join(counts)}; runs on a stack of {stack} KB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        export("screen", "watch", Path(scratch, "watch"), linux=True)
        for place, tools in BUILDS.items():
            measure(Path(scratch, "watch"), place, *tools)
