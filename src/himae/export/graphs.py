"""Models as PyTorch graphs that every exporter understands: raw windows in, named outputs out."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from himae.export.check import sample_counts
from himae.models.config import Head
from himae.models.gate import Gate
from himae.models.model import Model
from himae.nn import PooledEncoder
from himae.nn.comparison import MODELS
from himae.nn.conditioning import to_unit_range
from himae.nn.heads import PulsePredictor
from himae.nn.inference import run_in_batches
from himae.signal.conditioning import Conditioning, matrices


class Conditioner(nn.Module):
    """Turns raw windows (B, samples) into conditioned ones (B, 1, L)."""

    def __init__(self, conditioning: Conditioning, samples: int) -> None:
        super().__init__()
        analysis, synthesis = matrices(conditioning, samples)
        self.analysis = nn.Buffer(torch.tensor(analysis))
        self.synthesis = nn.Buffer(torch.tensor(synthesis))

    def forward(self, ppg: Tensor) -> Tensor:
        """Condition the windows."""
        centred = ppg - ppg[:, :1]
        return to_unit_range(centred @ self.analysis @ self.synthesis)[:, None]


class Graph(nn.Module, ABC):
    """A network behind its conditioning. By default, its one output is the embedding."""

    def __init__(self, network: nn.Module, conditioning: Conditioning) -> None:
        super().__init__()
        self.conditioning = conditioning
        self.conditioner = Conditioner(conditioning, conditioning.length)
        self.network = network.eval().requires_grad_(False)
        self.names = ["embedding"]
        self.eval()

    def forward(self, ppg: Tensor) -> dict[str, Tensor]:
        """Give the outputs by name, for raw windows (B, L) at the model's rate."""
        return dict(zip(self.names, self.outputs(ppg), strict=True))

    def outputs(self, ppg: Tensor) -> list[Tensor]:
        """Give the outputs in order."""
        return [self.network(self.conditioner(ppg))]

    @abstractmethod
    def expected(self, ppg: NDArray[np.float32]) -> list[NDArray]:
        """Compute the same outputs without this graph, to check an export against."""


class ComparisonGraph(Graph):
    """A comparison model with seeded random weights, and batch norms that keep its signal from vanishing."""

    def __init__(self, name: str) -> None:
        conditioning = Conditioning()
        windows = conditioning.apply(-sample_counts(conditioning.seconds, conditioning.rate))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            network = MODELS[name]()
            update_bn([torch.from_numpy(windows)[:, None]], network)
        super().__init__(network, conditioning)

    def expected(self, ppg: NDArray[np.float32]) -> list[NDArray]:
        """Run the network on windows that NumPy has conditioned."""
        return run_in_batches(self.network, self.conditioning.apply(ppg), "cpu")


class EmbeddingGraph(Graph):
    """`Model.embed`."""

    def __init__(self, model: Model) -> None:
        super().__init__(PooledEncoder(model.new_encoder(), model.config.pooling), model.config.conditioning)
        self.model = model

    def expected(self, ppg: NDArray[np.float32]) -> list[NDArray]:
        """Call the model."""
        return [self.model.embed(ppg)]


class ScoreGraph(Graph):
    """`Model.score`, then a borrowed `quality`, the gate's verdict `usable`, and the pulse head's outputs."""

    def __init__(self, model: Model, gate: bool) -> None:
        config = model.config
        super().__init__(model.module(), config.conditioning)
        self.model = model
        self.gate = Gate(model) if gate or config.gate else None
        self.borrowed = BorrowedQuality(self.gate) if self.gate and not config.gate else None
        added = []
        if self.borrowed:
            added.append("quality")
        if self.gate:
            added.append("usable")
        if config.pulse:
            added += ["heart_rate_logits", "frames"]
        # A user's head keeps its name if it is one of these.
        self.names = config.outputs + [f"himae_{name}" if name in config.outputs else name for name in added]

    def outputs(self, ppg: Tensor) -> list[Tensor]:
        """Give the outputs in order."""
        config, wave = self.model.config, self.conditioner(ppg)
        if isinstance(self.network, PulsePredictor):
            logits, pulse = self.network.with_pulse(wave)
            pulse_outputs = [pulse.heart_rate_logits, pulse.frames[:, : config.frames]]
        else:
            logits, pulse_outputs = self.network(wave), []
        scores = _activate(config.heads, logits)
        if self.borrowed:
            scores.append(self.borrowed(ppg))
        return self._with_verdict(scores) + pulse_outputs

    def expected(self, ppg: NDArray[np.float32]) -> list[NDArray]:
        """Call the model and its gate."""
        outputs = self.model.outputs(ppg)
        scores = list(outputs.scores.T)
        if self.gate and self.borrowed:
            scores.append(self.gate.quality(ppg))
        pulse_outputs = [one for one in (outputs.heart_rate_logits, outputs.frames) if one is not None]
        return self._with_verdict(scores) + pulse_outputs

    def _with_verdict(self, scores: list) -> list:
        if self.gate is None:
            return scores
        quality = scores[-1 if self.borrowed else self.model.config.outputs.index(self.gate.head.name)]
        return [*scores, quality >= (self.gate.head.threshold or 0.0)]


class BorrowedQuality(nn.Module):
    """`Gate.quality`, for a model that has no quality head of its own."""

    def __init__(self, gate: Gate) -> None:
        super().__init__()
        starts, self.length = gate.parts(gate.conditioning.length)
        self.starts = starts.tolist()
        self.conditioner = Conditioner(gate.part, self.length)
        self.network = gate.quality_model.module().requires_grad_(False)
        self.output = gate.quality_model.config.outputs.index(gate.head.name)

    def forward(self, ppg: Tensor) -> Tensor:
        """Score the worst part of each window."""
        parts = torch.stack([ppg[:, start : start + self.length] for start in self.starts], dim=1)
        logits = self.network(self.conditioner(parts.flatten(0, 1)))[:, self.output]
        return logits.reshape(-1, len(self.starts)).amin(dim=1).sigmoid()


def graph_of(model: Model, gate: bool) -> Graph:
    """Build the graph of a model's scores or, if it has no heads, of its embedding."""
    return ScoreGraph(model, gate).eval() if model.config.heads else EmbeddingGraph(model)


def _activate(heads: tuple[Head, ...], logits: Tensor) -> list[Tensor]:
    """Turn a linear layer's (B, outputs) into a score for each output."""
    scores: list[Tensor] = []
    for head, values in zip(heads, logits.split([len(head.outputs) for head in heads], dim=1), strict=True):
        if head.kind == "binary":
            values = values.sigmoid()
        elif head.kind == "multiclass":
            values = values.softmax(dim=1)
        scores += values.unbind(dim=1)
    return scores
