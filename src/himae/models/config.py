"""What `config.json` in a model folder holds."""

import json
import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

from himae.errors import InputError, UsageError
from himae.signal.conditioning import Conditioning

FORMAT_VERSION = 2
STATISTICS = ("mean", "std", "max")
VARIANCE_FLOOR = 1e-6  # keeps the gradient of a standard deviation finite on a constant channel

FRAMES_PER_STEP = 8  # of the last stage; with the card's encoder, frame j lies j / 25 s into the window
BEAT_OUTPUTS = ("beat", "pvc", "pac", "clean")
"""The pulse head's logits for each frame. `beat` peaks at a pulse's steepest rise, or where a beat with no
pulse would have had it. `pvc` and `pac` compete with a logit of 0 for a normal beat. `clean` says that the
signal nearby is good enough to time a beat precisely."""
HEART_RATE_BINS = 64
HEART_RATE_RANGE = (25.0, 240.0)  # bpm of the first and last bin; the others lie evenly in log rate


@dataclass(frozen=True)
class Architecture:
    """The autoencoder's shape and masking. The defaults are the paper's."""

    widths: tuple[int, ...] = (16, 32, 64, 128, 256)
    kernel: int = 5
    stride: int = 2
    patch: int = 5
    mask_ratio: float = 0.8
    in_channels: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))
        if not self.widths or min(*self.widths, self.kernel, self.stride, self.patch, self.in_channels) < 1:
            raise UsageError("Widths, kernel, stride, patch and input channels must all be at least 1.")
        if not 0 < self.mask_ratio < 1:
            raise UsageError(f"The mask ratio must lie between 0 and 1, not {self.mask_ratio}.")

    @property
    def receptive_fields(self) -> list[int]:
        """How many input samples one step of each stage sees."""
        growth = [(self.kernel - 1) * (1 + self.stride) * self.stride**i for i in range(len(self.widths))]
        return [1 + sum(growth[: i + 1]) for i in range(len(growth))]


@dataclass(frozen=True)
class Pooling:
    """How feature maps become an embedding: for each stage in turn, each statistic over time."""

    stage: int | Literal["all"] = "all"
    statistics: tuple[str, ...] = ("mean", "std")

    def __post_init__(self) -> None:
        object.__setattr__(self, "statistics", tuple(self.statistics))
        if not self.statistics or not set(self.statistics) <= set(STATISTICS):
            raise UsageError(f"Pooling is any of {', '.join(STATISTICS)}, joined by +, as in mean+std.")
        if self.stage != "all" and not (isinstance(self.stage, int) and self.stage >= 1):
            raise UsageError(f"The stage is a number from 1 up, or all, not {self.stage!r}.")

    def override(self, stage: int | str | None, pooling: str | None) -> "Pooling":
        """This pooling with a user's choices, such as stage `5` and `mean+max`, in place of its own."""
        if stage is None and not pooling:
            return self
        chosen: Any = self.stage if stage is None else int(stage) if str(stage).isdecimal() else stage
        return Pooling(chosen, tuple(pooling.split("+")) if pooling else self.statistics)

    def stages(self, architecture: Architecture) -> range:
        """Indices, from 0, of the pooled stages."""
        depth = len(architecture.widths)
        if self.stage == "all":
            return range(depth)
        if self.stage > depth:
            raise UsageError(f"This model has {depth} stages, so there is no stage {self.stage}.")
        return range(self.stage - 1, self.stage)

    def width(self, architecture: Architecture) -> int:
        return len(self.statistics) * sum(architecture.widths[i] for i in self.stages(architecture))


@dataclass(frozen=True)
class Head:
    """One linear read-out of the embedding."""

    name: str
    kind: Literal["binary", "multiclass", "regression"]
    classes: tuple[str, ...] = ()
    """The label's values: negative then positive if binary, one for each output if multiclass."""
    threshold: float | None = None
    """A binary head flags scores at or above this."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))
        if self.kind not in ("binary", "multiclass", "regression"):
            raise UsageError(f"A head is binary, multiclass or regression, not {self.kind!r}.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise UsageError(f"The threshold of {self.name} must be a finite number.")

    @property
    def outputs(self) -> list[str]:
        """The names of this head's score columns."""
        return (
            [f"{self.name}={value}" for value in self.classes] if self.kind == "multiclass" else [self.name]
        )


@dataclass(frozen=True)
class PulseShape:
    """The shape of the pulse head, which finds beats and gives a distribution over heart rate."""

    width: int = 64
    kernel: int = 5
    dilations: tuple[int, ...] = (1, 3)

    def __post_init__(self) -> None:
        object.__setattr__(self, "dilations", tuple(self.dilations))


