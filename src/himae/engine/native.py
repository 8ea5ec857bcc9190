"""Calling the compiled kernel. A call holds no state and releases the GIL, so threads share one encoder."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__
from numpy.typing import NDArray

from himae.engine import cosines
from himae.engine.layout import EMBEDDING, FLAGS, LENGTH, SCORES, WIDTH, columns, pack
from himae.engine.targets import OURS, InstructionSet
from himae.errors import UsageError
from himae.models.config import Architecture, Config, Pooling
from himae.signal.conditioning import Conditioning

WINDOWS_PER_TASK = 8

_pointer: Callable[[Any], object] = (ctypes.c_char * 0).from_buffer  # it keeps its array alive


def fits(shape: Architecture, length: int) -> bool:
    """Whether the kernel can run this encoder on windows of this length: both must be the card's."""
    return length == LENGTH and shape == Architecture(patch=shape.patch, mask_ratio=shape.mask_ratio)


def supported() -> list[InstructionSet]:
    return [isa for isa in OURS if all(__cpu_features__.get(feature) for feature in isa.needs)]


class NativeEncoder:
    """Windows are conditioned ones, or `raw` ones at any rate. One with a missing sample gives NaN.

    `config` describes the conditioning and the heads. Each call evicts Python from the processor's cache,
    which makes every line here cost about a microsecond.
    """

    def __init__(
        self,
        arrays: Mapping[str, NDArray],
        config: Config | None = None,
        isa: InstructionSet | None = None,
        library: Path | None = None,
    ) -> None:
        config, isa = config or Config(), isa or chosen()
        self._kernel = ctypes.CDLL(str(library or isa.library)).himae_run
        self._kernel.restype = None
        self._weights = _pointer(pack(arrays, isa.tiles, config))
        self._conditioning, self._scores = config.conditioning, slice(SCORES, SCORES + len(config.outputs))
        self._tables = lru_cache(maxsize=16)(partial(_tables, config.conditioning))

    def embed(self, windows: NDArray, pooling: Pooling, raw: bool = False) -> NDArray[np.float32]:
        return self.run(windows, raw, EMBEDDING + WIDTH, EMBEDDING + columns(pooling))

    def score(self, windows: NDArray, raw: bool = False) -> NDArray[np.float32]:
        return self.run(windows, raw, FLAGS)[:, self._scores]

    def run(
        self, windows: NDArray, raw: bool, words: int, keep: NDArray | None = None
    ) -> NDArray[np.float32]:
        """The first `words` of each window's results, or those of them that `keep` lists."""
        tables = self._tables(windows.shape[1]) if raw else None
        if tables is None:
            windows = self._conditioning.apply(windows) if raw else windows
            if windows.shape[1:] != (LENGTH,):
                raise UsageError(f"The engine takes windows of shape (N, {LENGTH}), not {windows.shape}.")
        if len(windows) <= WINDOWS_PER_TASK:
            return self._call(windows, tables, words, keep)
        joined = np.empty((len(windows), words if keep is None else len(keep)), np.float32)

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                task = slice(start, start + WINDOWS_PER_TASK)
                joined[task] = self._call(windows[task], tables, words, keep)

        _share(work, range(0, len(windows), WINDOWS_PER_TASK))
        return joined

    def _call(
        self, windows: NDArray, tables: object, words: int, keep: NDArray | None
    ) -> NDArray[np.float32]:
        given, results = windows.astype(np.float64, "C"), np.empty((len(windows), words), np.float32)
        self._kernel(_pointer(given), *given.shape, tables, self._weights, _pointer(results), words)
        return results if keep is None else results.take(keep, axis=1)


def _tables(conditioning: Conditioning, samples: int) -> object:
    return _pointer(cosines.tables(conditioning, samples)) if cosines.covers(conditioning, samples) else None


def chosen() -> InstructionSet:
    """The best instruction set of this processor, or the one that HIMAE_ISA names."""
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
