"""The paper's PVC walk-through, on simulated people: pretrain, probe, evaluate and export.

It needs the train and export extras. Simulated beats are easy, so its figures say nothing of real ones.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import himae
from himae.export import export

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default=Path("pvc-example"))
parser.add_argument("--people", type=int, default=60, help="Each gives three minutes of signal.")
parser.add_argument("--windows", type=int, default=10_000, help="How many windows pretraining sees.")
arguments = parser.parse_args()
folder = arguments.folder

print("1. Simulate a cohort. Its manifest gives the time of each PVC, as an ECG would.")
(folder / "cohort").mkdir(parents=True, exist_ok=True)
rows = []
for person in range(arguments.people):
    simulation = himae.simulate(180, ["sinus", "pvc", "pvc"], motion=0.05, seed=person)
    np.savez(folder / f"cohort/{person}.npz", ppg=simulation.recording.samples, fs=100)
    beats = simulation.beats
    times = " ".join(f"{time:.2f}" for time in beats.times[(beats.kinds == "V") & (beats.times >= 0)])
    rows.append(
        {"path": f"{person}.npz", "person_id": person, "polarity": "up", "pvc_events": times or "none"}
    )
pl.DataFrame(rows).write_csv(folder / "cohort/manifest.csv")
store = himae.prepare(folder / "cohort/manifest.csv", folder / "store", workers=1)

print("2. Pretrain by masked reconstruction, which uses no label.")
# To keep the example short, its corpus is its cohort. In real work, pretrain on other people.
masking = himae.Pretraining(windows=arguments.windows, objective="masked")
encoder = himae.pretrain(store, folder / "pretrained", masking)
print(f"   Error on masked samples: {encoder.config.provenance['validation_loss']:.3f}")

print("3. Fit the paper's probe: one linear layer on the mean of stage 5.")
paper = himae.Training.preset("paper")
probe = himae.train(store, "pvc", folder / "probe", "frozen", paper, model=encoder)
print(f"   Test AUROC: {probe.config.provenance['results']['test']['pvc']['auroc']:.3f}")

print("4. Evaluate it in folds, beside the bundled encoder and the baselines.")
models = {"pretrained-here": encoder, "base": "base"}
evaluation = himae.study(
    store,
    "pvc",
    folder / "results",
    paper,
    models=models,
    regimes=["frozen"],
    budgets=(),
    stages=False,
    folds=3,
)
for model, auroc, low, high in evaluation.auroc.select("model", "auroc", "ci_low", "ci_high").rows():
    print(f"   {model:16} AUROC {auroc:.3f} [{low:.3f}, {high:.3f}]")
print(f"   See {folder / 'results/report.html'}")

print("5. Export it as TorchScript, the paper's route. The format `watch` gives a library for Wear OS.")
difference = export(probe, "torchscript", folder / "probe.pt")
print(f"   {folder / 'probe.pt'} matches the model to {difference:.1g}.")
