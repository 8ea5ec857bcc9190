"""Training an encoder together with its heads."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import islice, tee

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import Split
from himae.errors import HimaeError, UsageError
from himae.evaluation.blocks import map_windows
from himae.models.backends import run_module
from himae.models.config import Head
from himae.models.heads import activate, fold_standardisation
from himae.nn import Predictor
from himae.nn.devices import pick_device
from himae.observer import QUIET, Observer
from himae.training.augment import augment
from himae.training.optimise import adamw_with_schedule, best_precision
from himae.training.scoring import selection_score
from himae.training.settings import Training

LEAST_STEPS = 100  # a small cohort's epochs are too short to learn in
PATIENCE = 5  # checks without improvement, after which a run stops


def fine_tune(
    embedder: nn.Module,
    cohort: Cohort,
    split: Split,
    settings: Training,
    observer: Observer,
    offsets: NDArray | None = None,
) -> Predictor:
    """Train on `split["train"]`, and return the weights that did best on `split["validation"]`.

    With `offsets`, which are outputs for each of the cohort's windows, it learns a correction to add to them.
    """
    train, validation = split["train"], split["validation"]
    device = pick_device(settings.device)
    size = min(settings.batch, len(train))
    steps = _steps(settings, len(train), size)
    checks = np.linspace(0, steps, (settings.checks or settings.epochs) + 1).round()

    torch.manual_seed(settings.seed)
    embedding = run_module(embedder, cohort.store[train[:2]], device)
    if embedding.ndim != 2:
        raise UsageError(f"An encoder must turn (B, 1, L) into (B, D), not into {embedding.shape}.")
    learner = _Learner(embedder, embedding.shape[1], cohort.heads, cohort.targets[train])
    if offsets is None:
        offsets = np.zeros((len(cohort.targets), len(learner.centre)), np.float32)
    else:
        learner.centre.zero_()
    learner.to(device).train()
    batches = islice(_batches(train, size, settings.seed), steps)

    best = None
    best_score = -np.inf
    checks_since_best = 0
    for step in _train_steps(learner, cohort, offsets, batches, steps, settings):
        observer.progress("Training", step * size, steps * size)
        if step not in checks:
            continue
        candidate = learner.as_predictor()
        outputs = run_on(candidate, cohort, validation, device) + offsets[validation]
        score = selection_score(cohort.heads, activate(cohort.heads, outputs), cohort.targets[validation])
        if best is None or score > best_score:
            best, best_score = candidate, score
            checks_since_best = 0
        else:
            checks_since_best += 1
        if checks_since_best == PATIENCE:
            break
    assert best is not None
    return best.cpu()


def run_on(
    module: nn.Module, cohort: Cohort, indices: NDArray, device: str, observer: Observer = QUIET
) -> NDArray:
    """Return a module's outputs for some of the cohort's windows."""
    return map_windows(lambda windows: run_module(module, windows, device), cohort.store, indices, observer)


def _steps(settings: Training, windows: int, size: int) -> int:
    if settings.windows:
        return math.ceil(settings.windows / size)
    steps = math.ceil(settings.epochs * windows / size)
    return max(steps, LEAST_STEPS) if settings.checks else steps


def _batches(indices: NDArray, size: int, seed: int) -> Iterator[NDArray]:
    """Yield whole batches for ever, shuffled anew for each pass."""
    rng = np.random.default_rng(seed)
    usable = len(indices) // size * size
    while True:
        yield from rng.permutation(indices)[:usable].reshape(-1, size)


def _train_steps(
    learner: "_Learner",
    cohort: Cohort,
    offsets: NDArray,
    batches: Iterator[NDArray],
    steps: int,
    settings: Training,
) -> Iterator[int]:
    """Learn from each batch of window indices, and yield how many steps are done."""
    device = pick_device(settings.device)
    precision = best_precision(device)
    half = torch.float16 if precision == "16-mixed" else torch.bfloat16
    scaler = torch.GradScaler(device, enabled=precision == "16-mixed")
    optimiser, schedule = adamw_with_schedule(
        learner.parameters(), settings.learning_rate, settings.weight_decay, steps, settings.decay
    )
    may_stretch = all(head.kind != "regression" for head in cohort.heads)
    batches, to_read = tee(batches)
    for step, (indices, windows) in enumerate(zip(batches, cohort.store.batches(to_read), strict=True), 1):
        x = torch.from_numpy(windows).to(device)
        if settings.augment:
            x = augment(x, cohort.store.conditioning, may_stretch)
        with torch.autocast(device, half, enabled=precision != "32-true"):
            embeddings = learner.embedder(x[:, None])
        targets = torch.from_numpy(cohort.targets[indices]).float().to(device)
        loss = learner.loss(
            embeddings.float(), torch.from_numpy(offsets[indices]).float().to(device), targets
        )
        if not loss.isfinite():
            raise HimaeError("The loss is no longer finite. Lower `learning_rate=`.")
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
        scaler.step(optimiser)
        scaler.update()
        schedule.step()
        yield step


class _Learner(nn.Module):
    """An encoder with heads that learn on standardised embeddings and measurements."""

    centre: Tensor
    spread: Tensor

    def __init__(self, embedder: nn.Module, width: int, heads: Sequence[Head], targets: NDArray) -> None:
        super().__init__()
        self.embedder = embedder
        self.heads = heads
        labels = [truth[np.isfinite(truth)] for truth in targets.T]
        self.sizes = [len(head.outputs) for head in heads]
        self.units = list(map(_unit, heads, labels))
        self.register_buffer("centre", torch.tensor(np.concatenate(list(map(_prior, heads, labels)))).float())
        self.register_buffer("spread", torch.tensor(np.repeat(self.units, self.sizes)).float())
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.linear = nn.Linear(width, sum(self.sizes))
        self.gain = (64 / width) ** 0.5  # AdamW moves every weight alike, so a wide layer would overshoot
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def loss(self, embeddings: Tensor, offsets: Tensor, targets: Tensor) -> Tensor:
        """Return the sum over heads of the loss for each window. A missing label adds none."""
        outputs = self.linear(self.norm(embeddings) * self.gain) * self.spread + self.centre + offsets
        losses = []
        for head, own, truth, unit in zip(
            self.heads, outputs.split(self.sizes, dim=1), targets.T, self.units, strict=True
        ):
            known = truth.isfinite()
            losses.append(_summed_loss(head, own[known], truth[known]) / unit)
        return torch.stack(losses).sum() / len(targets)

    @torch.no_grad()
    def as_predictor(self) -> Predictor:
        """Copy the weights into a plain predictor, with both standardisations folded into its heads."""
        assert self.norm.running_var is not None
        weight, bias = fold_standardisation(
            self.linear.weight * self.gain,
            self.linear.bias,
            self.norm.running_mean,
            (self.norm.running_var + self.norm.eps).sqrt(),
            self.centre,
            self.spread,
        )
        predictor = Predictor(deepcopy(self.embedder), weight.shape[1], self.heads).to(weight.device)
        predictor.linear.load_state_dict({"weight": weight, "bias": bias})
        return predictor.eval()


def _prior(head: Head, labels: NDArray) -> NDArray:
    """Return the outputs that ignore the window."""
    if head.kind == "regression":
        return np.array([np.median(labels)])
    logs = np.log1p(np.bincount(labels.astype(int), minlength=len(head.classes)))
    return logs[1:] - logs[0] if head.kind == "binary" else logs - logs.mean()


def _unit(head: Head, labels: NDArray) -> float:
    """Return the natural size of a head's errors."""
    return float(labels.std() or 1) if head.kind == "regression" else 1.0


def _summed_loss(head: Head, outputs: Tensor, targets: Tensor) -> Tensor:
    match head.kind:
        case "binary":
            return F.binary_cross_entropy_with_logits(outputs[:, 0], targets, reduction="sum")
        case "multiclass":
            return F.cross_entropy(outputs, targets.long(), reduction="sum")
    return F.l1_loss(outputs[:, 0], targets, reduction="sum")
