"""Compiling the watch library: the engine's kernel, the monitor's steps, and the public functions."""

import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from himae.engine.build import watch_arguments, zig_cc
from himae.engine.targets import PLATFORMS, Precision, this_platform
from himae.errors import UsageError
from himae.export.watch.blob import MAGIC
from himae.monitor import build as monitor

FILES = Path(__file__).parent / "files"
SOURCES = (FILES / "himae.c", FILES / "live.c", FILES / "jni.c", *monitor.SOURCES)
ANDROID = {
    "android-armv7": "jniLibs/armeabi-v7a/libhimae.so",
    "android-arm64": "jniLibs/arm64-v8a/libhimae.so",
    "android-x86_64": "jniLibs/x86_64/libhimae.so",
}
LINUX = {"linux-armv7": "linux/armv7/libhimae.so", "linux-aarch64": "linux/aarch64/libhimae.so"}
"""Platforms, each with the place of its library in an export."""

FREESTANDING = ("-nostdlib", "-ffreestanding", FILES / "freestanding.c", "-Wl,-z,defs")
PAGE_SIZE = "-Wl,-z,max-page-size=16384"  # Android 15 may use pages of 16 KB


def desktop() -> tuple[str, str]:
    """Return this machine's platform, and the place of its library in an export."""
    name = next((name for name, platform in PLATFORMS.items() if platform == this_platform()), None)
    if name is None:
        raise UsageError("A watch export is checked on this machine, for which there is no kernel.")
    system = name.partition("-")[0]
    file = {"windows": "himae.dll", "macos": "libhimae.dylib"}.get(system, "libhimae.so")
    return name, f"desktop/{file}"


def build_library(platform: str, precision: Precision, include: Path, library: Path) -> None:
    """Build the library for one of the engine's platforms, against the himae.h in `include`."""
    library.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        engine = watch_arguments(Path(scratch), PLATFORMS[platform], precision)
        ours: list[str | Path] = [*compiler_options(precision, include), *SOURCES]
        zig_cc(Path(scratch), *engine, *ours, *_linker_options(platform, library), "-shared", "-o", library)


def compiler_options(precision: Precision, include: Path) -> list[str]:
    """Return what `SOURCES` are compiled with."""
    magic = int.from_bytes(MAGIC[precision], "little")
    state_version = zlib.crc32(b"".join(file.read_bytes() for file in (*SOURCES, *monitor.HEADERS)))
    macros = [f"-DMAGIC={magic}u", f"-DSTATE_VERSION={state_version}u", "-DHIMAE_BUILDING"]
    return [*monitor.FLAGS, "-fvisibility=hidden", *macros, f"-I{include}", f"-I{monitor.FOLDER}"]


def _linker_options(platform: str, library: Path) -> list[str | Path]:
    if platform.startswith("windows"):
        return [f"-Wl,--out-implib,{library.with_suffix('.lib')}"]
    if platform.startswith("macos"):
        return [f"-Wl,-install_name,@rpath/{library.name}"]
    return [*FREESTANDING, PAGE_SIZE, f"-Wl,-soname,{library.name}"]
