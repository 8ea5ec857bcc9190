"""One function over many items, in other processes: on every core, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import TypeVar

import polars as pl

from himae.errors import HimaeError, UsageError

Item = TypeVar("Item")
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
AHEAD = 2  # items in flight for each worker
PATIENCE_S = 5  # for a query that takes milliseconds
IMPORTED_BY = os.getpid()


class WorkerDied(HimaeError):
    """A worker process ended without an answer."""


def choose_workers(workers: int | None) -> int | None:
    """Give the number of processes to use, or None for every core. A pool's worker starts no more."""
    if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
        raise UsageError(f"`workers=` must be a whole number from 1 up, not {workers!r}.")
    if multiprocessing.current_process().daemon:  # it may have no children
        return 1
    if workers is None and multiprocessing.parent_process() is not None:
        return 1
    return workers


def require_live_threads() -> None:
    """Refuse to work, and so to hang, in a process that was forked after polars had started its threads."""
    maybe_forked = os.getpid() != IMPORTED_BY or multiprocessing.parent_process() is not None
    if maybe_forked and not _polars_answers(os.getpid()):
        raise UsageError(
            "This process was forked after polars had been used, and polars would hang in it. Make the pool "
            'with multiprocessing.get_context("spawn"), or give himae all the files: it uses every core.'
        )


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None, cluster: str | None
) -> Iterator[Result]:
    """Yield results in order. Few are in flight at once, so memory does not grow with the number of items."""
    pool = _dask(cluster) if cluster else _processes(workers, len(items))
    with pool as (executor, slots):
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > AHEAD * slots:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@cache
def _polars_answers(process: int) -> bool:
    query = pl.LazyFrame({"a": [1, 2], "b": [3, 4]}).sum()
    thread = threading.Thread(target=query.collect, daemon=True)
    thread.start()
    thread.join(PATIENCE_S)
    return not thread.is_alive()


@contextmanager
def _processes(workers: int | None, items: int) -> Iterator[tuple[Executor, int]]:
    import loky

    slots = min(workers or loky.cpu_count(), items)
    executor = loky.ProcessPoolExecutor(
        slots,
        env=ONE_THREAD,
        timeout=60,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),  # Ctrl-C reaches them too, but is the parent's to handle
    )
    try:
        yield executor, slots
    except BrokenExecutor as error:
        raise WorkerDied from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _dask(address: str) -> Iterator[tuple[Executor, int]]:
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HimaeError(f"No Dask scheduler answers at {address}. Check `cluster=`.") from error
    with client:
        try:
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 1)
        except KilledWorker as error:
            raise WorkerDied from error
