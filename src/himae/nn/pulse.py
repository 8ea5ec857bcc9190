"""The pulse head: from the encoder's last stage to beats, their kinds and a distribution over heart rate."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from himae.models.config import BEAT_OUTPUTS, FRAMES_PER_STEP, HEART_RATE_BINS, PulseShape


class PulseOutputs(NamedTuple):
    """What the pulse head gives for a batch of windows."""

    frames: Tensor
    """(B, steps * FRAMES_PER_STEP, 4): the logits of `BEAT_OUTPUTS`. The last few lie beyond the window."""
    heart_rate_logits: Tensor
    """(B, HEART_RATE_BINS)"""
    context: Tensor
    """(B, 2 * width): the mean, then the maximum, over time. Window heads read it beside the embedding."""


class PulseHead(nn.Module):
    """A few narrow convolutions over the last stage, which widen its view from under 4 s to almost 9 s.

    Telling a ventricular from an atrial beat, or a pulse from a stride, takes several beats on either side.
    """

    def __init__(self, inputs: int, shape: PulseShape) -> None:
        super().__init__()
        self.project = nn.Conv1d(inputs, shape.width, 1)
        self.context = nn.ModuleList(
            nn.Conv1d(shape.width, shape.width, shape.kernel, dilation=dilation, padding="same")
            for dilation in shape.dilations
        )
        self.frames = nn.Conv1d(shape.width, FRAMES_PER_STEP * len(BEAT_OUTPUTS), 1)
        self.heart_rate = nn.Linear(inputs + 2 * shape.width, HEART_RATE_BINS)

    def forward(self, last_stage: Tensor) -> PulseOutputs:
        """Read the feature map (B, C, steps) of the encoder's last stage."""
        hidden = F.gelu(self.project(last_stage))
        for convolution in self.context:
            hidden = hidden + F.gelu(convolution(hidden))
        frames = self.frames(hidden).transpose(1, 2).flatten(1).unflatten(1, (-1, len(BEAT_OUTPUTS)))
        context = torch.cat([hidden.mean(dim=2), hidden.amax(dim=2)], dim=1)
        heart_rate_logits = self.heart_rate(torch.cat([last_stage.mean(dim=2), context], dim=1))
        return PulseOutputs(frames, heart_rate_logits, context)
