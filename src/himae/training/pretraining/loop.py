"""The one Lightning loop: rounds of steps, validation, checkpoints and several devices."""

import hashlib
import logging
import math
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch import Tensor
from torch.utils.data import DataLoader

from himae.cohorts.splits import Split
from himae.cohorts.store import Store
from himae.errors import HimaeError, UsageError
from himae.nn.devices import pick_device
from himae.observer import Observer
from himae.output import atomic
from himae.training.optimise import best_precision, warm_up_and_cosine
from himae.training.pretraining.objectives import Masked, Objective
from himae.training.pretraining.plan import Process
from himae.training.pretraining.settings import Pretraining


class Pretrainer(lightning.LightningModule):
    """Runs an objective, and keeps its losses and its best weights."""

    def __init__(self, objective: Objective, observer: Observer) -> None:
        super().__init__()
        self.objective, self.network, self.plan = objective, objective.network, objective.plan
        self.observer = observer
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self._losses: list[Tensor] = []
        self._round: Iterator[Callable[[], Tensor]] = iter(())

    def train_dataloader(self) -> DataLoader:
        """Count a round's steps; the objective makes its own batches."""
        return DataLoader(range(self.plan.steps_per_round), batch_size=None)  # type: ignore[arg-type]

    def on_train_epoch_start(self) -> None:
        """Begin a round."""
        first = self.current_epoch * self.plan.steps_per_round
        process = Process(self.global_rank, self.trainer.world_size)
        self._round = self.objective.training_losses(range(first, first + self.plan.steps_per_round), process)

    def training_step(self, nth: int) -> Tensor:
        """Compute the loss of the round's next step."""
        loss = next(self._round)()
        self._losses.append(loss.detach().clone())
        if self.trainer.is_global_zero:
            done = self.current_epoch * self.plan.steps_per_round + nth + 1
            self.observer.progress("Pretraining", done * self.plan.batch, self.plan.steps * self.plan.batch)
        return loss

    def on_train_epoch_end(self) -> None:
        """Validate, and keep the weights if they are the best so far."""
        validation = self.held_out_loss("validation")
        if not math.isfinite(validation):
            raise HimaeError("The loss is no longer finite. Lower `learning_rate=`.")
        if all(validation < past["validation"] for past in self.history):
            self.best = {name: value.cpu().clone() for name, value in self.network.state_dict().items()}
        seen = (self.current_epoch + 1) * self.plan.steps_per_round * self.plan.batch
        train = torch.stack(self._losses).mean().item()
        self.history.append({"windows": seen, "train": train, "validation": validation})
        self._losses.clear()
        self.log("validation", validation, sync_dist=True)

    @torch.no_grad()
    def held_out_loss(self, part: str) -> float:
        """Compute the objective's loss on the `validation` or `test` participants."""
        self.network.eval()
        loss = self.objective.held_out_loss(part)
        self.network.train()
        return loss

    def configure_optimizers(self) -> Any:
        """Make the objective's optimiser, with warm-up and cosine decay."""
        optimiser = self.objective.optimiser()
        return [optimiser], [
            {"scheduler": warm_up_and_cosine(optimiser, self.plan.steps), "interval": "step"}
        ]

    def configure_gradient_clipping(self, optimizer: Any, *_: Any, **__: Any) -> None:
        """Lightning's own clipping refuses a fused optimiser."""
        if self.objective.gradient_limit:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.objective.gradient_limit)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the history and the best weights."""
        checkpoint["himae"] = {"history": self.history, "best": self.best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take back the history and the best weights."""
        self.history, self.best = checkpoint["himae"]["history"], checkpoint["himae"]["best"]


