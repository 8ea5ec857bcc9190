"""Screen, review, calibrate and validate, on simulated people. It needs no PyTorch.

Simulated rhythms are easy, so its figures say nothing of real ones.
"""

import argparse
from pathlib import Path

import polars as pl

import himae

PEOPLE = 24
ONSET_S = 50  # of atrial fibrillation (AF), in every second person
END_S = 140

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default=Path("loop-example"))
folder = parser.parse_args().folder.resolve()
folder.mkdir(parents=True, exist_ok=True)

rows = []
for person in range(PEOPLE):
    has_af = person % 2
    rhythms = ["sinus", "af" if has_af else "sinus"]
    simulation = himae.simulate([ONSET_S, END_S - ONSET_S], rhythms, rate=25, seed=1000 + person)
    path = folder / f"person-{person}.csv"
    pl.DataFrame({"ppg": simulation.recording.samples}).write_csv(path)
    about = {"path": str(path), "person_id": f"p{person}", "rate": 25, "pilot": person < PEOPLE / 2}
    rows.append(about | {"start_s": 0, "end_s": ONSET_S, "af": 0})
    rows.append(about | {"start_s": ONSET_S, "end_s": END_S, "af": has_af})
truth = pl.DataFrame(rows)
pilot = truth.filter("pilot").drop("pilot")
truth.remove("pilot").drop("pilot").write_csv(folder / "holter.csv")

print("1. Screen a pilot group, who have no labels yet.")
pilot.select("path", "person_id", "rate").unique(maintain_order=True).write_csv(folder / "pilot.csv")
scores = himae.screen(folder / "pilot.csv", report=folder / "pilot.html", workers=1)
scores.write_csv(folder / "scores.csv")
print(f"   {scores.filter(af_episode=1)['person_id'].n_unique()} people have an episode of AF.")

print(f"2. Review the episodes and spot checks in {folder / 'pilot.html'}")
verdicts = folder / "verdicts.csv"
if not verdicts.exists():
    print(f"   The simulator's truth stands in. For your own verdicts, replace {verdicts} and run again.")
    pilot.write_csv(verdicts)

print("3. Calibrate the head for AF on the verdicts.")
ours = himae.calibrate(verdicts, "af", folder / "our-screen", specificity=0.95, overwrite=True, workers=1)
reached = ours.config.provenance["calibrated"]["af"]
interval = f"[{reached['specificity_low']:.3f}, {reached['specificity_high']:.3f}]"
print(f"   Cross-validated specificity: {reached['specificity']:.3f} {interval}")

print("4. Validate the new model and the old on other people, whose labels are as from a Holter ECG.")
models = {"ours": ours, "screen": "screen"}
validation = himae.validate(folder / "holter.csv", "af", folder / "validation", model=models, workers=1)
for point in validation.operating_points.filter(threshold_from="model").to_dicts():
    rates = f"sensitivity {point['sensitivity']:.3f}, specificity {point['specificity']:.3f}"
    print(f"   {point['model']:6} {rates}, false alerts a day {point['false_alerts_per_day']:.1f}")
print(f"   See {folder / 'validation/report.html'}")
