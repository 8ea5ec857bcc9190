"""Deciding polarity with a model's head for it. `screen` lends its head to models that have none."""

from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from himae.models.folder import SCREEN
from himae.models.model import Model, load
from himae.signal.conditioning import Conditioning
from himae.signal.polarity import NewVote, Vote, vote_by_shape

LEAST_WEIGHT = 0.5  # in windows of perfect quality
LEAST_LEANING = 0.5
SETTLING_WEIGHT = 8.0


def vote_for(model: Model | None = None) -> NewVote:
    """Give the way in which polarity is decided for a model's inputs, or with None for a window store."""
    has_heads = model is not None and model.config.polarity and model.config.gate
    return partial(_new_vote, model if has_heads else None)


def _new_vote(model: Model | None, conditioning: Conditioning) -> Vote:
    model = model or _bundled()
    share = model.config.conditioning.seconds / conditioning.seconds
    if share > 1 or not model.config.polarity:
        return vote_by_shape(conditioning)
    return Vote(partial(_ballot, model, share), LEAST_WEIGHT, LEAST_LEANING, SETTLING_WEIGHT)


def _ballot(model: Model, share: float, raw: NDArray) -> tuple[NDArray, NDArray]:
    """Score both signs of each window, or of its parts where the model takes only a `share` of it.

    The difference between the signs cancels any bias of the head, so a negated signal gets the opposite vote.
    """
    length = round(share * raw.shape[1])
    parts = sliding_window_view(raw, length, axis=1)[:, ::length].reshape(-1, length)
    scores = model.named(model.score_raw(np.concatenate([parts, -parts])))
    upright = scores[str(model.config.polarity)].reshape(2, -1)
    quality = scores[str(model.config.gate)].reshape(2, -1)
    return upright[0] - upright[1], quality.max(axis=0)


@cache
def _bundled() -> Model:
    return load(SCREEN)
