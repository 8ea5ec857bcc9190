"""Time every command and public function on a small and a large input, and print a Markdown table.

A command is a new process, so its time includes its imports; a function is called with its libraries loaded.
All inputs are simulated.
"""

import argparse
import compileall
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import polars as pl
import torch
from evaluate import as_table, simulate

import himae
from himae.export import export
from himae.nn import HiMAE
from himae.sklearn import Embedder

RATE = 25
PERSON_S = 200
MADE_BEFOREHAND = {
    "signal": ("file",),
    "windows": ("x",),
    "cohort": ("store",),
    "training": ("store",),
    "predictions": ("predictions",),
    None: (),
}


@dataclass
class Inputs:
    """Inputs of one size, each made when it is first needed."""

    folder: Path
    minutes: int
    windows: int
    people: int
    seen: int
    predicted: tuple[int, int, int]

    def describe(self, kind):
        """Say how large the input of a kind is."""
        return {
            "signal": f"{self.minutes} min" if self.minutes < 60 else f"{self.minutes // 60} h",
            "windows": "1 window" if self.windows == 1 else f"{self.windows:,} windows",
            "cohort": f"{self.people} people, {self.people * PERSON_S // 10:,} windows",
            "training": f"{self.seen:,} windows seen",
            "predictions": f"{self.predicted[0]:,} windows, {self.predicted[2]} models",
            None: "",
        }[kind]

    @cached_property
    def samples(self):
        """A watch's counts: up to an hour, repeated."""
        simulation = himae.simulate(60 * min(self.minutes, 60), "pvc", rate=RATE, motion=0.2)
        return np.resize(np.rint(2e6 + 1000 * simulation.recording.samples), self.minutes * 60 * RATE)

    @cached_property
    def file(self):
        """Those counts as a CSV."""
        return write_recording(self.samples.astype(int), self.out / "recording.csv")

    @cached_property
    def x(self):
        """Windows at 100 Hz."""
        return np.resize(himae.simulate(1000).recording.samples, (self.windows, 1000))

    @cached_property
    def manifest(self):
        """A cohort in which every other person has AF."""
        folder = self.out
        for i in range(self.people):
            simulation = himae.simulate(PERSON_S, ("sinus", "af")[i % 2], rate=RATE, motion=0.1, seed=i)
            write_recording(simulation.recording.samples, folder / f"{i}.csv")
        person = pl.int_range(self.people)
        rows = pl.select(path=pl.format("{}.csv", person), person_id=person, af=person % 2)
        rows.write_csv(folder / "manifest.csv")
        return folder / "manifest.csv"

    @cached_property
    def store(self):
        """That cohort's windows."""
        return himae.prepare(self.manifest, self.out).folder

    @cached_property
    def predictions(self):
        """A table for `evaluate`."""
        path = self.out / "predictions.csv"
        as_table(*simulate(*self.predicted)).sink_csv(path)
        return path

    @property
    def out(self):
        """A new folder each time, so that nothing resumes."""
        return Path(mkdtemp(dir=self.folder))


