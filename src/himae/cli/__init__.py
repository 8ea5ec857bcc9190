"""The `himae` command. Each subcommand is a thin shell over one library call, which it imports when run."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

import himae
from himae.cli import demo, deploy, evaluate, pretrain, screen, summary, train
from himae.cli.console import say
from himae.cli.options import StrictCommand, with_groups
from himae.cli.stopping import exiting_on_signals, with_notes
from himae.errors import HimaeError, UsageError, naming_extras

COMMANDS = {
    "Recordings": (*demo.COMMANDS, *screen.COMMANDS, *summary.COMMANDS),
    "A labelled cohort": (*train.COMMANDS, *evaluate.COMMANDS),
    "A corpus": pretrain.COMMANDS,
    "A watch or another runtime": deploy.COMMANDS,
}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in COMMANDS.items():
    for command in commands:
        run = exiting_on_signals()(with_groups(command))
        app.command(cls=StrictCommand, rich_help_panel=panel)(run)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"himae {himae.__version__}")
        raise typer.Exit


def _as_one_line(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    return f"Warning: {message}\n"


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Beats, heart rate and arrhythmia from a watch's pulse signal. A research tool, not a medical device.

    PPG is the photoplethysmogram, PVC a premature ventricular contraction, and AF atrial fibrillation.

    Start with `himae demo`, and then: `himae summary recordings/ --timezone Europe/Paris -o results`
    """


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when all is done, 1 when an input failed, 2 on wrong usage, 128 + n on signal n."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack a name's letters
    warnings.formatwarning = _as_one_line
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)
    try:
        with naming_extras():
            app(arguments, prog_name="himae")
    except (HimaeError, OSError) as error:
        say(with_notes(f"Error: {error}", error), "red")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except Exception as error:
        if os.environ.get("HIMAE_TRACEBACK"):
            raise
        message = f"Unexpected error: {error!r}. Set HIMAE_TRACEBACK=1 to see where it arose."
        say(with_notes(message, error), "red")
        sys.exit(1)
