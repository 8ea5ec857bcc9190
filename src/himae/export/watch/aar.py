"""himae.aar: the libraries, the model, the classes and their keep rules, as one Android dependency."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

MANIFEST = b"""<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="org.himae">
    <uses-sdk android:minSdkVersion="26" />
</manifest>
"""
KEEP_RULES = b"""# The native library finds these classes and methods by name.
-keep,includedescriptorclasses class org.himae.Himae, org.himae.Monitor { native <methods>; }
"""


def find_javac() -> str | None:
    """Return the Java compiler of JAVA_HOME or of the path, if there is one that works."""
    home = os.environ.get("JAVA_HOME")
    javac = shutil.which("javac", path=Path(home, "bin")) if home else None
    javac = javac or shutil.which("javac")
    if javac is None:
        return None
    works = subprocess.run([javac, "-version"], capture_output=True).returncode == 0  # macOS has a stand-in
    return javac if works else None


def write_aar(export: Path, javac: str) -> None:
    """Pack a finished export into himae.aar within it."""
    with TemporaryDirectory() as classes:
        options = ["--release", "8", "-Xlint:-options", "-d", classes]
        subprocess.run([javac, *options, *export.glob("java/**/*.java")], check=True)
        jar = _zipped(_files_in(Path(classes), ""))
    contents = {"AndroidManifest.xml": MANIFEST, "classes.jar": jar, "proguard.txt": KEEP_RULES, "R.txt": b""}
    contents |= _files_in(export / "jniLibs", "jni/")
    contents |= _files_in(export / "assets", "assets/")
    (export / "himae.aar").write_bytes(_zipped(contents))


def _files_in(folder: Path, prefix: str) -> dict[str, bytes]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {prefix + file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _zipped(contents: Mapping[str, bytes]) -> bytes:
    """Make a zip with no dates, so that the same model gives the same bytes."""
    with ZipFile(buffer := BytesIO(), "w") as archive:
        for name, content in contents.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return buffer.getvalue()
