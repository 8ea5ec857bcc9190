"""Compiling the monitor's C with Zig. Run as a module, this rebuilds it in place."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

FOLDER = Path(__file__).parent / "c"
SOURCES = tuple(FOLDER / f"{name}.c" for name in ("heart_rate", "episodes", "beats", "cutter", "tracker"))
"""What a watch compiles, with `HEADERS`. It needs `memcpy` and `memset`, and nothing else."""
HEADERS = (FOLDER / "monitor.h", FOLDER / "maths.h")
FLAGS = ("-O2", "-ffp-contract=off")  # with no fused multiply-add, every processor rounds alike
LIBRARY = Path(__file__).with_name("monitor.so")


def build(target: str | None = None, library: Path = LIBRARY) -> Path:
    """Build the desktop's library for a Zig target such as aarch64-macos, or else for this system."""
    command: list[str | Path] = [sys.executable, "-m", "ziglang", "cc", *FLAGS, "-s", "-shared", "-fPIC"]
    command += ["-target", target or "native", "-mcpu=baseline", "-DHIMAE_MONITOR_LIBRARY"]
    if "linux" in (target or sys.platform):
        command += ["-nostdlib", "-fno-stack-protector"]  # so that it loads under any C library
    with TemporaryDirectory() as scratch:
        subprocess.run([*command, *SOURCES, FOLDER / "batches.c", "-o", "built.so"], cwd=scratch, check=True)
        library.unlink(missing_ok=True)  # a running program may have the old one mapped
        library.write_bytes(Path(scratch, "built.so").read_bytes())
    return library


if __name__ == "__main__":
    build()
