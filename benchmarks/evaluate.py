"""Speed of `evaluate`, `validate`, `calibrate` and `train`, on simulated predictions and people.

python benchmarks/evaluate.py [paper] [large] [cohorts]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import himae
from himae.evaluation import evaluate
from himae.stats.bootstrap import Bootstrap, interval
from himae.stats.ranking import Ranking

RESAMPLES = 1000
LOOPED = 200  # the slow loop runs this many resamples of one model, and its time is scaled up
PREVALENCE = 0.103


def simulate(windows, people, models):
    """Return each window's person and label, and each model's scores."""
    generator = np.random.default_rng(0)
    person = np.sort(np.r_[np.arange(people), generator.integers(people, size=windows - people)])
    labels = generator.random(windows) < generator.beta(1, 1 / PREVALENCE - 1, people)[person]
    noise = generator.normal(size=(models, windows)) + generator.normal(0, 0.5, (models, people))[:, person]
    skill = np.linspace(2, 1, models)[:, None]
    return person, labels, 1 / (1 + np.exp(2 - skill * labels - noise))


def as_table(person, labels, scores):
    """Make a lazy prediction table."""
    rows = pl.LazyFrame(
        {"person_id": person, "sample_id": np.arange(len(person)), "y_true": labels.astype(int)}
    )
    rows = rows.with_columns(
        pl.col("person_id").cast(pl.String).str.zfill(5),
        task=pl.lit("pvc"),
        regime=pl.lit("frozen"),
        split=pl.lit("test"),
    )
    return pl.concat(
        rows.with_columns(model=pl.lit(f"model-{number}"), y_score=pl.Series(each))
        for number, each in enumerate(scores)
    )


def timed(function, repeats=1):
    """Return the least wall time of `repeats` calls, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def paper(windows=77_899, people=139, models=6):
    """Compare the bootstrap with a loop over scikit-learn, at the size of the paper's PVC test set."""
    person, labels, scores = simulate(windows, people, models)
    table = as_table(person, labels, scores).collect()

    def ours():
        bootstrap = Bootstrap.draw(person, RESAMPLES)
        return [interval(Ranking(labels, each).areas(bootstrap)[0]) for each in scores]

    def loop():
        rows_of = [np.flatnonzero(person == number) for number in range(people)]
        aurocs = []
        for times in Bootstrap.draw(person, LOOPED).weights.T[1:]:
            rows = np.concatenate([rows_of[number] for number in np.repeat(range(people), times.astype(int))])
            aurocs.append(roc_auc_score(labels[rows], scores[0][rows]))
        return np.percentile(aurocs, [2.5, 97.5])

    our_s, _ = timed(ours, 3)
    whole_s, _ = timed(lambda: evaluate(table, resamples=RESAMPLES), 3)
    part_s, expected = timed(loop)
    loop_s = part_s * models * RESAMPLES / LOOPED
    found = evaluate(table, resamples=LOOPED).auroc.select("ci_low", "ci_high").row(0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
    print(f"{windows:,} windows, {people} participants, {models} models, {RESAMPLES:,} resamples\n")
    print("| Method | Seconds | Speed-up |\n| --- | --- | --- |")
    print(f"| `roc_auc_score` loop, scaled from {LOOPED} resamples of one model | {loop_s:.1f} | |")
    print(f"| AUROC and AUPRC bootstrap | {our_s:.2f} | {loop_s / our_s:.0f}x |")
    print(f"| `evaluate`, every table | {whole_s:.2f} | {loop_s / whole_s:.0f}x |\n")


def large(windows=5_000_000, people=50_000, models=2):
    """Time a large CSV file to its report, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "predictions.csv")
        as_table(*simulate(windows, people, models)).sink_csv(path)
        command = [sys.executable, "-m", "himae", "evaluate", path, "-o", folder]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print("| Windows | Participants | Models | CSV file to report, s | Peak memory, GB |")
    print("| --- | --- | --- | --- | --- |")
    print(f"| {windows:,} | {people:,} | {models} | {seconds:.1f} | {peak / 1e9:.2f} |")


def write_cohort(folder, people, seconds=120):
    """Write each person's recording and a manifest. Every second person has atrial fibrillation."""
    folder.mkdir()
    rows = []
    for person in range(people):
        simulation = himae.simulate(seconds, "af" if person % 2 else "sinus", rate=25, seed=person)
        pl.DataFrame({"ppg": simulation.recording.samples}).write_csv(folder / f"{person}.csv")
        rows.append({"path": f"{person}.csv", "person_id": person, "rate": 25, "af": person % 2})
    pl.DataFrame(rows).write_csv(folder / "manifest.csv")
    return folder / "manifest.csv"


def jobs(manifest):
    """Return each function's call on a cohort, in one process."""
    folder = manifest.parent
    saving = {"overwrite": True, "workers": 1}
    return {
        "validate": lambda: himae.validate(manifest, "af", folder / "validation", **saving),
        "evaluate": lambda: evaluate(folder / "validation/predictions.csv").save(folder / "evaluation"),
        "calibrate": lambda: himae.calibrate(manifest, "af", folder / "calibrated", **saving),
        "train": lambda: himae.train(manifest, "new=af", folder / "trained", model="screen", **saving),
    }


def cohorts(sizes=(24, 240)):
    """Time each function on a cohort and on one of ten times the people, with its libraries loaded."""
    with tempfile.TemporaryDirectory() as folder:
        small, big = (jobs(write_cohort(Path(folder, str(people)), people)) for people in sizes)
        print(
            f"\n| Two minutes a person | {sizes[0]} people, s | {sizes[1]} people, s |\n| --- | --- | --- |"
        )
        for name in small:
            print(f"| `{name}` | {timed(small[name], 2)[0]:.2f} | {timed(big[name])[0]:.2f} |")


if __name__ == "__main__":
    benchmarks = {one.__name__: one for one in (paper, large, cohorts)}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
