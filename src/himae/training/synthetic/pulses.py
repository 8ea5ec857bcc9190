"""Three ways to play pulses on any beat sequence: modelled, learnt from a real pulse, and spliced."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.training.augment import sampled, sometimes
from himae.training.synthetic.corpus import Corpus
from himae.training.synthetic.rhythms import ATRIAL, VENTRICULAR, Beats
from himae.training.synthetic.sampling import RATE, coin, log_uniform, pick, sine, uniform
from himae.training.synthetic.sensors import LEAD, SPAN, through_sensor

PHASES = 120  # values in the table of one pulse
INFLOW_S = 1.2  # how long a modelled inflow lasts at 60 bpm
OVERLAP = 3  # beats whose blood may still be arriving
NO_DRAIN_S = 0.01  # with this, pulses just add up


def modelled(beats: Beats) -> Tensor:
    """Pulses of any shape, from a narrow spike to two humps of nearly one height."""
    count = len(beats.times)
    since = torch.linspace(0, INFLOW_S, PHASES)

    def hump(peak_s: Tensor, sharpness: Tensor | float) -> Tensor:
        return (since / peak_s * torch.exp(1 - since / peak_s)) ** sharpness

    ejection = hump(uniform(count, 0.06, 0.14), uniform(count, 2, 4))
    reflection = uniform(count, 0, 0.45) * hump(uniform(count, 0.2, 0.32), uniform(count, 6, 14))
    valve = uniform(count, 0, 0.3) * hump(uniform(count, 0.27, 0.36), 50)
    diastolic = uniform(count, 0, 0.3) + sometimes(count, 0.3, 0.25)
    diastolic = diastolic * hump(uniform(count, 0.36, 0.5), uniform(count, 10, 40))
    inflow = ejection + reflection - valve + diastolic
    drain_s = torch.where(coin(count, 0.75), log_uniform(count, 0.25, 3), log_uniform(count, 0.03, 0.25))

    # A young, elastic artery, or a camera's view of a finger: distinct waves on little or no slope.
    systolic_s = uniform(count, 0.13, 0.24)
    bells = _bell(since, systolic_s, systolic_s * uniform(count, 0.25, 0.45))
    second_s = systolic_s + uniform(count, 0.18, 0.38)
    bells = bells + sometimes(count, 0.85, 0.85) * _bell(since, second_s, uniform(count, 0.045, 0.14))
    run_off = torch.sigmoid((since - systolic_s) * 40 + 2) * (1 - since / INFLOW_S)
    bells = bells + sometimes(count, 1.5, 0.6) * run_off ** uniform(count, 1, 2.5)
    distinct = coin(count, 0.35)
    inflow = torch.where(distinct, bells, inflow)
    drain_s = torch.where(distinct, NO_DRAIN_S, drain_s)

    x = _through_windkessel(beats, inflow, INFLOW_S * uniform(count, 0.85, 1.3), drain_s)
    return through_sensor(x, 0.6)


def deconvolved(beats: Beats, corpus: Corpus) -> Tensor:
    """Find the inflow that would have made a real person's mean pulse, and beat with that."""
    count = len(beats.times)
    donor = _Donors(count, corpus)
    phase = torch.linspace(0, 1, PHASES).expand(count, -1)
    pulse = torch.stack([donor.pulse(torch.full((count, PHASES), cycle), phase) for cycle in range(4)]).mean(
        0
    )
    drains = coin(count, 0.8)
    drain_s = torch.where(drains, log_uniform(count, 0.3, 2.5), NO_DRAIN_S)
    slope = torch.gradient(pulse, dim=1)[0] * (PHASES - 1) / donor.period
    inflow = pulse + drain_s * slope
    late_diastole = slice(round(0.8 * PHASES), round(0.95 * PHASES))
    inflow -= inflow[:, late_diastole].mean(1, keepdim=True) * drains
    inflow *= ((1 - phase) / 0.15).clamp(max=1)
    return through_sensor(_through_windkessel(beats, inflow, donor.period**0.55, drain_s), 0.3)


def spliced(beats: Beats, corpus: Corpus) -> Tensor:
    """Lay a real person's pulses end to end, with their own noise, each stretched to its interval."""
    count = len(beats.times)
    donor = _Donors(count, corpus)
    beat, since = _latest_beat(beats.times)
    interval = beats.intervals.roll(-1, 1).gather(1, beat).clamp(min=0.1)
    # Systole may keep its length, while diastole gives way.
    kept = sometimes(count, 0.6, 0.6) + 1e-4
    systole = torch.minimum(kept * (donor.period * beats.mean(beats.intervals)).sqrt(), 0.7 * interval)
    diastolic_phase = kept + (1 - kept) * (since - systole) / (interval - systole)
    phase = torch.where(since < systole, kept * since / systole, diastolic_phase)
    size = _stroke_volumes(beats) ** sometimes(count, 1.3, 0.65).clamp(max=1)
    x = donor.pulse(beat, phase) * size.gather(1, beat)
    return through_sensor(x, 0.15) + donor.baseline() * coin(count, 0.6)


