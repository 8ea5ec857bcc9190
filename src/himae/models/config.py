"""What `config.json` in a model folder holds."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, Self

from himae.errors import InputError, UsageError
from himae.signal.conditioning import Conditioning

FORMAT_VERSION = 2
STATISTICS = ("mean", "std", "max")
VARIANCE_FLOOR = 1e-6  # keeps the gradient of a standard deviation finite on a constant channel

FRAMES_PER_STEP = 8  # of the last stage
FRAME_RATE = 25  # Hz, in every model with heads: frame j lies j / 25 s into the window
BEAT_OUTPUTS = ("beat", "pvc", "pac", "clean")
"""The pulse head's logits for each frame. `beat` peaks at a pulse's steepest rise, or where a beat with no
pulse would have had it. `pvc` and `pac` compete with a logit of 0 for a normal beat. `clean` says that the
signal nearby is good enough to time a beat precisely."""
HEART_RATE_BINS = 64
HEART_RATE_RANGE = (25.0, 240.0)  # bpm of the first and last bin; the others lie evenly in log rate

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Architecture:
    """The autoencoder's shape and masking. The defaults are the paper's.

    Parameters
    ----------
    widths : tuple of int
        The channels of each encoder stage.
    kernel, stride : int
        Of each stage's convolutions.
    patch : int
        The samples that a mask hides together.
    mask_ratio : float
        The share of patches that pretraining hides.
    in_channels : int
        The signals that go in side by side.

    Raises
    ------
    UsageError
        If a size is not a whole number from 1 up, or the ratio is not between 0 and 1.
    """

    widths: tuple[int, ...] = (16, 32, 64, 128, 256)
    kernel: int = 5
    stride: int = 2
    patch: int = 5
    mask_ratio: float = 0.8
    in_channels: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))
        sizes = (*self.widths, self.kernel, self.stride, self.patch, self.in_channels)
        if not self.widths or not _are_counts(sizes):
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
        """Put a user's choices, such as stage `5` and `mean+max`, in place of this pooling's own."""
        changes: dict[str, Any] = {}
        if stage is not None:
            changes["stage"] = int(stage) if str(stage).isdecimal() else stage
        if pooling:
            changes["statistics"] = pooling.split("+")
        return replace(self, **changes) if changes else self

    def stages(self, architecture: Architecture) -> range:
        """List the pooled stages, counting from 0."""
        depth = len(architecture.widths)
        if self.stage == "all":
            return range(depth)
        if self.stage > depth:
            raise UsageError(f"This model has {depth} stages, so there is no stage {self.stage}.")
        return range(self.stage - 1, self.stage)

    def width(self, architecture: Architecture) -> int:
        """Count the values in an embedding."""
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
        if self.kind == "multiclass":
            return [f"{self.name}={value}" for value in self.classes]
        return [self.name]


@dataclass(frozen=True)
class PulseShape:
    """The shape of the pulse head, which finds beats and gives a distribution over heart rate."""

    width: int = 64
    kernel: int = 5
    dilations: tuple[int, ...] = (1, 3)

    def __post_init__(self) -> None:
        object.__setattr__(self, "dilations", tuple(self.dilations))
        if not _are_counts((self.width, self.kernel, *self.dilations)) or self.kernel % 2 == 0:
            raise UsageError("The pulse head's sizes must all be at least 1, and its kernel odd.")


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
    int8_check: dict[str, Any] | None = None
    """How closely int8 agreed with fp32 when the model was made, and whether it `passed`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "heads", tuple(self.heads))
        object.__setattr__(self, "tasks", tuple(self.tasks))
        binary = [head.name for head in self.heads if head.kind == "binary"]
        for role, name in (("gate", self.gate), ("polarity head", self.polarity)):
            if name is not None and name not in binary:
                raise UsageError(f"The {role} {name!r} is not one of the binary heads.")
        if len(set(self.outputs)) < len(self.outputs):
            raise UsageError("Two heads have an output of the same name.")
        if self.heads and self.tasks:
            raise UsageError("Only an autoencoder keeps the synthetic tasks; a model with heads does not.")
        samples_per_step = self.architecture.stride ** len(self.architecture.widths)
        frame_rate = self.conditioning.rate * FRAMES_PER_STEP / samples_per_step
        if self.heads and self.pulse and frame_rate != FRAME_RATE:
            raise UsageError(f"The pulse head must give {FRAME_RATE} frames a second, not {frame_rate:g}.")

    @cached_property
    def outputs(self) -> list[str]:
        """The names of all the heads' score columns."""
        return [name for head in self.heads for name in head.outputs]

    @property
    def feature_width(self) -> int:
        """How many values the window heads read: the embedding, then the pulse head's context."""
        context = 2 * self.pulse.width if self.pulse else 0
        return self.pooling.width(self.architecture) + context

    @property
    def frames(self) -> int:
        """How many of the pulse head's frames lie within a window."""
        return round(self.conditioning.seconds * FRAME_RATE)

    @property
    def passed_int8_check(self) -> bool:
        """Whether int8 agreed with fp32 when the model was made."""
        return (self.int8_check or {}).get("passed") is True

    def head(self, name: str) -> Head:
        """Look up a head by its name."""
        for head in self.heads:
            if head.name == name:
                return head
        names = ", ".join(head.name for head in self.heads) or "none"
        raise UsageError(f"This model has no head {name!r}. Its heads: {names}.")

    def tensor_shapes(self) -> Shapes:
        """List what `model.safetensors` must hold."""
        shapes = _encoder_shapes(self.architecture)
        if self.pulse:
            shapes |= _pulse_shapes(self.pulse, self.architecture.widths[-1])
        if self.tasks:
            shapes |= _layer("tasks", len(self.tasks), self.feature_width)
        if self.heads:
            return shapes | _layer("linear", len(self.outputs), self.feature_width)
        return shapes | _decoder_shapes(self.architecture)

    def to_json(self) -> str:
        """Write the text of `config.json`."""
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read the text of `config.json`. Format 2 only adds fields, so format 1 reads the same way."""
        try:
            fields = json.loads(text)
            version = fields.pop("format_version")
            if version in (1, FORMAT_VERSION):
                return cls(**fields | _nested_fields(fields))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"config.json does not describe a himae model ({error!r}).") from error
        raise InputError(f"config.json has format version {version}; upgrade himae to read it.")


def _nested_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Turn the JSON objects of a config into its dataclasses."""
    nested: dict[str, Any] = {
        "architecture": Architecture(**fields["architecture"]),
        "conditioning": Conditioning(**fields["conditioning"]),
        "pooling": Pooling(**fields["pooling"]),
        "heads": [Head(**head) for head in fields["heads"]],
        "provenance": dict(fields.get("provenance", {})),
    }
    if fields.get("pulse") is not None:
        nested["pulse"] = PulseShape(**fields["pulse"])
    if fields.get("int8_check") is not None:
        nested["int8_check"] = dict(fields["int8_check"])
    return nested


