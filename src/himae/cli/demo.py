"""The command `demo`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import himae
from himae.cli import options as o
from himae.cli.console import print_table, reporting, say

if TYPE_CHECKING:
    import polars as pl

    from himae.output import FolderKind
    from himae.simulation import Simulation

RATE = 25
ZONE = "Europe/London"
START = datetime.fromisoformat("2025-03-01T09:00:00+00:00")
STORY = (  # rhythm, seconds, heart rate
    ("sinus", 240, 68),
    ("pvc", 120, 72),
    ("sinus", 120, 70),
    ("af", 240, 105),
    ("sinus", 120, 74),
    ("pvc", 60, 72),
)
RECORDING, TRUTH, SCORES, BEATS = (
    f"simulated-{name}.csv" for name in ("recording", "truth", "scores", "beats")
)

Row = tuple[str, str, str]
"""A figure's name, what was found, and what is true."""


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", file_okay=False, help="The folder to write to.")
    ] = Path("himae-demo"),
    overwrite: o.Overwrite = False,
) -> None:
    """Simulate 15 minutes of a watch's signal, run screen, beats and summary, and compare with the truth.

    Example: `himae demo`
    """
    from himae.output import claim, write_table

    claim(folder, _demo_folder(), overwrite)
    rhythms, seconds, heart_rates = zip(*STORY, strict=True)
    simulation = himae.simulate(seconds, rhythms, rate=RATE, heart_rate=heart_rates, motion=0.08, seed=4)
    write_table(simulation.labels(), folder / TRUTH)
    write_table(_as_a_watch_saves_it(simulation), folder / RECORDING)

    recording = himae.read(folder / RECORDING, polarity="down", timezone=ZONE)
    with reporting("scored") as reporter:
        windows = himae.screen(recording, observer=reporter)
    beats = himae.beats(recording)
    write_table(windows, folder / SCORES)
    write_table(beats, folder / BEATS)
    himae.summary(
        folder / RECORDING, folder, person="simulated", polarity="down", timezone=ZONE, overwrite=True
    )

    compared = windows.join(simulation.labels(), "start_s", suffix="_true", maintain_order="left")
    rows = [*_compare_beats(beats, simulation, windows), *_compare_windows(compared)]
    print_table(("Simulated", "Found", "True"), rows)
    say(f"Wrote the recording and its tables to {folder}. Open {folder / 'report.html'} to review them.")


def _demo_folder() -> "FolderKind":
    """Recognise an earlier demo by its truth, so that a summary of real recordings is never replaced."""
    from himae.analysis import tables
    from himae.analysis.summary import SUMMARY_FOLDER
    from himae.output import Kind, beside, table_with

    truth = Kind("the demo's truth", table_with("start_s", "pvc", "pac", "af", "heart_rate"))
    is_in_demo = beside(TRUTH, truth)

    def of_demo(kind: Kind) -> Kind:
        return Kind("a demo's file", lambda path: is_in_demo(path) and kind.matches(path))

    recording = Kind("a recording", is_in_demo)
    kinds = {RECORDING: recording, SCORES: tables.SCORES, BEATS: tables.BEATS, **SUMMARY_FOLDER}
    return {TRUTH: truth} | {name: of_demo(kind) for name, kind in kinds.items()}


def _as_a_watch_saves_it(simulation: "Simulation") -> "pl.DataFrame":
    """Give raw counts with systole down, and Unix time in milliseconds."""
    import numpy as np
    import polars as pl

    counts = np.rint(2_000_000 - 1_000 * simulation.recording.samples).astype(np.int64)
    stamps = round(1000 * START.timestamp()) + np.arange(len(counts)) * (1000 // RATE)
    return pl.DataFrame({"timestamp": stamps, "ppg": counts})


def _compare_beats(found: "pl.DataFrame", simulation: "Simulation", windows: "pl.DataFrame") -> list[Row]:
    """Count the beats, and the PVCs where kinds are told: in scored windows."""
    import polars as pl

    true = pl.DataFrame({"start_s": simulation.beats.times // 10 * 10, "kind": simulation.beats.kinds})
    true = true.join(windows.select("start_s", "status"), "start_s")
    pvcs = len(found.filter(kind="pvc")), len(true.filter(kind="V", status="ok"))
    return [
        ("Beats", f"{len(found):,}", f"{len(true):,}"),
        ("PVC beats in scored windows", str(pvcs[0]), str(pvcs[1])),
    ]


def _compare_windows(windows: "pl.DataFrame") -> list[Row]:
    scored = windows.filter(status="ok")
    rows = []
    for head in ("pvc", "af"):
        flagged = scored.filter(scored[f"{head}_flag"] == 1)
        found = f"{len(flagged)}, of which {flagged[f'{head}_true'].sum()} are true"
        rows.append((f"Scored windows with {head.upper()}", found, str(scored[f"{head}_true"].sum())))
    rows.append(("AF episodes", _stretches(windows, "af_episode"), _stretches(windows, "af_true")))

    rated = windows.drop_nulls(["heart_rate", "heart_rate_true"])
    found_rates, true_rates = rated["heart_rate"].to_numpy(), rated["heart_rate_true"].to_numpy()
    found = f"{found_rates.mean():.1f}; each window off by {abs(found_rates - true_rates).mean():.1f}"
    return [*rows, ("Mean heart rate, bpm", found, f"{true_rates.mean():.1f}")]


def _stretches(windows: "pl.DataFrame", column: str) -> str:
    """Put the runs of windows in which a column is 1 into words."""
    import polars as pl

    runs = windows.with_columns(run=pl.col(column).rle_id()).filter(pl.col(column) == 1)
    spans = runs.group_by("run", maintain_order=True).agg(first=pl.min("start_s"), last=pl.max("start_s"))
    return ", ".join(f"{first:g} to {last + 10:g} s" for _, first, last in spans.iter_rows()) or "none"


COMMANDS = (demo,)
