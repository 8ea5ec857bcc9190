"""What lies between the vessel and the file: tissue, a device's filters, breathing and hiss."""

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.training.augment import distorted, recoloured, sometimes
from himae.training.synthetic.sampling import (
    LENGTH,
    RATE,
    SECONDS,
    coin,
    log_uniform,
    noise,
    sample_times,
    sine,
    standardised,
    uniform,
)

LEAD, SPAN = 220, 768  # samples made before the window, so that filters have settled; and in all


def through_sensor(x: Tensor, filtered_share: float) -> Tensor:
    """Record the window within `SPAN` samples of blood volume, as a device would."""
    count = len(x)
    x = standardised(x, slice(LEAD, LEAD + LENGTH))
    x = x - sometimes(count, 0.3) * F.softplus(3 * x) / 3  # a full vessel is stiffer
    x = torch.fft.irfft(torch.fft.rfft(x) * _frequency_response(count, SPAN, filtered_share))
    x = standardised(x[:, LEAD : LEAD + LENGTH])
    breath = sine(uniform(count, 0.12, 0.45), sample_times()) + noise(count, 0.02, 0.6)
    return x + sometimes(count, 0.25, 0.7) * breath + sometimes(count, 0.08) * noise(count, 0.3, 12)


def refiltered(x: Tensor, share: float) -> Tensor:
    """Real windows as another device would have given them."""
    mirrored = torch.fft.rfft(torch.hstack([x, x.flip(1)]))
    filtered = torch.fft.irfft(mirrored * _frequency_response(len(x), 2 * LENGTH, share))
    return standardised(filtered[:, :LENGTH])


def altered(x: Tensor) -> Tensor:
    """Windows with the mild changes that fine-tuning makes too."""
    return distorted(recoloured(x, SECONDS), SECONDS)


def _frequency_response(count: int, length: int, share: float) -> Tensor:
    """Make a device's filters, for the spectrum of `length` samples. `share` of the rows get each."""
    s = 1j * torch.fft.rfftfreq(length, 1 / RATE)
    slow = s / log_uniform(count, 0.1, 0.9)
    high_pass = torch.where(coin(count, 0.5), _low_pass(slow, 0.7) * slow**2, slow / (1 + slow))
    low_pass = _low_pass(s / log_uniform(count, 3.5, 12), 0.7)
    # A narrow band-pass, as in some wristbands and hobby sensors, follows each pulse with a dip and an echo.
    narrow = s / log_uniform(count, 0.6, 3.5)
    ringing = _low_pass(narrow, uniform(count, 0.5, 1.3)) * narrow**2
    rings = coin(count, 0.25 * share)

    response = torch.where(rings, ringing, 1)
    for gain, applies in (high_pass, coin(count, share)), (low_pass, coin(count, share) | rings):
        run_both_ways = coin(count, 0.3)
        gain = torch.where(run_both_ways, gain.abs() ** 2, gain)
        response = response * torch.where(applies, gain, 1)
    return response


def _low_pass(s: Tensor, resonance: float | Tensor) -> Tensor:
    return 1 / (1 + s / resonance + s * s)
