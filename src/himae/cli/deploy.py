"""The commands `himae export` and `himae bench`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from himae.cli import options as o
from himae.cli.console import print_table, reporting, say


def export(
    model: Annotated[str, typer.Argument(help="A model folder, screen, base, or a comparison model.")],
    format: Annotated[
        Literal["watch", "onnx", "executorch", "torchscript"], Option(help="The runtime to write for.")
    ],
    output: Annotated[Path, o.output("A folder for watch, else a file.")],
    linux: Annotated[
        bool, Option("--linux", help="With watch, also build for 32-bit and 64-bit ARM Linux.")
    ] = False,
    gate: Annotated[bool, Option(help="Add the bundled quality head to a model that has none.")] = True,
    precision: o.Precision = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a model for a watch or another runtime, and check that it gives the same numbers.

    Example: `himae export screen --format watch -o himae-watch`
    """
    from himae.export import export, is_comparison

    largest = export(model, format, output, linux=linux, gate=gate, precision=precision, overwrite=overwrite)
    subject = "Built for this machine, the library" if format == "watch" else "It"
    say(f"Wrote {output}. {subject} matches the model to {largest:.1g}.")
    if format == "watch" and not (output / "himae.aar").exists():
        say("There is no himae.aar, which needs a JDK: put javac on the path, or set JAVA_HOME.")
    if is_comparison(model):
        say("Its weights are random: it is for timing only.")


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
    overwrite: o.Overwrite = False,
) -> None:
    """Measure parameters, weight memory, latency and throughput on this machine, one window at a time.

    Example: `himae bench --model himae --model papagei`
    """
    from himae import bench
    from himae.output import claim, require_suffix, write_table

    if output:
        claim(output, bench.TIMINGS, overwrite, inputs=[log] if log else [])
        require_suffix(output, ".csv", ".parquet")
    with reporting() as reporter:
        results = bench.summarise_log(log) if log else bench.bench(models or (), runs, reporter)
    if output:
        write_table(results, output)
    rows = [_cells(row) for row in results.to_dicts()]
    print_table(list(rows[0]), [list(row.values()) for row in rows])


def _cells(row: dict[str, Any]) -> dict[str, str]:
    """Format one row of timings, under its headings."""
    cells = {"Model": row["model"]}
    if "back_end" in row:
        cells["Back end"] = f"{row['back_end']} {row['precision']}"
        cells["Parameters"] = f"{row['parameters'] / 1e6:.1f}M"
        cells["MiB"] = f"{row['weights_mib']:.1f}"
    cells["Latency, ms"] = _with_interval(row, "latency_s", 1000)
    cells["Windows/s"] = _with_interval(row, "throughput_wps", 1)
    return cells


def _with_interval(row: dict[str, Any], name: str, scale: float) -> str:
    mean = f"{scale * row[name]:.4g}"
    if row["runs"] == 1:
        return mean
    return f"{mean} [{scale * row[f'{name}_low']:.4g}, {scale * row[f'{name}_high']:.4g}]"


COMMANDS = (export, bench)
