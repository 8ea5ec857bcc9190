"""The optimiser, schedule and precision that pretraining and fine-tuning share."""

import math
from collections.abc import Iterable
from typing import Literal

import torch
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

WARM_UP = 0.1


def adamw_with_schedule(
    parameters: Iterable[torch.nn.Parameter],
    learning_rate: float,
    weight_decay: float,
    steps: int,
    decay: bool = True,
) -> tuple[AdamW, LambdaLR]:
    """With `decay`, the rate rises linearly for a tenth of the steps and then follows a cosine to 0."""
    optimiser = AdamW(parameters, learning_rate, weight_decay=weight_decay, fused=True)
    rising = max(round(WARM_UP * steps), 1)

    def factor(step: int) -> float:
        if step < rising:
            return (step + 1) / rising
        return (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1))) / 2

    return optimiser, LambdaLR(optimiser, factor if decay else lambda _: 1.0)


def best_precision(device: str) -> Literal["bf16-mixed", "16-mixed", "32-true"]:
    """Half precision only where the hardware computes in it; emulated, it is slower than fp32."""
    if device == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32-true"
