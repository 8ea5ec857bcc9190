"""A model's record of whom it learnt from, and the check that a test leaves them out.

The record holds digests of their signal, and no ids: another cohort may use the same ones.
"""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.identity import OWNER, sample_digests
from himae.cohorts.store import Store
from himae.errors import InputError
from himae.observer import QUIET, Observer

MOST_DIGESTS = {"labelled": 16_384, "unlabelled": 4_096}  # that one run adds, at 11 characters each
SPARE_DIGESTS = 16  # of a short recording, since rounding its samples changes some
NAMED_PEOPLE = 3


@dataclass(frozen=True)
class Overlap:
    """The people of a cohort whose signal a model has learnt from."""

    labelled: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    """Those seen only without labels, as in pretraining."""


def record_seen(
    store: Store,
    labelled: NDArray | None = None,
    unlabelled: NDArray | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> dict[str, str]:
    """Make a model's `provenance["seen"]`.

    Parameters
    ----------
    store
        The windows that the model learnt from.
    labelled, unlabelled
        The indices of the windows that shaped it with labels, and without. Their people count as seen.
    inherited
        The provenance of the model that it started from, whose record is kept.

    Returns
    -------
    dict
        Digests under `labelled` and `unlabelled`, as sorted little-endian 64-bit numbers in base64.
    """
    record = {}
    for kind, indices in (("labelled", labelled), ("unlabelled", unlabelled)):
        digests = _recorded(inherited, kind)
        if indices is not None and len(indices):
            fingerprints = store.fingerprints(indices)
            sample = sample_digests(fingerprints, MOST_DIGESTS[kind], keep_all_recordings=kind == "labelled")
            sample = sample.filter(pl.col("leading") | (pl.col("rank") < SPARE_DIGESTS))
            digests = np.union1d(digests, sample["digest"].to_numpy())
        record[kind] = base64.b64encode(digests.astype("<u8").tobytes()).decode()
    return record


def without_seen(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a starting model's provenance without its record, which the new model's own record takes over."""
    return {name: value for name, value in provenance.items() if name != "seen"}


def find_overlap(provenance: Mapping[str, Any], fingerprints: Iterable[pl.DataFrame]) -> Overlap:
    """Find the people in `fingerprints` whom the model with this provenance has seen."""
    recorded = {kind: pl.Series(_recorded(provenance, kind)).implode() for kind in MOST_DIGESTS}
    people: dict[str, set[str]] = {kind: set() for kind in recorded}
    for table in fingerprints:
        for kind, digests in recorded.items():
            people[kind].update(table.filter(pl.col("digest").is_in(digests)).select(OWNER).to_series())
    unlabelled = people["unlabelled"] - people["labelled"]
    return Overlap(tuple(sorted(people["labelled"])), tuple(sorted(unlabelled)))


def check_unseen(
    provenance: Mapping[str, Any],
    fingerprints: Iterable[pl.DataFrame],
    model: str = "The model",
    observer: Observer = QUIET,
) -> Overlap:
    """Refuse a test on people whose labels the model learnt from, and report those seen without labels.

    Parameters
    ----------
    provenance
        That of the model's config.
    fingerprints
        Those of the test people, as from `Store.fingerprints`.
    model
        The model's name, for the messages.
    observer
        Gets a note if some were seen without labels.

    Returns
    -------
    Overlap
        The people seen without labels.

    Raises
    ------
    InputError
        If the model, or one that it started from, learnt from the labels of any of them.
    """
    overlap = find_overlap(provenance, fingerprints)
    if overlap.labelled:
        raise InputError(
            f"{model} has learnt from the labels of {_listed(overlap.labelled)}, so a test on them would "
            "flatter it. Leave them out, or use a model that has not seen their labels."
        )
    if overlap.unlabelled:
        observer.note(f"{model} was pretrained, without labels, on {_listed(overlap.unlabelled)}.")
    return overlap


def _recorded(provenance: Mapping[str, Any] | None, kind: str) -> NDArray[np.uint64]:
    try:
        text = (provenance or {}).get("seen", {}).get(kind, "")
        return np.frombuffer(base64.b64decode(text, validate=True), "<u8")
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError("The record `seen` in the model's config.json is damaged: copy it again.") from error


def _listed(people: tuple[str, ...]) -> str:
    more = ", ..." if len(people) > NAMED_PEOPLE else ""
    return f"{len(people):,} of the test people ({', '.join(people[:NAMED_PEOPLE])}{more})"
