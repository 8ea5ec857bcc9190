"""One function over many inputs: on every core, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import TypeVar

from himae.errors import HimaeError

Item = TypeVar("Item")
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
BATCH_FILES, BATCH_BYTES = 32, 8 << 20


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
) -> Iterator[Result]:
    """Results in order. Few are in flight at once, so memory does not grow with the number of items."""
    if not cluster and (len(items) < 2 or workers == 1):
        yield from map(function, items)
        return
    with _dask(cluster) if cluster else _processes(workers, len(items)) as (executor, slots):
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > 2 * slots:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def _processes(workers: int | None, items: int) -> Iterator[tuple[Executor, int]]:
    import loky

    slots = min(workers or loky.cpu_count(), items)
    executor = loky.ProcessPoolExecutor(slots, env=ONE_THREAD, timeout=60)
    try:
        yield executor, slots
    except loky.BrokenProcessPool as error:
        raise HimaeError("A worker process died, most likely for lack of memory. Lower --workers.") from error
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
