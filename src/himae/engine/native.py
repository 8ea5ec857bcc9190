"""Calling the compiled kernel. A call holds no state and releases the GIL, so threads share one encoder."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__
from numpy.typing import NDArray

from himae.config import Architecture, Config, Pooling
from himae.engine import cosines
from himae.engine.layout import EMBEDDING, FLAGS, LENGTH, SCORES, WIDTH, columns, pack
from himae.engine.targets import OURS, InstructionSet
from himae.errors import UsageError
from himae.signal.conditioning import Conditioning

WINDOWS_PER_TASK = 8


@cache
def fits(shape: Architecture, length: int) -> bool:
    """Whether the kernel can run this encoder on windows of this length: both must be the card's."""
    return length == LENGTH and shape == Architecture(patch=shape.patch, mask_ratio=shape.mask_ratio)


def supported() -> list[InstructionSet]:
    return [isa for isa in OURS if all(__cpu_features__.get(feature) for feature in isa.needs)]


class NativeEncoder:
    """Uses the best instruction set of this processor, or the one that HIMAE_ISA names.

    With `conditioning`, the methods take raw windows at any rate; without, conditioned ones. A window with
    a missing sample gives NaN. `score` needs the `config` that describes the heads.
    """

    def __init__(
        self,
        arrays: Mapping[str, NDArray],
        config: Config | None = None,
        isa: InstructionSet | None = None,
        library: Path | None = None,
    ) -> None:
        isa = isa or _chosen()
        self._kernel = ctypes.CDLL(str(library or isa.library)).himae_run
        pointer, number = ctypes.c_void_p, ctypes.c_int
        self._kernel.argtypes = [pointer, number, number, pointer, pointer, pointer, number]
        self._kernel.restype = None
        self._weights = pack(arrays, isa.tiles, config)
        self._weights_at = self._weights.ctypes.data

    def embed(
        self, windows: NDArray, pooling: Pooling, conditioning: Conditioning | None = None
    ) -> NDArray[np.float32]:
        return self.run(windows, conditioning, EMBEDDING + WIDTH, EMBEDDING + columns(pooling))

    def score(self, windows: NDArray, conditioning: Conditioning | None = None) -> NDArray[np.float32]:
        """A column for each output, and then unused ones."""
        return self.run(windows, conditioning, FLAGS)[:, SCORES:]

    def run(
        self, windows: NDArray, conditioning: Conditioning | None, words: int, keep: NDArray | None = None
    ) -> NDArray[np.float32]:
        """The first `words` of each window's results, or those of them that `keep` lists."""
        if conditioning and not cosines.covers(conditioning, windows.shape[1]):
            windows, conditioning = conditioning.apply(windows), None
        if not conditioning and windows.shape[1:] != (LENGTH,):
            raise UsageError(f"The engine takes windows of shape (N, {LENGTH}), not {windows.shape}.")
        tables = cosines.tables(conditioning, windows.shape[1]) if conditioning else None

        def some(windows: NDArray) -> NDArray[np.float32]:
            raw, results = windows.astype(np.float64, "C"), np.empty((len(windows), words), np.float32)
            tables_at = None if tables is None else tables.ctypes.data
            self._kernel(raw.ctypes.data, *raw.shape, tables_at, self._weights_at, results.ctypes.data, words)
            return results if keep is None else results.take(keep, axis=1)

        if len(windows) <= WINDOWS_PER_TASK:
            return some(windows)
        joined = np.empty((len(windows), words if keep is None else len(keep)), np.float32)

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                joined[start : start + WINDOWS_PER_TASK] = some(windows[start : start + WINDOWS_PER_TASK])

        _share(work, range(0, len(windows), WINDOWS_PER_TASK))
        return joined


def _chosen() -> InstructionSet:
    names = {isa.name: isa for isa in supported()}
    wanted = os.environ.get("HIMAE_ISA") or next(iter(names))
    if wanted not in names:
        raise UsageError(f"HIMAE_ISA is {wanted}, but this processor runs only {', '.join(names)}.")
    return names[wanted]


def _share(work: Callable[[Iterator[int]], None], tasks: range) -> None:
    """This thread and its helpers draw tasks from one iterator."""
    pending, helpers = iter(tasks), min(_threads(), len(tasks)) - 1
    with ThreadPoolExecutor(max(helpers, 1)) as pool:
        futures = [pool.submit(work, pending) for _ in range(helpers)]
        try:
            work(pending)
        finally:
            deque(pending, maxlen=0)  # after Ctrl-C, the helpers find nothing left
        for future in futures:
            future.result()


def _threads() -> int:
    """As many as the numerical libraries use: OMP_NUM_THREADS, or else every core that we may run on."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal():
        return int(asked)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
