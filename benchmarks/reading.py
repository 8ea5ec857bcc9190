"""Reading and conditioning, against pandas and SciPy doing the same job, on simulated recordings."""

import subprocess
import sys
import timeit
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np


def write(path: Path, kind: str, days: int) -> None:
    """Write a simulated recording, as an Empatica E4 does or with jittering timestamps."""
    import polars as pl

    import himae

    rate = 64 if kind == "empatica" else 25
    wave = np.tile(himae.simulate(3600, rate=rate, motion=0.3).recording.samples, 24 * days)
    if kind == "empatica":
        pl.DataFrame({"": np.r_[1.7e9, 64, 40 * wave]}).write_csv(
            path, include_header=False, float_precision=2
        )
    else:
        stamps = (
            1_700_000_000_000
            + 40 * np.arange(len(wave))
            + np.random.default_rng(0).integers(-1, 2, len(wave))
        )
        pl.DataFrame({"timestamp": stamps, "ppg": np.rint(2e6 + 1000 * wave).astype(int)}).write_csv(path)


def ours(path: Path, kind: str) -> int:
    """Read and condition with himae, and count the windows."""
    from himae.readers.options import ReadOptions
    from himae.readers.sources import Input, open_source
    from himae.signal.conditioning import Conditioning

    source = open_source(Input(path, path.name, ReadOptions(polarity="up")), Conditioning())
    return sum(len(windows.signal) for _, windows in source.blocks())


def theirs(path: Path, kind: str) -> int:
    """Do the same with pandas and SciPy."""
    return len(scipy_windows(path, kind))


def scipy_windows(path: Path, kind: str) -> np.ndarray:
    """Filter the whole recording at its own rate, which is SciPy's quickest way. Nothing is checked."""
    import pandas as pd
    from scipy import signal

    if kind == "empatica":
        column = pd.read_csv(path, header=None)[0].to_numpy()
        rate, x = round(column[1]), column[2:]
    else:
        table = pd.read_csv(path)
        time = (table["timestamp"] - table["timestamp"][0]).to_numpy() / 1000
        rate = round(1 / np.median(np.diff(time)))
        x = np.interp(np.arange(round(time[-1] * rate) + 1) / rate, time, table["ppg"])
    x = signal.sosfiltfilt(signal.butter(4, (0.35, 10), "bandpass", fs=rate, output="sos"), x)
    x = signal.resample_poly(x.astype(np.float32), 100, rate)
    windows = x[: len(x) // 1000 * 1000].reshape(-1, 1000)
    low, high = windows.min(axis=1, keepdims=True), windows.max(axis=1, keepdims=True)
    return 2 * (windows - low) / (high - low) - 1


def fastest(call, repeat: int) -> float:
    """Return the seconds of the quickest of several calls."""
    return min(timeit.repeat(call, number=1, repeat=repeat))


def compare(path: Path, kind: str, days: int) -> None:
    """Print the row of one long file."""
    assert ours(path, kind) == theirs(path, kind) == 8640 * days
    repeat = 3 if days == 1 else 1
    warm = [fastest(partial(job, path, kind), repeat) for job in (ours, theirs)]
    commands = [[sys.executable, __file__, name, path, kind] for name in ("ours", "theirs")]
    cold = [fastest(partial(subprocess.run, command, check=True), repeat) for command in commands]
    cells = [f"{a:.2f} and {b:.2f} s: {b / a:.1f}x" for a, b in (warm, cold)]
    print(f"| {kind}, {days} d | {' | '.join(cells)} |")


def compare_first_minute(path: Path) -> None:
    """Cut a timestamped file short, and print its row."""
    with path.open() as file:
        minute = "".join(islice(file, 1 + 60 * 25 + 1))
    path.write_text(minute)
    assert ours(path, "timestamped") == theirs(path, "timestamped") == 6
    a, b = (1000 * fastest(partial(job, path, "timestamped"), 100) for job in (ours, theirs))
    print(f"| timestamped, 1 min | {a:.1f} and {b:.1f} ms: {b / a:.1f}x | |")


if __name__ == "__main__":
    if sys.argv[1:]:
        {"ours": ours, "theirs": theirs}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])
        sys.exit()
    print("| Input | With libraries loaded | As a new process |\n| --- | --- | --- |")
    with TemporaryDirectory() as scratch:
        for kind, days in (("empatica", 1), ("timestamped", 1), ("timestamped", 10)):
            write(path := Path(scratch) / "BVP.csv", kind, days)
            compare(path, kind, days)
        compare_first_minute(path)
