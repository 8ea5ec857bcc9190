"""What a run learns: masked reconstruction alone, or the synthetic tasks beside it."""

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from sysconfig import get_path
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import AdamW, Optimizer

from himae.cohorts.splits import Split
from himae.cohorts.store import Store
from himae.nn.autoencoder import HiMAE
from himae.nn.masking import draw_mask
from himae.training.optimise import Muon
from himae.training.pretraining.plan import LONG_RUN, Plan, Process
from himae.training.pretraining.settings import Pretraining
from himae.training.synthetic.mixture import SHARES, Examples, Mixture, apportion
from himae.training.synthetic.network import TaskNetwork

LEARNING_RATE = 2e-3
HELD_OUT_BATCH = 64
MADE_AT_ONCE = {"cpu": 4096, "cuda": 200_000}  # windows


class Objective(Protocol):
    """A network, and the losses that the loop needs of it."""

    network: Any
    plan: Plan
    gradient_limit: float | None

    def optimiser(self) -> Optimizer:
        """Make a new optimiser for the network."""

    def training_losses(self, steps: range, process: Process) -> Iterator[Callable[[], Tensor]]:
        """For each step of a round, the function that gives this process's loss."""

    def held_out_loss(self, part: str) -> float:
        """Compute the loss on the same `validation` or `test` examples every time."""


class Masked:
    """Masked reconstruction, for any network with `draw_mask` and `reconstruct`."""

    gradient_limit: float | None = None

    def __init__(self, network: Any, store: Store, split: Split, settings: Pretraining) -> None:
        self.network, self.store, self.split = network, store, split
        self.plan = Plan.of(len(split["train"]), settings)
        self._training_error = _compiled(masked_error, self.plan)

    def optimiser(self) -> Optimizer:
        """AdamW, as in the paper."""
        settings = self.plan.settings
        decay = 1e-3 if settings.weight_decay is None else settings.weight_decay
        return AdamW(
            self.network.parameters(), settings.learning_rate or LEARNING_RATE, weight_decay=decay, fused=True
        )

    def training_losses(self, steps: range, process: Process) -> Iterator[Callable[[], Tensor]]:
        """For each step of a round, the function that gives this process's loss."""
        indices = (self.split["train"][self.plan.positions(step, process)] for step in steps)
        for step, windows in zip(steps, self.store.batches(indices), strict=True):
            x, mask = _with_mask(self.network, windows, self.plan.settings, self.plan.seed(step, process))
            yield partial(self._training_error, self.network, x, mask)

    def held_out_loss(self, part: str) -> float:
        """Compute the error on the same windows under the same masks every time."""
        chosen = spread_over(self.split[part], self.plan.settings.held_out_windows)
        total = 0.0
        for start in range(0, len(chosen), HELD_OUT_BATCH):
            windows = self.store[chosen[start : start + HELD_OUT_BATCH]]
            x, mask = _with_mask(self.network, windows, self.plan.settings, start)
            total += masked_error(self.network, x, mask).item() * len(x)
        return total / len(chosen)


