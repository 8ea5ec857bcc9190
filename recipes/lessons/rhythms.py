"""When the heart beats: invented sequences of six rhythms, and real ones."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from himae.training.augment import sometimes

from .chance import coin, log_uniform, pick, uniform

NORMAL, VENTRICULAR, ATRIAL, FIBRILLATING = range(4)
# Each rhythm's share, and the range of its rate between any early beats.
RHYTHMS = {
    "sinus": (0.25, 26, 205),
    "pvc": (0.24, 42, 135),
    "pac": (0.17, 42, 135),
    "af": (0.20, 45, 185),
    "svt": (0.07, 50, 110),
    "vt": (0.07, 50, 110),
}
SINUS, PVC, PAC, AF, SVT, VT = range(len(RHYTHMS))
BEATS, LEAD_S = 72, 5.0
SHORTEST_S = 0.25


class Beats(NamedTuple):
    """Each (N, BEATS). Times are seconds from the window's start, and begin well before it."""

    times: Tensor
    kinds: Tensor

    @property
    def before(self) -> Tensor:
        """The interval that each beat ends."""
        intervals = self.times.diff(dim=1)
        return torch.hstack([intervals[:, :1], intervals])

    def within(self, start: float, end: float) -> Tensor:
        return (self.times >= start) & (self.times < end)

    def mean(self, values: Tensor) -> Tensor:
        """Over the beats of the window, as a column."""
        inside = self.within(0, 10)
        return (values * inside).sum(1, keepdim=True) / inside.sum(1, keepdim=True).clamp(min=1)


def recorded(count: int, material: dict[str, Tensor]) -> Beats:
    """Stretches of the real sequences, a little faster or slower."""
    lead = 20
    index = material["starts"][pick(count, material["start_odds"])][:, None] + torch.arange(BEATS) - lead
    index = index.clamp(0, len(material["kinds"]) - 1)
    times = (material["intervals"][index] * log_uniform(count, 0.8, 1.15)).clamp(min=SHORTEST_S).cumsum(1)
    return Beats(times - times[:, lead : lead + 1] + uniform(count, 0, 1), material["kinds"][index].long())


def invented(count: int, heart_rate: Tensor | None = None) -> Beats:
    """A sinus node that early beats block or reset. Given heart rates, mostly a sinus rhythm at those."""
    shares, low, high = torch.tensor(list(RHYTHMS.values())).T
    rhythm = pick(count, shares)[:, None]
    if heart_rate is None:
        resting = log_uniform(count, 42, 110)
        heart_rate = uniform(count, low.log()[rhythm], high.log()[rhythm]).exp()
        heart_rate = resting.where((rhythm == SINUS) & coin(count, 0.5), heart_rate)
    else:
        rhythm = rhythm.where(coin(count, 0.15), SINUS)
    period = 60 / heart_rate
    sinus = _SinusNode(period)

    racing, fibrillating = rhythm >= SVT, rhythm == AF
    origin = torch.where((rhythm == PVC) | (rhythm == VT) | fibrillating, VENTRICULAR, ATRIAL)
    onset = uniform(count, -3, 8).where(coin(count, 0.6), -99)
    offset = (onset.clamp(min=0) + log_uniform(count, 1.2, 14)).where(coin(count, 0.6), 99)
    race, race_jitter = 60 / uniform(count, 105, 220), log_uniform(count, 0.003, 0.1)
    every = (pick(count, [0.5, 0.35, 0.15])[:, None] + 2).where(coin(count, 0.3) & (rhythm < AF), 0)
    ectopy = log_uniform(count, 0.07, 0.35) * ((rhythm < AF) | coin(count, 0.3) & racing)
    ectopy = ectopy.where(~fibrillating, sometimes(count, 0.15, 0.1)) * (rhythm != SINUS)
    pairs, coupling_jitter = sometimes(count, 0.5, 0.2), log_uniform(count, 0.01, 0.15)
    coupling = uniform(count, 0.5, 0.78) * period.clamp(min=0.75) ** -0.4 * 0.75**0.4
    coupling += sometimes(count, 0.2, 0.35)
    # A ventricular beat hides the next sinus beat, unless it fits between two or travels back to the node.
    hides = (0.6 * period).where(coin(count, 0.9), 0.33)
    retrograde, recovery = coin(count, 0.15), 1 + uniform(count, 0, 1) ** 1.5 * 0.4
    irregularity = uniform(count, 0.16, 0.5)

    now = -LEAD_S - uniform(count, 0, 2) * period
    due, since = now + period, torch.randint(4, (count, 1))
    kind, times, kinds = torch.zeros_like(rhythm), [], []
    for _ in range(BEATS):
        times.append(now)
        kinds.append(kind)
        cycle, active, draw = sinus.interval(now), (now > onset) & (now < offset), torch.rand(count, 1)
        ectopic = (kind == VENTRICULAR) | (kind == ATRIAL)
        wanted = torch.where((every > 0) & active, since + 1 >= every, draw < ectopy)
        wanted = (draw < pairs).where(ectopic, wanted) & (rhythm != SINUS)
        early = cycle * coupling * (1 + coupling_jitter * torch.randn(count, 1))
        early = (race * (1 + race_jitter * torch.randn(count, 1))).where(racing & active, early)
        early = now + early.clamp(min=SHORTEST_S)
        fires = (wanted | racing & active) & (early < due)
        stray = (rhythm < AF) & coin(count, 0.02)  # an early beat of the other origin
        kind = torch.where(fires, (3 - origin).where(stray, origin), FIBRILLATING * fibrillating)
        now = early.where(fires, due)

        blocked = due + cycle * ((now + hides - due) / cycle).ceil().clamp(min=0)
        reset = now + cycle * (recovery + 0.03 * torch.randn(count, 1))
        due = torch.where((kind == ATRIAL) | retrograde, reset, blocked).where(fires, now + cycle)
        spread = (irregularity * torch.randn(count, 1).clamp(-2.5, 2.5) - irregularity**2 / 2).exp()
        due = (now + SHORTEST_S + (period - SHORTEST_S) * spread).where(fibrillating, due)
        since = (since + 1) * ~fires
    return Beats(torch.hstack(times), torch.hstack(kinds))


class _SinusNode:
    """Breathing and blood pressure sway it, the more so in a slow, fit heart; effort makes it drift."""

    def __init__(self, period: Tensor) -> None:
        count, self.period = len(period), period
        fit = 0.2 * torch.rand(count, 1) * coin(count, 0.25)
        self.sway = torch.hstack([sometimes(count, 0.06, 0.8), sometimes(count, 0.05, 0.7), fit])
        self.sway *= (period.clamp(max=0.95) / 0.95) ** 2
        self.hertz = torch.hstack(
            [uniform(count, 0.15, 0.38), uniform(count, 0.03, 0.12), uniform(count, 0.08, 0.24)]
        )
        self.phase = math.tau * torch.rand(count, 3)
        self.jitter = log_uniform(count, 0.003, 0.025) * period.clamp(max=1) + 0.1 * self.sway[:, 2:]

    def interval(self, now: Tensor) -> Tensor:
        self.phase += 0.2 * torch.randn_like(self.phase)
        sway = (self.sway * torch.sin(math.tau * self.hertz * now + self.phase)).sum(1, keepdim=True)
        return self.period * (1 + sway + self.jitter * torch.randn_like(now))
