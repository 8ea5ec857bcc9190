"""Time `himae screen` as a whole process beside a pandas, SciPy and PyTorch script, as a Markdown table.

Run it on an idle machine: with one core busy, PyTorch's threads wait on each other and take 20 times as long.
"""

import argparse
import compileall
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from reading import fastest, scipy_windows, write

import himae

RATE = 25


def plain_script(path: Path) -> None:
    """Score an Empatica file as a user would without himae's readers and engine."""
    import pandas as pd
    import torch

    network = himae.load("screen").module()
    windows = torch.from_numpy(scipy_windows(path, "empatica"))
    with torch.inference_mode():
        outputs = torch.cat([network(batch[:, None]) for batch in windows.split(32)])
    pd.DataFrame(outputs.numpy()).to_csv(path.with_name("plain.csv"))


def write_minutes(folder: Path, count: int) -> None:
    """Write files of a minute each, with timestamps and no polarity."""
    import polars as pl

    hour = np.rint(2e6 + 1000 * himae.simulate(3600, rate=RATE, motion=0.3).recording.samples).astype(int)
    minutes = hour.reshape(60, -1)
    stamps = 1_700_000_000_000 + np.arange(60 * RATE) * (1000 // RATE)
    folder.mkdir()
    for i in range(count):
        pl.DataFrame({"timestamp": stamps, "ppg": minutes[i % 60]}).write_csv(folder / f"{i}.csv")


def seconds(command: list[object], repeat: int) -> float:
    """Give the least wall time of a process."""
    return fastest(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True), repeat)


def compare(folder: Path, files: int, baseline: str | None) -> None:
    """Make the inputs in a folder, and print a row for each."""
    day, short, many = folder / "day.csv", folder / "short.csv", folder / "many"
    write(day, "empatica", 1)
    short.write_text("".join(day.read_text().splitlines(keepends=True)[: 2 + 300 * 64]))
    write_minutes(many, files)
    plain = [sys.executable, __file__, "--plain"]
    jobs = (  # title, himae's arguments, the plain script's, runs
        ("24 h, Empatica", [day], [*plain, day], 2),
        ("5 min, Empatica", [short], [*plain, short], 3),
        (f"{files:,} files of 1 min, one worker", [many, "--workers", 1], None, 1),
    )
    headings = ["Input", "`himae screen`", "Plain script", *(["Baseline"] if baseline else [])]
    print(f"| {' | '.join(headings)} |\n" + "| --- " * len(headings) + "|")
    for title, arguments, script, repeat in jobs:
        screen = ["-m", "himae", "screen", *arguments, "-o", folder / "scores.csv"]
        ours = seconds([sys.executable, *screen], repeat)
        cells = [title, f"{ours:.2f} s" if script else f"{ours:.1f} s, {1000 * ours / files:.1f} ms each"]
        for other in (script, [baseline, *screen]) if baseline else (script,):
            theirs = seconds(other, repeat) if other else None
            cells.append(f"{theirs:.2f} s: {theirs / ours:.1f}x" if theirs else "")
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000, help="how many short files to screen")
    parser.add_argument("--baseline", metavar="PYTHON", help="also time the himae of this interpreter")
    parser.add_argument("--plain", type=Path, metavar="FILE", help="only run the plain script on this file")
    asked = parser.parse_args()
    if asked.plain:
        plain_script(asked.plain)
        return
    compileall.compile_dir(Path(himae.__file__).parent, quiet=1)  # as pip does when it installs
    with TemporaryDirectory() as scratch:
        compare(Path(scratch), asked.files, asked.baseline)


if __name__ == "__main__":
    main()
