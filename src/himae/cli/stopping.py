"""Ending a command on Ctrl-C or a signal from a scheduler.

Each of these signals raises KeyboardInterrupt, so a job keeps its work in one way: it catches that, saves,
says how to resume with `add_note`, and raises it again.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from himae.cli.console import say

WARNINGS = ("SIGUSR1", "SIGUSR2", "SIGXCPU")  # schedulers send these shortly before they kill a job
STOPPING = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP", *WARNINGS)]


def with_notes(message: str, error: BaseException) -> str:
    """Add what the job noted on its way out, such as where its work so far is."""
    notes = getattr(error, "__notes__", ())
    return " ".join([message.rstrip(".") + ".", *notes]) if notes else message


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Exit with 128 plus the signal's number, even if a library turns the interrupt into another error."""
    received: list[int] = []

    def interrupt(number: int) -> None:
        received.append(number)
        if len(received) == 1 or number == signal.SIGINT:  # a scheduler's repeats must not spoil the saving
            raise KeyboardInterrupt

    try:
        with _handling_signals(interrupt):
            yield
    except BaseException as error:
        if not (received or isinstance(error, KeyboardInterrupt)):
            raise
        say(with_notes("Stopped.", error), "red")
        raise typer.Exit(128 + (received[0] if received else signal.SIGINT)) from error


@contextmanager
def deferring_signals() -> Iterator[Callable[[], bool]]:
    """Hold a signal back until the block ends. The function that this yields says whether one has come."""
    received: list[int] = []
    try:
        with _handling_signals(received.append):
            yield lambda: bool(received)
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Handle the stopping signals, except those that are ignored, as under nohup."""
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for one in STOPPING:
            if signal.getsignal(one) not in (signal.SIG_IGN, None):
                previous[one] = signal.signal(one, lambda number, _: handle(number))
    try:
        yield
    finally:
        for one, handler in previous.items():
            signal.signal(one, handler)
