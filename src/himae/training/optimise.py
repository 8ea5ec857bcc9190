"""The optimisers, schedule and precision that pretraining and fine-tuning share."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

WARM_UP = 0.1
MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # five rounds of this quintic bring every singular value near 1
ADAM_UPDATE_RMS = 0.2


class Muon(AdamW):
    """Muon (Jordan et al., 2024) for convolutions, and AdamW for all other parameters.

    Muon follows the momentum with its singular values made equal. Its steps are scaled to the size of
    AdamW's, so that one learning rate serves both. PyTorch's own takes only 2-D weights.
    """

    def __init__(
        self,
        parameters: Iterable[Parameter],
        convolutions: list[Parameter],
        learning_rate: float,
        decay: float,
    ) -> None:
        hidden = set(convolutions)
        others = [parameter for parameter in parameters if parameter not in hidden]
        super().__init__(
            [{"params": others}, {"params": convolutions}], learning_rate, weight_decay=decay, fused=True
        )
        self.half_precision = best_precision(others[0].device.type) == "bf16-mixed"

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the convolutions, and clear their gradients so that AdamW passes over them."""
        loss = closure() if closure else None
        group = self.param_groups[1]
        for weight in group["params"]:
            if weight.grad is not None:
                self._update(weight, weight.grad, group["lr"], group["weight_decay"])
                weight.grad = None
        super().step()
        return loss

    @torch.no_grad()
    def _update(self, weight: Tensor, gradient: Tensor, learning_rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:
            state.update(
                step=torch.zeros(()), momentum=torch.zeros_like(weight)
            )  # AdamW's loader wants a step
        state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        direction = gradient.lerp(state["momentum"], MOMENTUM).flatten(1)
        direction = _orthogonalised(direction.bfloat16() if self.half_precision else direction)
        weight.mul_(1 - learning_rate * decay)
        weight.sub_(
            direction.reshape(weight.shape),
            alpha=learning_rate * ADAM_UPDATE_RMS * max(direction.shape) ** 0.5,
        )


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def warm_up_and_cosine(optimiser: Optimizer, steps: int) -> LambdaLR:
    """Raise the rate linearly for a tenth of the steps, and then let it follow a cosine to 0."""
    rising = max(round(WARM_UP * steps), 1)

    def factor(step: int) -> float:
        if step < rising:
            return (step + 1) / rising
        return (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1))) / 2

    return LambdaLR(optimiser, factor)


def adamw_with_schedule(
    parameters: Iterable[Parameter], learning_rate: float, weight_decay: float, steps: int, decay: bool = True
) -> tuple[AdamW, LambdaLR]:
    """AdamW with warm-up and cosine `decay`, or at a constant rate."""
    optimiser = AdamW(parameters, learning_rate, weight_decay=weight_decay, fused=True)
    if decay:
        return optimiser, warm_up_and_cosine(optimiser, steps)
    return optimiser, LambdaLR(optimiser, lambda _: 1.0)


def best_precision(device: str) -> Literal["bf16-mixed", "16-mixed", "32-true"]:
    """Half precision only where the hardware computes in it; emulated, it is slower than fp32."""
    if device == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if torch.cpu.get_capabilities().get("avx512_bf16") else "32-true"
