"""Setting a ready head's calibration and threshold on one's own cohort. This needs no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from himae.cohorts.cohort import column_named
from himae.cohorts.identity import check_distinct, check_people
from himae.cohorts.prepare import Data, open_data
from himae.cohorts.seen import record_seen
from himae.cohorts.store import Store
from himae.cohorts.targets import Positive, targets_for
from himae.errors import InputError, UsageError
from himae.evaluation.blocks import gated_scores, score_windows
from himae.evaluation.labels import head_to_judge, label_columns, require_people
from himae.evaluation.leaks import require_unseen
from himae.evaluation.operating import rates
from himae.evaluation.scored import ScoredSet
from himae.evaluation.tasks import Method
from himae.models.config import Head
from himae.models.folder import MODEL_FOLDER, SCREEN
from himae.models.model import Model, load
from himae.observer import QUIET, Observer
from himae.output import claim
from himae.stats.bootstrap import Bootstrap, count_clusters, interval
from himae.stats.calibration import logits_of, platt_scaling
from himae.stats.thresholds import (
    FEWEST_PARTICIPANTS,
    confusion,
    cross_validated_thresholds,
    fewest_windows,
    supports_target,
    threshold_at_sensitivity,
    threshold_at_specificity,
)
from himae.training.scoring import without_nan
from himae.training.settings import SPECIFICITY

AS_IT_CAME = Method("model", "ready")
EXACT_LOGITS = 10  # beyond which a score in float32 no longer tells its logit


@dataclass(frozen=True)
class Target:
    """The rate that a threshold must reach."""

    rate: str
    """`specificity` or `sensitivity`."""
    value: float

    def __post_init__(self) -> None:
        if not 0 < self.value < 1:
            raise UsageError(f"`{self.rate}=` is a share between 0 and 1, such as 0.95, not {self.value:g}.")

    @property
    def deciding_class(self) -> int:
        """The class whose scores set the threshold."""
        return 0 if self.rate == "specificity" else 1

    def threshold(self, labels: NDArray, scores: NDArray) -> float:
        """Return the threshold that reaches the target on these windows."""
        choose = threshold_at_specificity if self.rate == "specificity" else threshold_at_sensitivity
        return choose(labels, scores, self.value)


def calibrate(
    data: Data,
    labels: str | Sequence[str],
    output: str | PathLike[str],
    *,
    model: Model | str | PathLike[str] = SCREEN,
    specificity: float | None = None,
    sensitivity: float | None = None,
    positive: Positive = None,
    seed: int = 0,
    overwrite: bool = False,
    observer: Observer = QUIET,
    **reading: Any,
) -> Model:
    """Set a binary head's calibration and threshold on a labelled cohort, and save the model.

    Every other head stays exactly as it was. Only windows that pass the gate count, and those that a `split`
    column marks as `test` are left out.

    Parameters
    ----------
    data
        As for `train`.
    labels
        The column with the head's name, or `HEAD=COLUMN`. Several calibrate several heads.
    output
        The model folder to write.
    model
        The model to calibrate.
    specificity, sensitivity
        The target of the threshold; give at most one. By default, a specificity of 0.95.
    positive
        The positive class of a label in words, such as `"AF"`.
    seed
        Of the folds and the bootstrap.
    overwrite
        Replace a model that is in `output`.
    observer
        Gets progress and notes.
    **reading
        The reading options of `himae.read`.

    Returns
    -------
    Model
        Its `config.provenance["calibrated"][head]` holds the cross-validated sensitivity and specificity,
        with 95% intervals over participants.

    Raises
    ------
    InputError
        If the cohort is too small for the target, or the model has learnt from its people.
    UsageError
        If the label names no binary head, or `output` holds something that would be lost.

    Examples
    --------
    >>> model = himae.calibrate("manifest.csv", "af", "our-screen", specificity=0.9)
    >>> reached = model.config.provenance["calibrated"]["af"]["specificity"]
    """
    if specificity is not None and sensitivity is not None:
        raise UsageError("A threshold has one target: give `specificity=` or `sensitivity=`.")
    if sensitivity is not None:
        target = Target("sensitivity", sensitivity)
    else:
        target = Target("specificity", SPECIFICITY if specificity is None else specificity)
    model = load(model)
    columns = label_columns(labels)
    heads = [_binary_head(model, name, column) for name, column in columns.items()]
    if not heads:
        raise UsageError("Name at least one label with `labels=`.")
    claim(output, MODEL_FOLDER, overwrite)

    conditioning = model.config.conditioning
    with open_data(
        data, conditioning, conditioning.seconds, observer, labels=[*columns.values()], **reading
    ) as store:
        rows = store.rows()
        require_people(rows)
        check_people(rows["person_id"])
        check_distinct(store.fingerprints())
        scores = gated_scores(model, store, np.arange(len(store)), observer)
        usable = np.isfinite(scores[heads[0].name])
        if "split" in rows.columns and (is_test := rows["split"].eq_missing("test").to_numpy()).any():
            observer.note("The test participants are left out, so that himae validate can use them.")
            usable &= ~is_test
        person = rows["person_id"].rank("dense").to_numpy()
        for head in heads:
            truth = targets_for(head, rows[column_named(rows, columns[head.name])], positive, observer)
            indices = np.flatnonzero(usable & np.isfinite(truth))
            _require_enough(head, target, person[indices][truth[indices] == target.deciding_class])
            require_unseen(model.config, (), store.fingerprints(indices), "The model", observer)
            _, numbered = np.unique(person[indices], return_inverse=True)
            own_scores = scores[head.name][indices].astype(float)
            sample = _Sample(store, indices, truth[indices], own_scores, Bootstrap.draw(numbered, seed=seed))
            model = _calibrated(model, head, sample, target, seed, observer)
    model.save(output, overwrite=True)
    return model


@dataclass(frozen=True)
class _Sample:
    """The windows that one head is calibrated on."""

    store: Store
    indices: NDArray
    truth: NDArray
    scores: NDArray
    bootstrap: Bootstrap


def _binary_head(model: Model, name: str, column: str) -> Head:
    head = head_to_judge(model.config, name, column)
    if head.kind != "binary":
        raise UsageError(f"Only a binary head has a threshold to calibrate, and {name} is {head.kind}.")
    return head


def _require_enough(head: Head, target: Target, person: NDArray) -> None:
    if not supports_target(person, target.value):
        kind = ("negative", "positive")[target.deciding_class]
        raise InputError(
            f"The cohort is too small to set {head.name} to a {target.rate} of {target.value:g}. That needs "
            f"{fewest_windows(target.value):,} scored {kind} windows from at least {FEWEST_PARTICIPANTS} "
            f"participants, and it has {len(person):,} from {count_clusters(person)}. "
            "Add people, or lower the target."
        )


def _calibrated(
    model: Model, head: Head, sample: _Sample, target: Target, seed: int, observer: Observer
) -> Model:
    scores = sample.scores
    scored = ScoredSet(True, sample.truth, {AS_IT_CAME: scores}, sample.bootstrap)
    slope, intercept = _scaling(head, scored, observer)
    if (slope, intercept) != (1, 0):
        model = _rescaled(model, head, slope, intercept)
        scores = _rescaled_scores(model, head, sample, slope, intercept)

    held_out = cross_validated_thresholds(
        target.threshold, sample.truth, scores, sample.bootstrap.cluster, target.deciding_class, seed
    )
    reached = confusion(sample.truth, scores >= held_out, sample.bootstrap)
    record = {
        f"target_{target.rate}": target.value,
        "slope": slope,
        "intercept": intercept,
        "participants": scored.size["participants"],
        "windows": scored.size["windows"],
        **without_nan(rates(scored, reached, ["specificity", "sensitivity"])),
    }
    earlier = model.config.provenance.get("calibrated", {})
    record["seen"] = record_seen(sample.store, labelled=sample.indices, inherited=earlier.get(head.name))

    calibrated = replace(head, threshold=target.threshold(sample.truth, scores))
    config = replace(
        model.config,
        heads=tuple(calibrated if one.name == head.name else one for one in model.config.heads),
        provenance=model.config.provenance | {"calibrated": earlier | {head.name: record}},
    )
    return Model(config, model.arrays, model.device, model.asked_precision)


def _scaling(head: Head, scored: ScoredSet, observer: Observer) -> tuple[float, float]:
    """Return the slope and intercept for the head's logit: 1 and 0 where the cohort cannot tell them."""
    unchanged = f"so {head.name} keeps its calibration, and only its threshold is set."
    if not scored.has_intervals:
        observer.note(f"One class has too few participants, {unchanged}")
        return 1.0, 0.0
    lowest_auroc, highest_auroc = interval(scored.performance(AS_IT_CAME))
    if highest_auroc < 0.5:
        raise InputError(
            f"The score of {head.name} is lower where the label is positive, so the label may be the wrong "
            "way round. Name its positive class with `positive=`."
        )
    slope, intercept = platt_scaling(scored.labels, scored.scores[AS_IT_CAME])
    if not lowest_auroc > 0.5 or slope <= 0:
        observer.note(f"The score does no better than chance on this cohort, {unchanged}")
        return 1.0, 0.0
    return slope, intercept


def _rescaled_scores(rescaled: Model, head: Head, sample: _Sample, slope: float, intercept: float) -> NDArray:
    """Work the new scores out from the old, and run the model only where those were rounded to 0 or 1."""
    logits = logits_of(sample.scores)
    scores = expit(slope * logits + intercept)
    rounded = np.abs(logits) > EXACT_LOGITS
    if rounded.any():
        scores[rounded] = score_windows(rescaled, sample.store, sample.indices[rounded])[head.name]
    return scores


def _rescaled(model: Model, head: Head, slope: float, intercept: float) -> Model:
    """Change one head's logit. The precision stays, since the other heads must, and the ranking does."""
    row = model.config.outputs.index(head.name)
    weight = model.arrays["linear.weight"].copy()
    bias = model.arrays["linear.bias"].copy()
    weight[row] *= slope
    bias[row] = bias[row] * slope + intercept
    arrays = model.arrays | {"linear.weight": weight, "linear.bias": bias}
    return Model(model.config, arrays, model.device, model.asked_precision)
