"""One run of a study: a model trained one way on one split, and its predictions."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from himae import __version__
from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import Split, few_shot, pretraining_split
from himae.cohorts.store import Store
from himae.evaluation.labels import one_against_rest
from himae.evaluation.performance import COVARIATES
from himae.models.heads import activate
from himae.nn import PooledEncoder
from himae.observer import Observer
from himae.output import atomic, write_table
from himae.training.finetune import fine_tune, run_on
from himae.training.pretraining.settings import Pretraining
from himae.training.probe import PENALTIES, Features, fit_probe
from himae.training.settings import Training
from himae.training.studies.baselines import beats_of, covariates_of
from himae.training.studies.contenders import BEAT_FEATURES, Contender

# A few covariates need no tuning. A penalty chosen by their ranking could flatten one fold's scores, and a
# weak baseline would flatter PPG.
COVARIATE_PENALTIES = (1.0,)


@dataclass(frozen=True)
class Run:
    """A model in a regime on one fold: as it is, on one stage, with few labels, or with the covariates."""

    model: str
    regime: str
    fold: int
    stage: int | None = None
    budget: int | None = None
    draw: int | None = None
    with_covariates: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts of the split that it predicts. Only the main runs get thresholds from validation."""
        return ("test",) if self.budget or self.stage else ("validation", "test")


