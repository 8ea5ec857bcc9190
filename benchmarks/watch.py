"""The watch library's size, and its ARM instructions and stack for one window, under QEMU.

It needs the Debian packages that .ci/run installs. Name a folder exported with --linux to measure that one.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from himae.export import export
from himae.export.watch.golden import GOLDEN

STACK_PROGRAM = Path(__file__).parents[1] / "tests/export/stack.c"


@dataclass(frozen=True)
class Core:
    """A processor as QEMU emulates it, with the build that runs on it."""

    title: str
    build: str
    qemu: str
    cpu: str
    triple: str


CORES = (
    Core("ARMv7", "armv7", "qemu-arm", "cortex-a7", "arm-linux-gnueabihf"),
    Core("32-bit ARMv8 with dot products", "armv7", "qemu-arm", "max", "arm-linux-gnueabihf"),
    Core("AArch64", "aarch64", "qemu-aarch64", "cortex-a53", "aarch64-linux-gnu"),
    Core("AArch64 with dot products", "aarch64", "qemu-aarch64", "cortex-a76", "aarch64-linux-gnu"),
)


def count_instructions(log: Path) -> int:
    """Add up QEMU's log, which lists each block of code when it is translated and names it when it runs."""
    sizes, total, block = {}, 0, None
    for line in log.open():
        if line.startswith("Trace"):
            total += sizes[int(line.split("/")[1], 16)]
        elif line.startswith("IN:"):
            block = None
        elif address := re.match(r"0x(\w+):", line):
            if block is None:
                block = int(address[1], 16)
                sizes[block] = 0
            sizes[block] += 1
    return total


def measure(folder: Path, core: Core, scratch: Path) -> list[str]:
    """Give the instructions for a window at 25 and 100 Hz, and the stack that the monitor uses."""
    library, model = folder / "linux" / core.build, folder / "assets/himae.bin"
    emulator = [core.qemu, "-cpu", core.cpu, "-L", f"/usr/{core.triple}", "-E", f"LD_LIBRARY_PATH={library}"]
    for source in (folder / "selftest/selftest.c", STACK_PROGRAM):
        options = [f"-I{folder}/include", f"-I{folder}/selftest", f"-L{library}", "-lhimae"]
        subprocess.run([f"{core.triple}-gcc", source, *options, "-o", scratch / source.stem], check=True)
    vectors = np.fromfile(folder / "selftest/golden.bin", GOLDEN)

    def instructions(windows: np.ndarray) -> int:
        windows.tofile(scratch / "windows.bin")
        tracing = ["-d", "in_asm,exec,nochain", "-D", scratch / "log"]
        selftest = [scratch / "selftest", model, scratch / "windows.bin"]
        subprocess.run([*emulator, *tracing, *selftest], capture_output=True, check=True)
        return count_instructions(scratch / "log")

    def stack_bytes() -> int:
        samples = "".join(f"{40 * i},{count},0\n" for i, count in enumerate(vectors["counts"][0, :250]))
        command = [*emulator, scratch / "stack", model, "25", "down"]
        return int(subprocess.run(command, input=samples.encode(), capture_output=True, check=True).stderr)

    cells = [core.title]
    for rate in (25, 100):
        window = vectors[vectors["rate"] == rate][:1]
        cells.append(f"{(instructions(window.repeat(2)) - instructions(window)) / 1e6:.2f}M")
    return [*cells, f"{stack_bytes() / 1024:.0f} KB"]


def main() -> None:
    """Print the table."""
    with TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(scratch, "watch")
        if not sys.argv[1:]:
            export("screen", "watch", folder, linux=True)
        largest = max(file.stat().st_size for file in folder.glob("jniLibs/*/libhimae.so"))
        model = (folder / "assets/himae.bin").stat().st_size
        print(f"The model takes {model / 1e6:.2f} MB, and the largest library {largest / 1e3:.0f} KB.\n")
        print("| | At 25 Hz | At 100 Hz | Stack |\n| --- | --- | --- | --- |")
        for core in CORES:
            print(f"| {' | '.join(measure(folder, core, Path(scratch)))} |")


if __name__ == "__main__":
    main()