def _are_counts(sizes: Iterable[object]) -> bool:
    return all(isinstance(size, Integral) and int(size) >= 1 for size in sizes)


def _layer(name: str, outputs: int, *inputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)}


def _transposed_layer(name: str, inputs: int, outputs: int, kernel: int) -> Shapes:
    return {f"{name}.weight": (inputs, outputs, kernel), f"{name}.bias": (outputs,)}


def _normed_convolution(block: str, index: int, inputs: int, width: int, kernel: int) -> Shapes:
    """List a convolution's tensors, and those of the batch norm that follows it in its block."""
    shapes: Shapes = {f"{block}.{index}.weight": (width, inputs, kernel)}
    for name in ("weight", "bias", "running_mean", "running_var"):
        shapes[f"{block}.{index + 1}.{name}"] = (width,)
    return shapes


def _encoder_shapes(shape: Architecture) -> Shapes:
    shapes: Shapes = {}
    for i, (inputs, width) in enumerate(pairwise((shape.in_channels, *shape.widths))):
        shapes |= _normed_convolution(f"encoder.stages.{i}.main", 0, inputs, width, shape.kernel)
        shapes |= _normed_convolution(f"encoder.stages.{i}.main", 3, width, width, shape.kernel)
        shapes |= _normed_convolution(f"encoder.stages.{i}.shortcut", 0, inputs, width, 1)
    return shapes


def _decoder_shapes(shape: Architecture) -> Shapes:
    shapes: Shapes = {}
    for i, (inputs, width) in enumerate(pairwise(reversed(shape.widths))):
        shapes |= _transposed_layer(f"decoder.{i}.up", inputs, width, shape.kernel)
        shapes |= _normed_convolution(f"decoder.{i}.main", 0, 2 * width, width, shape.kernel)
        shapes |= _normed_convolution(f"decoder.{i}.main", 3, width, width, shape.kernel)
    return shapes | _transposed_layer("output", shape.widths[0], shape.in_channels, shape.kernel)


def _pulse_shapes(pulse: PulseShape, inputs: int) -> Shapes:
    shapes = _layer("pulse.project", pulse.width, inputs, 1)
    for i in range(len(pulse.dilations)):
        shapes |= _layer(f"pulse.context.{i}", pulse.width, pulse.width, pulse.kernel)
    shapes |= _layer("pulse.frames", FRAMES_PER_STEP * len(BEAT_OUTPUTS), pulse.width, 1)
    return shapes | _layer("pulse.heart_rate", HEART_RATE_BINS, inputs + 2 * pulse.width)