@dataclass
class StudyRuns:
    """Carries out runs. Each finished one is kept in a file that is named after all that it depends on."""

    cohort: Cohort
    splits: Sequence[Split]
    contenders: dict[str, Contender]
    covariates: Sequence[str]
    settings: Training
    pretraining: Pretraining
    corpus: Store | None
    folder: Path
    observer: Observer
    _latest_features: dict[object, NDArray] = field(default_factory=dict)

    def predictions(self, run: Run) -> pl.DataFrame:
        """Return a run's rows of the prediction table, from its file if it was finished before."""
        split = self.splits[run.fold]
        if run.budget:
            split = few_shot(self.cohort, split, run.budget, self._seed(run))
        indices = np.concatenate([split[part] for part in run.parts])
        file = self._scores_file(run, split)
        if not file.exists():
            fit = self._probe if run.regime == "frozen" else self._fine_tune
            outputs = fit(run, split, indices)
            write_table(pl.DataFrame(activate(self.cohort.heads, outputs)), file)
        parts = np.repeat(run.parts, [len(split[part]) for part in run.parts])
        table = _long_table(self.cohort, pl.read_parquet(file, glob=False), indices, parts)
        return table.with_columns(pl.lit(value).alias(name) for name, value in self._columns(run).items())

    def _columns(self, run: Run) -> dict[str, object]:
        """Describe a run in the columns of a prediction table."""
        model = f"{run.model}+{COVARIATES}" if run.with_covariates else run.model
        columns: dict[str, object] = {"model": model, "regime": run.regime, "fold": run.fold}
        if run.budget:
            columns |= {"budget": run.budget, "draw": run.draw}
        if run.stage and (himae := self.contenders[run.model].himae):
            samples = himae.config.architecture.receptive_fields[run.stage - 1]
            columns |= {"stage": run.stage, "scale_s": samples / himae.config.conditioning.rate}
        return columns

    def _seed(self, run: Run) -> int:
        return self.settings.seed + (run.draw or 0)

    def _fine_tune(self, run: Run, split: Split, indices: NDArray) -> NDArray:
        contender = self.contenders[run.model]
        settings = replace(self.settings, seed=self._seed(run))
        torch.manual_seed(settings.seed)
        embedder = contender.untrained() if run.regime == "scratch" else self._pretrained(contender, run.fold)
        if not run.with_covariates:
            predictor = fine_tune(embedder, self.cohort, split, settings, self.observer)
            return run_on(predictor, self.cohort, indices, settings.device)
        offsets = np.hstack(list(self._covariate_outputs(split).values()))
        predictor = fine_tune(embedder, self.cohort, split, settings, self.observer, offsets)
        return run_on(predictor, self.cohort, indices, settings.device) + offsets[indices]

    def _probe(self, run: Run, split: Split, indices: NDArray) -> NDArray:
        if run.model == COVARIATES:
            outputs = self._covariate_outputs(split)
        else:
            offsets = self._covariate_outputs(split) if run.with_covariates else {}
            outputs = self._probe_outputs(self._features(run), split, offsets, PENALTIES)
        return np.hstack(list(outputs.values()))[indices]

    def _covariate_outputs(self, split: Split) -> dict[str, NDArray]:
        """Fit the covariates alone. PPG then corrects them, since in one fit its many features drown them."""
        covariates = covariates_of(self.cohort, self.covariates)
        outputs = self._probe_outputs(covariates, split, {}, COVARIATE_PENALTIES)
        train = split["train"]
        for head, truth in zip(self.cohort.heads, self.cohort.targets[train].T, strict=True):
            if head.kind == "regression":
                # MAE favours the median. Of a skewed label, fine-tuning would gain by that shift alone.
                outputs[head.name] += np.nanmedian(truth - outputs[head.name][train, 0])
        return outputs

    def _probe_outputs(
        self, features: NDArray, split: Split, offsets: dict[str, NDArray], penalties: Sequence[float]
    ) -> dict[str, NDArray]:
        """Fit each head, and return its outputs for every window."""
        missing = np.isnan(features)
        if missing.any():
            training_mean = np.ma.masked_invalid(features[split["train"]]).mean(axis=0).filled(0)
            features = np.where(missing, training_mean, features)

        def examples(rows: NDArray) -> Features:
            own_offsets = {name: offset[rows] for name, offset in offsets.items()}
            return Features(features[rows], self.cohort.targets[rows], own_offsets)

        train, validation = examples(split["train"]), examples(split["validation"])
        layers = fit_probe(self.cohort.heads, train, validation, penalties)
        return {name: layer(features) + offsets.get(name, 0) for name, layer in layers.items()}

    def _features(self, run: Run) -> NDArray:
        if run.model == BEAT_FEATURES:
            return self._kept(run.model, lambda: beats_of(self.cohort))
        contender = self.contenders[run.model]
        if not (run.stage and contender.himae):
            differs_by_fold = contender.masked and not self.corpus
            return self._kept((run.model, run.fold if differs_by_fold else None), lambda: self._embed(run))

        config = contender.himae.config
        pooling = config.pooling.override(self.settings.stage, self.settings.pooling)
        same_as_main_run = pooling.stage == "all"
        every_stage = self._kept(
            (run.model, None if same_as_main_run else "stages"), lambda: self._embed(run)
        )
        edges = np.cumsum([0, *config.architecture.widths]) * len(pooling.statistics)
        return every_stage[:, edges[run.stage - 1] : edges[run.stage]]

    def _embed(self, run: Run) -> NDArray:
        """Embed every window; for a run on one stage, with all the stages side by side."""
        torch.manual_seed(self.settings.seed)
        embedder = self._pretrained(self.contenders[run.model], run.fold)
        if run.stage and isinstance(embedder, PooledEncoder):
            embedder = PooledEncoder(embedder.encoder, replace(embedder.pooling, stage="all"))
        everything = np.arange(len(self.cohort.store))
        return run_on(embedder, self.cohort, everything, self.settings.device, self.observer)

    def _kept(self, key: object, compute: Callable[[], NDArray]) -> NDArray:
        """Compute features once. Runs come model by model, so only the latest are worth their memory."""
        if key not in self._latest_features:
            self._latest_features = {key: compute()}
        return self._latest_features[key]

    def _pretrained(self, contender: Contender, fold: int) -> nn.Module:
        module = contender.build()
        if contender.masked:
            file = self._weights_file(contender, fold)
            if not file.exists():
                self._pretrain(module, fold, file)
            safetensors.torch.load_model(module, file)
        return module

    def _pretrain(self, module: nn.Module, fold: int, file: Path) -> None:
        from himae.training.pretraining.loop import fit_masked  # Lightning is slow to import

        if self.corpus:
            store, split = self.corpus, pretraining_split(self.corpus, self.pretraining.seed, self.observer)
        else:
            store, split = self.cohort.store, self.splits[fold]
        with (
            fit_masked(module, store, split, self.pretraining, self.folder, self.observer),
            atomic(file) as scratch,
        ):
            safetensors.torch.save_model(module, str(scratch))

    def _scores_file(self, run: Run, split: Split) -> Path:
        weights = None
        if contender := self.contenders.get(run.model):
            weights = self._weights_file(contender, run.fold).name if contender.masked else contender.identity
        parts = [indices.tobytes() for indices in split.values()]
        return self.folder / f"{_digest(self._data_digest, run, weights, self.settings, parts)}.parquet"

    def _weights_file(self, contender: Contender, fold: int) -> Path:
        source: object = self._data_digest, self.splits[fold]["train"].tobytes()
        if self.corpus:
            source = self.corpus.digest()
        return self.folder / f"{_digest(contender.identity, source, self.pretraining)}.safetensors"

    @cached_property
    def _data_digest(self) -> str:
        cohort = self.cohort
        rows = cohort.rows.select("person_id", *self.covariates).write_csv()
        return _digest(cohort.store.digest(), rows, cohort.heads, cohort.targets.tobytes())


def _long_table(cohort: Cohort, scores: pl.DataFrame, indices: NDArray, parts: NDArray) -> pl.DataFrame:
    """Give each labelled window a row for each task. A multi-class label is one task for each class."""
    people = cohort.rows["person_id"].gather(indices)
    windows = pl.DataFrame({"split": parts, "person_id": people, "sample_id": indices})
    named = {column.name: column.to_numpy() for column in scores}
    tables = []
    for head, truth in zip(cohort.heads, cohort.targets[indices].T, strict=True):
        for task, y_true, y_score in one_against_rest(head, named, truth):
            table = windows.with_columns(task=pl.lit(task), y_true=y_true, y_score=y_score)
            tables.append(table.filter(np.isfinite(truth)))
    return pl.concat(tables)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()[:20]
