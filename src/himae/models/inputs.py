"""Checking the arrays that users hand to a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from himae.errors import InputError
from himae.signal.conditioning import Conditioning


def as_windows(x: Any, conditioning: Conditioning) -> NDArray:
    """Give windows as an (N, length) array of floats, with NaN for what a masked array hides."""
    length = conditioning.length
    if type(x) is np.ndarray and x.dtype.kind == "f" and x.shape[1:] == (length,):
        return x
    try:
        raw = np.atleast_2d(np.asarray(np.ma.asarray(x, np.float64).filled(np.nan)))
    except (TypeError, ValueError) as error:
        raise InputError(f"Windows must be an array of numbers ({error}).") from error
    if raw.shape[1:] not in ((length,), (1, length)):
        raise InputError(
            f"Expected windows of shape (N, {length}) at {conditioning.rate:g} Hz, not {raw.shape}. "
            "For a recording at any rate, use himae.screen or himae.embed."
        )
    return raw.reshape(len(raw), length)


def as_mask(mask: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Give a mask for one window, or for each, as booleans of the windows' shape (N, length)."""
    given, (count, length) = np.asarray(mask), shape
    fits = given.shape[-1:] == (length,) and given.size in (length, count * length)
    if not fits or not np.isin(given, (0, 1)).all():
        raise InputError(
            f"The mask must hold true or false for each sample: {shape} or ({length},), not {given.shape}."
        )
    return np.broadcast_to(given.reshape(-1, length).astype(bool), shape)
