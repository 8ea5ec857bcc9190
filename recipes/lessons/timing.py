"""An extra lesson for the encoder: at each step of its last stage, say what the heart is doing just then."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from himae.nn import Encoder
from himae.signal.simulator import Beats

STEP_S = np.arange(32) * 0.32
CHANNELS = 7
UNKNOWN = np.full(CHANNELS * len(STEP_S), np.nan)


def timing_targets(beats: Beats) -> np.ndarray:
    """Whether a ventricular or an atrial early beat is near; the nearest intervals; the cardiac phase."""
    times = np.r_[beats.times[0] - np.array([2, 1]), beats.times, beats.times[-1] + np.array([1, 2, 3])]
    now = np.searchsorted(times, STEP_S) - 1
    before, current, after = (np.log(np.diff(times)[now + shift]) for shift in (-1, 0, 1))
    phase = 2 * np.pi * (STEP_S - times[now]) / np.exp(current)
    near = [
        (np.abs(STEP_S[:, None] - beats.times[beats.kinds == kind] - 0.2) < 0.5).any(axis=1) for kind in "VS"
    ]
    return np.concatenate(
        [*near, 2 * current, 3 * (current - before), 3 * (after - current), np.cos(phase), np.sin(phase)]
    )


class TimingLoss(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.linear = nn.Conv1d(encoder.architecture.widths[-1], CHANNELS, 1)
        seen = self.seen = []  # copies of the encoder share a plain function, and so do not copy this module

        def remember(module: nn.Module, inputs: object, maps: list[Tensor]) -> None:
            seen[:] = maps[-1:]

        encoder.register_forward_hook(remember)

    def forward(self, targets: Tensor) -> Tensor:
        truth = targets[:, -len(UNKNOWN) :].reshape(len(targets), CHANNELS, -1)
        known = truth[:, 0, 0].isfinite()
        guess, truth = self.linear(self.seen[0][known].float()), truth[known]
        kinds = F.binary_cross_entropy_with_logits(guess[:, :2] - 3, truth[:, :2])
        return 4 * kinds + 2 * F.smooth_l1_loss(guess[:, 2:], truth[:, 2:], beta=0.1)
