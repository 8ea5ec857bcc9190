"""Masked reconstruction on Lightning, for any network with `draw_mask` and `reconstruct`."""

import hashlib
import logging
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from sysconfig import get_path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from himae.cohorts.splits import Split
from himae.cohorts.store import Store
from himae.errors import HimaeError
from himae.nn.devices import pick_device
from himae.observer import Observer
from himae.output import atomic
from himae.training.optimise import adamw_with_schedule, best_precision
from himae.training.pretraining.settings import Pretraining

HELD_OUT_BATCH = 64
SMALL_BATCH, GPU_BATCH = 64, 1024
LONG_RUN = 5000  # steps: a batch grows only while it leaves this many, and then compiling pays for itself


@dataclass(frozen=True)
class Plan:
    """Which windows each step sees. A round of steps ends with validation and a checkpoint.

    The order follows from the seed and the step alone, so processes take disjoint shares of each batch
    and a resumed run carries on where it stopped.
    """

    windows: int
    settings: Pretraining
    gpus: int = 0

    @property
    def batch(self) -> int:
        return min(self.settings.batch or SMALL_BATCH * self._growth, self.windows)

    @property
    def rounds(self) -> int:
        length = (self.settings.round_windows or self.windows) * self._growth
        return -(-self._budget // min(length, self.windows))

    @property
    def steps_per_round(self) -> int:
        return -(-self._budget // (self.rounds * self.batch))

    @property
    def steps(self) -> int:
        return self.rounds * self.steps_per_round

    def positions(self, step: int, rank: int = 0, processes: int = 1) -> NDArray:
        epoch, nth = divmod(step, self.windows // self.batch)
        order = _shuffled(self.windows, self.settings.seed, epoch)
        return order[nth * self.batch : (nth + 1) * self.batch][rank::processes]

    @property
    def _budget(self) -> int:
        return self.settings.windows or self.settings.epochs * self.windows

    @property
    def _growth(self) -> int:
        """How many small batches make one step."""
        fills = min(self._budget // LONG_RUN, self.gpus * GPU_BATCH) // SMALL_BATCH
        return 1 if self.settings.batch else max(fills, 1)


class MaskedTask(lightning.LightningModule):
    def __init__(self, network: Any, store: Store, split: Split, plan: Plan, observer: Observer) -> None:
        super().__init__()
        self.network, self.store, self.split, self.plan, self.observer = network, store, split, plan, observer
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.losses: list[Tensor] = []
        self.training_error: Callable[..., Tensor] = masked_error
        if plan.steps >= LONG_RUN and _can_compile(plan.gpus > 0):
            # A CUDA graph launches the whole step at once, but cannot hold DDP's exchanges.
            mode = "reduce-overhead" if plan.gpus == 1 else "default"
            self.training_error = torch.compile(masked_error, mode=mode, dynamic=False)

    def loss(self, indices: NDArray, seed: int) -> Tensor:
        x = torch.from_numpy(self.store[indices])[:, None].to(self.device, non_blocking=True)
        mask = self.network.draw_mask(x, torch.Generator(self.device).manual_seed(seed))
        return (self.training_error if self.network.training else masked_error)(self.network, x, mask)

    def train_dataloader(self) -> DataLoader:
        return DataLoader(range(self.plan.steps_per_round), batch_size=None)  # type: ignore[arg-type]

    def training_step(self, nth: int) -> Tensor:
        step, processes = self.current_epoch * self.plan.steps_per_round + nth, self.trainer.world_size
        positions = self.plan.positions(step, self.global_rank, processes)
        seed = (self.plan.settings.seed << 20) + step * processes + self.global_rank
        loss = self.loss(self.split["train"][positions], seed)
        self.losses.append(loss.detach().clone())
        if self.trainer.is_global_zero:
            self.observer.progress(
                "Pretraining", (step + 1) * self.plan.batch, self.plan.steps * self.plan.batch
            )
        return loss

    def on_train_epoch_end(self) -> None:
        validation = self.held_out_error("validation")
        if not np.isfinite(validation):
            raise HimaeError("The loss is no longer finite. Lower the learning rate.")
        if all(validation < past["validation"] for past in self.history):
            self.best = {name: value.cpu().clone() for name, value in self.network.state_dict().items()}
        seen = (self.current_epoch + 1) * self.plan.steps_per_round * self.plan.batch
        self.history.append(
            {"windows": seen, "train": torch.stack(self.losses).mean().item(), "validation": validation}
        )
        self.losses.clear()
        self.log("validation", validation, sync_dist=True)

    @torch.no_grad()
    def held_out_error(self, part: str) -> float:
        """The same windows under the same masks every time, so that rounds and runs compare."""
        indices = self.split[part]
        chosen = indices[:: -(-len(indices) // self.plan.settings.held_out_windows)]
        self.network.eval()
        starts = range(0, len(chosen), HELD_OUT_BATCH)
        batches = [chosen[start : start + HELD_OUT_BATCH] for start in starts]
        total = sum(self.loss(batch, seed).item() * len(batch) for seed, batch in enumerate(batches))
        self.network.train()
        return total / len(chosen)

    def configure_optimizers(self) -> Any:
        settings = self.plan.settings
        optimiser, schedule = adamw_with_schedule(
            self.network.parameters(), settings.learning_rate, settings.weight_decay, self.plan.steps
        )
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["himae"] = {"history": self.history, "best": self.best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.best = checkpoint["himae"]["history"], checkpoint["himae"]["best"]


def masked_error(network: Any, x: Tensor, mask: Tensor) -> Tensor:
    """Mean squared error on the hidden samples alone."""
    return ((network.reconstruct(x, mask).float() - x).square() * mask).sum() / mask.expand_as(x).sum()


@contextmanager
def fit_masked(
    network: torch.nn.Module,
    store: Store,
    split: Split,
    settings: Pretraining,
    folder: Path,
    observer: Observer,
) -> Iterator[MaskedTask]:
    """Train `network` and leave it with its best weights. Save them inside the block: the checkpoint in
    `folder`, from which the same call resumes, is removed after it.
    """
    device = pick_device(settings.device)
    plan = Plan(len(split["train"]), settings, settings.devices * settings.nodes * (device == "cuda"))
    task = MaskedTask(network, store, split, plan, observer)
    first = f"{sum(weight.double().sum().item() for weight in network.parameters()):.6g}"
    run = repr(
        (
            network,
            getattr(network, "architecture", None),
            first,
            plan,
            store.digest(),
        )
    )
    checkpoint = folder / f"resume-{hashlib.sha256(run.encode()).hexdigest()[:12]}.ckpt"
    if checkpoint.exists():
        observer.note(f"Resuming from {checkpoint}.")
    alone = (
        [LightningEnvironment()] if settings.devices * settings.nodes == 1 else []
    )  # even inside a SLURM job
    with _quiet_lightning():
        saver = ModelCheckpoint(
            folder, checkpoint.stem, enable_version_counter=False, save_on_train_epoch_end=True
        )
        trainer = lightning.Trainer(
            accelerator=device,
            devices=settings.devices,
            num_nodes=settings.nodes,
            plugins=[_AtomicCheckpoints(), *alone],
            precision=best_precision(device),
            max_epochs=task.plan.rounds,
            callbacks=[
                EarlyStopping(
                    "validation", patience=settings.patience or plan.rounds, check_on_train_epoch_end=True
                ),
                saver,
            ],
            use_distributed_sampler=False,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(task, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    network.load_state_dict(task.best)
    yield task
    if trainer.is_global_zero:
        checkpoint.unlink(missing_ok=True)


class _AtomicCheckpoints(TorchCheckpointIO):
    """Lightning stages its file in the temporary folder, and a move from there can be cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as scratch:
            torch.save(checkpoint, scratch)


def _can_compile(for_gpu: bool) -> bool:
    """It takes GCC and Python's headers, and for a GPU, Triton and a card from 2018 or later."""
    if for_gpu and not (find_spec("triton") and torch.cuda.get_device_capability() >= (7, 5)):
        return False
    headers = Path(get_path("include"), "Python.h")
    return sys.platform == "linux" and bool(shutil.which("g++")) and headers.exists()


@lru_cache(maxsize=1)
def _shuffled(windows: int, seed: int, epoch: int) -> NDArray:
    return np.random.default_rng([seed, epoch]).permutation(np.arange(windows, dtype=np.uint32))


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Lightning's banners and tips concern a set-up that the caller does not control."""
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", "Grad strides")  # once compiled, of an axis of length 1
            yield
    finally:
        logging.disable(logging.NOTSET)
