"""The stream of training batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from himae.nn.conditioning import condition
from himae.signal.conditioning import Conditioning
from himae.training.augment import distorted, recoloured, stretched

from . import pulses, rhythms, spoil
from .chance import coin, log_uniform, pick, uniform
from .targets import SHAPES, Targets, certain, known, of_beats

Lesson = tuple[Tensor, Targets]
"""Windows and what is true of them."""
RECORDED = 0.4  # the share of replayed beat sequences that are real
# An artefact of the first size leaves an even chance of a usable window; one of the second hides the pulse.
DOUBTFUL, HIDING = 0.6, 5


@dataclass(frozen=True)
class Shares:
    """Windows of each kind in a batch."""

    simulated: int = 0
    inverted: int = 0
    spliced: int = 0
    resting: int = 0
    """Slow hearts, of which some swing so much with deep breathing that they could pass for AF."""
    runners: int = 0
    wrists: int = 0
    """Real and healthy, with the quality that the beat rules give them."""
    unlabelled: int = 0
    """Real, from wrists and intensive care, and labelled by the model itself before they are altered."""
    pulseless: int = 0
    patients: int = 0
    masked: int = 0
    """Real, to be reconstructed."""

    @property
    def batch(self) -> int:
        return sum(asdict(self).values())


@dataclass(frozen=True)
class Mixture:
    material: dict[str, Tensor]
    shares: Shares
    teacher: Callable[[Tensor], Targets] | None = None
    spoilt: float = 0.35

    def batches(self, at_once: int) -> Iterator[tuple[Tensor, Targets, Tensor]]:
        """Lessons, each with windows to mask."""
        while True:
            with self.material["windows"].device:
                x, targets = self.lesson(at_once)
                whole = self.real(at_once * self.shares.masked)
                whole = whole.where(coin(len(whole), 0.5), condition(stretched(whole), Conditioning()))
            for i in range(at_once):
                own = {name: values[i::at_once].contiguous() for name, values in targets.items()}
                yield x[i::at_once].contiguous(), own, whole[i::at_once].contiguous()

    @torch.no_grad()
    def lesson(self, batches: int) -> Lesson:
        counts = {kind: batches * n for kind, n in asdict(self.shares).items() if n and kind != "masked"}
        windows, targets = zip(*(getattr(self, f"_{kind}")(n) for kind, n in counts.items()), strict=True)
        x = condition(torch.cat(windows), Conditioning()).nan_to_num()  # one NaN would end a run
        return x, {name: torch.cat([part[name] for part in targets]) for name in SHAPES}

    def real(self, count: int, odds: str = "real_odds") -> Tensor:
        return self.material["windows"][pick(count, self.material[odds])].float()

    def _simulated(self, count: int) -> Lesson:
        return self._spoilt(*self._replayed(count, pulses.simulated))

    def _inverted(self, count: int) -> Lesson:
        return self._spoilt(*self._replayed(count, pulses.inverted))

    def _spliced(self, count: int) -> Lesson:
        return self._spoilt(*self._replayed(count, pulses.spliced))

    def _replayed(self, count: int, play: Callable[..., Tensor]) -> Lesson:
        real = round(RECORDED * count)
        both = rhythms.recorded(real, self.material), rhythms.invented(count - real)
        beats = rhythms.Beats(*map(torch.cat, zip(*both, strict=True)))
        return _altered(play(beats, self.material)), of_beats(beats)

    def _resting(self, count: int) -> Lesson:
        beats = rhythms.invented(count, uniform(count, 42, 72))
        return _altered(pulses.inverted(beats, self.material)), of_beats(beats)

    def _runners(self, count: int) -> Lesson:
        running = coin(count, 0.65)
        cadence = uniform(count, 135, 190).where(running, uniform(count, 85, 135))
        beats = rhythms.invented(count, uniform(count, 90, 195).where(running, uniform(count, 65, 160)))
        x = pulses.simulated(beats, self.material).where(
            coin(count, 0.5), pulses.inverted(beats, self.material)
        )
        x, size = _altered(x), log_uniform(count, 0.15, 4.5)
        stride = spoil.strides(x, self.real(count, "motion_odds")[:, ::2], cadence)
        targets = of_beats(beats) | {"cadence": cadence.where(size > 0.4, math.nan)}
        return spoil.added(x, stride, size), _judged(targets, size)

    def _wrists(self, count: int) -> Lesson:
        chosen = pick(count, self.material["wrist_odds"])
        x = self.material["windows"][chosen, ::2].float()
        x = x.where(coin(count, 0.5), _altered(pulses.refiltered(stretched(x), 0.2)))
        return x, known(count, quality=self.material["quality"][chosen, None])

    def _unlabelled(self, count: int) -> Lesson:
        x = condition(stretched(self.real(count, "pulse_odds")), Conditioning())
        targets = self.teacher(x)
        usable = targets["quality"] > 0.7
        targets = {k: v.where(usable.view(-1, *[1] * (v.ndim - 1)), math.nan) for k, v in targets.items()}
        return self._spoilt(_altered(pulses.refiltered(x[:, ::2], 0.3)), targets)

    def _pulseless(self, count: int) -> Lesson:
        x = self.material["pulseless"][torch.randint(len(self.material["pulseless"]), (count,)), ::2].float()
        return x * torch.randn(count, 1).sign(), known(count, quality=torch.zeros(count, 1))

    def _patients(self, count: int) -> Lesson:
        chosen = pick(count, self.material["patient_odds"])
        x = self.material["patients"][chosen, ::2].float()
        rhythm = certain(self.material["rhythms"][chosen])
        return _altered(stretched(x)), known(count, rhythm=rhythm, quality=torch.ones(count, 1))

    def _spoilt(self, x: Tensor, targets: Targets) -> Lesson:
        count = len(x)
        size = log_uniform(count, 0.1, 2).where(coin(count, 0.8), log_uniform(count, 1, 30))
        size *= coin(count, self.spoilt)
        artefact = spoil.everyday(x, self.real(count, "motion_odds")[:, ::2])
        return spoil.added(x, artefact, size), _judged(targets, size)


def _altered(x: Tensor) -> Tensor:
    return distorted(recoloured(x, 10), 10)


def _judged(targets: Targets, size: Tensor) -> Targets:
    """The targets of a window once it has an artefact of this size."""
    visible = size < HIDING
    return targets | {
        "quality": targets["quality"] / (1 + (size / DOUBTFUL) ** 4),
        "artefact": size.log().where((size > 0) & targets["quality"].isfinite(), math.nan),
        "heart_rate": targets["heart_rate"].where(visible, math.nan),
        "rhythm": targets["rhythm"].where(size < 1.5, math.nan),
        "timing": targets["timing"].where(visible[..., None], math.nan),
    }
