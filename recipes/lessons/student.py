"""The autoencoder with a linear read-out for every lesson, and the loop that trains it."""

import math
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from himae.models.config import Pooling
from himae.nn import HiMAE
from himae.nn.heads import pool
from himae.observer import Observer
from himae.training.optimise import adamw_with_schedule, best_precision

from .mixture import Mixture
from .rhythms import AF, PVC, RHYTHMS
from .targets import TIMINGS, Targets, known

POOLING = Pooling("all", ("mean", "std", "max"))
BINS = 40  # of a rate: a guess spread over them can hold both the heart and the stride
# Each output's width. The first four are the heads of `screen`.
OUTPUTS = {
    **dict.fromkeys(("pvc", "af", "heart_rate", "quality", "artefact"), 1),
    "rhythm": len(RHYTHMS),
    "heart_rate_bins": BINS,
    "cadence_bins": BINS,
}
AT_ONCE = {"cpu": 10_000, "cuda": 400_000}  # windows made in one go
WEIGHT_DECAY = 0.05
KINDS = 3  # the first timing targets are probabilities


class Student(nn.Module):
    centre: Tensor
    unit: Tensor
    halved = False  # whether to train in bf16

    def __init__(self, network: HiMAE) -> None:
        super().__init__()
        width, outputs = POOLING.width(network.architecture), sum(OUTPUTS.values())
        self.network, self.norm = network, nn.BatchNorm1d(width, affine=False)
        self.linear, self.timing = (
            nn.Linear(width, outputs),
            nn.Linear(network.architecture.widths[-1], TIMINGS),
        )
        nn.init.zeros_(self.linear.weight)
        # AdamW moves every weight alike, so a wide layer would overshoot unless it is scaled down.
        self.register_buffer("unit", torch.full((outputs,), (64 / width) ** 0.5))
        self.register_buffer("centre", torch.zeros(outputs))
        self.centre[2], self.unit[2] = 90, 10 * self.unit[2]

    def forward(self, x: Tensor, masked: Tensor) -> dict[str, Tensor]:
        """Both kinds of window share one pass of the encoder, and so its batch statistics."""
        count = len(x)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.training and self.halved):
            maps = self.network.encode(torch.cat([x, masked])[:, None])
            rebuilt = (
                self.network.decode([m[count:] for m in maps], x.shape[1])[:, 0] if len(masked) else masked
            )
        embedding = torch.cat([pool(m[:count], POOLING.statistics) for m in maps], 1)
        outputs = self.linear(self.norm(embedding)) * self.unit + self.centre
        timing = self.timing(maps[-1][:count].float().transpose(1, 2)).transpose(1, 2)
        parts = dict(zip(OUTPUTS, outputs.split(list(OUTPUTS.values()), 1), strict=True))
        return parts | {"timing": timing, "rebuilt": rebuilt.float()}

    def loss(self, x: Tensor, targets: Targets, whole: Tensor, mask: Tensor, emphasis: float = 1) -> Tensor:
        out = self(x, whole.masked_fill(mask, 0))
        sure = {name: values.flatten(1)[:, 0].isfinite() for name, values in targets.items()}
        truth = {name: values.nan_to_num(1) for name, values in targets.items()}

        def mean(losses: Tensor, name: str) -> Tensor:
            return (losses.reshape(len(x), -1).mean(1) * sure[name]).mean()

        def binary(guess: Tensor, target: Tensor) -> Tensor:
            return F.binary_cross_entropy_with_logits(guess, target, reduction="none")

        def choice(guess: Tensor, target: Tensor) -> Tensor:
            return -(guess.log_softmax(1) * target).sum(1)

        def distance(guess: Tensor, target: Tensor, beta: float) -> Tensor:
            return F.smooth_l1_loss(guess, target, reduction="none", beta=beta)

        rhythm, timing = truth["rhythm"], truth["timing"]
        flags = binary(out["pvc"][:, 0], rhythm[:, PVC]) + binary(out["af"][:, 0], rhythm[:, AF])
        rate = distance(out["heart_rate"], truth["heart_rate"], 1)[:, 0] / 12
        rate = rate + 0.3 * choice(out["heart_rate_bins"], _binned(truth["heart_rate"]))
        beats = 3 * binary(out["timing"][:, :KINDS] - 2, timing[:, :KINDS]).mean((1, 2))
        beats = beats + 2 * distance(out["timing"][:, KINDS:], timing[:, KINDS:], 0.1).mean((1, 2))
        return (
            emphasis * mean(flags + choice(out["rhythm"], rhythm), "rhythm")
            + mean(rate, "heart_rate")
            + mean(beats, "timing")
            + mean(binary(out["quality"], truth["quality"]), "quality")
            + 0.5 * mean(distance(out["artefact"], truth["artefact"], 0.2), "artefact")
            + 0.3 * mean(choice(out["cadence_bins"], _binned(truth["cadence"])), "cadence")
            + 3 * ((out["rebuilt"] - whole).square() * mask).sum() / mask.sum().clamp(min=1)
        )

    @torch.no_grad()
    def answers(self, x: Tensor) -> Targets:
        """Its own view of windows, in the form of targets."""
        training = self.training
        out = self.eval()(x, x[:0])
        self.train(training)
        timing = torch.cat([(out["timing"][:, :KINDS] - 2).sigmoid(), out["timing"][:, KINDS:]], 1)
        rhythm, quality = out["rhythm"].softmax(1), out["quality"].sigmoid()
        return known(len(x), rhythm=rhythm, heart_rate=out["heart_rate"], quality=quality, timing=timing)

    def readouts(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if not name.startswith("network.")}

    @torch.no_grad()
    def heads(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that give every output from the embedding."""
        weight = self.linear.weight / (self.norm.running_var + self.norm.eps).sqrt()
        bias = self.linear.bias - weight @ self.norm.running_mean
        return weight * self.unit[:, None], bias * self.unit + self.centre


_compiled_loss = torch.compile(Student.loss, mode="reduce-overhead", dynamic=False)


def teach(
    student: Student,
    mixture: Mixture,
    steps: int,
    learning_rate: float,
    observer: Observer,
    emphasis: float = 1,
) -> None:
    optimiser, schedule = adamw_with_schedule(
        student.train().parameters(), learning_rate, WEIGHT_DECAY, steps
    )
    device = student.unit.device.type
    student.halved = best_precision(device) == "bf16-mixed"
    batches = mixture.batches(min(AT_ONCE[device] // mixture.shares.batch, steps))
    for step, (x, targets, whole) in enumerate(islice(batches, steps), 1):
        mask = student.network.draw_mask(whole[:, None])[:, 0]
        optimiser.zero_grad()
        _compiled_loss(student, x, targets, whole, mask, emphasis).backward()
        nn.utils.clip_grad_norm_(student.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        observer.progress("Lessons", step, steps)
    student.eval()


def _binned(per_minute: Tensor) -> Tensor:
    centres = torch.linspace(math.log(30), math.log(220), BINS, device=per_minute.device)
    return (-(((per_minute.log() - centres) / 0.04) ** 2) / 2).softmax(1)
