"""Findings with known answers, made without the network."""

from contextlib import closing

import numpy as np
import polars as pl
import pytest

from himae.analysis.summary.collecting import Listener
from himae.analysis.summary.findings import Findings
from himae.analysis.summary.people import people_of
from himae.analysis.summary.spool import Spool
from himae.models.config import Config, Head, PulseShape
from himae.observer import QUIET, Outcome
from himae.readers.options import ReadOptions
from himae.report.person import Part
from himae.report.site import Site
from himae.report.waves import pack

HEADS = (Head("pvc", "binary", threshold=0.5), Head("af", "binary", threshold=0.5))
CONFIG = Config(heads=HEADS, pulse=PulseShape())
STATUSES = {"n": "ok", "a": "ok", "v": "ok", "x": "noisy", "o": "noisy", "f": "flat"}


@pytest.fixture(scope="session")
def findings():
    """Make a recording's findings from a letter for each window.

    n is normal, a AF, v holds two PVCs, x is noisy, o has no pulse at all, f is flat, and _ is a gap.
    Beats come 970 and 1030 ms apart in turn, and wildly in AF.
    """

    def make(story, start=None, *, name="r.csv", person="p", heart_rate=60.0, ecg=False, **about):
        letters = np.array(list(story))
        start_s = 10.0 * np.arange(len(letters))
        scored = np.isin(letters, list("nav"))
        af, pvc = (np.where(scored, np.where(letters == one, 0.99, 0.01), np.nan) for one in "av")
        columns = {
            "start_s": start_s,
            "status": [STATUSES.get(letter, "gap") for letter in story],
            "heart_rate": np.where(scored | (letters == "x"), heart_rate, np.nan).astype(np.float32),
            "score:pvc": pvc,
            "flag:pvc": pvc.round(),
            "score:af": af,
            "flag:af": af.round(),
        }
        wave = np.sin(np.linspace(0, 20 * np.pi, 1250, endpoint=False))[None]
        waves = {"ppg": pack(wave[:, ::5])[0], "ecg": pack(wave)[0] if ecg else None}
        windows = pl.DataFrame(columns, nan_to_null=True).filter(pl.col("status") != "gap")
        windows = windows.with_columns(pl.lit(value, pl.Binary).alias(key) for key, value in waves.items())

        of_beat, place = np.repeat(letters, 10), np.tile(np.arange(10), len(letters))
        time_s = (
            np.arange(len(place)) + 0.3 + 0.03 * (place % 2) + 0.4 * ((of_beat == "a") & (place % 3 == 0))
        )
        beats = pl.DataFrame(
            {
                "time_s": time_s,
                "interval_ms": 1000 * np.diff(time_s, prepend=np.nan),
                "kind": np.where((of_beat == "v") & np.isin(place, (3, 7)), "pvc", "normal"),
                "scored": True,
            },
            nan_to_null=True,
        ).filter(np.repeat(scored, 10))

        outcome = Outcome(name, "watch", seconds=10.0 * len(story), windows={"ok": int(scored.sum())})
        described = {"path": None, "options": ReadOptions(), "covariates": {}, "digest": name} | about
        part = Part(outcome, start=start, ecg_channel="II" if ecg else None, **described)
        return Findings(person, part, windows, beats)

    return make


@pytest.fixture(scope="session")
def summed():
    """Give each person's tables from findings, and write their report if a path is given."""

    def run(*recordings, report=None, workers=1):
        site = report and Site(report, CONFIG, "0123", False, [])
        with closing(Spool()) as spool:
            for one in recordings:
                spool.add(one)
            return list(people_of(spool, CONFIG, site, Listener(QUIET), workers))

    return run
