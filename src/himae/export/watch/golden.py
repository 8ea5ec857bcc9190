"""Windows with the results that Python gives them, against which a built library is checked."""

import ctypes
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from himae.engine.layout import LENGTH, OUTPUTS
from himae.errors import HimaeError
from himae.export.check import TOLERANCE, difference, sample_counts
from himae.export.watch.blob import SECONDS
from himae.models.gate import Gate
from himae.models.model import Model
from himae.signal.windows import Status, repair_and_judge

TOLERANCES = {"fp32": TOLERANCE, "int8": 0.1}  # in int8, each instruction set rounds differently
LOGITS_PER_PROBABILITY = 4  # at a probability of a half
SYSTOLE_DOWN = -1
GOLDEN = np.dtype([("rate", "<i4"), ("counts", "<i4", LENGTH), ("status", "<i4"), ("scores", "<f4", OUTPUTS)])
"""`golden_vector` in selftest.c."""
RESULT = np.dtype([("status", "i4"), ("scores", "f4", OUTPUTS), ("flags", "i4", OUTPUTS)])
"""`himae_result` in himae.h."""


def sample_windows() -> list[NDArray]:
    """Simulate windows of counts at two rates, and a flat and a clipped one."""
    windows = [counts for rate in (25, 100) for counts in sample_counts(SECONDS, rate)]
    flat = np.full(len(windows[0]), 7)
    clipped = windows[0].clip(max=int(np.median(windows[0])))
    return [*windows, flat, clipped]


def golden_vectors(model: Model, windows: Sequence[NDArray], gate: bool = True) -> NDArray:
    """Score 10 s windows of counts with systole down, except any that rounding could tip over the gate."""
    vectors, quality_gate = [], Gate(model)
    for counts in windows:
        rate = len(counts) // SECONDS
        raw = SYSTOLE_DOWN * counts[None].astype(np.float64)
        status = repair_and_judge(raw, rate)[0]
        if gate and status == Status.OK:
            margin = logit(quality_gate.quality(raw)[0]) - logit(quality_gate.head.threshold or 0.0)
            if abs(margin) < LOGITS_PER_PROBABILITY * TOLERANCES[model.precision]:
                continue
            status = Status.OK if margin > 0 else Status.NOISY
        vectors.append((rate, _padded(counts, LENGTH), status, _padded(model.score_raw(raw)[0], OUTPUTS)))
    return np.array(vectors, GOLDEN)


def check_library(library: Path, blob: NDArray, golden: NDArray, model: Model) -> float:
    """Run this machine's library on the vectors. Return its largest difference, or raise if too large."""
    results = np.zeros(len(golden), RESULT)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # Windows locks a loaded library
        screen = ctypes.CDLL(str(shutil.copy(library, scratch))).himae_screen
        for i, vector in enumerate(golden):
            screen(
                blob.ctypes, vector["counts"].ctypes, int(vector["rate"]), SYSTOLE_DOWN, results[i:].ctypes
            )
    if not np.array_equal(results["status"], golden["status"]):
        raise HimaeError("The export rejects other windows than its source does, so it was not written.")
    scored = (golden["status"] == Status.OK, slice(len(model.config.outputs)))
    return difference(results["scores"][scored], golden["scores"][scored], TOLERANCES[model.precision])


def _padded(values: NDArray, length: int) -> NDArray:
    return np.pad(values, (0, length - len(values)))
