"""One run of a study: a model trained one way on one split, and its predictions."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import Split, few_shot, pretraining_split
from himae.cohorts.store import Store
from himae.models.model import activate
from himae.nn import PooledEncoder
from himae.observer import Observer
from himae.output import atomic, write_table
from himae.training.finetune import fine_tune, run_on
from himae.training.pretraining.settings import Pretraining
from himae.training.probe import fit_probe
from himae.training.settings import Training
from himae.training.studies.baselines import beats_of, covariates_of
from himae.training.studies.contenders import Contender

PREDICTED = ("validation", "test")


@dataclass(frozen=True)
class Run:
    model: str
    regime: str
    fold: int
    stage: int | None = None
    budget: int | None = None
    draw: int | None = None


@dataclass
class Runner:
    """Each finished run is kept in a file named after all that it depends on."""

    cohort: Cohort
    splits: Sequence[Split]
    contenders: dict[str, Contender]
    covariates: Sequence[str]
    settings: Training
    pretraining: Pretraining
    corpus: Store | None
    folder: Path
    observer: Observer
    features: dict[object, NDArray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rows = self.cohort.rows.select("person_id", *self.covariates).write_csv()
        self.data = _digest(
            self.cohort.store.digest(), rows, self.cohort.heads, self.cohort.targets.tobytes()
        )

    def predictions(self, run: Run) -> pl.DataFrame:
        split, contender = self.splits[run.fold], self.contenders.get(run.model)
        if run.budget:
            split = few_shot(self.cohort, split, run.budget, self.settings.seed + (run.draw or 0))
        weights = contender and (
            self._weights_file(contender, run.fold).name if contender.masked else contender.identity
        )
        key = _digest(self.data, run, weights, self.settings, *(part.tobytes() for part in split.values()))
        file = self.folder / f"{key}.parquet"
        parts = PREDICTED[1:] if run.budget or run.stage else PREDICTED
        indices = np.concatenate([split[part] for part in parts])
        if not file.exists():
            outputs = (self._probe if run.regime == "frozen" else self._fine_tune)(run, split, indices)
            write_table(pl.DataFrame(activate(self.cohort.heads, outputs)), file)
        names = np.repeat(parts, [len(split[part]) for part in parts])
        return _long_table(self.cohort, pl.read_parquet(file, glob=False), indices, names)

    def _fine_tune(self, run: Run, split: Split, indices: NDArray) -> NDArray:
        contender, settings = (
            self.contenders[run.model],
            replace(self.settings, seed=self.settings.seed + (run.draw or 0)),
        )
        torch.manual_seed(settings.seed)
        embedder = contender.untrained() if run.regime == "scratch" else self._pretrained(contender, run.fold)
        predictor = fine_tune(embedder, self.cohort, split, settings, self.observer)
        return run_on(predictor, self.cohort, indices, settings.device)

    def _probe(self, run: Run, split: Split, indices: NDArray) -> NDArray:
        x, y = self._features(run), self.cohort.targets
        if np.isnan(x).any():  # a missing feature takes the training participants' mean
            x = np.where(np.isnan(x), np.ma.masked_invalid(x[split["train"]]).mean(axis=0).filled(0), x)
        train, validation = ((x[split[part]], y[split[part]]) for part in ("train", "validation"))
        weight, bias = fit_probe(self.cohort.heads, train, validation)
        return x[indices] @ weight.T + bias

    def _features(self, run: Run) -> NDArray:
        if run.model == "covariates":
            return covariates_of(self.cohort, self.covariates)
        if run.model == "beat-features":
            return self._kept(run.model, lambda: beats_of(self.cohort))
        contender = self.contenders[run.model]

        def embed() -> NDArray:
            torch.manual_seed(self.settings.seed)
            embedder = self._pretrained(contender, run.fold)
            if run.stage and isinstance(embedder, PooledEncoder):
                embedder = PooledEncoder(embedder.encoder, replace(embedder.pooling, stage="all"))
            return run_on(
                embedder, self.cohort, np.arange(len(self.cohort.store)), self.settings.device, self.observer
            )

        if not (run.stage and contender.himae):
            return self._kept((run.model, run.fold if contender.masked and not self.corpus else None), embed)
        config = contender.himae.models.config
        pooling = config.pooling.override(self.settings.stage, self.settings.pooling)
        edges = np.cumsum([0, *config.architecture.widths]) * len(pooling.statistics)
        every_stage = self._kept((run.model, None if pooling.stage == "all" else "stages"), embed)
        return every_stage[:, edges[run.stage - 1] : edges[run.stage]]

    def _kept(self, key: object, compute: Callable[[], NDArray]) -> NDArray:
        """Runs come model by model, so only the latest features are worth their memory."""
        if key not in self.features:
            self.features = {key: compute()}
        return self.features[key]

    def _pretrained(self, contender: Contender, fold: int) -> nn.Module:
        module = contender.build()
        if not contender.masked:
            return module
        file = self._weights_file(contender, fold)
        if not file.exists():
            from himae.training.pretraining.loop import fit_masked  # Lightning is slow to import

            store = self.corpus or self.cohort.store
            split = (
                pretraining_split(store, self.pretraining.seed, self.observer)
                if self.corpus
                else self.splits[fold]
            )
            with (
                fit_masked(module, store, split, self.pretraining, self.folder, self.observer),
                atomic(file) as scratch,
            ):
                safetensors.torch.save_model(module, str(scratch))
        safetensors.torch.load_model(module, file)
        return module

    def _weights_file(self, contender: Contender, fold: int) -> Path:
        source = self.corpus.digest() if self.corpus else (self.data, self.splits[fold]["train"].tobytes())
        return self.folder / f"{_digest(contender.identity, source, self.pretraining)}.safetensors"


def _long_table(cohort: Cohort, scores: pl.DataFrame, indices: NDArray, split: NDArray) -> pl.DataFrame:
    """The authors' schema. A multi-class label becomes one task for each class, against the rest."""
    windows = pl.DataFrame(
        {"split": split, "person_id": cohort.rows["person_id"].gather(indices), "sample_id": indices}
    )
    tables = []
    for head, truth in zip(cohort.heads, cohort.targets[indices].T, strict=True):
        for number, task in enumerate(head.outputs):
            y_true = truth == number if head.kind == "multiclass" else truth
            table = windows.with_columns(task=pl.lit(task), y_true=y_true.astype(float), y_score=scores[task])
            tables.append(table.filter(np.isfinite(truth)))
    return pl.concat(tables)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
