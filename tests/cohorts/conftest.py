import pytest

import himae
from himae.observer import Observer


class Notes(Observer):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += f"{message}\n"


@pytest.fixture
def notes():
    """An observer that keeps the notes in its `text`."""
    return Notes()


@pytest.fixture
def prepared(tmp_path, write_recording):
    """Prepare a manifest, given as text, over the one-minute recordings a.csv and b.csv."""
    for seed, name in enumerate(("a.csv", "b.csv")):
        write_recording(tmp_path / name, seed=seed)

    def run(text, encoding="utf-8", **options):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return himae.prepare(tmp_path / "manifest.csv", tmp_path / "store", **{"polarity": "up"} | options)

    return run
