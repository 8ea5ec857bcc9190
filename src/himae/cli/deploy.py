"""himae export and bench"""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from himae.cli import options as o
from himae.cli.console import print_table, reporting, say
from himae.errors import EXTRAS, naming_extras


def export(
    model: Annotated[str, typer.Argument(help="A model folder, screen or base.")],
    format: Annotated[
        Literal["watch", "onnx", "executorch", "torchscript"], Option(help="The runtime to write for.")
    ],
    output: Annotated[Path, o.output("A folder for watch, else a file.")],
    linux: Annotated[
        bool, Option("--linux", help="With watch, also build for 32-bit and 64-bit ARM Linux.")
    ] = False,
    gate: Annotated[
        bool, Option(help="With watch, add the bundled quality head to a model that has none.")
    ] = True,
) -> None:
    """Write a model for a watch or another runtime, and check that it gives the same numbers.

    Example: `himae export screen --format watch -o himae-watch`
    """
    from himae.export import export

    with naming_extras(format if format in EXTRAS else "export"):
        largest = export(model, format, output, linux=linux, gate=gate)
    subject = "Built for this machine, the library" if format == "watch" else "It"
    say(f"Wrote {output}. {subject} matches the model to {largest:.1g}.")


def bench(
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="MODEL",
            help="himae, a model folder or a comparison model. Repeat for more.",
            show_default="all",
        ),
    ] = None,
    log: Annotated[Path | None, Option(help="Summarise this log from a watch instead.")] = None,
    runs: Annotated[int, Option(min=2, help="Timed passes of each model.")] = 10,
    output: Annotated[Path | None, o.output("Also write a .csv or .parquet file.")] = None,
) -> None:
    """Parameters, weight memory, latency and throughput on this machine, one window at a time.

    Example: `himae bench --model himae --model papagei`
    """
    from himae import bench
    from himae.output import write_table

    with reporting() as reporter:
        results = bench.summarise_log(log) if log else bench.bench(models or (), runs, reporter)
    if output:
        write_table(results, output)

    def interval(row: dict, name: str, scale: float) -> str:
        mean, low, high = (
            row[name + end] and f"{scale * row[name + end]:.4g}" for end in ("", "_low", "_high")
        )
        return f"{mean} [{low}, {high}]" if row["runs"] > 1 else str(mean)

    def cells(row: dict) -> list[str]:
        about = (
            [] if log else [row["back_end"], f"{row['parameters'] / 1e6:.1f}M", f"{row['weights_mib']:.1f}"]
        )
        return [row["model"], *about, interval(row, "latency_s", 1000), interval(row, "throughput_wps", 1)]

    headings = ["Model", *([] if log else ["Back end", "Parameters", "MiB"]), "Latency, ms", "Windows/s"]
    print_table(headings, map(cells, results.to_dicts()))


COMMANDS = (export, bench)
