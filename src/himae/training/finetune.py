"""Training an encoder together with its heads."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import Split
from himae.errors import HimaeError, UsageError
from himae.models.config import Head
from himae.nn import Predictor
from himae.nn.devices import pick_device
from himae.nn.inference import run
from himae.observer import QUIET, Observer
from himae.training.augment import augment
from himae.training.optimise import adamw_with_schedule, best_precision
from himae.training.scoring import by_head, selection_score, summed_loss
from himae.training.settings import Training

LEAST_STEPS = 100  # a small cohort's epochs are too short to learn in
READ_AT_ONCE = 2048


def fine_tune(
    embedder: nn.Module, cohort: Cohort, split: Split, settings: Training, observer: Observer
) -> Predictor:
    """Train on `split["train"]`; return the weights that did best on `split["validation"]`."""
    train, validation, heads = split["train"], split["validation"], cohort.heads
    device, size = pick_device(settings.device), min(settings.batch, len(train))
    steps = -(-(settings.windows or settings.epochs * len(train)) // size)
    steps = steps if settings.windows or not settings.checks else max(steps, LEAST_STEPS)
    precision, stretch = best_precision(device), all(head.kind != "regression" for head in heads)
    torch.manual_seed(settings.seed)
    if (embedding := run(embedder, cohort.store[train[:2]], device)).ndim != 2:
        raise UsageError(f"An encoder must turn (B, 1, L) into (B, D), not into {embedding.shape}.")
    learner = _Learner(embedder, embedding.shape[1], heads, cohort.targets[train]).to(device).train()
    optimiser, schedule = adamw_with_schedule(
        learner.parameters(), settings.learning_rate, settings.weight_decay, steps, settings.decay
    )
    scaler = torch.GradScaler(device, enabled=precision == "16-mixed")
    half = torch.float16 if precision == "16-mixed" else torch.bfloat16
    checks = set(np.linspace(0, steps, (settings.checks or settings.epochs) + 1).round().astype(int)[1:])
    best, best_merit, stale = None, -np.inf, 0
    for step, chosen in enumerate(islice(_batches(train, size, settings.seed), steps), 1):
        x = torch.from_numpy(cohort.store[chosen]).to(device)
        x = augment(x, cohort.store.conditioning, stretch) if settings.augment else x
        with torch.autocast(device, half, enabled=precision != "32-true"):
            embeddings = learner.embedder(x[:, None])
        loss = learner.loss(embeddings.float(), torch.from_numpy(cohort.targets[chosen]).float().to(device))
        if not loss.isfinite():
            raise HimaeError("The loss is no longer finite. Lower the learning rate.")
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
        scaler.step(optimiser)
        scaler.update()
        schedule.step()
        observer.progress("Training", step * size, steps * size)
        if step in checks:
            candidate = learner.folded()
            rated = selection_score(
                heads, run_on(candidate, cohort, validation, device), cohort.targets[validation]
            )
            best, best_merit, stale = (
                (candidate, rated, 0) if rated > best_merit else (best, best_merit, stale + 1)
            )
            if stale >= settings.patience:
                break
    assert best is not None
    return best.cpu()


def run_on(
    module: nn.Module, cohort: Cohort, indices: NDArray, device: str, observer: Observer = QUIET
) -> NDArray:
    outputs = []
    for start in range(0, len(indices), READ_AT_ONCE):
        outputs.append(run(module, cohort.store[indices[start : start + READ_AT_ONCE]], device))
        observer.progress("Embedding", start + len(outputs[-1]), len(indices))
    return np.concatenate(outputs)


def _batches(indices: NDArray, size: int, seed: int) -> Iterator[NDArray]:
    rng = np.random.default_rng(seed)
    while True:
        yield from rng.permutation(indices)[: len(indices) // size * size].reshape(-1, size)


class _Learner(nn.Module):
    """Learns on standardised embeddings and measurements; `folded` moves both scalings into the heads."""

    centre: Tensor
    spread: Tensor

    def __init__(self, embedder: nn.Module, width: int, heads: Sequence[Head], targets: NDArray) -> None:
        super().__init__()
        self.embedder, self.heads = embedder, heads
        centre, spread = zip(
            *(_starting_point(head, y[np.isfinite(y)]) for head, y in zip(heads, targets.T, strict=True)),
            strict=True,
        )
        self.register_buffer("centre", torch.tensor(np.concatenate(centre)).float())
        self.register_buffer("spread", torch.tensor(np.concatenate(spread)).float())
        self.units = [float(own[0]) for own in spread]
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.linear = nn.Linear(width, len(self.centre))
        self.gain = (64 / width) ** 0.5  # AdamW moves every weight alike, so a wide layer would overshoot
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def loss(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        outputs = self.linear(self.norm(embeddings) * self.gain) * self.spread + self.centre
        losses = [
            summed_loss(*part) / unit
            for part, unit in zip(by_head(self.heads, outputs, targets), self.units, strict=True)
        ]
        return torch.stack(losses).sum() / len(targets)

    @torch.no_grad()
    def folded(self) -> Predictor:
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        weight = self.linear.weight * self.gain / (self.norm.running_var + self.norm.eps).sqrt()
        predictor = Predictor(deepcopy(self.embedder), weight.shape[1], self.heads).to(weight.device)
        predictor.linear.weight.copy_(weight * self.spread[:, None])
        predictor.linear.bias.copy_(
            (self.linear.bias - weight @ self.norm.running_mean) * self.spread + self.centre
        )
        return predictor.eval()


def _starting_point(head: Head, known: NDArray) -> tuple[NDArray, NDArray]:
    """The outputs that ignore the window, and their natural unit."""
    if head.kind == "regression":
        return np.array([np.median(known)]), np.array([known.std() or 1.0])
    logs = np.log1p(np.bincount(known.astype(int), minlength=len(head.classes)))
    centre = logs[1:] - logs[0] if head.kind == "binary" else logs - logs.mean()
    return centre, np.ones(len(centre))