@dataclass(frozen=True)
class Config:
    """A model with heads stores its encoder and heads; one without stores the whole autoencoder."""

    architecture: Architecture = field(default_factory=Architecture)
    conditioning: Conditioning = field(default_factory=Conditioning)
    pooling: Pooling = field(default_factory=Pooling)
    heads: tuple[Head, ...] = ()
    gate: str | None = None
    """The binary head that judges signal quality: windows below its threshold get no score."""
    provenance: dict[str, Any] = field(default_factory=dict)
    pulse: PulseShape | None = None
    polarity: str | None = None
    """The binary head that gives the probability that systole points up."""
    tasks: tuple[str, ...] = ()
    """An autoencoder's linear outputs for the synthetic tasks, kept so that pretraining can carry on."""

    def __post_init__(self) -> None:
        if self.gate not in (None, *(head.name for head in self.heads if head.kind == "binary")):
            raise UsageError(f"The gate {self.gate!r} is not one of the binary heads.")

    @cached_property
    def outputs(self) -> list[str]:
        """The names of all the heads' score columns."""
        return [name for head in self.heads for name in head.outputs]

    @property
    def feature_width(self) -> int:
        """How many values the window heads read: the embedding, then the pulse head's context."""
        return self.pooling.width(self.architecture) + (2 * self.pulse.width if self.pulse else 0)

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        """What `model.safetensors` must hold."""
        shape, tensors = self.architecture, dict[str, tuple[int, ...]]()

        def normed_convolution(block: str, index: int, inputs: int, width: int, kernel: int) -> None:
            tensors[f"{block}.{index}.weight"] = (width, inputs, kernel)
            for name in ("weight", "bias", "running_mean", "running_var"):
                tensors[f"{block}.{index + 1}.{name}"] = (width,)

        def layer(name: str, weight: tuple[int, ...], outputs: int) -> None:
            tensors.update({f"{name}.weight": weight, f"{name}.bias": (outputs,)})

        for i, (inputs, width) in enumerate(pairwise((shape.in_channels, *shape.widths))):
            normed_convolution(f"encoder.stages.{i}.main", 0, inputs, width, shape.kernel)
            normed_convolution(f"encoder.stages.{i}.main", 3, width, width, shape.kernel)
            normed_convolution(f"encoder.stages.{i}.shortcut", 0, inputs, width, 1)
        if pulse := self.pulse:
            last, per_step = shape.widths[-1], FRAMES_PER_STEP * len(BEAT_OUTPUTS)
            layer("pulse.project", (pulse.width, last, 1), pulse.width)
            for i in range(len(pulse.dilations)):
                layer(f"pulse.context.{i}", (pulse.width, pulse.width, pulse.kernel), pulse.width)
            layer("pulse.frames", (per_step, pulse.width, 1), per_step)
            layer("pulse.heart_rate", (HEART_RATE_BINS, last + 2 * pulse.width), HEART_RATE_BINS)
        if self.tasks:
            layer("tasks", (len(self.tasks), self.feature_width), len(self.tasks))
        if outputs := len(self.outputs):
            layer("linear", (outputs, self.feature_width), outputs)
            return tensors
        for i, (inputs, width) in enumerate(pairwise(reversed(shape.widths))):
            layer(f"decoder.{i}.up", (inputs, width, shape.kernel), width)
            normed_convolution(f"decoder.{i}.main", 0, 2 * width, width, shape.kernel)
            normed_convolution(f"decoder.{i}.main", 3, width, width, shape.kernel)
        layer("output", (shape.widths[0], shape.in_channels, shape.kernel), shape.in_channels)
        return tensors

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            fields = json.loads(text)
            version = fields.pop("format_version")
            if version in (1, FORMAT_VERSION):  # format 2 only adds fields
                pulse = fields.pop("pulse", None)
                return cls(
                    architecture=Architecture(**fields.pop("architecture")),
                    conditioning=Conditioning(**fields.pop("conditioning")),
                    pooling=Pooling(**fields.pop("pooling")),
                    heads=tuple(Head(**head) for head in fields.pop("heads")),
                    pulse=pulse and PulseShape(**pulse),
                    tasks=tuple(fields.pop("tasks", ())),
                    **fields,
                )
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"config.json does not describe a himae model ({error!r}).") from error
        raise InputError(f"config.json has format version {version}; upgrade himae to read it.")
