"""The autoencoder with an output for every task, and its loss."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from himae.models.config import Config, Pooling, PulseShape
from himae.models.heads import fold_standardisation
from himae.nn.autoencoder import HiMAE
from himae.nn.heads import pool
from himae.nn.pulse import PulseHead, PulseOutputs
from himae.nn.weights import to_arrays
from himae.training.synthetic.rhythms import RHYTHMS
from himae.training.synthetic.targets import FRAMES, Targets

POOLING = Pooling("all", ("mean", "std", "max"))
SINGLE_OUTPUTS = ("pvc", "af", "heart_rate", "quality", "upright", "artefact")
TASKS = (*SINGLE_OUTPUTS, *(f"rhythm={name}" for name in RHYTHMS))
USUAL_HEART_RATE, HEART_RATE_UNIT = 90, 10
LOSS_WEIGHTS = {
    "pvc": 1.5,
    "af": 1.5,
    "rhythm": 0.7,
    "heart_rate": 0.04,
    "heart_rate_bins": 0.6,
    "quality": 1.5,
    "upright": 1.0,
    "artefact": 0.3,
    "beat": 8.0,
    "kind": 5.0,
    "ventricular": 1.0,
    "clean": 1.0,
    "masked": 2.0,
}


class Answers(NamedTuple):
    """The network's outputs for one batch."""

    tasks: Tensor
    pulse: PulseOutputs
    rebuilt: Tensor


