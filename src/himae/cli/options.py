"""Arguments and options that several commands share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from himae.errors import UsageError

READING, RUNNING, LEARNING, SHAPE = "Reading", "Running", "Learning", "Architecture"


def output(help: str, **options: Any) -> Any:
    """Declare a command's `-o`."""
    return Option("-o", "--output", help=help, **options)


Files = Annotated[
    list[Path], Argument(metavar="INPUT", help="Recordings, folders, manifests, or HDF5 files of windows.")
]
Data = Annotated[Path, Argument(help="A manifest, an HDF5 file of windows, or a window store.")]
Folder = Annotated[Path, output("The folder to write to.", file_okay=False)]
ModelName = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        help="A model folder, base, screen, hf://owner/name, or the authors' checkpoint.",
        show_default="bundled",
    ),
]
Window = Annotated[
    float | None, Option(help="Seconds in a window.", show_default="10", rich_help_panel=READING)
]
ScoringDevice = Annotated[Literal["cpu", "cuda"], Option(help="cuda needs PyTorch.", rich_help_panel=RUNNING)]
SplitColumn = Annotated[
    str | None,
    Option("--split", metavar="COLUMN", help="Holds train, validation and test.", show_default="split"),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Break results down by this, such as sex. Repeat for more."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a model, a store, or a file that himae did not write.")
]
Precision = Annotated[
    Literal["int8", "fp32"] | None,
    Option(help="The network's arithmetic.", show_default="the model's", rich_help_panel=RUNNING),
]
Report = Annotated[bool, Option(help="Also write report.html and its figures.")]


@dataclass(frozen=True)
class Reading:
    """The fields of `ReadOptions`, which functions take as keywords: pass `**vars(reading)`."""

    rate: Annotated[
        float | None, Option(help="Samples a second, where a file does not say.", rich_help_panel=READING)
    ] = None
    channel: Annotated[
        str | None,
        Option(help="The column or signal that holds the PPG, or best.", rich_help_panel=READING),
    ] = None
    polarity: Annotated[
        Literal["up", "down"] | None,
        Option(help="Which way systole points.", case_sensitive=False, rich_help_panel=READING),
    ] = None
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that holds time.", rich_help_panel=READING)
    ] = None
    time_unit: Annotated[
        str | None,
        Option(metavar="UNIT", help="The unit of that column: s, ms, us or ns.", rich_help_panel=READING),
    ] = None
    timezone: Annotated[
        str | None,
        Option(metavar="ZONE", help="Where it was recorded, as in Europe/Paris.", rich_help_panel=READING),
    ] = None


@dataclass(frozen=True)
class Workers:
    """Where many files are worked on."""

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
    """Which features an embedding pools."""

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
    """Show Typer, which has no groups of options, each dataclass parameter as that class's fields."""
    groups: dict[str, Any] = {}
    shown: list[Parameter] = []
    for parameter in signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            shown += signature(groups[parameter.name]).parameters.values()
        else:
            shown.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            values = {field: given.pop(field) for field in signature(group).parameters}
            given[name] = group(**values)
        command(**given)

    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in shown]
    run.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    return run


class StrictCommand(TyperCommand):
    """Refuses an option that is given twice, where the last value would silently win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse as usual, after counting the options."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one_value = not (option.multiple or getattr(option, "is_flag", False))
            if times > 1 and takes_one_value and not ctx.resilient_parsing:
                raise UsageError(f"{option.opts[-1]} takes one value: run the command once for each.")
        return super().parse_args(ctx, args)


def whole_numbers(text: str) -> tuple[int, ...]:
    """Read `16,32,64` as numbers, and `none` as no numbers."""
    try:
        return () if text.lower() == "none" else tuple(int(part) for part in text.split(","))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not whole numbers separated by commas.") from None
