"""Arguments and options that several commands share."""

import os
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

READING, RUNNING, LEARNING, SHAPE = "Reading", "Running", "Learning", "Architecture"


def writable(path: Path | None) -> Path | None:
    """Refuse an output before the work, not hours later."""
    if path and path != Path("-"):
        folder = path if path.is_dir() else next(one for one in path.absolute().parents if one.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise typer.BadParameter(f"{folder} is not a folder that you can write to.")
    return path


def output(help: str, **options: Any) -> Any:
    return Option("-o", "--output", callback=writable, help=help, **options)


Files = Annotated[
    list[Path], Argument(metavar="FILE", help="Recordings, folders of them, or HDF5 files of windows.")
]
Data = Annotated[Path, Argument(help="A manifest, an HDF5 file of windows, or a window store.")]
Folder = Annotated[Path, output("The folder to write to.", file_okay=False)]
ModelName = Annotated[
    str | None,
    Option(
        "--model", help="A model folder, base, screen, or the authors' checkpoint.", show_default="bundled"
    ),
]
Window = Annotated[
    float | None, Option(help="Seconds in a window.", show_default="10", rich_help_panel=READING)
]
ScoringDevice = Annotated[Literal["cpu", "cuda"], Option(help="cuda needs PyTorch.", rich_help_panel=RUNNING)]
Labels = Annotated[list[str], Option("--label", metavar="COLUMN", help="A column to learn. Repeat for more.")]
SplitColumn = Annotated[
    str | None,
    Option("--split", metavar="COLUMN", help="Holds train, validation and test.", show_default="split"),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Break results down by this, such as sex. Repeat for more."),
]
Report = Annotated[bool, Option(help="Also write report.html and its figures.")]


@dataclass(frozen=True)
class Reading:
    rate: Annotated[
        float | None, Option(help="Samples a second, where a file does not say.", rich_help_panel=READING)
    ] = None
    channel: Annotated[
        str | None, Option(help="The column or signal that holds the PPG.", rich_help_panel=READING)
    ] = None
    polarity: Annotated[
        Literal["up", "down"] | None,
        Option(help="Which way systole points.", case_sensitive=False, rich_help_panel=READING),
    ] = None


@dataclass(frozen=True)
class Workers:
    workers: Annotated[
        int | None, Option(min=1, help="Processes.", show_default="every core", rich_help_panel=RUNNING)
    ] = None
    cluster: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="A Dask scheduler whose workers see the same files.",
            rich_help_panel=RUNNING,
        ),
    ] = None


@dataclass(frozen=True)
class Embedding:
    stage: Annotated[
        str | None, Option(help="The encoder stage to pool: 1 to 5, or all.", show_default="the model's")
    ] = None
    pooling: Annotated[
        str | None, Option(help="mean, std or max, or several as in mean+std.", show_default="the model's")
    ] = None


@dataclass(frozen=True)
class Learning:
    """The arguments of `Settings.preset`."""

    name: Annotated[
        Literal["default", "paper"],
        Option("--preset", help="Our settings or the paper's.", rich_help_panel=LEARNING),
    ] = "default"
    epochs: Annotated[
        int | None, Option(help="Passes over the training windows.", rich_help_panel=LEARNING)
    ] = None
    windows: Annotated[
        int | None, Option(help="Train on this many windows, in place of --epochs.", rich_help_panel=LEARNING)
    ] = None
    batch: Annotated[
        int | None, Option("--batch-size", help="Windows in a step.", rich_help_panel=LEARNING)
    ] = None
    learning_rate: Annotated[
        float | None, Option("--lr", help="The highest learning rate.", rich_help_panel=LEARNING)
    ] = None
    seed: Annotated[int, Option(help="Seed of the split and of training.", rich_help_panel=LEARNING)] = 0
    device: Annotated[
        Literal["auto", "cpu", "cuda"], Option(help="Where PyTorch runs.", rich_help_panel=RUNNING)
    ] = "auto"


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options: this shows it a dataclass parameter as that class's fields."""
    parameters = signature(command).parameters.values()
    groups: dict[str, Any] = {one.name: one.annotation for one in parameters if is_dataclass(one.annotation)}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in signature(group).parameters})
        command(**given)

    run.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            each.replace(kind=each.KEYWORD_ONLY)
            for one in parameters
            for each in (signature(one.annotation).parameters.values() if one.name in groups else [one])
        ]
    )
    return run


def whole_numbers(text: str) -> tuple[int, ...]:
    """`16,32,64` as numbers; `none` as no numbers."""
    try:
        return () if text.lower() == "none" else tuple(int(part) for part in text.split(","))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not whole numbers separated by commas.") from None
