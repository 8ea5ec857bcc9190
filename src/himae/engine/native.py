"""Calling the compiled kernels. A call holds no state and releases the GIL, so threads share one network."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.engine import cosines, layout, targets
from himae.engine.targets import ISA_BITS, Kernel, Precision
from himae.engine.weights import Arrays, pack
from himae.errors import UsageError
from himae.models.config import Config
from himae.signal.conditioning import Conditioning

WINDOWS_PER_TASK = 8

_pointer: Callable[[Any], object] = (ctypes.c_char * 0).from_buffer  # it keeps its array alive
_spare_scratch: list[object] = []  # each call borrows one, and so needs little of its thread's stack


def is_built() -> bool:
    """Return whether this installation has the compiled kernels."""
    return targets.LIBRARY.exists()


@cache
def load_library(path: Path = targets.LIBRARY) -> ctypes.CDLL:
    """Return a library of kernels, with the functions of c/desktop.c."""
    library = ctypes.CDLL(str(path))
    library.himae_run_many.restype = None
    return library


@cache
def supported_kernels() -> list[Kernel]:
    """Return the kernels that this processor runs, fastest first."""
    available = load_library().himae_instruction_sets()
    return [kernel for kernel in _built_kernels() if ISA_BITS[kernel.isa.name] & available]


def choose_kernel(precision: Precision) -> Kernel:
    """Return the fastest kernel of a precision, up to any instruction set that HIMAE_ISA names.

    Where there is none in int8, it is the fp32 one.
    """
    kernels = supported_kernels()
    names = [kernel.isa.name for kernel in kernels]
    limit = os.environ.get("HIMAE_ISA") or names[0]
    if limit not in names:
        raise UsageError(
            f"HIMAE_ISA is {limit}, but this processor runs only {', '.join(dict.fromkeys(names))}."
        )
    allowed = kernels[names.index(limit) :]
    return next((kernel for kernel in allowed if kernel.arithmetic.precision == precision), allowed[-1])


def has_int8() -> bool:
    """Return whether this installation computes in int8 on this processor."""
    return is_built() and choose_kernel("int8").arithmetic.precision == "int8"


class NativeNetwork:
    """A model's weights, packed for one kernel.

    Each call evicts Python from the processor's cache, which makes every line here cost about a microsecond.
    """

    def __init__(self, arrays: Arrays, config: Config, kernel: Kernel) -> None:
        weights = _pointer(pack(arrays, config, kernel))
        self._run_many = partial(load_library().himae_run_many, _built_kernels().index(kernel), weights)
        self._conditioning = config.conditioning

    def run(
        self, windows: NDArray, raw: bool, words: slice, keep: NDArray | None = None
    ) -> NDArray[np.float32]:
        """Return these `words` of each window's results, or those of them that `keep` lists."""
        tables = _tables(self._conditioning, windows.shape[1]) if raw else None
        if tables is None:
            windows = self._conditioning.apply(windows) if raw else windows
            if windows.shape[1:] != (layout.LENGTH,):
                raise UsageError(
                    f"The engine takes windows of shape (N, {layout.LENGTH}), not {windows.shape}."
                )
        if len(windows) <= WINDOWS_PER_TASK:
            return self._call(windows, tables, words, keep)
        joined = np.empty((len(windows), words.stop - words.start if keep is None else len(keep)), np.float32)

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                task = slice(start, start + WINDOWS_PER_TASK)
                joined[task] = self._call(windows[task], tables, words, keep)

        _share(work, range(0, len(windows), WINDOWS_PER_TASK))
        return joined

    def _call(
        self, windows: NDArray, tables: object, words: slice, keep: NDArray | None
    ) -> NDArray[np.float32]:
        count, samples = windows.shape
        width = words.stop - words.start
        given = _pointer(windows.astype(np.float64, "C"))
        results = np.empty((count, width), np.float32)
        try:
            scratch = _spare_scratch.pop()
        except IndexError:
            scratch = _pointer(layout.aligned(targets.DESKTOP_SCRATCH_BYTES // 4))
        self._run_many(tables, scratch, given, count, samples, _pointer(results), words.start, width)
        _spare_scratch.append(scratch)
        return results if keep is None else results.take(keep, axis=1)


def _built_kernels() -> tuple[Kernel, ...]:
    platform = targets.this_platform()
    return platform.kernels if platform else ()


@lru_cache(maxsize=32)
def _tables(conditioning: Conditioning, samples: int) -> object:
    return _pointer(cosines.tables(conditioning, samples)) if cosines.covers(conditioning, samples) else None


def _share(work: Callable[[Iterator[int]], None], tasks: range) -> None:
    """Let this thread and some more draw tasks from one iterator."""
    pending = iter(tasks)
    more_threads = min(_threads(), len(tasks)) - 1
    with ThreadPoolExecutor(max(more_threads, 1)) as pool:
        futures = [pool.submit(work, pending) for _ in range(more_threads)]
        try:
            work(pending)
        finally:
            deque(pending, maxlen=0)  # after Ctrl-C, the other threads find nothing left
        for future in futures:
            future.result()


def _threads() -> int:
    """Return as many as the numerical libraries use: OMP_NUM_THREADS, or else every core that is ours."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal():
        return int(asked)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
