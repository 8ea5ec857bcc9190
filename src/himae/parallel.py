"""One function over many inputs: on every core, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from himae.errors import HimaeError

Item = TypeVar("Item")
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
BATCH_FILES, BATCH_BYTES = 32, 8 << 20
AHEAD = 2  # items in flight for each worker


class WorkerDied(HimaeError):
    def __init__(self, suspects: int) -> None:
        super().__init__("A worker process died, most likely for lack of memory. Lower --workers.")
        self.suspects = suspects
        """One of this many items, after those whose results have come, was the cause."""


def batches(items: Sequence[Item], sizes: Sequence[int]) -> list[list[Item]]:
    """Consecutive files in groups that are each worth handing to a worker."""
    groups: list[list[Item]] = []
    filled = 0
    for item, size in zip(items, sizes, strict=True):
        if not groups or len(groups[-1]) == BATCH_FILES or filled + size > BATCH_BYTES:
            groups.append([])
            filled = 0
        groups[-1].append(item)
        filled += size
    return groups


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int | None = None,
    cluster: str | None = None,
    apart: bool = False,
) -> Iterator[Result]:
    """Results in order. Few are in flight at once, so memory does not grow with the number of items.

    One item, or one worker, needs no other process unless `apart` asks for it.
    """
    if not (cluster or apart) and (len(items) < 2 or workers == 1):
        yield from map(function, items)
        return
    with _dask(cluster) if cluster else _processes(workers, len(items)) as (executor, slots):
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > AHEAD * slots:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_batches(
    function: Callable[[list[Item]], Result],
    groups: Sequence[list[Item]],
    workers: int | None,
    cluster: str | None,
    may_crash_reader: bool,
    condemn: Callable[[Item], Item],
) -> Iterator[Result]:
    """`parallel_map` that outlives a file that kills its process: `condemn` makes of it one that only fails.

    Where files are `may_crash_reader`, even one batch of several runs in another process.
    """
    left, apart = deque(groups), may_crash_reader and workers != 1 and sum(map(len, groups)) > 1
    while left:
        try:
            for result in parallel_map(function, list(left), workers, cluster, apart):
                left.popleft()
                yield result
        except WorkerDied as death:
            suspects = [item for group in islice(left, death.suspects) for item in group]
            killer = _first_killer(function, suspects)
            if killer is None or (harmless := condemn(killer)) is killer:
                raise
            left, apart = (
                deque([harmless if item is killer else item for item in group] for group in left),
                True,
            )


def _first_killer(function: Callable[[list[Item]], object], items: list[Item]) -> Item | None:
    with _processes(1, 1) as (executor, _):
        for item in items:
            if isinstance(executor.submit(function, [item]).exception(), BrokenExecutor):
                return item
    return None


@contextmanager
def _processes(workers: int | None, items: int) -> Iterator[tuple[Executor, int]]:
    import loky

    slots = min(workers or loky.cpu_count(), items)
    executor = loky.ProcessPoolExecutor(slots, env=ONE_THREAD, timeout=60)
    try:
        yield executor, slots
    except BrokenExecutor as error:
        raise WorkerDied(AHEAD * slots + 1) from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _dask(address: str) -> Iterator[tuple[Executor, int]]:
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HimaeError(f"No Dask scheduler answers at {address}. Check --cluster.") from error
    with client:
        yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 1)
