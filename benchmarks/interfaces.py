"""Time every command and public function on a small and a large input, and print a Markdown table.

python benchmarks/interfaces.py [WORD...]

With words, only the rows whose names hold one of them are run. A command is a new process, so its time
includes its imports; a function is called with its libraries loaded. All inputs are simulated.
"""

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


@dataclass
class Inputs:
    folder: Path
    minutes: int
    windows: int
    people: int
    seen: int
    predicted: tuple[int, int, int]

    def __post_init__(self):
        self.folder.mkdir()
        hour = np.rint(2e6 + 1000 * himae.simulate(3600, "pvc", rate=RATE, motion=0.2).recording.samples)
        self.samples = np.resize(hour, self.minutes * 60 * RATE)
        self.x = np.resize(himae.simulate(1000).recording.samples, (self.windows, 1000))
        self.file, self.manifest, self.predictions = (
            self.folder / f"{name}.csv" for name in ("recording", "manifest", "predictions")
        )
        write_recording(self.samples.astype(int), self.file)
        as_table(*simulate(*self.predicted)).sink_csv(self.predictions)
        for i in range(self.people):
            simulation = himae.simulate(200, ("sinus", "af")[i % 2], rate=RATE, motion=0.1, seed=i)
            write_recording(simulation.recording.samples, self.folder / f"{i}.csv")
        person = pl.int_range(self.people)
        pl.select(path=pl.format("{}.csv", person), person_id=person, af=person % 2).write_csv(self.manifest)
        self.sizes = {
            "signal": f"{self.minutes} min" if self.minutes < 60 else f"{self.minutes // 60} h",
            "windows": f"{self.windows:,} window{'s' * (self.windows > 1)}",
            "cohort": f"{self.people} people, {20 * self.people:,} windows",
            "training": f"{self.seen:,} windows seen",
            "predictions": f"{self.predicted[0]:,} windows, {self.predicted[2]} models",
            None: "",
        }

    @cached_property
    def store(self):
        return himae.prepare(self.manifest, self.out).folder

    @property
    def out(self):
        """A new folder each time, so that nothing resumes."""
        return Path(mkdtemp(dir=self.folder))


def write_recording(samples, path):
    stamps = 1_700_000_000_000 + np.arange(len(samples)) * (1000 // RATE)
    pl.DataFrame({"timestamp": stamps, "ppg": samples}).write_csv(path)


def command(name, size, arguments=""):
    def run(given):
        words = [word.format(given) for word in f"{name} {arguments}".split()]
        with given.file.open("rb") as signal:
            subprocess.run(
                [sys.executable, "-m", "himae", *words], stdin=signal, capture_output=True, check=True
            )

    return f"himae {name}", size, run


def stream(given):
    live = himae.Stream(RATE, polarity="up")
    for packet in given.samples.reshape(-1, RATE):
        live.push(packet)
    live.close()


@torch.no_grad()
def encode(given):
    network = HiMAE().eval()
    for batch in torch.from_numpy(given.x).float()[:, None].split(64):
        network.encode(batch)


def pretraining(given):
    return himae.Pretraining(windows=given.seen)


BASE, SCREEN = himae.load("base"), himae.load("screen")
FORMATS = ("watch", "onnx", "torchscript", *["executorch"] * bool(find_spec("executorch")))
LABELLED, TRAINED = "{0.store} --label af -o {0.out}", "--windows {0.seen}"
ROWS = [
    command("--help", None),
    command("demo", None, "{0.out}"),
    command("info", "signal", "{0.file}"),
    command("screen", "signal", "{0.file} -o {0.out}/o.csv"),
    command("screen --report", "signal", "{0.out}/o.html {0.file} -o {0.out}/o.csv"),
    command("screen -", "signal", "-o -"),
    command("embed", "signal", "{0.file} -o {0.out}/o.parquet"),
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
    ("embed", "signal", lambda given: himae.embed(given.file)),
    ("Stream.push, 1 s at a time", "signal", stream),
    ("Model.score", "windows", lambda given: SCREEN.score(given.x)),
    ("Model.embed", "windows", lambda given: BASE.embed(given.x)),
    ("Embedder.fit_transform", "windows", lambda given: Embedder().fit_transform(given.x)),
    ("HiMAE.encode", "windows", encode),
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


def timed(run, given):
    """The least of three calls, unless the first is slow."""
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = time.perf_counter()
        run(given)
        times.append(time.perf_counter() - start)
    return f"{min(times):.3g} s" if min(times) >= 1 else f"{1000 * min(times):.3g} ms"


def main(words):
    with TemporaryDirectory() as scratch:
        small = Inputs(Path(scratch, "small"), 5, windows=1, people=12, seen=64, predicted=(1000, 20, 2))
        large = Inputs(Path(scratch, "large"), 1440, 5000, people=200, seen=1280, predicted=(77_899, 139, 6))
        for name in himae.__all__:  # imports and stores are made before the clock starts
            getattr(himae, name)
        assert small.store and large.store
        print("| Command or function | Small input | Time | Large input | Time |\n" + "| --- " * 5 + "|")
        for name, size, run in ROWS:
            if not words or any(word in name for word in words):
                cells = [small.sizes[size], timed(run, small)]
                cells += [large.sizes[size], timed(run, large)] if size else ["", ""]
                code, comma, rest = name.partition(",")
                print(f"| `{code}`{comma}{rest} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
