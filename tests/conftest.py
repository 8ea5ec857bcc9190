import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

import himae
from himae.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real PPG that HIMAE_DATA names; only outside CI may tests skip without it."""
    folder = os.environ.get("HIMAE_DATA")
    if not folder and not os.environ.get("CI"):
        pytest.skip("HIMAE_DATA does not name a folder of real PPG")
    if not folder or not Path(folder).is_dir():
        pytest.fail(f"HIMAE_DATA must name the folder of real PPG, and is {folder!r}")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def write_recording():
    """Write a simulated recording as a CSV with a time column; returns the simulation."""

    def write(path, seconds=60, rhythm="sinus", rate=25, **options):
        simulation = himae.simulate(seconds, rhythm, rate=rate, **options)
        samples = simulation.recording.samples
        path.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"time_s": np.arange(len(samples)) / rate, "ppg": samples}).write_csv(path)
        return simulation

    return write


@pytest.fixture(scope="session")
def manifest(tmp_path_factory, write_recording):
    """A simulated cohort of 24 people with 40 s each, half of them in atrial fibrillation."""
    folder, rows = tmp_path_factory.mktemp("cohort"), []
    for i in range(24):
        rhythm, heart_rate = ("af", "sinus", "af", "bigeminy")[i % 4], 55 + i * 7 % 48
        write_recording(folder / f"{i}.csv", 40, rhythm, heart_rate=heart_rate, seed=i)
        labels = {"af": int(rhythm == "af"), "rhythm": rhythm, "heart_rate": None if i == 5 else heart_rate}
        about = {"age": 30 + i * 11 % 40, "sex": "fm"[i // 4 % 2]}
        rows.append({"path": f"{i}.csv", "person_id": f"{i:03}", "polarity": "up"} | labels | about)
    pl.DataFrame(rows).write_csv(folder / "manifest.csv")
    return folder / "manifest.csv"


@pytest.fixture(scope="session")
def store(manifest, tmp_path_factory):
    return himae.prepare(manifest, tmp_path_factory.mktemp("store"))


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process; returns its exit code and all that it printed."""
    monkeypatch.setenv("HIMAE_TRACEBACK", "1")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, "".join(capsys.readouterr())

    return run
