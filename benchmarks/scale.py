"""Time and peak memory of the commands at one and ten times an input, on simulated recordings.

python benchmarks/scale.py [long] [many] [store] [shards]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

RATE = 25
DIGESTS_PER_WINDOW = 4


def measure(title: str, *arguments: object) -> None:
    """Run a command in a new process, and print its row of the table."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "himae", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    print(f"| {title} | {time.perf_counter() - start:.1f} s | {usage.ru_maxrss / 1e6:.2f} GB |", flush=True)


def apart(function: str, *arguments: object) -> None:
    """Call a function in another process, since a child's peak memory starts from its parent's."""
    subprocess.run([sys.executable, __file__, "--call", function, *map(str, arguments)], check=True)


def make_cohort(folder: str, people: str, seconds: str) -> None:
    """Write a recording for each person, with noise of its own so that none is a copy, and a manifest."""
    import numpy as np
    import polars as pl

    import himae

    hour = himae.simulate(3600, rate=RATE, motion=0.3).recording.samples
    rng = np.random.default_rng(0)
    count = int(seconds) * RATE
    stamps = 1_700_000_000_000 + np.arange(count) * (1000 // RATE)
    Path(folder).mkdir()
    for person in range(int(people)):
        wave = np.resize(np.roll(hour, rng.integers(len(hour))), count)
        counts = np.rint(2e6 + 1000 * wave + rng.normal(0, 30, count)).astype(np.int32)
        pl.DataFrame({"timestamp": stamps, "ppg": counts}).write_csv(f"{folder}/{person}.csv")
    lines = [f"{person}.csv,{person}\n" for person in range(int(people))]
    Path(folder, "manifest.csv").write_text("path,person_id\n" + "".join(lines))


def make_store(folder: str, shards: str, windows_in_each: str) -> None:
    """Write one person's windows as every shard, with random digests as if they were different people."""
    import numpy as np
    import polars as pl

    import himae
    from himae.cohorts.fingerprints import SCHEMA
    from himae.cohorts.store import SAMPLE, Store
    from himae.signal.conditioning import Conditioning

    count = int(windows_in_each)
    some = Conditioning().apply(himae.simulate(2000, "pvc").recording.samples.reshape(-1, 1000))
    windows = np.resize(some.astype(SAMPLE), (count, 1000))
    positions = np.arange(DIGESTS_PER_WINDOW * count)
    rng = np.random.default_rng(0)
    names = [f"shard-{number}" for number in range(int(shards))]
    Path(folder).mkdir()
    for name in names:
        windows.tofile(f"{folder}/{name}.f16")
        whose = {"recording": pl.lit(name), "person_id": pl.lit(name)}
        pl.select(**whose, start_s=10.0 * pl.int_range(count)).write_parquet(f"{folder}/{name}.parquet")
        digests = [positions // 24, positions, rng.integers(2**63, size=len(positions))]
        table = pl.DataFrame(digests, schema=SCHEMA, orient="col").with_columns(**whose)
        table.select(*whose, *SCHEMA).write_parquet(f"{folder}/{name}.digests")
    Store(Path(folder), Conditioning(), dict.fromkeys(names, count)).save()


def time_batches(folder: str) -> None:
    """Print the median time to read 1,024 random windows."""
    import numpy as np

    from himae.cohorts.store import Store

    store = Store.open(folder)
    times = []
    for indices in np.random.default_rng(0).integers(len(store), size=(50, 1024)):
        start = time.perf_counter()
        store[indices]
        times.append(time.perf_counter() - start)
    print(f"| A batch of 1,024 windows, shards: {len(store.shards):,} | {1000 * np.median(times):.1f} ms | |")


def long(folder: Path) -> None:
    """Time one recording of a day, and of ten."""
    for title, days in (("24 h", 1), ("10 days", 10)):
        cohort = folder / str(days)
        apart("make_cohort", cohort, 1, days * 86_400)
        title = f"{title} at {RATE} Hz"
        measure(f"`screen`, {title}", "screen", cohort / "0.csv", "-o", folder / "scores.csv")
        measure(f"`embed`, {title}", "embed", cohort / "0.csv", "-o", folder / "embeddings.parquet")
        measure(f"`prepare`, {title}", "prepare", cohort, "-o", folder / f"store-{days}")


def many(folder: Path) -> None:
    """Time many recordings of a minute."""
    for count in (100, 1000):
        cohort = folder / str(count)
        apart("make_cohort", cohort, count, 60)
        title = f"{count:,} files of 1 min"
        measure(f"`screen`, {title}", "screen", cohort, "-o", folder / "scores.csv")
        measure(f"`prepare`, {title}", "prepare", cohort, "-o", folder / f"store-{count}")


def store(folder: Path) -> None:
    """Time a short pretraining, which shows the cost of opening and splitting a store."""
    for count in (10, 100):
        windows = folder / f"store-{count}"
        apart("make_store", windows, count, 2000)
        title = f"`pretrain` on 256 masked windows, store of {2000 * count:,}"
        short = ("--objective", "masked", "--windows", 256)
        measure(title, "pretrain", windows, "-o", folder / f"model-{count}", *short)


def shards(folder: Path) -> None:
    """Time batches from the same number of windows in one shard, and in many."""
    for count in (1, 1500):
        apart("make_store", folder / str(count), count, 30_000 // count)
        apart("time_batches", folder / str(count))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        globals()[sys.argv[2]](*sys.argv[3:])
        sys.exit()
    print("| Command | Time | Memory |\n| --- | --- | --- |", flush=True)
    for name in sys.argv[1:] or ("long", "many", "store", "shards"):
        with TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
