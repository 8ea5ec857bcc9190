"""The commands `screen`, `beats`, `embed` and `info`."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from himae.cli import options as o
from himae.cli.console import Reporter, describe, reporting, say, show
from himae.errors import InputError, UsageError
from himae.observer import Outcome

if TYPE_CHECKING:
    import polars as pl

    from himae.output import Kind
    from himae.readers.sources import Input

STANDARD = Path("-")


def screen(
    files: o.Files,
    output: Annotated[Path, o.output("A .csv or .parquet file.", dir_okay=False)],
    *,
    report: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write this HTML page.")] = None,
    model: o.ModelName = None,
    gate: Annotated[
        bool, typer.Option(help="Give no score to windows that the quality head finds noisy.")
    ] = True,
    overwrite: o.Overwrite = False,
    reading: o.Reading,
    running: o.Workers,
    device: o.ScoringDevice = "cpu",
    precision: o.Precision = None,
) -> None:
    """Score every 10 s of each recording for PVC, AF and heart rate.

    With `-` as INPUT it follows text on standard input, and with `-o -` it prints the rows.

    Example: `himae screen BVP.csv -o scores.csv --report report.html`
    """
    from himae.analysis.jobs import Running, window_tables
    from himae.analysis.scoring import Scorer
    from himae.analysis.tables import SCORES
    from himae.models.folder import SCREEN
    from himae.models.model import load
    from himae.output import require_suffix

    if output != STANDARD:
        require_suffix(output, ".csv", ".parquet")
    if STANDARD in files and (report or len(files) > 1):
        raise UsageError("Standard input goes alone, and gets no report: save it as a file first.")
    scorer = Scorer(load(model or SCREEN, device, precision), gate)
    if STANDARD in files:
        from himae.cli.live import follow

        follow(scorer, reading, None if output == STANDARD else output, overwrite)
        return

    inputs = _inputs_for(output, SCORES, overwrite, files, reading)
    with reporting("scored") as reporter:
        tables = window_tables(inputs, scorer, Running(**vars(running), observer=reporter), report, overwrite)
        _write(tables, output, reporter)
        if report:
            say(f"Wrote {report}")


def beats(
    files: o.Files,
    output: Annotated[Path, o.output("A .csv, .parquet or WFDB .atr file.", dir_okay=False)],
    *,
    model: o.ModelName = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading,
    running: o.Workers,
    device: o.ScoringDevice = "cpu",
    precision: o.Precision = None,
) -> None:
    """Find every beat of each recording, with its interval and kind: normal, pvc or pac.

    With `-o -` it prints the rows.

    Example: `himae beats BVP.csv -o beats.csv`
    """
    from himae.analysis.jobs import Running, beat_tables
    from himae.analysis.tables import ANNOTATIONS, BEATS, joined
    from himae.models.folder import SCREEN
    from himae.models.model import load
    from himae.output import require_suffix

    if output != STANDARD:
        require_suffix(output, ".csv", ".parquet", ".atr")
    annotating = output.suffix.lower() == ".atr"
    inputs = _inputs_for(output, ANNOTATIONS if annotating else BEATS, overwrite, files, reading)
    if annotating and len(inputs) > 1:
        raise UsageError(f"An .atr file holds one recording, not {len(inputs):,}: write .csv or .parquet.")
    loaded = load(model or SCREEN, device, precision)
    with reporting("scored") as reporter:
        tables = beat_tables(inputs, loaded, Running(**vars(running), observer=reporter))
        if annotating:
            from himae.analysis.annotations import write_annotations

            write_annotations(joined(tables), output, inputs[0].files)
            say(f"Wrote {output}")
        else:
            _write(tables, output, reporter)


def embed(
    files: o.Files,
    output: Annotated[Path, o.output("A .parquet or .npz file.", dir_okay=False)],
    *,
    model: o.ModelName = None,
    embedding: o.Embedding,
    overwrite: o.Overwrite = False,
    reading: o.Reading,
    running: o.Workers,
    device: o.ScoringDevice = "cpu",
) -> None:
    """Write an embedding for every 10 s of each recording.

    Example: `himae embed recordings/ -o embeddings.parquet`
    """
    from himae.analysis.jobs import Running, embedding_tables
    from himae.analysis.tables import EMBEDDINGS
    from himae.models.folder import BASE
    from himae.models.model import load
    from himae.output import require_suffix

    require_suffix(output, ".parquet", ".npz")
    inputs = _inputs_for(output, EMBEDDINGS, overwrite, files, reading)
    loaded = load(model or BASE, device)
    with reporting("embedded") as reporter:
        where = Running(**vars(running), observer=reporter)
        _write(embedding_tables(inputs, loaded, embedding.stage, embedding.pooling, where), output, reporter)


def info(files: o.Files, reading: o.Reading) -> None:
    """Show how each file is read: channel, rate, polarity, start and usable windows.

    Example: `himae info PPG.csv`
    """
    from himae.analysis.inputs import list_inputs
    from himae.readers.options import ReadOptions

    with reporting() as reporter:
        for given in list_inputs(files, ReadOptions(**vars(reading))):
            try:
                show(_how_it_is_read(given))
            except InputError as error:
                reporter.finished(Outcome(given.name, error=str(error)))


def _how_it_is_read(given: "Input") -> str:
    from himae.models.polarity import vote_for
    from himae.readers.sources import open_source
    from himae.signal.conditioning import Conditioning

    source = open_source(given, Conditioning(), vote=vote_for())
    blocks = () if source.rows.is_empty() else source.blocks()
    line = describe(source.outcome(windows.status for _, windows in blocks), "usable")
    if source.recording is not None and source.recording.start is not None:
        line += f"; starts {source.recording.start.isoformat(timespec='seconds')}"
    return line


def _inputs_for(
    output: Path, kind: "Kind", overwrite: bool, files: list[Path], reading: o.Reading
) -> "list[Input]":
    """List the inputs and claim the output. A pattern such as *.csv may match an earlier run's output."""
    from himae.analysis.inputs import input_files, list_inputs
    from himae.output import claim
    from himae.readers.options import ReadOptions

    if STANDARD in files:
        raise UsageError("Only screen follows standard input: save it as a file first.")
    if len(files) > 1 and kind.matches(output):
        files = [file for file in files if not (file.exists() and output.samefile(file))]
    inputs = list_inputs(files, ReadOptions(**vars(reading)))
    if output != STANDARD:
        claim(output, kind, overwrite, [*files, *input_files(inputs)] if output.exists() else ())
    return inputs


def _write(tables: "Iterable[pl.DataFrame]", output: Path, reporter: Reporter) -> None:
    from himae.analysis.spool import write_tables

    if output != STANDARD:
        write_tables(tables, output)
        reporter.summarise()
        say(f"Wrote {output}")
        return
    with TemporaryDirectory() as scratch:  # the header must wait, since a later file may add a column
        whole = Path(scratch, "table.csv")
        write_tables(tables, whole, keep_unfinished=False)
        with whole.open(encoding="utf-8") as text:
            shutil.copyfileobj(text, sys.stdout)


COMMANDS = (screen, beats, embed, info)
