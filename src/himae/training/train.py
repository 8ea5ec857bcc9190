"""Heads for a labelled cohort: data in, a model folder out."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike

import torch
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort
from himae.cohorts.prepare import Data, open_data
from himae.cohorts.splits import Split, single_split
from himae.errors import UsageError
from himae.models.config import Config, Head
from himae.models.model import BASE, Model, activate, load
from himae.nn import Encoder, PooledEncoder, Predictor
from himae.nn.weights import to_arrays
from himae.observer import QUIET, Observer
from himae.stats.thresholds import threshold_at_specificity
from himae.training.finetune import fine_tune, run_on
from himae.training.probe import fit_probe
from himae.training.scoring import by_head, figures, selection_score
from himae.training.settings import REGIMES, Training


def train(
    data: Data,
    labels: str | Sequence[str],
    output: str | PathLike[str],
    regime: str | None = None,
    settings: Training | None = None,
    *,
    model: Model | str | PathLike[str] = BASE,
    window: float | None = None,
    split_column: str | None = None,
    observer: Observer = QUIET,
    **reading: object,
) -> Model:
    """Without a `regime`, both frozen and fine-tuned are tried and the validation participants choose.

    The model's provenance holds its figures on the validation and test participants.
    """
    if regime not in (None, *REGIMES):
        raise UsageError(f"The regime is {', '.join(REGIMES)}, not {regime!r}.")
    settings, start = settings or Training(), load(model)
    pooling = start.config.pooling.override(settings.stage, settings.pooling)
    with open_data(data, start.config.conditioning, window, observer, **reading) as store:
        cohort = Cohort.of(store, labels)
        split = single_split(cohort, settings.seed, split_column)
        targets, tried = cohort.targets[split["validation"]], []
        for name in [regime] if regime else ["frozen", "fine-tuned"]:
            torch.manual_seed(settings.seed)
            encoder = Encoder(start.config.architecture) if name == "scratch" else start.new_encoder()
            fit = _probe if name == "frozen" else fine_tune
            predictor = fit(PooledEncoder(encoder, pooling), cohort, split, settings, observer)
            tried.append((name, predictor, run_on(predictor, cohort, split["validation"], settings.device)))
        regime, predictor, outputs = max(
            tried, key=lambda run: selection_score(cohort.heads, run[2], targets)
        )

        results = {"validation": figures(cohort.heads, outputs, targets)}
        if len(test := split["test"]):
            results["test"] = figures(
                cohort.heads, run_on(predictor, cohort, test, settings.device), cohort.targets[test]
            )
    provenance = {
        "regime": regime,
        "settings": asdict(settings),
        "started_from": None if regime == "scratch" else start.config.provenance,
        "participants": {
            part: cohort.rows["person_id"].gather(rows).n_unique() for part, rows in split.items()
        },
        "windows": {part: len(rows) for part, rows in split.items()},
        "results": results,
    }
    heads = with_thresholds(cohort.heads, outputs, targets, settings.specificity)
    config = Config(start.config.architecture, store.conditioning, pooling, heads, provenance=provenance)
    trained = Model(config, to_arrays(predictor))
    trained.save(output)
    return trained


def with_thresholds(
    heads: Sequence[Head], outputs: NDArray, targets: NDArray, specificity: float
) -> tuple[Head, ...]:
    """The heads, each binary one with the threshold that reaches `specificity` on these validation rows."""
    return tuple(
        replace(
            head,
            threshold=threshold_at_specificity(
                y, activate((head,), own)[head.name].astype(float), specificity
            ),
        )
        if head.kind == "binary"
        else head
        for head, own, y in by_head(heads, outputs, targets)
    )


def _probe(
    embedder: PooledEncoder, cohort: Cohort, split: Split, settings: Training, observer: Observer
) -> Predictor:
    train, validation = (
        (run_on(embedder, cohort, split[part], settings.device, observer), cohort.targets[split[part]])
        for part in ("train", "validation")
    )
    weight, bias = fit_probe(cohort.heads, train, validation)
    predictor = Predictor(embedder, weight.shape[1], cohort.heads)
    predictor.linear.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
    return predictor
