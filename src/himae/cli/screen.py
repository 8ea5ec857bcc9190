"""himae demo, screen, embed and info"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from himae.cli import options as o
from himae.cli.console import Reporter, describe, reporting, say
from himae.errors import InputError, UsageError
from himae.observer import Outcome
from himae.report.cells import printable

if TYPE_CHECKING:
    import polars as pl

    from himae.readers.sources import Input
    from himae.signal.recording import Recording

STANDARD = Path("-")
DEMO_RHYTHMS = ("sinus", "pvc", "sinus", "af", "sinus", "bigeminy")


def screen(
    files: o.Files,
    output: Annotated[Path, o.output("A .csv or .parquet file.", dir_okay=False)],
    *,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, callback=o.writable, help="Also write this HTML page.")
    ] = None,
    model: o.ModelName = None,
    gate: Annotated[
        bool, typer.Option(help="Give no score to windows that the quality head finds noisy.")
    ] = True,
    reading: o.Reading,
    running: o.Workers,
    device: o.ScoringDevice = "cpu",
) -> None:
    """Score every 10 s of each recording for PVC, AF and heart rate.

    With `-` as FILE it follows text on standard input, and with `-o -` it prints rows as they come.

    Example: `himae screen BVP.csv -o scores.csv --report report.html`
    """
    from himae.analysis.screening import list_inputs, screening_job, tables
    from himae.models.model import SCREEN, load

    if output != STANDARD:
        _require_suffix(output, ".csv", ".parquet")
    if report:
        _require_suffix(report, ".html", ".htm")
        if files == [STANDARD]:
            raise UsageError("A report needs files, not standard input.")
    job = screening_job(load(model or SCREEN, device), gate)
    with reporting("scored") as reporter:
        if files == [STANDARD]:
            from himae.analysis.stream import stream_text
            from himae.readers.options import Options

            _write(
                stream_text(sys.stdin.buffer, job, Options("-", **vars(reading)), reporter),
                output,
                reporter,
            )
        else:
            inputs = _apart_from(output, list_inputs(files, **vars(reading)))
            _write(tables(job, inputs, running.workers, running.cluster, reporter, report), output, reporter)
        if report:
            say(f"Wrote {report}")


def embed(
    files: o.Files,
    output: Annotated[Path, o.output("A .parquet or .npz file.", dir_okay=False)],
    *,
    model: o.ModelName = None,
    embedding: o.Embedding,
    reading: o.Reading,
    running: o.Workers,
    device: o.ScoringDevice = "cpu",
) -> None:
    """Write an embedding for every 10 s of each recording.

    Example: `himae embed recordings/ -o embeddings.parquet`
    """
    from himae.analysis.screening import embedding_job, list_inputs, tables
    from himae.models.model import BASE, load

    _require_suffix(output, ".parquet", ".npz")
    job = embedding_job(load(model or BASE, device), embedding.stage, embedding.pooling)
    inputs = _apart_from(output, list_inputs(files, **vars(reading)))
    with reporting("embedded") as reporter:
        _write(tables(job, inputs, running.workers, running.cluster, reporter), output, reporter)


def info(files: o.Files, reading: o.Reading) -> None:
    """Show how each file is read, with no model: channel, rate, polarity and usable windows.

    Example: `himae info PPG.csv`
    """
    from himae.analysis.screening import list_inputs
    from himae.readers.sources import open_source
    from himae.signal.conditioning import Conditioning

    with reporting() as reporter:
        for given in list_inputs(files, **vars(reading)):
            try:
                source = open_source(given, Conditioning())
                blocks = () if source.rows.is_empty() else source.blocks()
                typer.echo(
                    printable(describe(source.outcome(windows.status for _, windows in blocks), "usable"))
                )
            except InputError as error:
                reporter.finished(Outcome(given.name, error=str(error)))


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", file_okay=False, help="The folder to write to.")
    ] = Path("himae-demo"),
) -> None:
    """Simulate six minutes of a watch's signal, screen it, and compare the flags with the truth.

    Example: `himae demo`
    """
    import polars as pl

    from himae.output import write_table
    from himae.simulation import simulate

    simulation = simulate(360, DEMO_RHYTHMS, rate=25, heart_rate=72, motion=0.08, seed=1)
    recording, scores, truth = (folder / f"simulated-{name}.csv" for name in ("recording", "scores", "truth"))
    counts = pl.Series(2_000_000 - 1_000 * simulation.recording.samples).round().cast(int)
    write_table(pl.select(time_s=pl.int_range(len(counts)) / 25, ppg=counts), recording)
    write_table(simulation.labels(), truth)
    screen(
        [recording],
        scores,
        report=folder / "report.html",
        reading=o.Reading(polarity="down"),
        running=o.Workers(),
    )

    table = (
        pl.read_csv(scores, glob=False)
        .join(simulation.labels(), "start_s", suffix="_true")
        .filter(status="ok")
    )
    for head in ("pvc", "af"):
        present, absent = (table.filter(pl.col(f"{head}_true") == value)[f"{head}_flag"] for value in (1, 0))
        say(
            f"Simulated {head.upper()}: flagged {present.sum()} of {len(present)} scored windows with it, "
            f"and {absent.sum()} of {len(absent)} without."
        )


def _require_suffix(output: Path, *suffixes: str) -> None:
    if output.suffix.lower() not in suffixes:
        raise UsageError(f"The name {output.name} must end in {' or '.join(suffixes)}.")


def _apart_from(output: Path, inputs: "list[Input | Recording]") -> "list[Input | Recording]":
    """Without the table that an earlier run left among the inputs. No other input may be overwritten."""
    from himae.analysis.spool import is_ours

    others = [
        one
        for one in inputs
        if not (output.exists() and Path(one.name).exists() and output.samefile(one.name))
    ]
    if len(others) < len(inputs) and not (others and is_ours(output)):
        raise UsageError(f"{output} is one of the inputs: write to another name.")
    return others


def _write(tables: "Iterable[pl.DataFrame]", output: Path, reporter: Reporter) -> None:
    from himae.analysis.spool import write_tables
    from himae.output import defuse_formulas

    if output == STANDARD:
        for i, table in enumerate(tables):
            rows = defuse_formulas(table.lazy().drop("person_id", strict=False)).collect()
            typer.echo(rows.write_csv(include_header=i == 0), nl=False)
    else:
        write_tables(tables, output)
        reporter.summarise()
        say(f"Wrote {output}")


COMMANDS = (demo, screen, embed, info)
