"""Time and peak memory of the commands as the input grows, on simulated recordings.

python benchmarks/scale.py [long] [many] [store]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def measure(title: str, *arguments: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "himae", *map(str, arguments)], stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, title
    print(f"| {title} | {time.perf_counter() - start:.1f} s | {usage.ru_maxrss / 1e6:.2f} GB |", flush=True)


def made(maker: str, *arguments: object) -> None:
    """Inputs are made in another process, since a child's peak memory starts from its parent's."""
    subprocess.run([sys.executable, __file__, maker, *map(str, arguments)], check=True)


def make_recording(path: str, seconds: str, rate: str) -> None:
    import numpy as np
    import polars as pl

    import himae

    hour = np.rint(2e6 + 1000 * himae.simulate(3600, rate=int(rate), motion=0.3).recording.samples).astype(
        np.int32
    )
    stamps = 1_700_000_000_000 + pl.int_range(pl.len()) * (1000 // int(rate))
    pl.LazyFrame({"ppg": np.resize(hour, int(seconds) * int(rate))}).select(
        timestamp=stamps, ppg="ppg"
    ).sink_csv(path)


def make_store(folder: str, windows: str) -> None:
    import polars as pl

    import himae
    from himae.cohorts.store import SAMPLE, Store
    from himae.signal.conditioning import Conditioning

    signal = (
        Conditioning().apply(himae.simulate(20_000, "pvc").recording.samples.reshape(-1, 1000)).astype(SAMPLE)
    )
    shards = {f"shard-{i}": len(signal) for i in range(int(windows) // len(signal))}
    Path(folder).mkdir()
    for name in shards:
        signal.tofile(f"{folder}/{name}.f16")
        rows = pl.select(
            recording=pl.lit(name), person_id=pl.lit(name), start_s=10.0 * pl.int_range(len(signal))
        )
        rows.write_parquet(f"{folder}/{name}.parquet")
    Store(Path(folder), Conditioning(), shards).save()


def long(folder: Path) -> None:
    for title, seconds, rate in (
        ("5 min, 25 Hz", 300, 25),
        ("24 h, 25 Hz", 86_400, 25),
        ("7 days, 100 Hz", 604_800, 100),
    ):
        made("make_recording", file := folder / "long.csv", seconds, rate)
        measure(f"`screen`, {title}", "screen", file, "-o", folder / "out.csv")
    measure(f"`embed`, {title}", "embed", file, "-o", folder / "out.parquet")


def many(folder: Path) -> None:
    made("make_recording", file := folder / "minute.csv", 60, 25)
    for count in (200, 2000):
        (files := folder / str(count)).mkdir()
        for i in range(count):
            (files / f"{i}.csv").hardlink_to(file)
        (files / "manifest.csv").write_text(
            "path,person_id\n" + "".join(f"{i}.csv,{i}\n" for i in range(count))
        )
        measure(f"`screen`, {count:,} files of 1 min", "screen", files, "-o", folder / "out.csv")
        measure(f"`prepare`, {count:,} files of 1 min", "prepare", files, "-o", folder / f"store{count}")
    measure(
        f"`screen --workers 1`, {count:,} files", "screen", files, "-o", folder / "out.csv", "--workers", 1
    )


def store(folder: Path) -> None:
    for count in (20_000, 2_000_000):
        made("make_store", windows := folder / f"store-{count}", count)
        measure(
            f"`pretrain --windows 2000`, store of {count:,}",
            "pretrain",
            windows,
            "-o",
            folder / "m",
            "--windows",
            2000,
        )


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("make_"):
        globals()[sys.argv[1]](*sys.argv[2:])
        sys.exit()
    for name in sys.argv[1:] or ("long", "many", "store"):
        with TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
