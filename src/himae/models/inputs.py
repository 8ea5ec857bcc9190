"""Checking the arrays that users hand to a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from himae.errors import InputError
from himae.signal.conditioning import Conditioning


def as_rows(x: Any) -> NDArray:
    """Give windows as an (N, samples) array of floats, with NaN for what a masked array hides."""
    if type(x) is np.ndarray and x.dtype.kind == "f" and x.ndim == 2 and x.shape[1] > 1:
        return x
    try:
        raw = np.atleast_2d(np.asarray(np.ma.asarray(x, np.float64).filled(np.nan)))
    except (TypeError, ValueError) as error:
        raise InputError(f"Windows must be an array of numbers ({error}).") from error
    if raw.shape[1:-1] not in ((), (1,)) or raw.shape[-1] < 2:
        raise InputError(f"Expected a row of samples for each window, not the shape {raw.shape}.")
    return raw.reshape(len(raw), raw.shape[-1])


def as_windows(x: Any, conditioning: Conditioning) -> NDArray:
    """Do as `as_rows`, for windows at the model's own rate."""
    raw = as_rows(x)
    if raw.shape[1] != conditioning.length:
        raise InputError(
            f"Expected windows of shape (N, {conditioning.length}) at {conditioning.rate:g} Hz, "
            f"not {raw.shape}. For a recording at any rate, use himae.screen or himae.embed."
        )
    return raw


def as_mask(mask: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Give a mask for one window, or for each, as booleans of the windows' shape (N, length)."""
    given, (count, length) = np.asarray(mask), shape
    fits = given.shape[-1:] == (length,) and given.size in (length, count * length)
    if not fits or not np.isin(given, (0, 1)).all():
        raise InputError(
            f"The mask must hold true or false for each sample: {shape} or ({length},), not {given.shape}."
        )
    return np.broadcast_to(given.reshape(-1, length).astype(bool), shape)
