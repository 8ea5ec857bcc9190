"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

READING, RUNNING, LEARNING = "Reading", "Running", "Learning"

Files = Annotated[
    list[Path], Argument(metavar="FILE", help="Recordings, folders of them, or HDF5 files of windows.")
]
Data = Annotated[Path, Argument(help="A manifest, an HDF5 file of windows, or a window store.")]
Folder = Annotated[Path, Option("-o", "--output", file_okay=False, help="The folder to write to.")]
ModelName = Annotated[
    str | None,
    Option(
        "--model", help="A model folder, base, screen, or the authors' checkpoint.", show_default="bundled"
    ),
]

Rate = Annotated[
    float | None, Option(help="Samples a second, where a file does not say.", rich_help_panel=READING)
]
Channel = Annotated[
    str | None, Option(help="The column or signal that holds the PPG.", rich_help_panel=READING)
]
Polarity = Annotated[
    Literal["up", "down"] | None,
    Option(help="Which way systole points.", case_sensitive=False, rich_help_panel=READING),
]
Window = Annotated[
    float | None, Option(help="Seconds in a window.", show_default="10", rich_help_panel=READING)
]

Workers = Annotated[
    int | None, Option(min=1, help="Processes.", show_default="every core", rich_help_panel=RUNNING)
]
Cluster = Annotated[
    str | None,
    Option(
        metavar="ADDRESS", help="A Dask scheduler whose workers see the same files.", rich_help_panel=RUNNING
    ),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], Option(help="Where PyTorch runs.", rich_help_panel=RUNNING)
]
ScoringDevice = Annotated[Literal["cpu", "cuda"], Option(help="cuda needs PyTorch.", rich_help_panel=RUNNING)]

Stage = Annotated[
    str | None, Option(help="The encoder stage to pool: 1 to 5, or all.", show_default="the model's")
]
Pooling = Annotated[
    str | None, Option(help="mean, std or max, or several as in mean+std.", show_default="the model's")
]
Labels = Annotated[list[str], Option("--label", help="A column to learn. Repeat for more.")]
SplitColumn = Annotated[
    str | None, Option("--split", help="The column with train, validation and test.", show_default="split")
]

Preset = Annotated[
    Literal["default", "paper"], Option(help="Our settings or the paper's.", rich_help_panel=LEARNING)
]
Epochs = Annotated[int | None, Option(help="Passes over the training windows.", rich_help_panel=LEARNING)]
Windows = Annotated[
    int | None, Option(help="Train on this many windows, in place of --epochs.", rich_help_panel=LEARNING)
]
Batch = Annotated[int | None, Option("--batch-size", help="Windows in a step.", rich_help_panel=LEARNING)]
LearningRate = Annotated[
    float | None, Option("--lr", help="The highest learning rate.", rich_help_panel=LEARNING)
]
Seed = Annotated[int, Option(help="Seed of the split and of training.", rich_help_panel=LEARNING)]


def whole_numbers(text: str) -> tuple[int, ...]:
    """`16,32,64` as numbers; `none` as no numbers."""
    try:
        return () if text.lower() == "none" else tuple(int(part) for part in text.split(","))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not whole numbers separated by commas.") from None
