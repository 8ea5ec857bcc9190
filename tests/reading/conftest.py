import numpy as np
import pytest

from himae.readers import read


@pytest.fixture(scope="session")
def pulse():
    """Raw counts of a 72 bpm pulse at the given times."""

    def counts(times):
        phase = 2 * np.pi * 1.2 * np.asarray(times)
        return np.rint(50_000 + 1000 * np.sin(phase) + 300 * np.sin(2 * phase + 1) + 200 * np.sin(phase / 7))

    return counts


@pytest.fixture(scope="session")
def wave(pulse):
    """30 s at 25 Hz."""
    return pulse(np.arange(750) / 25)


@pytest.fixture
def read_text(tmp_path):
    """Reads a header and rows, or a whole text, as a recording."""

    def write_and_read(header, rows=(), *, encoding="utf-8", **options):
        path = tmp_path / "recording.csv"
        path.write_bytes("\n".join([header, *rows] if header else rows).encode(encoding))
        return read(path, **options)

    return write_and_read
