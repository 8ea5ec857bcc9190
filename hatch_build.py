"""Compile the native libraries into the wheel.

HIMAE_PLATFORM names another platform to build for, such as macos-arm64. Run as a script, this builds an sdist
and every platform's wheel into dist/.
"""

import os
import runpy
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
PACKAGE = ROOT / "src" / "himae"
KERNELS, MONITOR = "engine/kernels.so", "monitor/monitor.so"

sys.path.insert(0, str(PACKAGE.parent))

from himae.engine.targets import PLATFORMS, Platform, this_platform  # noqa: E402


def kernel_platform() -> Platform | None:
    """Return the platform to compile the kernels for, or None if this machine cannot have them."""
    if asked := os.environ.get("HIMAE_PLATFORM"):
        return PLATFORMS[asked]
    return this_platform() if find_spec("halide") else None


class CompileLibraries(BuildHookInterface):
    """Builds the monitor with Zig, and the engine's kernels too where Halide is installed."""

    def initialize(self, version: str, build_data: dict) -> None:
        """Compile for an editable install in place, and for a wheel outside the source tree."""
        platform = kernel_platform()
        self.scratch = TemporaryDirectory()
        folder = PACKAGE if version == "editable" else Path(self.scratch.name)
        for library in KERNELS, MONITOR:
            (folder / library).parent.mkdir(exist_ok=True)

        # Importing the package himae.monitor would need the dependencies that it has at run time.
        build_monitor = runpy.run_path(str(PACKAGE / "monitor" / "build.py"))["build"]
        built = [build_monitor(platform.zig_target if platform else None, folder / MONITOR)]
        if platform:
            from himae.engine.build import build_library

            built.append(build_library(platform, folder / KERNELS))
        else:
            self.app.display_warning("Halide has no package here: himae will run on NumPy, which is slower.")

        if version != "editable":
            for library in built:
                build_data["force_include"][str(library)] = f"himae/{library.relative_to(folder).as_posix()}"
        local_tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform.wheel_tag if platform else local_tag}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        """Remove the libraries that are now in the wheel."""
        self.scratch.cleanup()


def build_distributions() -> None:
    """Build an sdist and each platform's wheel. It needs the package `build`."""
    command = [sys.executable, "-m", "build", ROOT]
    subprocess.run([*command, "--sdist"], check=True)
    for name, platform in PLATFORMS.items():
        if platform.wheel_tag:
            subprocess.run([*command, "--wheel"], check=True, env=os.environ | {"HIMAE_PLATFORM": name})


if __name__ == "__main__":
    build_distributions()
