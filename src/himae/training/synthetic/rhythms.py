"""When the heart beats: invented sequences of six rhythms."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from himae.training.augment import sometimes
from himae.training.synthetic.sampling import SECONDS, coin, log_uniform, pick, uniform

NORMAL, VENTRICULAR, ATRIAL, FIBRILLATING = range(4)
# Each rhythm's share, and the range of its rate between any early beats.
RHYTHMS = {
    "sinus": (0.30, 26, 205),
    "pvc": (0.22, 42, 135),
    "pac": (0.16, 42, 135),
    "af": (0.20, 45, 185),
    "svt": (0.06, 50, 110),
    "vt": (0.06, 50, 110),
}
SINUS, PVC, PAC, AF, SVT, VT = range(len(RHYTHMS))
BEATS = 72  # in a sequence
LEAD_S = 5.0  # a sequence begins at least this long before its window
SHORTEST_S = 0.25  # no interval is shorter


class Beats(NamedTuple):
    """Beat sequences, each (N, BEATS). Times are seconds from the window's start."""

    times: Tensor
    kinds: Tensor

    @property
    def intervals(self) -> Tensor:
        """The interval that each beat ends."""
        intervals = self.times.diff(dim=1)
        return torch.hstack([intervals[:, :1], intervals])

    def within(self, start: float, end: float) -> Tensor:
        """Which beats lie between two times."""
        return (self.times >= start) & (self.times < end)

    def mean(self, values: Tensor) -> Tensor:
        """Compute the mean of a value over the beats inside the window, as a column."""
        inside = self.within(0, SECONDS)
        return (values * inside).sum(1, keepdim=True) / inside.sum(1, keepdim=True).clamp(min=1)

    def delayed(self, seconds: Tensor) -> "Beats":
        """Return the same beats, later."""
        return Beats(self.times + seconds, self.kinds)


def invented(count: int, heart_rate: Tensor | None = None) -> Beats:
    """Simulate a sinus node that early beats block or reset. Given heart rates, it is mostly left alone."""
    shares, lowest, highest = torch.tensor(list(RHYTHMS.values())).T
    rhythm = pick(count, shares)[:, None]
    if heart_rate is None:
        heart_rate = uniform(count, lowest.log()[rhythm], highest.log()[rhythm]).exp()
        at_rest = (rhythm == SINUS) & coin(count, 0.5)
        heart_rate = torch.where(at_rest, log_uniform(count, 42, 110), heart_rate)
    else:
        rhythm = torch.where(coin(count, 0.12), rhythm, SINUS)
    period = 60 / heart_rate
    node, focus = _SinusNode(period), _EctopicFocus(rhythm, period)
    fibrillating = rhythm == AF
    irregularity = uniform(count, 0.13, 0.5)
    pause_chance = 0.1 * coin(count, 0.02) * (rhythm == SINUS)

    now = -LEAD_S - uniform(count, 0, 2) * period
    due = now + period  # the next beat that is not early
    kind = torch.zeros_like(rhythm)
    times, kinds = [], []
    for _ in range(BEATS):
        times.append(now)
        kinds.append(kind)
        cycle = node.interval(now)
        early = focus.next_beat(now, kind, cycle)
        is_early = early < due
        kind = torch.where(is_early, focus.origin(), FIBRILLATING * fibrillating)
        now = torch.where(is_early, early, due)
        due = torch.where(is_early, focus.end_of_pause(now, kind, cycle, due), now + cycle)
        spread = (irregularity * torch.randn(count, 1).clamp(-2.5, 2.5) - irregularity**2 / 2).exp()
        due = torch.where(fibrillating, now + SHORTEST_S + (period - SHORTEST_S) * spread, due)
        due += uniform(count, 1.5, 4.5) * (torch.rand(count, 1) < pause_chance)
    return Beats(torch.hstack(times), torch.hstack(kinds))


