"""Read a user's file as a Recording."""

from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from himae.signal.recording import Polarity, Recording
from himae.signal.timing import fit_timeline, restore_order


def read(
    path: str | PathLike[str],
    *,
    rate: float | None = None,
    channel: str | None = None,
    polarity: Polarity | None = None,
) -> Recording:
    file, clock = Path(path), None
    if file.suffix == ".hea":
        import wfdb

        record = wfdb.rdrecord(str(file.with_suffix("")))
        index = record.sig_name.index(channel) if channel else 0
        x, rate = record.p_signal[:, index], record.fs
        known = x[np.isfinite(x)]
        span = np.ptp(known)
        if (np.abs(np.diff(known)) > 0.9 * span).sum() > 3:
            x[np.isfinite(x)] = np.unwrap(known, period=span)
    elif rate:
        x = np.array(file.read_text().split(), dtype=float)
    else:
        frame = pl.read_csv(file)
        t, x = restore_order(frame["time"].to_numpy(), frame["PPG GREEN"].to_numpy())
        timeline = fit_timeline(t)
        x, clock, rate = timeline.fill(x), timeline.clock, timeline.clock.rate
    assert rate
    return Recording(x, rate, polarity=polarity, name=str(path), channel=channel, clock=clock)


def recordings_in(folder: str | PathLike[str]) -> list[Path]:
    return sorted(p for p in Path(folder).rglob("*") if p.suffix in (".hea", ".csv") and p.stem != "manifest")