class Synthetic:
    """The synthetic tasks, with a few of the store's windows masked in each batch.

    `mixtures` has one mixture for each part of the split, made of that part's participants.
    """

    gradient_limit: float | None = 3.0

    def __init__(
        self,
        network: TaskNetwork,
        store: Store,
        split: Split,
        settings: Pretraining,
        mixtures: Mapping[str, Mixture],
        shares: Mapping[str, float] = SHARES,
    ) -> None:
        self.network, self.store, self.split = network, store, split
        self.mixtures, self.shares = mixtures, shares
        self.plan = Plan.of(len(split["train"]), settings)
        self._training_loss = _compiled(TaskNetwork.loss, self.plan)

    def optimiser(self) -> Optimizer:
        """Muon, which learns these tasks in fewer steps than AdamW."""
        settings = self.plan.settings
        decay = 0.05 if settings.weight_decay is None else settings.weight_decay
        learning_rate = settings.learning_rate or LEARNING_RATE
        return Muon(self.network.parameters(), self.network.hidden_weights(), learning_rate, decay)

    def training_losses(self, steps: range, process: Process) -> Iterator[Callable[[], Tensor]]:
        """For each step of a round, the function that gives this process's loss."""
        device = _device_of(self.network)
        mixture = self.mixtures["train"].to(device)
        counts = apportion(self.shares, max(self.plan.batch // process.of, 4))
        # However small the batch, the decoder must take part in every step, or DDP waits for its gradients.
        masked = max(counts.pop("masked"), 1) if "masked" in counts else 0
        indices = (self.split["train"][self.plan.positions(step, process)[:masked]] for step in steps)
        to_mask = self.store.batches(indices)
        at_once = max(MADE_AT_ONCE[device.type] // sum(counts.values()), 1)
        for first in range(0, len(steps), at_once):
            group = steps[first : first + at_once]
            totals = {kind: count * len(group) for kind, count in counts.items()}
            examples = drawn(mixture, totals, self.plan.seed(group[0], process))
            for nth, step in enumerate(group):
                own = examples.rows(slice(nth, None, len(group)))
                yield partial(
                    self._loss, self._training_loss, own, next(to_mask), self.plan.seed(step, process)
                )

    def held_out_loss(self, part: str) -> float:
        """Compute the loss on the same examples every time."""
        counts = apportion(self.shares, self.plan.settings.held_out_windows)
        to_mask = self.store[spread_over(self.split[part], max(counts.pop("masked", 0), 1))]
        examples = drawn(self.mixtures[part].to(_device_of(self.network)), counts, seed=0)
        batches = -(-len(examples.windows) // HELD_OUT_BATCH)
        losses = [
            self._loss(TaskNetwork.loss, examples.rows(slice(nth, None, batches)), to_mask[nth::batches], nth)
            for nth in range(batches)
        ]
        return torch.stack(losses).mean().item()

    def _loss(self, loss: Callable[..., Tensor], examples: Examples, to_mask: NDArray, seed: int) -> Tensor:
        whole, mask = _with_mask(self.network.autoencoder, to_mask, self.plan.settings, seed)
        return loss(self.network, examples.windows, examples.targets, whole[:, 0], mask[:, 0])


def masked_error(network: Any, x: Tensor, mask: Tensor) -> Tensor:
    """Mean squared error on the hidden samples alone."""
    return ((network.reconstruct(x, mask).float() - x).square() * mask).sum() / mask.expand_as(x).sum()


def drawn(mixture: Mixture, counts: Mapping[str, int], seed: int) -> Examples:
    """Examples that depend on the seed alone, made in full precision."""
    device = mixture.corpus.windows.device
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.autocast(device.type, enabled=False):
        torch.manual_seed(seed)
        return mixture.draw(counts)


def spread_over(indices: NDArray, most: int) -> NDArray:
    """At most `most` of the indices, evenly spaced."""
    return indices[:: max(-(-len(indices) // most), 1)]


def _device_of(network: torch.nn.Module) -> torch.device:
    return next(network.parameters()).device


def _with_mask(network: Any, windows: NDArray, settings: Pretraining, seed: int) -> tuple[Tensor, Tensor]:
    device = _device_of(network)
    x = torch.from_numpy(windows)[:, None].to(device, non_blocking=True)
    generator = torch.Generator(device).manual_seed(seed)
    if not isinstance(network, HiMAE):
        return x, network.draw_mask(x, generator)
    shape = network.architecture
    with device:
        blocks = settings.block_probability, settings.blocks
        return x, draw_mask(len(x), x.shape[-1], shape.patch, shape.mask_ratio, generator, *blocks)


def _compiled(loss: Callable[..., Tensor], plan: Plan) -> Callable[..., Tensor]:
    if plan.steps < LONG_RUN or not _can_compile(for_gpu=plan.gpus > 0):
        return loss
    # A CUDA graph launches the whole step at once, but cannot hold DDP's exchanges.
    return torch.compile(loss, mode="reduce-overhead" if plan.gpus == 1 else "default", dynamic=False)


def _can_compile(for_gpu: bool) -> bool:
    """Check for GCC and Python's headers, and for a GPU, Triton and a card from 2018 or later."""
    if for_gpu and not (find_spec("triton") and torch.cuda.get_device_capability() >= (7, 5)):
        return False
    headers = Path(get_path("include"), "Python.h")
    return sys.platform == "linux" and bool(shutil.which("g++")) and headers.exists()
