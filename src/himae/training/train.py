"""Heads for a labelled cohort: data in, a model folder out."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort
from himae.cohorts.prepare import Data, open_data
from himae.cohorts.seen import record_seen, without_seen
from himae.cohorts.splits import Split, single_split
from himae.cohorts.targets import Positive
from himae.errors import UsageError
from himae.evaluation.blocks import score_windows
from himae.evaluation.labels import cohort_of, label_columns
from himae.evaluation.leaks import require_unseen
from himae.models.folder import BASE, MODEL_FOLDER
from himae.models.model import Model, load
from himae.nn.devices import pick_device
from himae.observer import QUIET, Observer
from himae.output import claim
from himae.stats.thresholds import supports_target, threshold_at_specificity
from himae.training.heads import add_heads, can_keep_heads, checked_in_int8, lost_outputs, probe, train_whole
from himae.training.scoring import Scores, figures, selection_score
from himae.training.settings import REGIMES, SPECIFICITY, Training


def train(
    data: Data,
    labels: str | Sequence[str],
    output: str | PathLike[str],
    regime: str | None = None,
    settings: Training | None = None,
    *,
    model: Model | str | PathLike[str] = BASE,
    positive: Positive = None,
    specificity: float = SPECIFICITY,
    window: float | None = None,
    split_column: str | None = None,
    overwrite: bool = False,
    observer: Observer = QUIET,
    **reading: Any,
) -> Model:
    """Train heads on a labelled cohort, and save the model.

    Parameters
    ----------
    data
        A manifest (a file, or a pandas or polars table), an HDF5 file of windows, a window store, or a tuple
        of arrays `(windows, labels, ids)`.
    labels
        The columns to learn. `HEAD=COLUMN` gives a head another name than its column.
    output
        The model folder to write.
    regime : {"frozen", "fine-tuned", "scratch"}, optional
        What is trained. By default a starting model with heads stays frozen, so that it keeps them. From an
        autoencoder, frozen and fine-tuned are both tried, and the validation participants choose.
    settings
        By default, `Training()`.
    model
        The model to start from.
    positive
        The positive class of a label in words, such as `"AF"`; or several, each as `LABEL=CLASS`.
    specificity
        The least that a binary head's threshold reaches on the validation participants.
    window
        Seconds in a window. By default, the starting model's.
    split_column
        The column that holds train, validation and test. By default `split`, or else a seeded split.
    overwrite
        Replace a model that is in `output`.
    observer
        Gets progress and notes.
    **reading
        The reading options of `himae.read`, for the rows of a manifest that leave them open.

    Returns
    -------
    Model
        Its `config.provenance["results"]` holds the validation and test figures, with 95% intervals.

    Raises
    ------
    InputError
        If the cohort cannot be split without a leak, or the starting model has learnt from its test people.
    UsageError
        If an option cannot work, or `output` holds something that would be lost.

    Examples
    --------
    >>> model = himae.train("manifest.csv", "af", "af-model", regime="frozen")
    >>> auroc = model.config.provenance["results"]["test"]["af"]["auroc"]
    """
    if regime not in (None, *REGIMES):
        raise UsageError(f"The regime is {', '.join(REGIMES)}, not {regime!r}.")
    if not 0 < specificity < 1:
        raise UsageError(f"`specificity=` is a share between 0 and 1, such as 0.95, not {specificity:g}.")
    settings = settings or Training()
    start = load(model)
    start.config.pooling.override(settings.stage, settings.pooling).stages(start.config.architecture)
    claim(output, MODEL_FOLDER, overwrite)

    columns = label_columns(labels)
    conditioning = start.config.conditioning
    with open_data(data, conditioning, window, observer, labels=list(columns.values()), **reading) as store:
        cohort = cohort_of(store, columns, positive, observer)
        split = single_split(cohort, settings.seed, split_column)
        keeps_heads = regime in (None, "frozen") and can_keep_heads(start, cohort, settings)
        if regime != "scratch":
            tested = store.fingerprints(split["test"] if len(split["test"]) else split["validation"])
            require_unseen(
                start.config, columns if keeps_heads else (), tested, "The starting model", observer
            )

        if keeps_heads:
            regime, trained = "frozen", add_heads(start, cohort, split, settings, observer)
        else:
            regime, trained = _best_fit(start, cohort, split, regime, settings, observer)
        held_out = [part for part in ("validation", "test") if len(split[part])]
        scores = {part: _scores(trained, cohort, split[part], settings) for part in held_out}
        trained = _with_thresholds(trained, cohort, split, scores["validation"], specificity, observer)
        provenance = {
            "regime": regime,
            "settings": asdict(settings) | {"specificity": specificity},
            **_sizes(cohort, split),
            "results": _results(trained, cohort, split, scores),
            **_lineage(start, cohort, split, regime, keeps_heads),
        }
        trained = Model(replace(trained.config, provenance=provenance), trained.arrays)
        trained = checked_in_int8(trained, start if keeps_heads else None, cohort, split, observer)
    trained.save(output, overwrite=True)
    return trained


def _best_fit(
    start: Model, cohort: Cohort, split: Split, regime: str | None, settings: Training, observer: Observer
) -> tuple[str, Model]:
    """Fit the heads in `regime`, or else in the default regimes, of which validation chooses one."""
    if lost := lost_outputs(start, cohort):
        observer.note(
            f"The new model drops the starting model's {', '.join(lost)}, and borrows the gate of screen. "
            'To keep them, use `regime="frozen"` with its own window and pooling.'
        )
    fits = {}
    for name in [regime] if regime else ["frozen", "fine-tuned"]:
        if name == "frozen":
            fits[name] = probe(start, cohort, split, settings, observer)
        else:
            fits[name] = train_whole(start, cohort, split, settings, observer, scratch=name == "scratch")

    def validation_score(name: str) -> float:
        scores = _scores(fits[name], cohort, split["validation"], settings)
        return selection_score(cohort.heads, scores, cohort.targets[split["validation"]])

    best = regime or max(fits, key=validation_score)
    return best, fits[best]


def _scores(model: Model, cohort: Cohort, indices: NDArray, settings: Training) -> Scores:
    return score_windows(load(model, pick_device(settings.device)), cohort.store, indices)


def _with_thresholds(
    model: Model, cohort: Cohort, split: Split, scores: Scores, specificity: float, observer: Observer
) -> Model:
    """Give each trained binary head the threshold that reaches `specificity` on validation, or a higher one.

    A few easy negatives would allow a threshold near 0. So it never falls below the score of a window that
    gives no sign either way, which is the share of positives in training, nor below a refined head's own.
    """
    validation = split["validation"]
    person = cohort.groups(validation).rank("dense").to_numpy()
    heads = {head.name: head for head in model.config.heads}
    for number, name in enumerate(head.name for head in cohort.heads):
        head = heads[name]
        if head.kind != "binary":
            continue
        truth = cohort.targets[validation, number]
        known = np.isfinite(truth)
        reaching = threshold_at_specificity(truth[known], scores[name][known].astype(float), specificity)
        lowest = head.threshold or float(np.nanmean(cohort.targets[split["train"], number]))
        heads[name] = replace(head, threshold=max(reaching, lowest))
        if not supports_target(person[truth == 0], specificity):
            observer.note(
                f"The validation participants are too few to promise a specificity of {specificity:g} for "
                f"{name}. Set its threshold on more people with himae calibrate."
            )
    return Model(replace(model.config, heads=tuple(heads.values())), model.arrays)


def _results(model: Model, cohort: Cohort, split: Split, scores_of: dict[str, Scores]) -> dict[str, Any]:
    heads = [model.config.head(head.name) for head in cohort.heads]
    results = {}
    for part, scores in scores_of.items():
        indices = split[part]
        results[part] = figures(heads, scores, cohort.targets[indices], cohort.groups(indices).to_numpy())
    return results


def _sizes(cohort: Cohort, split: Split) -> dict[str, dict[str, int]]:
    people = cohort.rows["person_id"]
    return {
        "participants": {part: people.gather(indices).n_unique() for part, indices in split.items()},
        "windows": {part: len(indices) for part, indices in split.items()},
    }


def _lineage(start: Model, cohort: Cohort, split: Split, regime: str, keeps_heads: bool) -> dict[str, Any]:
    """Record where the model comes from, and whom it and the starting model have learnt from."""
    inherited = {} if regime == "scratch" else dict(start.config.provenance)
    calibrated = inherited.pop("calibrated", None)
    learnt_from = np.concatenate([split["train"], split["validation"]])
    lineage = {
        "started_from": without_seen(inherited) or None,
        "seen": record_seen(cohort.store, labelled=learnt_from, inherited=inherited),
    }
    if keeps_heads and calibrated:
        lineage["calibrated"] = calibrated
    return lineage
