"""Linear heads on fixed features: logistic or ridge regression, as strongly penalised as validation likes."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from himae.models.config import Head
from himae.training.scoring import head_loss, selection_score

PENALTIES = (1e5, 1e4, 1e3, 1e2, 1e1, 1e0, 1e-1)
ABSENT_CLASS_LOGIT = -30.0
ROWS_AT_ONCE = 8192


def fit_probe(
    heads: Sequence[Head], train: tuple[NDArray, NDArray], validation: tuple[NDArray, NDArray]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The weight (outputs, D) and bias of one linear layer, from (features, targets) of each part."""
    scaler = StandardScaler()
    for rows in gen_batches(len(train[0]), ROWS_AT_ONCE):
        scaler.partial_fit(train[0][rows])
    # A feature that is nearly constant varies by rounding error alone, which must not be magnified.
    spread = np.hypot(scaler.scale_, 1e-4 * np.abs(scaler.mean_))

    def standardised(x: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        """The rows with a label, in one copy."""
        known = np.isfinite(y)
        x = x[known]
        x -= scaler.mean_
        x /= spread
        return x, y[known]

    fitted = [
        _best_penalty(head, *(standardised(x, y[:, i]) for x, y in (train, validation)))
        for i, head in enumerate(heads)
    ]
    weight = np.vstack([weight for weight, _ in fitted]) / spread
    bias = np.concatenate([bias for _, bias in fitted]) - weight @ scaler.mean_
    return weight.astype(np.float32), bias.astype(np.float32)


def _best_penalty(
    head: Head, train: tuple[NDArray, NDArray], validation: tuple[NDArray, NDArray]
) -> tuple[NDArray, NDArray]:
    """Relax the penalty until validation has failed to improve twice.

    The loss only breaks ties: by itself it prefers penalties so strong that the ranking suffers.
    """
    tried: list[tuple[tuple[float, float], NDArray, NDArray]] = []
    for weight, bias in _ridges(*train) if head.kind == "regression" else _classifiers(head, *train):
        outputs, truth = validation[0] @ weight.T.astype(np.float32) + bias, validation[1]
        tried.append(
            (
                (selection_score([head], outputs, truth[:, None]), -head_loss(head, outputs, truth)),
                weight,
                bias,
            )
        )
        best = max(range(len(tried)), key=lambda i: tried[i][0])
        if best < len(tried) - 2:
            break
    return tried[best][1:]


def _ridges(x: NDArray, y: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """One for each penalty. Fitted together, they share the costly product of the features."""
    ridge = Ridge(np.array(PENALTIES), copy_X=False).fit(x.astype(float), np.tile(y[:, None], len(PENALTIES)))
    return zip(ridge.coef_[:, None], ridge.intercept_[:, None], strict=True)


def _classifiers(head: Head, x: NDArray, y: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """One for each penalty, each starting from the last."""
    classifier = LogisticRegression(warm_start=True, max_iter=200, tol=1e-3)
    for penalty in PENALTIES:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier.set_params(C=1 / penalty).fit(x, y)
        yield _logits(head, classifier)


def _logits(head: Head, classifier: LogisticRegression) -> tuple[NDArray, NDArray]:
    if head.kind == "binary":
        return classifier.coef_.copy(), classifier.intercept_.copy()
    weight = np.zeros((len(head.classes), classifier.n_features_in_))
    bias = np.full(len(head.classes), ABSENT_CLASS_LOGIT)
    seen = classifier.classes_.astype(int)
    bias[seen] = 0
    fitted = seen[-len(classifier.coef_) :]  # with two classes, scikit-learn fits only the second
    weight[fitted], bias[fitted] = classifier.coef_, classifier.intercept_
    return weight, bias