def write_recording(samples, path):
    """Write samples beside Unix time in milliseconds."""
    stamps = 1_700_000_000_000 + np.arange(len(samples)) * (1000 // RATE)
    pl.DataFrame({"timestamp": stamps, "ppg": samples}).write_csv(path)
    return path


def command(name, kind, arguments=""):
    """Make the row of a command. In `arguments`, {0} is the `Inputs`."""

    def run(given):
        words = [word.format(given) for word in f"{name} {arguments}".split()]
        piped = given.file.read_bytes() if name.endswith(" -") else b""
        done = subprocess.run([sys.executable, "-m", "himae", *words], input=piped, capture_output=True)
        if done.returncode:
            raise himae.HimaeError(done.stderr.decode())

    return f"himae {name}", kind, run


def stream(given):
    """Push the signal a second at a time."""
    live = himae.Stream(RATE, polarity="up")
    for packet in given.samples.reshape(-1, RATE):
        live.push(packet)
    live.close()


@torch.no_grad()
def in_batches(forward, given):
    """Run a PyTorch function over the windows."""
    for batch in torch.from_numpy(given.x).float()[:, None].split(64):
        forward(batch)


def pretraining(given):
    """Give the settings of a short run."""
    return himae.Pretraining(windows=given.seen)


BASE, SCREEN = himae.load("base"), himae.load("screen")
FORMATS = ["watch", "onnx", "torchscript"] + (["executorch"] if find_spec("executorch") else [])
LABELLED, TRAINED = "{0.store} --label af -o {0.out}", "--windows {0.seen}"
HIDDEN = np.arange(1000) // 50 % 4 == 0
ROWS = [
    command("--help", None),
    command("demo", None, "{0.out}"),
    command("info", "signal", "{0.file}"),
    command("screen", "signal", "{0.file} -o {0.out}/o.csv"),
    command("screen --report", "signal", "{0.out}/o.html {0.file} -o {0.out}/o.csv"),
    command("screen -", "signal", "-o -"),
    command("beats", "signal", "{0.file} -o {0.out}/o.csv"),
    command("summary", "signal", "{0.file} -o {0.out}"),
    command("embed", "signal", "{0.file} -o {0.out}/o.parquet"),
    command("validate", "cohort", "{0.manifest} --label af -o {0.out}"),
    command("calibrate", "cohort", LABELLED),
    command("prepare", "cohort", "{0.manifest} -o {0.out}"),
    command("pretrain", "training", f"{{0.store}} -o {{0.out}} {TRAINED}"),
    command("sweep --kernel 3", "training", f"{{0.store}} -o {{0.out}} {TRAINED}"),
    command("train --regime frozen", "cohort", LABELLED),
    command("train --regime fine-tuned", "training", f"{LABELLED} {TRAINED}"),
    command("study --regime frozen", "cohort", LABELLED),
    command("evaluate", "predictions", "{0.predictions} -o {0.out}"),
    *(command(f"export screen --format {name}", None, "-o {0.out}/model") for name in FORMATS),
    command("bench --model papagei", None),
    ("load", None, lambda given: himae.load("screen")),
    ("Model.save", None, lambda given: SCREEN.save(given.out)),
    ("simulate", "signal", lambda given: himae.simulate(60 * given.minutes, rate=RATE)),
    ("read", "signal", lambda given: himae.read(given.file)),
    ("Recording", "signal", lambda given: himae.Recording(given.samples, RATE)),
    ("screen", "signal", lambda given: himae.screen(given.file)),
    ("beats", "signal", lambda given: himae.beats(given.file)),
    ("summary, tables only", "signal", lambda given: himae.summary(given.file)),
    ("embed", "signal", lambda given: himae.embed(given.file)),
    ("Stream.push, 1 s at a time", "signal", stream),
    ("Model.score", "windows", lambda given: SCREEN.score(given.x)),
    ("Model.embed", "windows", lambda given: BASE.embed(given.x)),
    ("Model.reconstruct", "windows", lambda given: BASE.reconstruct(given.x, HIDDEN)),
    ("Model.backbone, forward", "windows", lambda given: in_batches(BASE.backbone(), given)),
    ("Embedder.fit_transform", "windows", lambda given: Embedder().fit_transform(given.x)),
    ("HiMAE.encode", "windows", lambda given: in_batches(HiMAE().eval().encode, given)),
    ("validate", "cohort", lambda given: himae.validate(given.manifest, "af")),
    ("calibrate", "cohort", lambda given: himae.calibrate(given.store, "af", given.out)),
    ("prepare", "cohort", lambda given: himae.prepare(given.manifest, given.out)),
    ("pretrain", "training", lambda given: himae.pretrain(given.store, given.out, pretraining(given))),
    (
        "sweep",
        "training",
        lambda given: himae.sweep(given.store, given.out, pretraining(given), {"kernel": [3]}),
    ),
    ("train, frozen", "cohort", lambda given: himae.train(given.store, "af", given.out, "frozen")),
    ("study, frozen", "cohort", lambda given: himae.study(given.store, "af", given.out, regimes=["frozen"])),
    ("evaluate", "predictions", lambda given: himae.evaluate(given.predictions)),
    ("export, torchscript", None, lambda given: export(SCREEN, "torchscript", given.out / "model")),
]


def cells(run, kind, given):
    """Give the input's size and the least time of three calls, or of fewer once they have taken a second."""
    for name in MADE_BEFOREHAND[kind]:
        getattr(given, name)
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = time.perf_counter()
        try:
            run(given)
        except himae.HimaeError as error:
            print(error, file=sys.stderr)
            return [given.describe(kind), "failed"]
        times.append(time.perf_counter() - start)
    least = min(times)
    return [given.describe(kind), f"{least:.3g} s" if least >= 1 else f"{1000 * least:.3g} ms"]


def main():
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose names hold one of these")
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    asked = parser.parse_args()
    compileall.compile_dir(Path(himae.__file__).parent, quiet=1)  # as pip does when it installs
    for name in himae.__all__:  # which imports it
        getattr(himae, name)
    with TemporaryDirectory() as scratch:
        small = Inputs(Path(scratch), 5, windows=1, people=24, seen=64, predicted=(1000, 20, 2))
        large = Inputs(Path(scratch), 1440, windows=2000, people=96, seen=640, predicted=(77_899, 139, 6))
        print("| Command or function | Small input | Time | Large input | Time |\n" + "| --- " * 5 + "|")
        for name, kind, run in ROWS:
            if asked.words and not any(word in name for word in asked.words):
                continue
            row = cells(run, kind, small)
            row += cells(run, kind, large) if kind and not asked.small else ["", ""]
            code, comma, rest = name.partition(",")
            print(f"| `{code}`{comma}{rest} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
