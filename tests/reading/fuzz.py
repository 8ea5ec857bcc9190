"""Read damaged files of every format, under a cap on time and memory: `python fuzz.py TRIALS [SEED]`.

Each must give a recording or an InputError. A crash or a stall ends the process, and leaves the file.
"""

import faulthandler
import gzip
import runpy
import shutil
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from himae.errors import InputError
from himae.readers import read, recordings_in
from himae.readers.live import TextParser
from himae.readers.options import ReadOptions
from himae.readers.precut import read_precut
from himae.readers.tables import read_cells, read_table

MOST_SECONDS, MOST_BYTES = 30, 3 << 30
TOKENS = [b"9" * 19, *b'|\n|\r|,|"|\t|-|:|\0|0|1e308|NaN|inf|[|x'.split(b"|")]


def damaged(content, rng):
    """Cut, overwrite, insert, repeat or drop bytes, mostly where headers and footers are."""
    if content.startswith(b"\x1f\x8b") and rng.random() < 0.8:
        return gzip.compress(damaged(gzip.decompress(content), rng))
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        near = int(rng.exponential(200))
        places = len(content) + 1
        at = rng.choice([near, near, len(content) - near, rng.integers(places)]) % places
        match rng.integers(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + near]
            case 2:
                content[at:at] = content[at : at + near]
            case 3 | 4:
                content[at : at + rng.integers(3)] = TOKENS[rng.integers(len(TOKENS))]
            case _:
                content[at : at + 1] = rng.bytes(1)
    return bytes(content)


def read_recording(path, **options):
    recording = read(path, **options)
    first, count = recording.locate(np.arange(0, min(recording.duration, 1e4), 10), 10)
    assert (first + count <= len(recording.samples)).all()
    assert repr(recording.ecg)


def read_stream(path):
    lines = path.read_bytes().splitlines(keepends=True)
    parser = TextParser(b"".join(lines[:450]), ReadOptions())
    parser.parse(b"".join(lines[450:]))
    parser.finish()


def read_windows(path):
    if precut := read_precut(path):
        precut.take(np.arange(min(precut.rows.height, 2)))


def uses_of(path):
    yield lambda: read_recording(path)
    yield lambda: read_recording(path, rate=25, channel="best", timezone="Europe/Berlin")
    yield lambda: recordings_in(path.parent)
    if path.suffix in (".csv", ".txt"):
        yield lambda: read_stream(path)
    if path.suffix in (".csv", ".parquet", ".xlsx"):
        yield lambda: (read_cells(path, expect=["time"]), read_table(path))
    if path.suffix == ".h5":
        yield lambda: read_windows(path)


def fuzz(name, write, trials, rng, scratch):
    """Return the number of trials that raised anything but an InputError."""
    path = scratch / "trial" / name
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir()
    write(path, np.rint(50_000 + 1000 * np.sin(np.arange(750) / 3)))
    intact = path.read_bytes()
    failures = 0
    for trial in range(trials):
        path.write_bytes(damaged(intact, rng))
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        try:
            for use in uses_of(path):
                with suppress(InputError), warnings.catch_warnings(action="error"):
                    use()
        except BaseException:
            failures += 1
            kept = shutil.copy(path, scratch / f"{trial}-{name}")
            sys.stderr.write(f"{kept}\n{traceback.format_exc(limit=-4)}")
    return failures


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    trials, seed = map(int, [*sys.argv[1:], 0][:2])
    module = runpy.run_path(Path(__file__).with_name("writers.py"))
    writers = module["WRITERS"] | module["OTHER_WRITERS"]
    scratch = Path(tempfile.mkdtemp(prefix="himae-fuzz-"))
    rng = np.random.default_rng(seed)
    if sum(fuzz(name, write, trials, rng, scratch) for name, write in writers.items()):
        sys.exit(1)
    shutil.rmtree(scratch)