def bigeminy(count: int) -> Beats:
    """Simulate a ventricular beat after every normal one, each hiding the next sinus beat.

    It comes late enough to be told from the second hump of a slow, healthy heart's pulse.
    """
    period = 60 / uniform(count, 55, 82)
    node, coupling_s = _SinusNode(period), uniform(count, 0.52, 0.8 * period)
    coupling_jitter = log_uniform(count, 0.01, 0.05)
    now, times = -LEAD_S - uniform(count, 0, 2) * period, []
    for _ in range(BEATS // 2):
        times += [now, now + coupling_s * (1 + coupling_jitter * torch.randn(count, 1))]
        now = now + node.interval(now) + node.interval(now + period)
    return Beats(torch.hstack(times), torch.tensor([NORMAL, VENTRICULAR]).repeat(count, BEATS // 2))


class _SinusNode:
    """Breathing and blood pressure sway its rate, the more so in a slow, fit heart."""

    def __init__(self, period: Tensor) -> None:
        count = len(period)
        breathing, pressure = sometimes(count, 0.06, 0.8), sometimes(count, 0.05, 0.7)
        deep_breathing = sometimes(count, 0.2, 0.25)
        self.period = period
        self.sway = torch.hstack([breathing, pressure, deep_breathing]) * (period.clamp(max=0.95) / 0.95) ** 2
        bands = (0.15, 0.38), (0.03, 0.12), (0.08, 0.24)
        self.hertz = torch.hstack([uniform(count, *band) for band in bands])
        self.phase = math.tau * torch.rand(count, len(bands))
        self.jitter = log_uniform(count, 0.003, 0.025) * period.clamp(max=1) + 0.1 * self.sway[:, 2:]

    def interval(self, now: Tensor) -> Tensor:
        self.phase += 0.2 * torch.randn_like(self.phase)
        sway = (self.sway * torch.sin(math.tau * self.hertz * now + self.phase)).sum(1, keepdim=True)
        return self.period * (1 + sway + self.jitter * torch.randn_like(now))


class _EctopicFocus:
    """The source of early beats: at random, every few beats, in pairs, or in a run."""

    def __init__(self, rhythm: Tensor, period: Tensor) -> None:
        count = len(rhythm)
        self.rhythm = rhythm
        self.single = (rhythm == PVC) | (rhythm == PAC)
        self.tachycardia = (rhythm == SVT) | (rhythm == VT)
        # A run, or a pattern such as bigeminy, may begin and end inside the window.
        self.onset = torch.where(coin(count, 0.6), uniform(count, -3, 8), -math.inf)
        duration = torch.where(coin(count, 0.6), log_uniform(count, 1.2, 14), math.inf)
        self.offset = self.onset.clamp(min=0) + duration
        self.run_interval = 60 / uniform(count, 105, 220)
        self.run_jitter = log_uniform(count, 0.003, 0.1)
        self.has_pattern = self.single & coin(count, 0.3)
        self.pattern_length = pick(count, [0.5, 0.35, 0.15])[:, None] + 2
        self.normal_beats = torch.randint(4, (count, 1))  # since the last early one

        at_random = self.single | (self.tachycardia & coin(count, 0.3))
        self.chance = log_uniform(count, 0.07, 0.35) * at_random
        self.chance = torch.where(rhythm == AF, sometimes(count, 0.15, 0.15), self.chance)
        self.chance_of_pair = sometimes(count, 0.5, 0.2)
        self.coupling = uniform(count, 0.5, 0.78) * (0.75 / period.clamp(min=0.75)) ** 0.4
        self.coupling += sometimes(count, 0.2, 0.35)
        self.coupling_jitter = log_uniform(count, 0.01, 0.15)
        # A ventricular beat hides the next sinus beat, unless it fits between two or resets the node.
        self.refractory_s = torch.where(coin(count, 0.9), 0.6 * period, 0.33)
        self.retrograde = coin(count, 0.15)
        self.recovery = 1 + 0.4 * uniform(count, 0, 1) ** 1.5

    def next_beat(self, now: Tensor, last_kind: Tensor, cycle: Tensor) -> Tensor:
        """When it would fire after the beat at `now`; infinity where it stays silent."""
        was_early = (last_kind == VENTRICULAR) | (last_kind == ATRIAL)
        self.normal_beats = torch.where(was_early, 0, self.normal_beats + 1)
        active = (now > self.onset) & (now < self.offset)
        draw = torch.rand_like(now)
        in_pattern = self.normal_beats + 1 >= self.pattern_length
        fires = torch.where(self.has_pattern & active, in_pattern, draw < self.chance)
        fires = torch.where(was_early, draw < self.chance_of_pair, fires)

        in_run = self.tachycardia & active
        coupled = cycle * self.coupling * (1 + self.coupling_jitter * torch.randn_like(now))
        running = self.run_interval * (1 + self.run_jitter * torch.randn_like(now))
        interval = torch.where(in_run, running, coupled).clamp(min=SHORTEST_S)
        return torch.where(fires | in_run, now + interval, math.inf)

    def origin(self) -> Tensor:
        """Return the kind of the next early beat. Now and then a single one comes from the other chamber."""
        atrial = (self.rhythm == PAC) | (self.rhythm == SVT)
        stray = self.single & coin(len(atrial), 0.02)
        return torch.where(atrial ^ stray, ATRIAL, VENTRICULAR)

    def end_of_pause(self, now: Tensor, kind: Tensor, cycle: Tensor, due: Tensor) -> Tensor:
        """Return the time of the sinus beat that follows an early beat at `now`."""
        hidden_beats = ((now + self.refractory_s - due) / cycle).ceil().clamp(min=0)
        after_reset = now + cycle * (self.recovery + 0.03 * torch.randn_like(now))
        return torch.where((kind == ATRIAL) | self.retrograde, after_reset, due + cycle * hidden_beats)
