"""The `himae` command. Each subcommand is a thin shell over one library call, which it imports when run."""

import sys
from typing import Annotated

import typer

import himae
from himae.cli import deploy, evaluate, screen, train
from himae.cli.console import say
from himae.errors import HimaeError, UsageError

EXTRAS = {
    "lightning": "train",
    "sklearn": "train",
    "torch": "train",
    "distributed": "cluster",
    "executorch": "executorch",
}
EXTRAS |= dict.fromkeys(("halide", "ziglang", "onnx", "onnxruntime", "onnxscript"), "export")

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
for command in (
    *(screen.demo, screen.screen, screen.embed, screen.info),
    *(train.prepare, train.pretrain, train.train, train.study, train.sweep, evaluate.evaluate),
    *(deploy.export, deploy.bench),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"himae {himae.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """PVC, AF and heart rate from wrist PPG. A research tool, not a medical device."""


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when all is done, 1 when some input failed, and 2 on wrong usage."""
    try:
        app(arguments, prog_name="himae")
    except (HimaeError, OSError) as error:
        say(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        if error.name == "torch" and (arguments or sys.argv[1:])[:1] == ["export"]:
            extra = "export"
        say(f'Error: this needs the {extra} extra. In a clone of himae, run: pip install ".[{extra}]"', "red")
        sys.exit(1)
