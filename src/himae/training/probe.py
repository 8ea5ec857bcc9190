"""Linear heads on fixed features: logistic or ridge regression, as strongly penalised as validation likes."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from himae.config import Head
from himae.training.scoring import head_loss, merit

PENALTIES = (1e5, 1e4, 1e3, 1e2, 1e1, 1e0, 1e-1)
ABSENT_CLASS_LOGIT = -30.0


def fit_probe(
    heads: Sequence[Head], train: tuple[NDArray, NDArray], validation: tuple[NDArray, NDArray]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The weight (outputs, D) and bias of one linear layer, from (features, targets) of each part."""
    scaler = StandardScaler().fit(train[0])
    spread = np.hypot(
        scaler.scale_, 1e-4 * np.abs(scaler.mean_)
    )  # a near-constant feature is only rounding error
    fitted = []
    for i, head in enumerate(heads):
        parts = [
            ((x[np.isfinite(y[:, i])] - scaler.mean_) / spread, y[np.isfinite(y[:, i]), i])
            for x, y in (train, validation)
        ]
        fitted.append(_best_penalty(head, *parts))
    weight = np.vstack([weight for weight, _ in fitted]) / spread
    bias = np.concatenate([bias for _, bias in fitted]) - weight @ scaler.mean_
    return weight.astype(np.float32), bias.astype(np.float32)


def _best_penalty(
    head: Head, train: tuple[NDArray, NDArray], validation: tuple[NDArray, NDArray]
) -> tuple[NDArray, NDArray]:
    """Relax the penalty until validation has failed to improve twice.

    The loss only breaks ties: by itself it prefers penalties so strong that the ranking suffers.
    """
    classifier = LogisticRegression(warm_start=True, max_iter=200, tol=1e-3)
    x = train[0].astype(np.float32)
    tried: list[tuple[tuple[float, float], NDArray, NDArray]] = []
    for penalty in PENALTIES:
        if head.kind == "regression":
            ridge = Ridge(penalty).fit(*train)
            weight, bias = ridge.coef_[None], np.array([ridge.intercept_])
        else:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                weight, bias = _logits(head, classifier.set_params(C=1 / penalty).fit(x, train[1]))
        outputs, truth = validation[0] @ weight.T + bias, validation[1]
        tried.append(
            ((merit([head], outputs, truth[:, None]), -head_loss(head, outputs, truth)), weight, bias)
        )
        best = max(range(len(tried)), key=lambda i: tried[i][0])
        if best < len(tried) - 2:
            break
    return tried[best][1:]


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