class TaskNetwork(nn.Module):
    """HiMAE, the pulse head, and a linear layer that learns the window tasks on standardised features."""

    unit: Tensor
    centre: Tensor

    def __init__(
        self, autoencoder: HiMAE, pooling: Pooling = POOLING, shape: PulseShape | None = None
    ) -> None:
        super().__init__()
        architecture = autoencoder.architecture
        self.config = Config(architecture, pooling=pooling, pulse=shape or PulseShape(), tasks=TASKS)
        assert self.config.pulse is not None
        width = self.config.feature_width
        self.autoencoder = autoencoder
        self.pulse = PulseHead(architecture.widths[-1], self.config.pulse)
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.linear = nn.Linear(width, len(TASKS))
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        # The optimiser moves every weight alike, so a wide layer would overshoot unless it is scaled down.
        self.register_buffer("unit", torch.full((len(TASKS),), (64 / width) ** 0.5))
        self.register_buffer("centre", torch.zeros(len(TASKS)))
        self.centre[TASKS.index("heart_rate")] = USUAL_HEART_RATE
        self.unit[TASKS.index("heart_rate")] *= HEART_RATE_UNIT

    def forward(self, x: Tensor, masked: Tensor) -> Answers:
        """Windows (B, L) of both kinds share one pass of the encoder, and so its batch statistics."""
        count = len(x)
        maps = self.autoencoder.encode(torch.cat([x, masked])[:, None])
        rebuilt = masked
        if len(masked):
            rebuilt = self.autoencoder.decode([stage[count:] for stage in maps], x.shape[1])[:, 0]
        features, pulse = self._features([stage[:count] for stage in maps])
        with torch.autocast(x.device.type, enabled=False):
            tasks = self.linear(self.norm(features)) * self.unit + self.centre
        return Answers(tasks, pulse, rebuilt.float())

    def loss(self, x: Tensor, targets: Targets, whole: Tensor, mask: Tensor) -> Tensor:
        """Sum the losses of every task on `x`, and of rebuilding what `mask` hides of `whole`."""
        answers = self(x, whole.masked_fill(mask, 0))
        losses = task_losses(answers, targets)
        losses["masked"] = ((answers.rebuilt - whole).square() * mask).sum() / mask.sum().clamp(min=1)
        return torch.stack([LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()

    def hidden_weights(self) -> list[nn.Parameter]:
        """Return the convolutions between the first layer and the outputs."""
        parts = self.autoencoder.encoder, self.autoencoder.decoder, self.pulse.project, self.pulse.context
        weights = [weight for part in parts for weight in part.parameters()]
        return [weight for weight in weights if weight.ndim == 3 and weight.shape[1] > 1]

    @torch.no_grad()
    def arrays(self) -> dict[str, NDArray]:
        """Return the tensors of a model folder with `config`."""
        weight, bias = fold_standardisation(
            self.linear.weight, self.linear.bias, *self._statistics(), self.centre, self.unit
        )
        arrays = to_arrays(self.autoencoder)
        arrays |= {f"pulse.{name}": array for name, array in to_arrays(self.pulse).items()}
        return arrays | {"tasks.weight": weight.cpu().numpy(), "tasks.bias": bias.cpu().numpy()}

    @torch.no_grad()
    def load_heads(self, arrays: Mapping[str, NDArray], x: Tensor) -> None:
        """Undo `arrays` for the heads. The windows `x` show how the features are spread."""
        tensors = {name: torch.from_numpy(np.array(array)) for name, array in arrays.items()}
        self.pulse.load_state_dict({name: tensors[f"pulse.{name}"] for name in self.pulse.state_dict()})
        features, _ = self._features(self.autoencoder.eval().encode(x[:, None]))
        self.norm.running_var, self.norm.running_mean = torch.var_mean(features, dim=0)
        mean, spread = self._statistics()
        weight, bias = tensors["tasks.weight"], tensors["tasks.bias"]
        self.linear.weight.copy_(weight * spread / self.unit[:, None])
        self.linear.bias.copy_((bias + weight @ mean - self.centre) / self.unit)
        self.train()

    def _features(self, maps: list[Tensor]) -> tuple[Tensor, PulseOutputs]:
        pooling = self.config.pooling
        pooled = [pool(maps[i], pooling.statistics) for i in pooling.stages(self.config.architecture)]
        pulse = self.pulse(maps[-1])
        return torch.cat([*pooled, pulse.context.float()], dim=1), pulse

    def _statistics(self) -> tuple[Tensor, Tensor]:
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        return self.norm.running_mean, (self.norm.running_var + self.norm.eps).sqrt()


def task_losses(answers: Answers, targets: Targets) -> dict[str, Tensor]:
    """Each task's mean loss, in which a window with an unknown target counts as 0."""
    truth = {name: values.nan_to_num(0) for name, values in targets.items()}
    single = dict(zip(SINGLE_OUTPUTS, answers.tasks.split(1, dim=1), strict=False))
    rhythm = answers.tasks[:, len(SINGLE_OUTPUTS) :]
    beat, pvc, pac, clean = answers.pulse.frames[:, :FRAMES].float().unbind(2)
    kinds = torch.stack([torch.zeros_like(pvc), pvc, pac], dim=1).log_softmax(1)
    # Without beat labels, the beats that the network itself calls early take the window's origin.
    early = (beat.sigmoid() * (1 - kinds[:, 0].exp())).detach()
    early = early / (early.sum(1, keepdim=True) + 1)

    losses = {name: _binary(single[name], truth[name]) for name in ("pvc", "af", "quality", "upright")}
    losses |= {
        "rhythm": _categorical(rhythm, truth["rhythm"]),
        "heart_rate": F.smooth_l1_loss(single["heart_rate"], truth["heart_rate"], reduction="none"),
        "heart_rate_bins": _categorical(answers.pulse.heart_rate_logits.float(), truth["heart_rate_bins"]),
        "artefact": F.smooth_l1_loss(single["artefact"], truth["artefact"], reduction="none", beta=0.2),
        "beat": _binary(beat, truth["beat"]),
        "kind": -kinds.gather(1, truth["kind"].long()[:, None])[:, 0] * (0.25 + 2 * truth["beat"]),
        "ventricular": FRAMES * early * _binary(pvc - pac, truth["ventricular"].expand_as(pvc)),
        "clean": _binary(clean, truth["clean"]),
    }
    return {name: (loss.mean(1) * targets[name][:, 0].isfinite()).mean() for name, loss in losses.items()}


def _binary(logits: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, truth, reduction="none")


def _categorical(logits: Tensor, truth: Tensor) -> Tensor:
    return -(logits.log_softmax(1) * truth).sum(1, keepdim=True)
