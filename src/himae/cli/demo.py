"""The command `demo`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from himae.cli import options as o
from himae.cli.console import say
from himae.cli.screen import beats, screen

if TYPE_CHECKING:
    import polars as pl

    from himae.output import FolderKind
    from himae.simulation import Simulation

RATE = 25
START = datetime.fromisoformat("2025-03-01T09:00:00+00:00")
STORY = (  # rhythm, seconds, heart rate
    ("sinus", 240, 68),
    ("pvc", 120, 72),
    ("sinus", 120, 70),
    ("af", 240, 105),
    ("sinus", 120, 74),
    ("bigeminy", 60, 72),
)
RECORDING, TRUTH, SCORES, BEATS = (
    f"simulated-{name}.csv" for name in ("recording", "truth", "scores", "beats")
)


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", file_okay=False, help="The folder to write to.")
    ] = Path("himae-demo"),
    overwrite: o.Overwrite = False,
) -> None:
    """Simulate 15 minutes of a watch's signal, find its beats and episodes, and compare them with the truth.

    Example: `himae demo`
    """
    import polars as pl

    from himae.output import claim, write_table
    from himae.simulation import simulate

    claim(folder, _demo_folder(), overwrite)
    rhythms, seconds, heart_rates = zip(*STORY, strict=True)
    simulation = simulate(seconds, rhythms, rate=RATE, heart_rate=heart_rates, motion=0.08, seed=1)
    write_table(_as_a_watch_saves_it(simulation), folder / RECORDING)
    write_table(simulation.labels(), folder / TRUTH)

    inputs, reading, running = [folder / RECORDING], o.Reading(polarity="down"), o.Workers()
    screen(
        inputs,
        folder / SCORES,
        report=folder / "report.html",
        overwrite=True,
        reading=reading,
        running=running,
    )
    beats(inputs, folder / BEATS, overwrite=True, reading=reading, running=running)

    windows = pl.read_csv(folder / SCORES, glob=False).join(simulation.labels(), "start_s", suffix="_true")
    _compare_windows(windows)
    _compare_beats(pl.read_csv(folder / BEATS, glob=False), simulation)


def _demo_folder() -> "FolderKind":
    from himae.analysis import tables
    from himae.output import Kind, beside, table_with, text_with

    truth = Kind("the demo's truth", table_with("start_s", "pvc", "pac", "af", "heart_rate"))
    return {
        TRUTH: truth,
        RECORDING: Kind("the demo's recording", beside(TRUTH, truth)),
        SCORES: tables.SCORES,
        BEATS: tables.BEATS,
        "report.html": Kind("the demo's report", text_with(RECORDING)),
    }


def _as_a_watch_saves_it(simulation: "Simulation") -> "pl.DataFrame":
    """Give raw counts with systole down, and Unix time in milliseconds."""
    import numpy as np
    import polars as pl

    counts = np.rint(2_000_000 - 1_000 * simulation.recording.samples).astype(np.int64)
    stamps = round(1000 * START.timestamp()) + np.arange(len(counts)) * (1000 // RATE)
    return pl.DataFrame({"timestamp": stamps, "ppg": counts})


def _compare_windows(windows: "pl.DataFrame") -> None:
    import polars as pl

    scored = windows.filter(status="ok")
    for head in ("pvc", "af"):
        present = scored.filter(pl.col(f"{head}_true") == 1)[f"{head}_flag"]
        absent = scored.filter(pl.col(f"{head}_true") == 0)[f"{head}_flag"]
        say(
            f"Simulated {head.upper()}: flagged {present.sum()} of {len(present)} scored windows with it, "
            f"and {absent.sum()} of {len(absent)} without."
        )
    found, true = _stretches(windows, "af_episode"), _stretches(windows, "af_true")
    say(f"Simulated AF episodes: found {found}; true {true}.")
    errors = (windows["heart_rate"] - windows["heart_rate_true"]).abs().drop_nulls().to_numpy()
    say(f"Simulated heart rate: off by {errors.mean():.1f} bpm on {len(errors)} of {len(windows)} windows.")


def _stretches(windows: "pl.DataFrame", column: str) -> str:
    """Put the runs of windows in which a column is 1 into words."""
    import polars as pl

    runs = windows.with_columns(run=pl.col(column).rle_id()).filter(pl.col(column) == 1)
    spans = runs.group_by("run", maintain_order=True).agg(first=pl.min("start_s"), last=pl.max("start_s"))
    return ", ".join(f"{first:g} to {last + 10:g} s" for _, first, last in spans.iter_rows()) or "none"


def _compare_beats(found: "pl.DataFrame", simulation: "Simulation") -> None:
    kinds = list(simulation.beats.kinds)
    say(
        f"Simulated beats: found {len(found):,} with {len(found.filter(kind='pvc'))} PVCs; "
        f"true {len(kinds):,} with {kinds.count('V')}."
    )


COMMANDS = (demo,)
