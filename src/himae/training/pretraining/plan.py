"""How many steps a run has, and which windows each one sees."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from himae.nn.devices import pick_device
from himae.training.pretraining.settings import Pretraining

SMALL_BATCH, GPU_BATCH = 64, 1024
LONG_RUN = 5000  # steps: a batch grows only while it leaves this many, and then compiling pays for itself


class Process(NamedTuple):
    """One of the processes that share each batch."""

    rank: int = 0
    of: int = 1


@dataclass(frozen=True)
class Plan:
    """A run is rounds of steps, and each round ends with validation and a checkpoint.

    The order of the windows follows from the seed and the step alone, so processes take disjoint shares of
    each batch and a resumed run carries on where it stopped.
    """

    windows: int
    settings: Pretraining
    gpus: int = 0

    @classmethod
    def of(cls, windows: int, settings: Pretraining) -> Self:
        """Make the plan for this many training windows, on the devices that `settings` asks for."""
        on_gpus = pick_device(settings.device) == "cuda"
        return cls(windows, settings, settings.devices * settings.nodes if on_gpus else 0)

    @property
    def batch(self) -> int:
        """Windows in a step, over all processes."""
        return min(self.settings.batch or SMALL_BATCH * self._growth, self.windows)

    @property
    def rounds(self) -> int:
        """How often the run is validated."""
        length = (self.settings.round_windows or self.windows) * self._growth
        return -(-self._budget // min(length, self.windows))

    @property
    def steps_per_round(self) -> int:
        """Steps between validations."""
        return -(-self._budget // (self.rounds * self.batch))

    @property
    def steps(self) -> int:
        """Steps in the whole run."""
        return self.rounds * self.steps_per_round

    def positions(self, step: int, process: Process) -> NDArray:
        """Return the training windows of one process's share of a step."""
        epoch, nth = divmod(step, self.windows // self.batch)
        order = _shuffled(self.windows, self.settings.seed, epoch)
        return order[nth * self.batch : (nth + 1) * self.batch][process.rank :: process.of]

    def seed(self, step: int, process: Process) -> int:
        """Return the seed of whatever one process draws at random for a step."""
        return (self.settings.seed << 20) + step * process.of + process.rank

    @property
    def _budget(self) -> int:
        return self.settings.windows or self.settings.epochs * self.windows

    @property
    def _growth(self) -> int:
        """How many small batches make one step."""
        if self.settings.batch:
            return 1
        largest = min(self._budget // LONG_RUN, self.gpus * GPU_BATCH)
        return max(largest // SMALL_BATCH, 1)


@lru_cache(maxsize=1)
def _shuffled(windows: int, seed: int, epoch: int) -> NDArray:
    return np.random.default_rng([seed, epoch]).permutation(np.arange(windows, dtype=np.uint32))
