"""Setting the synthetic tasks up for a store."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.splits import Split
from himae.cohorts.store import Store
from himae.models.config import Architecture
from himae.models.model import Model
from himae.nn.autoencoder import HiMAE
from himae.signal.conditioning import Conditioning
from himae.training.pretraining.objectives import Synthetic, drawn, spread_over
from himae.training.pretraining.settings import Pretraining
from himae.training.synthetic.annotated import Annotated
from himae.training.synthetic.corpus import Corpus, codes
from himae.training.synthetic.mixture import SHARES, Mixture, Patients, apportion
from himae.training.synthetic.network import TASKS, TaskNetwork
from himae.training.synthetic.sequences import Sequences, balanced

LAST_STAGE_STEP = 32  # samples, on which the times of the pulse head's frames rest
CARRY_ON_LEARNING_RATE = 1e-4
FEATURE_WINDOWS = 512


@dataclass(frozen=True)
class Tasks:
    """What the synthetic tasks are made from besides the corpus, as in the recipes of the bundled models."""

    shares: Mapping[str, float] = field(default_factory=SHARES.copy)
    sequences: Mapping[str, Sequences] = field(default_factory=dict)
    """Real beat sequences, by part of the split."""
    annotated: Mapping[str, Annotated] = field(default_factory=dict)
    """Recordings with ECG beats, by part of the split."""
    annotated_people: Collection[str] = ()
    """The store's participants that those recordings come from."""
    patients: Patients | None = None
    """Windows labelled with their rhythm."""
    corpus_windows: int = 60_000
    """The most real windows that are held in memory for pulses, motion and quality."""

    def mixtures(self, store: Store, split: Split, settings: Pretraining) -> dict[str, Mixture]:
        """Make a mixture for each part, made of its own participants."""
        mixtures = {}
        for part, indices in split.items():
            most = self.corpus_windows if part == "train" else settings.held_out_windows
            most = min(most, max(settings.windows or most, FEATURE_WINDOWS))
            if len(indices):
                corpus = _corpus(store, indices, most, settings.seed)
                mixtures[part] = Mixture(
                    corpus, self.sequences.get(part), self.annotated.get(part), self.patients
                )
        return mixtures


def suits_tasks(architecture: Architecture, conditioning: Conditioning) -> bool:
    """Whether a network has the time base of the synthetic tasks; its widths and kernel are free."""
    step = architecture.stride ** len(architecture.widths)
    return conditioning == Conditioning() and step == LAST_STAGE_STEP and architecture.in_channels == 1


def synthetic_objective(
    autoencoder: HiMAE, start: Model | None, store: Store, split: Split, settings: Pretraining, tasks: Tasks
) -> Synthetic:
    """Set up the objective. Where the autoencoder comes from `start`, its pooling and heads carry on too."""
    mixtures = tasks.mixtures(store, split, settings)
    if start is None:
        return Synthetic(TaskNetwork(autoencoder), store, split, settings, mixtures, tasks.shares)
    network = TaskNetwork(autoencoder, start.config.pooling, start.config.pulse)
    if start.config.tasks == TASKS:
        counts = apportion(tasks.shares, FEATURE_WINDOWS) | {"masked": 0}
        network.load_heads(start.arrays, drawn(mixtures["train"], counts, settings.seed).windows)
        settings = replace(settings, learning_rate=settings.learning_rate or CARRY_ON_LEARNING_RATE)
    return Synthetic(network, store, split, settings, mixtures, tasks.shares)


def _corpus(store: Store, indices: NDArray, most: int, seed: int) -> Corpus:
    """At most so many windows, with a rare device's taken first."""
    candidates = spread_over(indices, 4 * most)
    rows = _rows(store, candidates)
    weights = balanced(np.ones(len(rows)), codes(rows, "device"))
    rng = np.random.default_rng(seed)
    chosen = np.sort(rng.choice(len(rows), min(most, len(rows)), replace=False, p=weights / weights.sum()))
    return Corpus.of(store[candidates[chosen]], rows[chosen])


def _rows(store: Store, indices: NDArray) -> pl.DataFrame:
    """Read the rows of rising indices, a shard at a time."""
    tables, first = [], 0
    for name, count in store.shards.items():
        here = indices[(indices >= first) & (indices < first + count)]
        if len(here):
            tables.append(store.shard_rows(name)[here - first])
        first += count
    return pl.concat(tables, how="diagonal_relaxed")
