"""himae prepare, pretrain and sweep"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import himae
from himae.cli import options as o
from himae.cli.console import print_table, reporting, say

WIDTHS = Option(metavar="N,N,...", help="Channels of each stage, as in 16,32,64.", rich_help_panel=o.SHAPE)
KERNEL = Option(metavar="N", help="Steps that a convolution spans.", rich_help_panel=o.SHAPE)
STRIDE = Option(metavar="N", help="By how much each stage shortens time.", rich_help_panel=o.SHAPE)
PATCH = Option(metavar="N", help="Samples masked together.", rich_help_panel=o.SHAPE)
MASK_RATIO = Option(metavar="SHARE", help="The share of patches masked.", rich_help_panel=o.SHAPE)


def prepare(
    data: Annotated[Path, typer.Argument(help="A manifest, an HDF5 file of windows, or the authors' index.")],
    output: o.Folder,
    *,
    hop: Annotated[
        float | None, Option(help="Seconds between window starts.", show_default="no overlap")
    ] = None,
    window: o.Window = None,
    reading: o.Reading,
    running: o.Workers,
) -> None:
    """Cut a corpus or cohort into a window store. A killed run resumes.

    Example: `himae prepare manifest.csv -o store`
    """
    with reporting() as reporter:
        store = himae.prepare(
            data, output, window=window, hop=hop, observer=reporter, **vars(reading), **vars(running)
        )
        say(f"Wrote {len(store):,} windows to {output}")


def pretrain(
    data: o.Data,
    output: o.Folder,
    *,
    init: Annotated[str | None, Option(help="Carry on from this model's weights, such as base.")] = None,
    learning: o.Learning,
    widths: Annotated[str | None, WIDTHS] = None,
    kernel: Annotated[int | None, KERNEL] = None,
    stride: Annotated[int | None, STRIDE] = None,
    patch: Annotated[int | None, PATCH] = None,
    mask_ratio: Annotated[float | None, MASK_RATIO] = None,
    window: o.Window = None,
    reading: o.Reading,
    devices: Annotated[
        int, Option(help="GPUs, or CPU processes, on each node.", rich_help_panel=o.RUNNING)
    ] = 1,
    nodes: Annotated[int, Option(help="Machines, under torchrun or SLURM.", rich_help_panel=o.RUNNING)] = 1,
) -> None:
    """Train the autoencoder by masked reconstruction. A killed run resumes.

    Example: `himae pretrain store -o my-base --init base`
    """
    from himae.models.config import Architecture

    shape = _given(
        widths=widths and o.whole_numbers(widths),
        kernel=kernel,
        stride=stride,
        patch=patch,
        mask_ratio=mask_ratio,
    )
    architecture = Architecture(**shape) if shape else None
    settings = himae.Pretraining.preset(**vars(learning), devices=devices, nodes=nodes)
    with reporting() as reporter:
        himae.pretrain(
            data, output, settings, architecture=architecture, init=init, window=window, observer=reporter,
            **vars(reading),
        )  # fmt: skip


def sweep(
    data: o.Data,
    output: o.Folder,
    *,
    widths: Annotated[list[str] | None, WIDTHS] = None,
    kernel: Annotated[list[int] | None, KERNEL] = None,
    stride: Annotated[list[int] | None, STRIDE] = None,
    patch: Annotated[list[int] | None, PATCH] = None,
    mask_ratio: Annotated[list[float] | None, MASK_RATIO] = None,
    learning: o.Learning,
    reading: o.Reading,
) -> None:
    """Vary the architecture one setting at a time, and compare validation reconstruction error.

    Repeat an option for each value to try; with none, all five settings are varied.

    Example: `himae sweep store -o sweep --kernel 3 --kernel 9 --windows 50000`
    """
    values = _given(
        widths=widths and [*map(o.whole_numbers, widths)],
        kernel=kernel,
        stride=stride,
        patch=patch,
        mask_ratio=mask_ratio,
    )
    settings = himae.Pretraining.preset(**vars(learning))
    with reporting() as reporter:
        table = himae.sweep(data, output, settings, values, observer=reporter, **vars(reading))
        print_table(
            ("Setting", "Value", "Parameters", "Error"),
            ((name, value or "", f"{size:,}", f"{loss:.4f}") for name, value, size, loss in table.rows()),
        )
        say(f"Wrote {output / 'sweep.csv'}")


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


COMMANDS = (prepare, pretrain, sweep)
