"""What the monitor knows of a set of windows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from himae.models.config import Config
from himae.monitor import native
from himae.monitor.heart_rate import weigh_rates
from himae.signal.recording import Recording
from himae.signal.windows import Status


class Outputs(Protocol):
    """What `Model.outputs` gives. All but the scores are None for a model with no pulse head."""

    @property
    def scores(self) -> NDArray[np.float32]:
        """(N, outputs)."""

    @property
    def heart_rate_logits(self) -> Any:
        """(N, 64)."""

    @property
    def frames(self) -> Any:
        """(N, 250, 4)."""

    @property
    def wave(self) -> Any:
        """(N, 1000)."""


Look = Callable[[NDArray[np.float64]], tuple[NDArray[np.uint8], Outputs]]
"""From the starts of any windows to the status of each, and the outputs of those that are OK or noisy."""


@dataclass(frozen=True)
class Evidence:
    """The windows that the network ran on: `native.WINDOW`s, and the frames and wave of each."""

    windows: NDArray[np.void]
    frames: NDArray[np.float32]
    wave: NDArray[np.float32]


def was_run(status: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return which windows passed the hard rules, and so have outputs."""
    return (status == Status.OK) | (status == Status.NOISY)


def own_gate(config: Config) -> tuple[int, float] | None:
    """Return the column and threshold of the model's quality head. It counts with the gate off too."""
    for head in config.heads:
        if head.name == config.gate and head.threshold is not None:
            return config.outputs.index(head.name), float(np.float32(head.threshold))
    return None


def sample_times(recording: Recording, start_s: NDArray, seconds: float) -> tuple[NDArray, NDArray]:
    """Return when each window's first sample was taken, and the sample after its last.

    These lie up to a sample from the nominal times, which is more than a beat's time can bear.
    """
    first, count = recording.locate(start_s, seconds)
    clock = recording.clock
    inset = 1e-3  # of a sample: at a hole, one position has two times
    begin_s = np.interp(first + inset, clock.positions, clock.times)
    end_s = np.interp(first + count - inset, clock.positions, clock.times)
    return begin_s - inset / recording.rate, end_s + inset / recording.rate


def gather(
    config: Config, recording: Recording, start_s: NDArray, status: NDArray[np.uint8], outputs: Outputs
) -> Evidence:
    """Join the times and statuses of any windows to the outputs of those that the network ran on."""
    run = was_run(status)
    windows = np.empty(len(outputs.scores), native.WINDOW)
    windows["start_s"] = start_s[run]
    windows["begin_s"], windows["end_s"] = sample_times(recording, start_s[run], config.conditioning.seconds)
    windows["noisy"] = status[run] == Status.NOISY
    if gate := own_gate(config):
        column, threshold = gate
        windows["noisy"] |= outputs.scores[:, column] < threshold
    if config.pulse:
        weigh_rates(windows, outputs.heart_rate_logits, outputs.frames, outputs.wave)
    return Evidence(windows, outputs.frames, outputs.wave)
