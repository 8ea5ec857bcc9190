"""The compiled steps, and the structs of `c/monitor.h` as NumPy types."""

import ctypes
from ctypes import c_double, c_float, c_int, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LIBRARY = Path(__file__).with_name("monitor.so")
BINS, FRAMES, WAVE, MOST_BEATS = 64, 250, 1000, 96
KINDS = ("normal", "pvc", "pac")

RATE = np.dtype([("bpm", "f4"), ("sd", "f4")])
BELIEF = np.dtype([("time_s", "f8"), ("calm", "f4"), ("unseen_s", "f4"), ("probability", "f4", (2, BINS))])
EPISODE = np.dtype([("start_s", "f8"), ("end_s", "f8"), ("scored_s", "f8")])
WINDOW = np.dtype(
    [
        *((name, "f8") for name in ("start_s", "begin_s", "end_s")),
        ("noisy", "i8"),
        ("likelihood", "f4", (2, BINS)),
        *((name, "f4") for name in ("calm", "sighting_s")),
        *((name, "i4") for name in ("has_trace", "wants_halfway")),
    ]
)
BEAT = np.dtype(
    [("time_s", "f8"), ("interval_ms", "f4"), ("confidence", "f4"), ("kind", "i4"), ("scored", "i4")]
)

_ARGUMENTS = {
    "himae_weigh_windows": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "himae_smooth_rates": (c_int, c_void_p, c_double, c_void_p, c_void_p),
    "himae_find_episodes": (c_int, c_void_p, c_void_p, c_double, c_double, c_void_p),
    "himae_find_beats": (c_void_p, c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "himae_beats_finish": (c_void_p, c_void_p),
    "himae_ring_bytes": (c_double, c_double),
    "himae_is_ordinary": (c_void_p, c_int, c_double),
    "himae_cutter_init": (c_void_p, c_double, c_double),
    "himae_cutter_push": (c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_int),
    "himae_cutter_next": (c_void_p, c_void_p, c_int, c_void_p, c_void_p),
    "himae_tracker_init": (c_void_p, c_float, c_float, c_int),
    "himae_tracker_wants": (c_void_p, c_void_p),
    "himae_tracker_add": (c_void_p, c_void_p, c_void_p, c_void_p),
    "himae_tracker_finish": (c_void_p, c_void_p),
}


@cache
def library() -> ctypes.PyDLL:
    """Load the compiled steps. They are brief and keep the GIL, so threads cannot tear a state."""
    steps = ctypes.PyDLL(str(LIBRARY))
    for name, arguments in _ARGUMENTS.items():
        getattr(steps, name).argtypes = arguments
    return steps


def new_state(name: str) -> ctypes.Array[c_double]:
    """Return zeroed memory for the struct `himae_<name>`."""
    size = ctypes.c_int32.in_dll(library(), f"himae_{name}_bytes").value
    return (c_double * -(-size // 8))()


def row_addresses(array: NDArray[np.float32]) -> NDArray[np.uint64]:
    """Return where each row lies, for as long as the array lives. Rows must be contiguous."""
    return (array.ctypes.data + array.strides[0] * np.arange(len(array))).astype(np.uint64)


def with_contiguous_rows(array: NDArray) -> NDArray[np.float32]:
    """Return the array itself if C can read its rows, else a copy."""
    if array.dtype == np.float32 and array[:1].flags.c_contiguous:
        return array
    return np.ascontiguousarray(array, np.float32)
