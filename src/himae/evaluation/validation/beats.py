"""A model's beats against reference annotations."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from himae.cohorts.columns import BEATS
from himae.evaluation.predictions import READY
from himae.evaluation.scored import Row, estimate
from himae.stats.bootstrap import Bootstrap, count_clusters, ratio
from himae.stats.matching import match_events

HEART_RATE = "heart_rate"
TOLERANCE_S = 0.15
LONGEST_INTERVAL_S = 3.0  # of a heart rate's beats
LONGEST_PAUSE_S = 5.0  # a longer one in the reference is taken for a stretch that nobody annotated


def count_beats(found: pl.DataFrame, reference: pl.DataFrame) -> Iterator[Row]:
    """Yield one recording's counts of reference, found and matched beats: of any kind, PVC and PAC."""
    reference = reference.sort("time_s")
    reference_s = reference["time_s"].to_numpy()
    found = found.filter(_is_annotated(found["time_s"].to_numpy(), reference_s))
    ours, theirs = match_events(found["time_s"].to_numpy(), reference_s, TOLERANCE_S)
    yield {"kind": "any", "reference": len(reference), "found": len(found), "matched": len(ours)}
    if not reference["kind"].count():
        return
    for kind in "pvc", "pac":
        is_found = (found["kind"] == kind).to_numpy()
        is_reference = reference["kind"].eq_missing(kind).to_numpy()
        matched = int(np.sum(is_found[ours] & is_reference[theirs]))
        yield {
            "kind": kind,
            "reference": int(is_reference.sum()),
            "found": int(is_found.sum()),
            "matched": matched,
        }


def heart_rates(reference: pl.DataFrame, start_s: np.ndarray, seconds: float) -> pl.Series:
    """Return each window's heart rate by the mean interval of its reference beats; null if any is missing."""
    times = np.sort(reference["time_s"].to_numpy())
    first = np.searchsorted(times, start_s)
    last = np.searchsorted(times, start_s + seconds) - 1
    holes_so_far = np.cumsum(np.diff(times, prepend=times[:1]) > LONGEST_INTERVAL_S)
    rates = np.full(len(start_s), np.nan)
    usable = np.flatnonzero(last > first)
    first, last = first[usable], last[usable]
    span = times[last] - times[first]
    is_whole = (holes_so_far[last] == holes_so_far[first]) & (span >= seconds / 2)
    rates[usable[is_whole]] = 60 * (last - first)[is_whole] / span[is_whole]
    return pl.Series(HEART_RATE, rates, nan_to_null=True)


def beat_detection(counts: pl.DataFrame, resamples: int, seed: int) -> Iterator[Row]:
    """Yield each model's sensitivity, PPV and F1 for each kind that the reference has."""
    counts = counts.with_columns(person=pl.col("person_id").rank("dense").cast(pl.Int64) - 1)
    for (model, kind), rows in counts.group_by("model", "kind", maintain_order=True):
        if not rows["reference"].sum():
            continue
        bootstrap = Bootstrap.draw(rows["person"].to_numpy(), resamples, seed)
        reference = bootstrap.total(rows["reference"].to_numpy())
        found = bootstrap.total(rows["found"].to_numpy())
        matched = bootstrap.total(rows["matched"].to_numpy())
        participants = count_clusters(bootstrap.cluster[rows["reference"].to_numpy() > 0])
        row = {"task": BEATS, "model": model, "regime": READY, "kind": kind, "participants": participants}
        row |= {"reference_beats": reference[0], "found_beats": found[0]}
        row |= estimate("sensitivity", ratio(matched, reference), participants)
        row |= estimate("ppv", ratio(matched, found), participants)
        yield row | estimate("f1", ratio(2 * matched, reference + found), participants)


def _is_annotated(times_s: np.ndarray, reference_s: np.ndarray) -> np.ndarray:
    """Say which moments lie at a reference beat, or between two that follow each other."""
    bounds = np.r_[-np.inf, reference_s, np.inf]
    following = np.searchsorted(bounds, times_s)
    since = times_s - bounds[following - 1]
    until = bounds[following] - times_s
    return (since + until <= LONGEST_PAUSE_S) | (np.minimum(since, until) <= TOLERANCE_S)
