"""The commands prepare, pretrain and sweep."""

from pathlib import Path
from typing import Annotated, Any, Literal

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
OBJECTIVE = Option(
    help="The synthetic tasks beside masking, or masking alone.",
    show_default="synthetic",
    rich_help_panel=o.LEARNING,
)
BLOCK_PROBABILITY = Option(
    metavar="SHARE",
    help="The share of masks that hide blocks.",
    show_default="0.5",
    rich_help_panel=o.LEARNING,
)
BLOCKS = Option(metavar="N", help="Blocks in such a mask.", show_default="4", rich_help_panel=o.LEARNING)


def prepare(
    data: Annotated[Path, typer.Argument(help="A manifest, an HDF5 file of windows, or the authors' index.")],
    output: o.Folder,
    *,
    hop: Annotated[
        float | None, Option(help="Seconds between window starts.", show_default="no overlap")
    ] = None,
    window: o.Window = None,
    unfiltered: Annotated[
        bool, Option("--unfiltered", help="Only scale each window, as the paper does.")
    ] = False,
    reading: o.Reading,
    running: o.Workers,
    overwrite: o.Overwrite = False,
) -> None:
    """Cut a corpus or cohort into a window store. A killed run resumes.

    Example: `himae prepare manifest.csv -o store`
    """
    from himae.signal.conditioning import Conditioning

    cutting = {"window": window, "hop": hop, "conditioning": Conditioning(band=None) if unfiltered else None}
    options: dict[str, Any] = cutting | vars(reading) | vars(running)
    with reporting() as reporter:
        store = himae.prepare(data, output, overwrite=overwrite, observer=reporter, **options)
        say(f"Wrote {len(store):,} windows to {output}")


def pretrain(
    data: o.Data,
    output: o.Folder,
    *,
    init: Annotated[str | None, Option(help="Carry on from this model's weights, such as base.")] = None,
    learning: o.Learning,
    objective: Annotated[Literal["synthetic", "masked"] | None, OBJECTIVE] = None,
    block_probability: Annotated[float | None, BLOCK_PROBABILITY] = None,
    blocks: Annotated[int | None, BLOCKS] = None,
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
    overwrite: o.Overwrite = False,
) -> None:
    """Pretrain the encoder on unlabelled recordings. A killed run resumes.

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
    settings = himae.Pretraining.preset(
        **vars(learning),
        objective=objective,
        block_probability=block_probability,
        blocks=blocks,
        devices=devices,
        nodes=nodes,
    )
    with reporting() as reporter:
        himae.pretrain(
            data,
            output,
            settings,
            architecture=architecture,
            init=init,
            window=window,
            overwrite=overwrite,
            observer=reporter,
            **vars(reading),
        )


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
    overwrite: o.Overwrite = False,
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
        table = himae.sweep(
            data, output, settings, values, overwrite=overwrite, observer=reporter, **vars(reading)
        )
        print_table(
            ("Setting", "Value", "Parameters", "Error"),
            ((name, value or "", f"{size:,}", f"{loss:.4f}") for name, value, size, loss in table.rows()),
        )
        say(f"Wrote {output / 'sweep.csv'}")


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


COMMANDS = (prepare, pretrain, sweep)
