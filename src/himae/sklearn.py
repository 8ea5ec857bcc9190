"""HiMAE as a scikit-learn transformer."""

from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from himae.models.model import load


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Each row of X is one window of PPG, systole up, that lasts `seconds`, at whatever rate that implies.

    By default it lasts as long as the model's own windows. `fit` loads the model and learns nothing.
    """

    def __init__(
        self,
        model: str | PathLike[str] = "base",
        *,
        seconds: float | None = None,
        stage: int | str | None = None,
        pooling: str | None = None,
        device: str = "cpu",
    ) -> None:
        self.model, self.seconds, self.stage, self.pooling, self.device = (
            model,
            seconds,
            stage,
            pooling,
            device,
        )

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        validate_data(self, X, ensure_min_features=2)
        self.model_ = load(self.model, self.device)
        config = self.model_.config
        self.conditioning_ = config.conditioning.with_duration(self.seconds)
        if self.seconds is None and self.n_features_in_ != config.conditioning.length:
            raise ValueError(
                f"Rows of {self.n_features_in_} samples are not the model's windows of "
                f"{config.conditioning.length}: say how long they last with Embedder(seconds=...)."
            )
        self.pooling_ = config.pooling.override(self.stage, self.pooling)
        self._n_features_out = self.pooling_.width(config.architecture)
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        raw = validate_data(self, X, dtype=np.float64, reset=False)
        if self.conditioning_ == self.model_.config.conditioning:
            return self.model_.embed_raw(raw, self.pooling_)
        return self.model_.embed_conditioned(self.conditioning_.apply(raw), self.pooling_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
