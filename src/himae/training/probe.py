"""Linear heads on fixed features: logistic or ridge regression, as strongly penalised as validation likes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from himae.models.config import Head
from himae.models.heads import activate, fold_standardisation
from himae.training.scoring import selection_score

PENALTIES = (1e5, 1e4, 1e3, 1e2, 1e1, 1e0, 1e-1)
PATIENCE = 2  # weaker penalties that are tried after the best one
ROWS_AT_ONCE = 8192


class Features(NamedTuple):
    """The windows of one part of a split."""

    features: NDArray
    targets: NDArray
    """(windows, heads), NaN where missing."""
    offsets: Mapping[str, NDArray] = {}
    """By head, (windows, outputs) that exist already. Such a head learns only a correction to add to them."""


class Readout(NamedTuple):
    """A linear layer."""

    weight: NDArray
    """(outputs, features)"""
    bias: NDArray

    def __call__(self, features: NDArray) -> NDArray:
        """Return (windows, outputs): logits, or values in the label's unit."""
        return features @ self.weight.T.astype(features.dtype) + self.bias


class _HeadFeatures(NamedTuple):
    """The windows that have one head's label, with standardised features."""

    features: NDArray
    truth: NDArray
    offset: NDArray | float


def fit_probe(
    heads: Sequence[Head], train: Features, validation: Features, penalties: Sequence[float] = PENALTIES
) -> dict[str, Readout]:
    """Fit each head's layer to `train`, with the one of `penalties` that does best on `validation`."""
    scaler = StandardScaler()
    for rows in gen_batches(len(train.features), ROWS_AT_ONCE):
        scaler.partial_fit(train.features[rows])
    # A feature that is nearly constant varies by rounding error alone, which must not be magnified.
    spread = np.hypot(scaler.scale_, 0.01 * np.abs(scaler.mean_))

    def of_head(examples: Features, number: int) -> _HeadFeatures:
        known = np.isfinite(examples.targets[:, number])
        features = examples.features[known]  # a copy, which is then changed in place
        features -= scaler.mean_
        features /= spread
        offset = examples.offsets.get(heads[number].name)
        return _HeadFeatures(
            features, examples.targets[known, number], 0.0 if offset is None else offset[known]
        )

    layers = {}
    for number, head in enumerate(heads):
        is_correction = head.name in train.offsets
        fit = _ridges if head.kind == "regression" else _classifiers
        fits = fit(head, of_head(train, number), penalties, intercept=not is_correction)
        layer = _best_penalty(head, fits, of_head(validation, number), is_correction)
        weight, bias = fold_standardisation(*layer, scaler.mean_, spread)
        layers[head.name] = Readout(weight.astype(np.float32), bias.astype(np.float32))
    return layers


def _best_penalty(
    head: Head, fits: Iterator[Readout], validation: _HeadFeatures, is_correction: bool
) -> Readout:
    """Relax the penalty until validation has stopped improving.

    The loss only breaks ties: by itself it prefers penalties so strong that the ranking suffers. A correction
    starts as none at all, has no intercept, and must improve the ranking itself.
    """

    def rating(layer: Readout) -> tuple[float, float]:
        outputs = layer(validation.features) + validation.offset
        score = selection_score([head], activate([head], outputs), validation.truth[:, None])
        loss, _ = _loss_and_gradient(head, outputs, validation.truth)
        return score, 0.0 if is_correction else -loss

    outputs = len(head.outputs)
    best = Readout(np.zeros((outputs, validation.features.shape[1])), np.zeros(outputs))
    best_rating = rating(best) if is_correction else (-np.inf, -np.inf)
    failures = 0
    for layer in fits:
        failures += 1
        if (layer_rating := rating(layer)) > best_rating:
            best, best_rating = layer, layer_rating
            failures = 0
        if failures >= PATIENCE and not is_correction:
            break
    return best


def _ridges(
    head: Head, train: _HeadFeatures, penalties: Sequence[float], intercept: bool
) -> Iterator[Readout]:
    """Yield a fit for each penalty. Made together, they share the costly product of the features."""
    remainder = train.truth[:, None] - train.offset
    ridge = Ridge(np.array(penalties), fit_intercept=intercept, copy_X=False)
    ridge.fit(train.features.astype(float), np.tile(remainder, len(penalties)))
    biases = np.broadcast_to(ridge.intercept_, len(penalties))
    for weight, bias in zip(np.atleast_2d(ridge.coef_), biases, strict=True):
        yield Readout(weight[None], np.array([bias]))


def _classifiers(
    head: Head, train: _HeadFeatures, penalties: Sequence[float], intercept: bool
) -> Iterator[Readout]:
    """Yield a fit for each penalty, each starting from the last. scikit-learn's cannot take an offset."""
    count, width = train.features.shape

    def as_layer(parameters: NDArray) -> Readout:
        rows = parameters.reshape(-1, width + 1)
        return Readout(rows[:, :-1], rows[:, -1])

    def objective(parameters: NDArray, penalty: float) -> tuple[float, NDArray]:
        layer = as_layer(parameters)
        loss, gradient = _loss_and_gradient(head, layer(train.features) + train.offset, train.truth)
        loss += penalty / 2 * np.sum(layer.weight**2)
        by_weight = gradient.T.astype(train.features.dtype) @ train.features + penalty * layer.weight
        by_bias = gradient.sum(axis=0) if intercept else np.zeros(len(layer.bias))
        return loss / count, np.column_stack([by_weight, by_bias]).ravel() / count

    parameters = np.zeros(len(head.outputs) * (width + 1))
    for penalty in penalties:
        options = {"maxiter": 200, "gtol": 1e-3}
        parameters = minimize(objective, parameters, (penalty,), "L-BFGS-B", jac=True, options=options).x
        yield as_layer(parameters)


def _loss_and_gradient(head: Head, outputs: NDArray, truth: NDArray) -> tuple[float, NDArray]:
    """Return the summed loss, and its gradient with respect to the (windows, outputs)."""
    if head.kind == "multiclass":
        is_class = truth[:, None] == np.arange(outputs.shape[1])
        log_probabilities = log_softmax(outputs, axis=1)
        return -log_probabilities[is_class].sum(), np.exp(log_probabilities) - is_class
    truth = truth[:, None]
    if head.kind == "binary":
        return np.sum(np.logaddexp(0, outputs) - truth * outputs), expit(outputs) - truth
    return np.abs(outputs - truth).sum(), np.sign(outputs - truth)
