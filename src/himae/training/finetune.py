"""Training an encoder together with its heads."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import count, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from himae.config import Head
from himae.errors import HimaeError, UsageError
from himae.nn import Predictor
from himae.nn.devices import pick_device
from himae.nn.inference import run
from himae.observer import QUIET, Observer
from himae.training.augment import augment
from himae.training.cohort import Cohort
from himae.training.optimise import adamw_with_schedule, best_precision
from himae.training.scoring import by_head, merit, summed_loss
from himae.training.settings import Training
from himae.training.splits import Split

Batch = tuple[NDArray[np.float32], NDArray]
"""Conditioned windows and their targets."""
LEAST_STEPS = 100  # a small cohort's epochs are too short to learn in
READ_AT_ONCE = 2048


def fine_tune(
    embedder: nn.Module, cohort: Cohort, split: Split, settings: Training, observer: Observer
) -> Predictor:
    train, validation = split["train"], split["validation"]
    size = min(settings.batch, len(train))
    steps = -(-(settings.windows or settings.epochs * len(train)) // size)
    stretch = all(head.kind != "regression" for head in cohort.heads)

    def batches() -> Iterator[Batch]:
        rng = np.random.default_rng(settings.seed)
        for _ in count():
            for chosen in rng.permutation(train)[: len(train) // size * size].reshape(-1, size):
                x = cohort.store[chosen]
                yield (
                    augment(x, cohort.store.conditioning, rng, stretch) if settings.augment else x,
                    cohort.targets[chosen],
                )

    def validate(predictor: Predictor) -> float:
        outputs = run_on(predictor, cohort, validation, settings.device)
        return merit(cohort.heads, outputs, cohort.targets[validation])

    steps = steps if settings.windows or not settings.checks else max(steps, LEAST_STEPS)
    return fit(embedder, cohort.heads, cohort.targets[train], batches(), steps, validate, settings, observer)


def run_on(
    module: nn.Module, cohort: Cohort, indices: NDArray, device: str, observer: Observer = QUIET
) -> NDArray:
    outputs = []
    for start in range(0, len(indices), READ_AT_ONCE):
        outputs.append(run(module, cohort.store[indices[start : start + READ_AT_ONCE]], device))
        observer.progress("Embedding", start + len(outputs[-1]), len(indices))
    return np.concatenate(outputs)


def fit(
    embedder: nn.Module,
    heads: Sequence[Head],
    targets: NDArray,
    batches: Iterator[Batch],
    steps: int,
    validate: Callable[[Predictor], float],
    settings: Training,
    observer: Observer,
    auxiliary: nn.Module | None = None,
) -> Predictor:
    """Train on any batches, of which `targets` is a fair sample; return what `validate` rated highest.

    `auxiliary` turns a batch's targets, which may go on past the heads' columns, into a further loss.
    """
    device = pick_device(settings.device)
    precision = best_precision(device)
    torch.manual_seed(settings.seed)
    x, y = next(batches)
    if (embedding := run(embedder, x[:2], device)).ndim != 2:
        raise UsageError(f"An encoder must turn (B, 1, L) into (B, D), not into {embedding.shape}.")
    learner = _Learner(embedder, embedding.shape[1], heads, targets, auxiliary).to(device).train()
    optimiser, schedule = adamw_with_schedule(
        learner.parameters(), settings.learning_rate, settings.weight_decay, steps, settings.decay
    )
    scaler = torch.GradScaler(device, enabled=precision == "16-mixed")
    half = torch.float16 if precision == "16-mixed" else torch.bfloat16
    checks = set(np.linspace(0, steps, (settings.checks or settings.epochs) + 1).round().astype(int)[1:])
    best, best_merit, stale = None, -np.inf, 0
    for step, (x, y) in enumerate(islice(batches, steps), 1):
        with torch.autocast(device, half, enabled=precision != "32-true"):
            embeddings = learner.embedder(torch.from_numpy(x)[:, None].to(device))
        loss = learner.loss(embeddings.float(), torch.from_numpy(y).float().to(device))
        if not loss.isfinite():
            raise HimaeError("The loss is no longer finite. Lower the learning rate.")
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
        scaler.step(optimiser)
        scaler.update()
        schedule.step()
        observer.progress("Training", step * len(x), steps * len(x))
        if step in checks:
            candidate = learner.folded()
            rated = validate(candidate)
            best, best_merit, stale = (
                (candidate, rated, 0) if rated > best_merit else (best, best_merit, stale + 1)
            )
            if stale >= settings.patience:
                break
    assert best is not None
    return best.cpu()


class _Learner(nn.Module):
    """Learns on standardised embeddings and measurements; `folded` moves both scalings into the heads."""

    centre: Tensor
    spread: Tensor

    def __init__(
        self,
        embedder: nn.Module,
        width: int,
        heads: Sequence[Head],
        targets: NDArray,
        auxiliary: nn.Module | None,
    ) -> None:
        super().__init__()
        self.embedder, self.heads, self.auxiliary = embedder, heads, auxiliary
        centre, spread = zip(
            *(_starting_point(head, y[np.isfinite(y)]) for head, y in zip(heads, targets.T, strict=False)),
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
        return torch.stack(losses).sum() / len(targets) + (self.auxiliary(targets) if self.auxiliary else 0)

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
