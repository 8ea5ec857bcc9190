"""Where recipes find the data and keep their work, how they split it, and how they log."""

import os
import shutil
import time
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import torch
from lessons.material import gather

from himae.cohorts.prepare import prepare
from himae.cohorts.store import Store
from himae.nn.devices import pick_device
from himae.observer import Observer
from himae.output import atomic

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("HIMAE_DATA", ROOT.parent / "shared" / "data"))
BUILD = ROOT / "build"
WEIGHTS = ROOT / "src" / "himae" / "models" / "weights"
BEATS = DATA / "beats" / "vitaldb.parquet"
TREADMILL = DATA / "cohorts" / "wrist-heart-rate" / "manifest.csv"  # for evaluation only
READOUTS = ROOT / "recipes" / "readouts.safetensors"  # learnt with `base`, and the start of `screen`
DEVICE = pick_device("auto")

# The split of the studies that are too slow for folds. It was chosen by label counts alone, so that no one
# patient holds half of a part's PVC windows.
HELD_OUT = {
    "validation": ("p01", "p03", "p09", "p25", "p30", "p35"),
    "test": ("p08", "p10", "p16", "p21", "p24", "p31", "p34"),
}


class Log(Observer):
    """Prints progress once a minute, for a log file."""

    last = 0.0

    def progress(self, task: str, done: int, total: int) -> None:
        if time.monotonic() - self.last > 60:
            self.last = time.monotonic()
            self.note(f"{task}: {done:,} of {total:,}")

    def note(self, message: str) -> None:
        print(time.strftime("%H:%M:%S"), message, flush=True)


def corpus() -> Store:
    """A window every 2 s, so that each pass over a recording sees it cropped differently."""
    return prepare(DATA / "pretrain" / "manifest.csv", BUILD / "open-corpus", hop=2, observer=Log())


@cache
def material(part: str) -> dict[str, torch.Tensor]:
    path = BUILD / f"material-{part}.npz"
    if not path.exists():
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **gather(corpus(), BEATS, part))
    return {name: torch.from_numpy(values).to(DEVICE) for name, values in np.load(path).items()}


def arrhythmia() -> Store:
    """The cohort with its PVC label named, and with our split."""
    copy = BUILD / "arrhythmia.h5"
    if not copy.exists():
        parts = {person: name for name, people in HELD_OUT.items() for person in people}
        with (
            atomic(copy) as scratch,
            h5py.File(shutil.copyfile(DATA / "cohorts/arrhythmia/windows.h5", scratch), "a") as file,
        ):
            file.move("labels", "pvc")
            file["split"] = [parts.get(person, "train") for person in file["patient_ids"].asstr()]
    folder = BUILD / "arrhythmia"
    return Store.open(folder) if (folder / "store.json").exists() else prepare(copy, folder, polarity="up")
