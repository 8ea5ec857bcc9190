"""The recordings that heart rate, beats and episodes are measured on, each with its reference."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
import sources
from common import DATA, TREADMILL

import himae

WRIST_BEATS = DATA / "cohorts" / "wrist-beats"
HELD_OUT_RUNNERS = ("bami1-09", "bami1-12")
SIMULATED_UPSTROKE_S = 0.08  # after the foot, which the simulator lists


@dataclass
class Case:
    """A recording and what is true of it."""

    recording: himae.Recording
    beats: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Reference times. The pulse follows them by an unknown delay."""
    delays_s: tuple[float, float] = (0, 1.5)
    """The range of that delay, with any offset between the two clocks."""
    clock_steps: bool = False
    """Whether the delay may change from minute to minute."""
    misses_beats: bool = False
    """Whether a doubled interval is the reference's fault, as in the ECG of a healthy runner."""
    heart_rates: pl.DataFrame | None = None
    """`start_s`, `end_s` and `heart_rate`, where there are no beats."""
    rhythm: str = "unknown"
    """`af` for constant AF, `other` for none at all."""
    pvc_burden: float | None = None
    paroxysm: tuple[float, float] | None = None


def daily_wrist() -> list[Case]:
    """Return the one Galaxy Watch wearer. The chest strap has a clock of its own."""
    recording = himae.read(WRIST_BEATS / "galaxy-02.csv")
    return [Case(recording, _beat_times("galaxy-02"), delays_s=(-4, 5), clock_steps=True)]


def runners(test: bool) -> list[Case]:
    """Return treadmill recordings with ECG beats: two for the test, and ten for tuning."""
    names = [path.stem for path in sorted(WRIST_BEATS.glob("bami1-??.parquet"))]
    return [_runner(name) for name in names if (name in HELD_OUT_RUNNERS) == test]


def _runner(name: str) -> Case:
    recording = himae.read(WRIST_BEATS / f"{name}.parquet", rate=50, polarity="down")
    return Case(recording, _beat_times(name), delays_s=(0, 15), misses_beats=True)


def other_runners() -> list[Case]:
    """Return the treadmill cohort that has heart rates only. It is never tuned on."""
    return [
        Case(himae.read(TREADMILL.with_name(path), polarity=polarity), heart_rates=rows)
        for (path, polarity), rows in pl.read_csv(TREADMILL).group_by("path", "polarity", maintain_order=True)
    ]


def intensive_care(test: bool) -> list[Case]:
    """Return records that the network did not train on: a quarter for the test, an eighth for tuning."""
    labels = sources.intensive_care_beats(_part(test))
    return [patient(record, beats) for (record,), beats in labels.group_by("record", maintain_order=True)]


def patient(record: str, beats: pl.DataFrame) -> Case:
    """Return an intensive-care record. Its rhythm or burden is unknown where too many labels are doubtful."""
    recording = sources.intensive_care_recording(record)
    case = Case(recording, beats["time_s"].to_numpy().astype(float))
    calls = beats["af"].drop_nulls()
    if len(calls) >= 0.75 * len(beats) and calls.n_unique() == 1:
        case.rhythm = "af" if calls[0] else "other"
    kinds = beats["kind"].to_numpy()
    if np.mean(kinds == "U") < 0.05:
        case.pvc_burden = np.sum(kinds == "V") / np.sum(kinds != "U")
    return case


def healthy_wrists(test: bool) -> list[Case]:
    """Return held-out volunteers of the pretraining corpus, who are taken to have no AF."""
    rows = sources.corpus_manifest().filter(site="wrist", split=_part(test))
    return [
        Case(himae.read(path, channel=channel, polarity=polarity), rhythm="other")
        for path, channel, polarity in rows.select("path", "channel", "polarity").rows()
    ]


def paroxysms(test: bool, motion: float, count: int = 60) -> list[Case]:
    """Simulate watches that each see one paroxysm of 60 to 180 s."""
    cases = []
    for seed in _seeds(test, count):
        generator = np.random.default_rng(seed)
        before, during = generator.uniform(60, 120), generator.choice([60, 60, 90, 180])
        simulation = himae.simulate(
            [before, during, 80], ["sinus", "af", "sinus"], rate=25, motion=motion, seed=seed
        )
        cases.append(Case(simulation.recording, paroxysm=(before, before + during)))
    return cases


def ectopy(test: bool, count: int = 30) -> list[Case]:
    """Simulate watches whose wearers have PVCs for none, some or all of five minutes."""
    plans = (
        ["sinus"],
        ["sinus"] * 9 + ["pvc"],
        ["sinus", "pac"],
        ["sinus", "pvc"],
        ["pvc"],
        ["sinus", "bigeminy"],
    )
    cases = []
    for seed in _seeds(test, count):
        simulation = himae.simulate(300, plans[seed % len(plans)], rate=25, motion=0.1, seed=seed)
        times, kinds = simulation.beats.times, np.asarray(simulation.beats.kinds)
        inside = (times >= 0) & (times < 300)
        burden = np.mean(kinds[inside] == "V")
        cases.append(Case(simulation.recording, times[inside] + SIMULATED_UPSTROKE_S, pvc_burden=burden))
    return cases


def _part(test: bool) -> str:
    return "test" if test else "validation"


def _seeds(test: bool, count: int) -> range:
    first = 1000 if test else 0
    return range(first, first + count)


def _beat_times(name: str) -> np.ndarray:
    return pl.read_csv(WRIST_BEATS / f"{name}-beats.csv")["time_s"].to_numpy()
