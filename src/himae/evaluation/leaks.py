"""Refusing to test a model on the people whom it has learnt from."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import polars as pl

from himae.cohorts.seen import check_unseen, find_overlap
from himae.models.config import Config
from himae.observer import Observer


def has_seen_any(config: Config, heads: Collection[str], fingerprints: list[pl.DataFrame]) -> bool:
    """Tell whether any of these people's labels trained a model, or calibrated one of its `heads`."""
    return any(find_overlap(record, fingerprints).labelled for record in _records(config, heads))


def require_unseen(
    config: Config,
    heads: Collection[str],
    fingerprints: Iterable[pl.DataFrame],
    name: str,
    observer: Observer,
) -> None:
    """Refuse people whose labels trained the model `name`, or calibrated one of its `heads`."""
    if config.heads and "seen" not in config.provenance:
        observer.note(f"{name} keeps no record of whom it learnt from: make sure that they are other people.")
    fingerprints = list(fingerprints)
    for record in _records(config, heads):
        check_unseen(record, fingerprints, name, observer)


def _records(config: Config, heads: Collection[str]) -> list[Mapping[str, Any]]:
    calibrations = config.provenance.get("calibrated", {})
    return [config.provenance, *(record for head, record in calibrations.items() if head in heads)]
