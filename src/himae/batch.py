"""The one driver for jobs over many inputs: results in order, progress, and failures that spoil nothing else.

An item is an `Input`, or anything that has one as its `input`.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from himae.errors import InputError
from himae.observer import QUIET, Observer, Outcome
from himae.parallel import WorkerDied, choose_workers, parallel_map, require_live_threads
from himae.readers.sources import Input

Item = TypeVar("Item")
Result = TypeVar("Result")
BatchWork = Callable[[list[Item]], tuple[Result, list[Outcome]]]

BATCH_FILES = 32
BATCH_BYTES = 8 << 20
TOO_LARGE = "it is too large for the memory that is free: split it, or use fewer `workers=`"
CRASHED = "it crashed its worker, so it is damaged or too large for memory: copy it again, or split it"


def run_each(
    work: Callable[[Item], tuple[Result, Outcome]],
    items: Sequence[Item],
    *,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
    task: str = "Files",
) -> Iterator[Result]:
    """Yield what `work` makes of each item, in order. An item that raises InputError is skipped.

    Raises InputError if no item at all can be used.
    """
    workers = choose_workers(workers)
    groups = [[item] for item in items] if workers == 1 and not cluster else _batches(items)
    progress = _Progress(observer, task, len(items))
    succeeded = False
    for results, outcomes in _run(partial(_work_on_each, work), groups, workers, cluster):
        if len(items) == 1 and outcomes[0].error:
            raise InputError(f"{outcomes[0].name}: {outcomes[0].error}")
        progress.add(outcomes)
        for result in results or ():
            succeeded = True
            yield result
    if not succeeded:
        raise InputError(f"None of the {len(items):,} inputs could be used.")


def run_batches(
    work: BatchWork[Item, Result],
    items: Sequence[Item],
    *,
    workers: int | None = None,
    cluster: str | None = None,
    observer: Observer = QUIET,
    task: str = "Files",
) -> Iterator[Result]:
    """Yield what `work` makes of each batch, in order. The same items always make the same batches."""
    progress = _Progress(observer, task, len(items))
    for result, outcomes in _run(work, _batches(items), choose_workers(workers), cluster):
        progress.add(outcomes)
        if result is not None:
            yield result


class _Progress:
    def __init__(self, observer: Observer, task: str, total: int) -> None:
        self.observer = observer
        self.task = task
        self.total = total
        self.done = 0
        observer.progress(task, 0, total)

    def add(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            self.observer.finished(outcome)
        self.done += len(outcomes)
        self.observer.progress(self.task, self.done, self.total)


def _input_of(item: Any) -> Input:
    return item if isinstance(item, Input) else item.input


def _batches(items: Sequence[Item]) -> list[list[Item]]:
    """Put consecutive items in groups that are each worth handing to a worker."""
    groups: list[list[Item]] = []
    filled = 0
    for item in items:
        size = _input_of(item).size
        if not groups or len(groups[-1]) == BATCH_FILES or filled + size > BATCH_BYTES:
            groups.append([])
            filled = 0
        groups[-1].append(item)
        filled += size
    return groups


def _work_on_each(
    work: Callable[[Item], tuple[Result, Outcome]], items: list[Item]
) -> tuple[list[Result], list[Outcome]]:
    results, outcomes = [], []
    for item in items:
        try:
            result, outcome = work(item)
            results.append(result)
        except InputError as error:
            outcome = Outcome(_input_of(item).name, error=str(error))
        except MemoryError:
            outcome = Outcome(_input_of(item).name, error=TOO_LARGE)
        outcomes.append(outcome)
    return results, outcomes


def _run(
    work: BatchWork[Item, Result], groups: list[list[Item]], workers: int | None, cluster: str | None
) -> Iterator[tuple[Result | None, list[Outcome]]]:
    """Run the batches here if one process will do. Otherwise carry on past any worker that dies."""
    require_live_threads()
    if not cluster and (workers == 1 or len(groups) < 2):
        yield from map(work, groups)
        return
    pending = deque(groups)
    while pending:
        try:
            for answer in parallel_map(work, list(pending), workers, cluster):
                pending.popleft()
                yield answer
        except WorkerDied:
            yield from _run_alone(work, pending.popleft(), cluster)


def _run_alone(
    work: BatchWork[Item, Result], group: list[Item], cluster: str | None
) -> Iterator[tuple[Result | None, list[Outcome]]]:
    """Give a batch a worker to itself, and halve it until any item that kills that worker is found."""
    try:
        yield from parallel_map(work, [group], 1, cluster)
    except WorkerDied:
        if len(group) == 1:
            yield None, [Outcome(_input_of(group[0]).name, error=CRASHED)]
            return
        middle = len(group) // 2
        yield from _run_alone(work, group[:middle], cluster)
        yield from _run_alone(work, group[middle:], cluster)
