"""Every rhythm on every sensor: simulated and real pulses, played on any beat sequence."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from himae.training.augment import sampled, sometimes

from .chance import LENGTH, RATE, coin, log_uniform, noise, pick, seconds, uniform, wave
from .rhythms import ATRIAL, VENTRICULAR, Beats

LEAD, SPAN = 220, 768  # samples made before the window, so that filters have settled; and in all
PHASES = 120  # values in the table of one pulse
OVERLAP = 3  # beats whose blood may still be arriving


def simulated(beats: Beats, material: dict[str, Tensor]) -> Tensor:
    count = len(beats.times)
    inflow = material["inflows"][torch.randint(len(material["inflows"]), (count,))]
    x = _through_windkessel(beats, inflow, 1.2 * uniform(count, 0.85, 1.4), log_uniform(count, 0.25, 3))
    return _through_sensor(x, 0.75)


def inverted(beats: Beats, material: dict[str, Tensor]) -> Tensor:
    """Find the inflow that would have made a real person's mean pulse, and beat with that."""
    count, donor = len(beats.times), _Donors(len(beats.times), material)
    phase = torch.linspace(0, 1, PHASES).expand(count, -1)
    pulse = sum(donor.pulse(torch.full((count, PHASES), cycle), phase) for cycle in range(4)) / 4
    drain_s = log_uniform(count, 0.3, 2.5).where(coin(count, 0.8), 0.01)  # with no drain, pulses just overlap
    inflow = pulse + drain_s * torch.gradient(pulse, dim=1)[0] * (PHASES - 1) / donor.period
    inflow -= inflow[:, round(0.8 * PHASES) : round(0.95 * PHASES)].mean(1, keepdim=True) * (drain_s > 0.01)
    inflow *= ((1 - phase) / 0.15).clamp(max=1)
    return _through_sensor(_through_windkessel(beats, inflow, donor.period**0.55, drain_s), 0.3)


def spliced(beats: Beats, material: dict[str, Tensor]) -> Tensor:
    """A real person's pulses end to end, with their own noise, each stretched to its interval."""
    count, donor = len(beats.times), _Donors(len(beats.times), material)
    beat, since = _latest(beats.times)
    interval = beats.before.roll(-1, 1).gather(1, beat).clamp(min=0.1)
    # Systole may keep its length, while diastole gives way.
    kept = sometimes(count, 0.6, 0.6) + 1e-4
    systole = torch.minimum(kept * (donor.period * beats.mean(beats.before)).sqrt(), 0.7 * interval)
    phase = torch.where(
        since < systole, kept * since / systole, kept + (1 - kept) * (since - systole) / (interval - systole)
    )
    size = _stroke_volumes(beats) ** (1.3 * sometimes(count, 1, 0.65)).clamp(max=1)
    x = donor.pulse(beat, phase) * size.gather(1, beat)
    return _through_sensor(x, 0.15) + donor.baseline() * coin(count, 0.6)


def response(count: int, length: int, share: float) -> Tensor:
    """A device's filters, for the spectrum of `length` samples. `share` of the rows get each."""
    s = 1j * torch.fft.rfftfreq(length, 1 / RATE)

    def stage(gain: Tensor, chosen: Tensor) -> Tensor:
        gain = gain.where(coin(count, 0.7), gain.abs() ** 2)  # or run both ways, with no delay
        return gain.where(chosen, 1)

    slow, fast = log_uniform(count, 0.1, 0.9), log_uniform(count, 3.5, 12)
    # A narrow band-pass, as in some wristbands and hobby sensors, follows each pulse with a dip and an echo.
    narrow = log_uniform(count, 0.6, 3.5)
    high = _low_pass(s / slow, 0.7) * (s / slow) ** 2
    ringing = _low_pass(s / narrow, uniform(count, 0.5, 1.3)) * (s / narrow) ** 2
    rings = coin(count, 0.25 * share)
    return (
        stage(high.where(coin(count, 0.5), s / (s + slow)), coin(count, share))
        * stage(_low_pass(s / fast, 0.7), coin(count, share) | rings)
        * ringing.where(rings, 1)
    )


def refiltered(x: Tensor, share: float) -> Tensor:
    """Real windows as another device would have given them."""
    mirrored = torch.fft.rfft(torch.hstack([x, x.flip(1)]))
    return _unit(torch.fft.irfft(mirrored * response(len(x), 2 * LENGTH, share))[:, :LENGTH])


class _Donors:
    """Clean real windows, cut at the foot of each pulse."""

    def __init__(self, count: int, material: dict[str, Tensor]) -> None:
        chosen = pick(count, material["donor_odds"])
        self.windows = material["windows"][material["donors"][chosen]].float()
        self.feet, self.cycles = material["feet"][chosen], material["cycles"][chosen][:, None]
        self.first = torch.randint(1000, (count, 1))
        self.period = 10 * (self.feet.gather(1, self.cycles) - self.feet[:, :1]) / self.cycles
        self.levels = sampled(self.windows, self.feet)

    def pulse(self, beat: Tensor, phase: Tensor) -> Tensor:
        """Each pulse starts and ends at 0."""
        cycle, phase = (self.first + beat) % self.cycles, phase.clamp(0, 1)
        at, level = (
            torch.lerp(row.gather(1, cycle), row.gather(1, cycle + 1), phase)
            for row in (self.feet, self.levels)
        )
        return sampled(self.windows, at) - level

    def baseline(self) -> Tensor:
        """What is slower than the pulse."""
        return F.avg_pool1d(self.windows[:, None, ::2], 101, 1, 50)[:, 0]