@contextmanager
def fit(objective: Objective, data: str, folder: Path, observer: Observer) -> Iterator[Pretrainer]:
    """Train the objective's network, and leave it with its best weights.

    Save them inside the block: the checkpoint in `folder` is removed after it. Until then the same call
    resumes from it. `data` names what is learnt from, so that no other run takes the checkpoint for its own.
    """
    pretrainer = Pretrainer(objective, observer)
    checkpoint = folder / f"resume-{_run_digest(objective, data)}.ckpt"
    if checkpoint.exists():
        observer.note(f"Resuming from {checkpoint}.")
    # Under SLURM, Lightning resumes from any hpc_ckpt_* in its root folder, so it gets an empty one.
    with _quiet_lightning(), TemporaryDirectory(prefix="himae-") as root:
        trainer = _trainer(objective, checkpoint, root)
        with _saying_how_to_resume(trainer):
            trainer.fit(pretrainer, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    objective.network.load_state_dict(pretrainer.best)
    yield pretrainer
    if trainer.is_global_zero:
        checkpoint.unlink(missing_ok=True)


@contextmanager
def fit_masked(
    network: torch.nn.Module,
    store: Store,
    split: Split,
    settings: Pretraining,
    folder: Path,
    observer: Observer,
) -> Iterator[Pretrainer]:
    """`fit` for masked reconstruction alone."""
    data = store.digest() + hashlib.sha256(split["train"].tobytes()).hexdigest()
    with fit(Masked(network, store, split, settings), data, folder, observer) as pretrainer:
        yield pretrainer


def cluster_environment(settings: Pretraining) -> ClusterEnvironment:
    """Who starts the processes. Raises UsageError where they cannot be started as asked."""
    processes = settings.devices * settings.nodes
    if TorchElasticEnvironment.detect():
        return _matching(TorchElasticEnvironment(), processes, "torchrun")
    if processes == 1:
        return LightningEnvironment()
    if SLURMEnvironment.detect():
        return _matching(SLURMEnvironment(auto_requeue=False), processes, "SLURM")
    if hasattr(sys, "ps1") or "ipykernel" in sys.modules:
        raise UsageError(
            "Several devices need a script or the command line, not a notebook. Use `devices=1`."
        )
    return LightningEnvironment()


def _matching(environment: ClusterEnvironment, processes: int, launcher: str) -> ClusterEnvironment:
    if environment.world_size() != processes:
        raise UsageError(
            f"{launcher} started {environment.world_size()} of the {processes} processes that `devices=` and "
            "`nodes=` ask for. Start one task for each device."
        )
    return environment


def _trainer(objective: Objective, checkpoint: Path, root: str) -> lightning.Trainer:
    plan, settings = objective.plan, objective.plan.settings
    device = pick_device(settings.device)
    stopping = EarlyStopping(
        "validation", patience=settings.patience or plan.rounds, check_on_train_epoch_end=True
    )
    saving = ModelCheckpoint(
        checkpoint.parent, checkpoint.stem, enable_version_counter=False, save_on_train_epoch_end=True
    )
    return lightning.Trainer(
        accelerator=device,
        devices=settings.devices,
        num_nodes=settings.nodes,
        plugins=[_AtomicCheckpoints(), cluster_environment(settings)],
        precision=best_precision(device),
        max_epochs=plan.rounds,
        callbacks=[stopping, saving],
        default_root_dir=root,
        use_distributed_sampler=False,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _run_digest(objective: Objective, data: str) -> str:
    network = objective.network
    first_weights = f"{sum(weight.double().sum().item() for weight in network.parameters()):.6g}"
    architectures = [getattr(module, "architecture", None) for module in network.modules()]
    return hashlib.sha256(
        repr((network, architectures, first_weights, objective.plan, data)).encode()
    ).hexdigest()[:12]


class _AtomicCheckpoints(TorchCheckpointIO):
    """Lightning stages its file in the temporary folder, and a move from there can be cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as scratch:
            torch.save(checkpoint, scratch)


@contextmanager
def _saying_how_to_resume(trainer: lightning.Trainer) -> Iterator[None]:
    """Lightning answers SIGTERM with exit code 0, and Ctrl-C by exiting and ignoring any further Ctrl-C."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except (SystemExit, KeyboardInterrupt):
        if signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)
        stop = SystemExit(128 + signal.SIGTERM) if trainer.received_sigterm else KeyboardInterrupt()
        stop.add_note("Run the same command again to resume from the last checkpoint.")
        raise stop from None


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