class _Donors:
    """Clean real windows, cut at the foot of each pulse."""

    def __init__(self, count: int, corpus: Corpus) -> None:
        chosen = pick(count, corpus.donor_weights)
        self.windows = corpus.windows[chosen].float()
        self.feet, self.cycles = corpus.feet[chosen], corpus.cycles[chosen, None]
        self.first_cycle = torch.randint(1000, (count, 1))
        self.period = 10 * (self.feet.gather(1, self.cycles) - self.feet[:, :1]) / self.cycles
        self.levels = sampled(self.windows, self.feet)

    def pulse(self, beat: Tensor, phase: Tensor) -> Tensor:
        """Return the value at a phase of the pulse that plays a beat. Each pulse starts and ends at 0."""
        cycle, phase = (self.first_cycle + beat) % self.cycles, phase.clamp(0, 1)

        def between_feet(values: Tensor) -> Tensor:
            return torch.lerp(values.gather(1, cycle), values.gather(1, cycle + 1), phase)

        return sampled(self.windows, between_feet(self.feet)) - between_feet(self.levels)

    def baseline(self) -> Tensor:
        """Return what is slower than the pulse."""
        return F.avg_pool1d(self.windows[:, None, ::2], 101, 1, 50)[:, 0]


def _bell(times: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    return torch.exp(-(((times - centre) / width) ** 2) / 2)


def _through_windkessel(beats: Beats, inflow: Tensor, lasts_s: Tensor, drain_s: Tensor) -> Tensor:
    """Each beat pushes `inflow`, which lasts `lasts_s` at 60 bpm, into a vessel that drains slowly."""
    count, volume = len(inflow), _stroke_volumes(beats)
    # A fast heart ejects briefly. So does a weak beat, which also takes longer to open the valve.
    ejection = (beats.intervals * beats.mean(beats.intervals)).sqrt().clamp(0.3, 1.2) ** 0.45
    ejection *= volume.clamp(0.2, 1.3) ** uniform(count, 0, 0.25)
    delay = sometimes(count, 0.1, 0.7) * (1 - volume).clamp(min=0)
    delay += sometimes(count, 0.08, 0.7) * (beats.kinds == VENTRICULAR)
    times = beats.times + delay

    latest, since = _latest_beat(times)
    now = since + times.gather(1, latest)
    inflow = F.pad(inflow, (0, 1))
    flow = torch.zeros(count, SPAN)
    for back in range(OVERLAP):
        beat = (latest - back).clamp(min=0)
        phase = (now - times.gather(1, beat)) / (ejection * lasts_s).gather(1, beat)
        flow += sampled(inflow, phase) * (volume / ejection).gather(1, beat) * (latest >= back)
    spectrum = torch.fft.rfft(flow - flow.mean(1, keepdim=True))
    return torch.fft.irfft(spectrum / (1 + 1j * math.tau * torch.fft.rfftfreq(SPAN, 1 / RATE) * drain_s))


def _stroke_volumes(beats: Beats) -> Tensor:
    """Size each beat: it ejects what has flowed in since the last, and more after a weak one."""
    count, times = len(beats.times), beats.times
    volume = -torch.expm1(-(beats.intervals - 0.2).clamp(min=0.03) / log_uniform(count, 0.12, 0.8))
    # A ventricular beat is weak, and weaker still when the atria are out of step with it.
    out_of_step = 1 + sometimes(count, 0.45) * sine(uniform(count, 0.9, 1.8), times)
    volume *= torch.where(beats.kinds == VENTRICULAR, uniform(count, 0.2, 0.95) * out_of_step, 1)
    # An early atrial beat may find the ventricle unready, or not reach it.
    volume *= torch.where(beats.kinds == ATRIAL, 1 - sometimes(count, 0.9, 0.35), 1)
    volume /= beats.mean(volume).clamp(min=1e-3)
    opens_valve = sometimes(count, 0.4)  # a weaker beat makes no pulse
    volume = ((volume - opens_valve) / (1 - opens_valve)).clamp(0.01, 3)
    volume *= 1 + uniform(count, 0, 0.45) * (1 - volume.roll(1, 1)).clamp(-0.4, 1)
    alternans = sometimes(count, 0.3, 0.3) * (beats.intervals < 0.45) * (-1) ** torch.arange(times.shape[1])
    breathing = log_uniform(count, 0.01, 0.2) * sine(uniform(count, 0.12, 0.45), times)
    return volume * (1 + alternans + breathing + uniform(count, 0, 0.06) * torch.randn_like(volume))


def _latest_beat(times: Tensor) -> tuple[Tensor, Tensor]:
    """For each of `SPAN` samples, the last beat before it and the seconds since."""
    now = ((torch.arange(SPAN) - LEAD) / RATE).expand(len(times), -1).contiguous()
    beat = (torch.searchsorted(times, now) - 1).clamp(min=0)
    return beat, now - times.gather(1, beat)
