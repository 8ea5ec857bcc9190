"""What is asked about a window. NaN stands for unknown."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .rhythms import AF, ATRIAL, FIBRILLATING, PAC, PVC, RHYTHMS, SINUS, SVT, VENTRICULAR, VT, Beats

STEPS, STEP_S, TIMINGS = 32, 0.32, 8
SHAPES = {
    "rhythm": (len(RHYTHMS),),  # probabilities
    "heart_rate": (1,),
    "quality": (1,),  # a probability
    "artefact": (1,),  # the logarithm of its size
    "cadence": (1,),
    "timing": (TIMINGS, STEPS),
}
Targets = dict[str, Tensor]


def known(count: int, **values: Tensor) -> Targets:
    return {name: values.get(name, torch.full((count, *shape), math.nan)) for name, shape in SHAPES.items()}


def certain(rhythm: Tensor) -> Tensor:
    return F.one_hot(rhythm, len(RHYTHMS)).float()


def of_beats(beats: Beats) -> Targets:
    inside, count = beats.within(0, 10), len(beats.times)
    span = beats.times.where(inside, 0).amax(1) - beats.times.where(inside, 10).amin(1)
    heart_rate = (60 * (inside.sum(1) - 1) / span)[:, None]
    return known(
        count,
        rhythm=_rhythm(beats),
        heart_rate=heart_rate,
        quality=torch.ones(count, 1),
        timing=_timing(beats),
    )


def _rhythm(beats: Beats) -> Tensor:
    """An early beat at the very edge may or may not show, so it leaves the rhythm unknown."""

    def seen(start: float, end: float) -> Tensor:
        inside, rhythm = beats.within(start, end), torch.full((len(beats.times),), SINUS)
        early = {kind: beats.kinds == kind for kind in (ATRIAL, VENTRICULAR)}
        runs = [flags & flags.roll(1, 1) & flags.roll(-1, 1) for flags in early.values()]
        ranked = zip(
            (PAC, PVC, SVT, VT, AF), (*early.values(), *runs, beats.kinds == FIBRILLATING), strict=True
        )
        for name, flags in ranked:
            rhythm = torch.where((flags & inside).any(1), name, rhythm)
        return rhythm

    rhythm = seen(0.4, 9.5)
    return certain(rhythm).where((rhythm == seen(-0.6, 10))[:, None], math.nan)


def _timing(beats: Beats) -> Tensor:
    """At each step of the last stage: the kinds of beat nearby, the nearest intervals, the cardiac phase."""
    now = (torch.arange(STEPS) * STEP_S).expand(len(beats.times), -1).contiguous()
    beat = (torch.searchsorted(beats.times, now) - 1).clamp(1, beats.times.shape[1] - 3)
    before, current, after = (beats.before.gather(1, beat + shift) for shift in range(3))
    since = now - beats.times.gather(1, beat)
    last, following = beats.kinds.gather(1, beat), beats.kinds.gather(1, beat + 1)
    near = [
        ((last == kind) & (since < 0.7) | (following == kind) & (current - since < 0.3)).float()
        for kind in (VENTRICULAR, ATRIAL)
    ]
    phase = math.tau * since / current
    intervals = 2 * current.log(), 3 * (current / before).log(), 3 * (after / current).log()
    return torch.stack([*near, (last == FIBRILLATING).float(), *intervals, phase.cos(), phase.sin()], 1)
