"""Ending a command on Ctrl-C or a signal from a scheduler.

Each of these signals raises KeyboardInterrupt, so a job keeps its work in one way: it catches that, saves,
says how to resume with `add_note`, and raises it again.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import typer

from himae.cli.console import say

STOPPING = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def with_notes(message: str, error: BaseException) -> str:
    """Add what the job noted on its way out, such as where its work so far is."""
    return " ".join([message, *getattr(error, "__notes__", ())])


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Exit with 128 plus the signal's number, even if a library turns the interrupt into another error."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1 or number == signal.SIGINT:  # a scheduler's repeats must not spoil the saving
            raise KeyboardInterrupt

    handled = STOPPING if threading.current_thread() is threading.main_thread() else []
    heeded = [one for one in handled if signal.getsignal(one) not in (signal.SIG_IGN, None)]  # as by nohup
    previous = {one: signal.signal(one, interrupt) for one in heeded}
    try:
        yield
    except BaseException as error:
        if not (received or isinstance(error, KeyboardInterrupt)):
            raise
        say(with_notes("Stopped.", error), "red")
        raise typer.Exit(128 + (received[0] if received else signal.SIGINT)) from error
    finally:
        for one, handler in previous.items():
            signal.signal(one, handler)
