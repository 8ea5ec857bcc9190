"""HiMAE as a scikit-learn transformer."""

from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from himae.errors import InputError
from himae.models.model import load


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Embeds windows of PPG, as a step of a scikit-learn pipeline.

    Each row of X is one window, systole up, that lasts `seconds`, at whatever rate that implies.

    Parameters
    ----------
    model : str or path
        What `himae.load` takes.
    seconds : float, optional
        How long a row lasts. By default, rows are the model's own windows, of 1,000 samples.
    stage : int or "all", optional
        The encoder stage to pool, from 1. By default, the model's own choice.
    pooling : str, optional
        Any of mean, std and max, joined by +. By default, the model's own choice.
    device : {"cpu", "cuda", "auto"}

    Examples
    --------
    >>> x = himae.simulate(20, rate=25).recording.samples.reshape(2, 250)
    >>> himae.sklearn.Embedder(seconds=10, stage=5, pooling="mean").fit_transform(x).shape
    (2, 256)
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
        self.model = model
        self.seconds = seconds
        self.stage = stage
        self.pooling = pooling
        self.device = device

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Load the model. Nothing is learnt.

        Parameters
        ----------
        X : array of shape (N, samples)
        y : ignored

        Returns
        -------
        self

        Raises
        ------
        InputError
            If the rows are not the model's windows, and `seconds` is not given.
        """
        validate_data(self, X, ensure_min_features=2)
        self.model_ = load(self.model, self.device)
        config = self.model_.config
        self.conditioning_ = config.conditioning.with_duration(self.seconds)
        if self.seconds is None and self.n_features_in_ != config.conditioning.length:
            raise InputError(
                f"Rows of {self.n_features_in_} samples are not the model's windows of "
                f"{config.conditioning.length}: say how long they last with Embedder(seconds=...)."
            )
        self.pooling_ = config.pooling.override(self.stage, self.pooling)
        self._n_features_out = self.pooling_.width(config.architecture)
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """Embed windows.

        Parameters
        ----------
        X : array of shape (N, samples)

        Returns
        -------
        ndarray of shape (N, D)

        Raises
        ------
        ValueError
            If a sample is missing or masked, or the rows are not as long as those given to `fit`.
        """
        check_is_fitted(self)
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        raw = validate_data(self, X, dtype=np.float64, reset=False)
        if self.conditioning_ == self.model_.config.conditioning:
            return self.model_.embed_raw(raw, self.pooling_)
        return self.model_.embed_conditioned(self.conditioning_.apply(raw), self.pooling_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