def _through_windkessel(beats: Beats, inflow: Tensor, lasts_s: Tensor, drain_s: Tensor) -> Tensor:
    """Each beat pushes `inflow`, which lasts `lasts_s` at 60 bpm, into a vessel that drains slowly."""
    count, volume, ventricular = len(inflow), _stroke_volumes(beats), beats.kinds == VENTRICULAR
    # A fast heart ejects briefly. So does a weak beat, which also takes longer to open the valve.
    ejection = (beats.before * beats.mean(beats.before)).sqrt().clamp(0.3, 1.2) ** 0.45
    ejection *= volume.clamp(0.2, 1.3) ** uniform(count, 0, 0.25)
    delay = sometimes(count, 0.1, 0.7) * (1 - volume).clamp(min=0) + sometimes(count, 0.08, 0.7) * ventricular
    times = beats.times + delay
    latest, since = _latest(times)
    now, flow = since + times.gather(1, latest), 0
    inflow = F.pad(inflow, (0, 1))
    for beat in (latest - back for back in range(OVERLAP)):
        phase = (now - times.gather(1, beat.clamp(min=0))) / (ejection * lasts_s).gather(1, beat.clamp(min=0))
        flow += sampled(inflow, phase) * (volume / ejection).gather(1, beat.clamp(min=0)) * (beat >= 0)
    spectrum = torch.fft.rfft(flow - flow.mean(1, keepdim=True))
    return torch.fft.irfft(spectrum / (1 + 1j * math.tau * torch.fft.rfftfreq(SPAN, 1 / RATE) * drain_s))


def _stroke_volumes(beats: Beats) -> Tensor:
    """A beat ejects what has flowed in since the last one, and more if a weak one left some behind."""
    count, times = len(beats.times), beats.times
    volume = -torch.expm1(-(beats.before - 0.2).clamp(min=0.03) / log_uniform(count, 0.12, 0.8))
    # A ventricular beat is weak, and weaker still when the atria are out of step with it.
    out_of_step = 1 + sometimes(count, 0.45) * wave(uniform(count, 0.9, 1.8), times)
    volume = (volume * uniform(count, 0.2, 0.95) * out_of_step).where(beats.kinds == VENTRICULAR, volume)
    # An early atrial beat may find the ventricle unready, or not reach it.
    volume = (volume * (1 - sometimes(count, 0.9, 0.35))).where(beats.kinds == ATRIAL, volume)
    volume /= beats.mean(volume).clamp(min=1e-3)
    unopened = sometimes(count, 0.4)  # too weak a beat makes no pulse
    volume = ((volume - unopened) / (1 - unopened)).clamp(0.01, 3)
    volume *= 1 + uniform(count, 0, 0.45) * (1 - volume.roll(1, 1)).clamp(-0.4, 1)
    alternans = sometimes(count, 0.3, 0.3) * (beats.before < 0.45) * (-1) ** torch.arange(times.shape[1])
    breathing = log_uniform(count, 0.01, 0.2) * wave(uniform(count, 0.12, 0.45), times)
    return volume * (1 + alternans + breathing + uniform(count, 0, 0.06) * torch.randn_like(volume))


def _through_sensor(x: Tensor, share: float) -> Tensor:
    """A soft vessel, the device's filters and a breathing baseline; then the window is cut out."""
    count, x = len(x), _unit(x, slice(LEAD, LEAD + LENGTH))
    x = x - sometimes(count, 0.3) * F.softplus(3 * x) / 3
    x = torch.fft.irfft(torch.fft.rfft(x) * response(count, SPAN, share))
    x = _unit(x[:, LEAD : LEAD + LENGTH])
    breath = wave(uniform(count, 0.12, 0.45), seconds()) + noise(count, 0.02, 0.6)
    return x + sometimes(count, 0.25, 0.7) * breath + sometimes(count, 0.08) * noise(count, 0.3, 12)


def _latest(times: Tensor) -> tuple[Tensor, Tensor]:
    """For each sample, the last beat before it and the seconds since."""
    now = ((torch.arange(SPAN) - LEAD) / RATE).expand(len(times), -1).contiguous()
    beat = (torch.searchsorted(times, now) - 1).clamp(min=0)
    return beat, now - times.gather(1, beat)


def _low_pass(s: Tensor, quality: float | Tensor) -> Tensor:
    return 1 / (1 + s / quality + s * s)


def _unit(x: Tensor, part: slice = slice(None)) -> Tensor:
    """Centred, and about as large as a conditioned window."""
    spread, centre = torch.std_mean(x[:, part], dim=1, keepdim=True)
    return (x - centre) / (2 * spread + 1e-9)
