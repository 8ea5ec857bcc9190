"""Calling the compiled kernel. A call holds no state and releases the GIL, so threads share one encoder."""

import ctypes
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__
from numpy.typing import NDArray

from himae.config import Architecture, Pooling
from himae.engine.layout import EVERYTHING, LENGTH, WIDTH, columns, pack
from himae.engine.targets import OURS, InstructionSet
from himae.errors import UsageError

WINDOWS_PER_TASK = 16


class _Buffer(ctypes.Structure):
    """halide_buffer_t for a dense float32 array."""

    _fields_ = (
        ("device", ctypes.c_uint64),
        ("device_interface", ctypes.c_void_p),
        ("host", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("type", ctypes.c_uint32),
        ("dimensions", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int32 * 8)),
        ("padding", ctypes.c_void_p),
    )
    FLOAT32 = 2 | 32 << 8 | 1 << 16  # kind, bits, lanes

    @classmethod
    def of(cls, array: NDArray[np.float32]) -> "_Buffer":
        width = array.shape[-1]
        shape = (ctypes.c_int32 * 8)(
            0, width, 1, 0, 0, len(array), width, 0
        )  # minimum, extent, stride, flags
        return cls(0, None, array.ctypes.data, 0, cls.FLOAT32, array.ndim, ctypes.pointer(shape))


def fits(shape: Architecture, length: int) -> bool:
    """Whether the kernel can run this encoder on windows of this length: both must be the card's."""
    return length == LENGTH and shape == Architecture(patch=shape.patch, mask_ratio=shape.mask_ratio)


def supported() -> list[InstructionSet]:
    return [isa for isa in OURS if all(__cpu_features__.get(feature) for feature in isa.needs)]


class NativeEncoder:
    """Uses the best instruction set of this processor, or the one that HIMAE_ISA names."""

    def __init__(self, arrays: Mapping[str, NDArray], library: Path | None = None) -> None:
        names = {isa.name: isa for isa in supported()}
        wanted = os.environ.get("HIMAE_ISA") or next(iter(names))
        if wanted not in names:
            raise UsageError(f"HIMAE_ISA is {wanted}, but this processor runs only {', '.join(names)}.")
        self._kernel: Any = ctypes.CDLL(str(library or names[wanted].library)).himae_embed
        self._weights = pack(arrays)
        self._weights_buffer = _Buffer.of(self._weights)

    def embed(self, windows: NDArray[np.float32], pooling: Pooling) -> NDArray[np.float32]:
        windows = np.require(windows, np.float32, ("C", "ALIGNED"))
        if windows.shape[1:] != (LENGTH,):
            raise UsageError(f"The engine takes windows of shape (N, {LENGTH}), not {windows.shape}.")
        pooled = np.empty((len(windows), WIDTH), np.float32)

        def run(start: int) -> None:
            given, result = (
                _Buffer.of(array[start : start + WINDOWS_PER_TASK]) for array in (windows, pooled)
            )
            self._kernel(ctypes.byref(given), ctypes.byref(self._weights_buffer), ctypes.byref(result))

        starts = range(0, len(windows), WINDOWS_PER_TASK)
        if len(starts) > 1 and (threads := _threads()) > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, starts))
        else:
            list(map(run, starts))
        return pooled if pooling == EVERYTHING else pooled.take(columns(pooling), axis=1)


def _threads() -> int:
    """As many as the numerical libraries use: OMP_NUM_THREADS, or else every core that we may run on."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal():
        return int(asked)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
