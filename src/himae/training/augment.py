"""Changes to windows (N, L) that another sensor, wrist or breath could have made.

Random tensors are made on the default device, so call the single steps inside `with x.device`.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.nn.conditioning import condition
from himae.signal.conditioning import Conditioning

OCTAVES = 6  # of a random response, from 0.25 Hz up


def augment(x: Tensor, conditioning: Conditioning, stretch: bool = True) -> Tensor:
    """Alter conditioned windows. `stretch` slows some hearts, so it must be off if a label is a rate."""
    with x.device:
        x = recoloured(stretched(x) if stretch else x, conditioning.seconds)
        return condition(distorted(x, conditioning.seconds), conditioning)


def stretched(x: Tensor) -> Tensor:
    """Slow half of the windows by up to 15%."""
    lost = sometimes(len(x), 0.15)
    return sampled(x, lost * torch.rand_like(lost) + torch.linspace(0, 1, x.shape[1]) * (1 - lost))


def recoloured(x: Tensor, seconds: float) -> Tensor:
    """Apply a smooth random gain and phase over frequency: the vendor's filter, and the tissue's."""
    count, length = x.shape
    octave = torch.log2(1 + 4 * torch.fft.rfftfreq(2 * length, seconds / length)) / OCTAVES
    gain, phase = sampled(torch.randn(2 * count, OCTAVES + 1), octave).chunk(2)
    strength = sometimes(count, 0.35)
    response = torch.polar((strength * gain).exp(), strength * phase)
    return torch.fft.irfft(torch.fft.rfft(torch.hstack([x, x.flip(1)])) * response)[:, :length]


def distorted(x: Tensor, seconds: float) -> Tensor:
    """Add a curved response, a drifting gain and baseline, and hiss to windows of about [-1, 1]."""
    count = len(x)
    x = x + sometimes(count, 0.25) * torch.randn(count, 1).sign() * x * x
    x = x * (sometimes(count, 0.2) * drift(x, 0.4 * seconds)).exp()
    return (
        x + sometimes(count, 0.3) * drift(x, 0.8 * seconds) + sometimes(count, 0.05) * drift(x, 20 * seconds)
    )


def sometimes(count: int, largest: float, share: float = 0.5) -> Tensor:
    """Draw a column of values up to `largest` in a share of its rows, and 0 in the others."""
    return largest * torch.rand(count, 1) * (torch.rand(count, 1) < share)


def drift(like: Tensor, knots: float) -> Tensor:
    """Straight lines between standard normal knots."""
    values = torch.randn(len(like), 1, round(knots) + 2)
    return F.interpolate(values, like.shape[1], mode="linear", align_corners=True)[:, 0]


def sampled(values: Tensor, positions: Tensor) -> Tensor:
    """Each row at its own or at shared positions, which run from 0 at its first value to 1 at its last."""
    steps = positions.clamp(0, 1).expand(len(values), -1) * (values.shape[1] - 1)
    left = steps.long().clamp(max=values.shape[1] - 2)
    return torch.lerp(values.gather(1, left), values[:, 1:].gather(1, left), steps - left)
