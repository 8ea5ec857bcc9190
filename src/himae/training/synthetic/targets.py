"""What is asked about a window. NaN stands for unknown."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.models.config import FRAME_RATE, HEART_RATE_BINS, HEART_RATE_RANGE
from himae.training.augment import sampled
from himae.training.synthetic.rhythms import (
    AF,
    ATRIAL,
    FIBRILLATING,
    NORMAL,
    PAC,
    PVC,
    RHYTHMS,
    SINUS,
    SVT,
    VENTRICULAR,
    VT,
    Beats,
)
from himae.training.synthetic.sampling import LENGTH, RATE, SECONDS

FRAMES = round(SECONDS * FRAME_RATE)
BEAT_WIDTH_S = 0.045  # of the bell that marks a beat
RATE_WIDTH = 0.025  # of the bell over log heart rate
DOUBTFUL_SIZE = 0.6  # an artefact of this size leaves an even chance of a usable window
HIDING_NOISE = 7  # noise whose slope is this many times the pulse's hides it
SHAPES = {
    "rhythm": len(RHYTHMS),  # probabilities
    "pvc": 1,  # whether it holds a ventricular beat outside a run, in any rhythm
    "af": 1,
    "heart_rate": 1,
    "heart_rate_bins": HEART_RATE_BINS,  # probabilities
    "quality": 1,  # a probability
    "upright": 1,
    "artefact": 1,  # the logarithm of its size
    "ventricular": 1,  # where the beats are unknown: whether the early ones are ventricular or atrial
    "beat": FRAMES,
    "kind": FRAMES,  # of the nearest beat: NORMAL, VENTRICULAR or ATRIAL
    "clean": FRAMES,
}
Targets = dict[str, Tensor]


def known(count: int, **values: Tensor | float) -> Targets:
    """Targets with these values, and all others unknown."""
    return {name: torch.zeros(count, width) + values.get(name, math.nan) for name, width in SHAPES.items()}


def only_where(condition: Tensor, targets: Targets, *names: str) -> Targets:
    """Make the named targets unknown in the rows that fail `condition`."""
    return targets | {name: torch.where(condition, targets[name], math.nan) for name in names}


def of_beats(beats: Beats) -> Targets:
    """Make the targets of clean windows whose pulses rise most steeply at these beats."""
    inside = beats.within(0, SECONDS)
    first = torch.where(inside, beats.times, SECONDS).amin(1, keepdim=True)
    last = torch.where(inside, beats.times, 0).amax(1, keepdim=True)
    heart_rate = (60 * (inside.sum(1, keepdim=True) - 1) / (last - first + 1e-6)).clamp(*HEART_RATE_RANGE)
    # An early beat at the very edge may or may not show, so it leaves the rhythm unknown.
    surely, possibly = _rhythm(beats, 0.3, 9.6), _rhythm(beats, -0.5, 10.1)
    rhythm = {
        name: torch.where((own == possibly[name]).all(1, keepdim=True), own, math.nan)
        for name, own in surely.items()
    }
    return known(
        len(inside),
        **rhythm,
        **_frames(beats),
        heart_rate=heart_rate,
        heart_rate_bins=_binned(heart_rate),
        quality=1,
        upright=1,
        clean=1,
    )


def of_rhythm(rhythm: Tensor) -> Targets:
    """Make the targets of clean windows of which only the rhythm (N,) is known."""
    column = rhythm[:, None]
    targets = known(
        len(rhythm),
        rhythm=F.one_hot(rhythm, len(RHYTHMS)),
        pvc=column == PVC,
        af=column == AF,
        ventricular=(column == PVC) | (column == VT),
        quality=1,
        upright=1,
    )
    return only_where((column != SINUS) & (column != AF), targets, "ventricular")


def of_no_pulse(count: int) -> Targets:
    """Make the targets of windows with no heart in them."""
    return known(count, quality=0, beat=0, clean=0, heart_rate_bins=1 / HEART_RATE_BINS)


def with_artefact(targets: Targets, x: Tensor, artefact: Tensor, size: Tensor) -> Targets:
    """Make the targets of the clean windows `x` once an artefact of this size is added."""
    slope_noise = F.avg_pool1d(_slope(artefact)[:, None].square(), 31, 2, 15, count_include_pad=False)[:, 0]
    relative_noise = slope_noise.sqrt() / _slope(x).std(1, keepdim=True)
    usual_noise = relative_noise.median(dim=1, keepdim=True).values
    visible = usual_noise < HIDING_NOISE
    targets = targets | {
        "quality": targets["quality"] / (1 + (size / DOUBTFUL_SIZE) ** 4),
        "artefact": size.log(),
        "clean": targets["clean"] / (1 + (relative_noise / 0.4) ** 3),
        "heart_rate_bins": torch.where(visible, targets["heart_rate_bins"], 1 / HEART_RATE_BINS),
    }
    targets = only_where((size > 0) & targets["quality"].isfinite(), targets, "artefact")
    targets = only_where(size < 1.5, targets, "rhythm", "pvc", "af", "upright", "ventricular")
    return only_where(usual_noise < HIDING_NOISE / 2, targets, "heart_rate", "kind")


def at_upstrokes(beats: Beats, x: Tensor, earliest_s: float, latest_s: float) -> Beats:
    """Move the beats together to where the clean windows `x` rise most steeply."""
    delays = torch.linspace(earliest_s, latest_s, 41)
    times = beats.times[:, :, None] + delays
    slopes = sampled(_slope(x), times.flatten(1) * RATE / (LENGTH - 1)).view_as(times)
    inside = beats.within(-earliest_s, SECONDS - latest_s)
    best = (slopes * inside[:, :, None]).sum(1).argmax(1, keepdim=True)
    return beats.delayed(delays[best])


def _slope(x: Tensor) -> Tensor:
    """Compute the slope over about 80 ms."""
    padded = F.pad(x[:, None], (2, 2), mode="replicate")[:, 0]
    return padded[:, 4:] + padded[:, 3:-1] - padded[:, 1:-3] - padded[:, :-4]


def _binned(heart_rate: Tensor) -> Tensor:
    lowest, highest = HEART_RATE_RANGE
    centres = torch.linspace(math.log(lowest), math.log(highest), HEART_RATE_BINS)
    return (-(((heart_rate.log() - centres) / RATE_WIDTH) ** 2) / 2).softmax(1)


def _rhythm(beats: Beats, start_s: float, end_s: float) -> Targets:
    inside = beats.within(start_s, end_s)
    atrial, ventricular = beats.kinds == ATRIAL, beats.kinds == VENTRICULAR

    def holds(flags: Tensor) -> Tensor:
        return (flags & inside).any(1, keepdim=True)

    def holds_run(flags: Tensor) -> Tensor:
        return holds(flags & flags.roll(1, 1) & flags.roll(-1, 1))

    signs = {  # a later one outranks an earlier
        PAC: holds(atrial),
        PVC: holds(ventricular),
        SVT: holds_run(atrial),
        VT: holds_run(ventricular),
        AF: holds(beats.kinds == FIBRILLATING),
    }
    rhythm = torch.full((len(inside), 1), SINUS)
    for name, shown in signs.items():
        rhythm = torch.where(shown, name, rhythm)
    return {
        "rhythm": F.one_hot(rhythm[:, 0], len(RHYTHMS)).float(),
        "pvc": (signs[PVC] & ~signs[VT]).float(),
        "af": signs[AF].float(),
    }


def _frames(beats: Beats) -> Targets:
    now = (torch.arange(FRAMES) / FRAME_RATE).expand(len(beats.times), -1).contiguous()
    midpoints = (beats.times[:, 1:] + beats.times[:, :-1]) / 2
    nearest = torch.searchsorted(midpoints, now)
    distance = now - beats.times.gather(1, nearest)
    kind = beats.kinds.gather(1, nearest)
    return {
        "beat": torch.exp(-((distance / BEAT_WIDTH_S) ** 2) / 2),
        "kind": torch.where(kind == FIBRILLATING, NORMAL, kind).float(),
    }
