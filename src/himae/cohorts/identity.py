"""Who is the same person, and what is the same recording.

A person is their id, which must be spelt one way. A recording is its content. Tables of fingerprints have
the columns `recording` and `person_id`, then those of `fingerprints.SCHEMA`.
"""

from collections.abc import Iterable

import polars as pl

from himae.cohorts.fingerprints import WHOLE
from himae.errors import InputError

NOT_IDS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "unknown", "missing", "", "_", ".", "?")
OWNER = pl.coalesce("person_id", "recording").alias("owner")
"""Whose a window is. Where nobody is named, as in the authors' index, the file stands for the person."""

MOST_COMPARED = 4_000_000  # digests in memory: all those of 1,000 hours, and a sample of more
FEWEST_KEPT = 2  # of a recording's digests, however many recordings there are
FEWEST_MATCHES = 2  # landmarks that two recordings must share
SAME_SHARE = 0.5


def check_people(ids: pl.Series) -> None:
    """Refuse ids that name nobody, and two that may be one person, such as S001 and s001, or 7 and 7.0."""
    people = ids.drop_nulls().unique(maintain_order=True).to_frame("id")
    plain = (
        pl.col("id")
        .str.normalize("NFKC")
        .str.to_uppercase()  # and back, which also joins forms such as ss and the sharp s
        .str.to_lowercase()
        .str.replace_all(r"\p{Cf}", "")
        .str.strip_chars()
        .str.replace(r"^(\d+)[.,]0{1,2}$", "$1")
        .str.replace_all(r"[\s_\p{Pd}]+", "_")
    )
    people = people.with_columns(plain=plain)
    nobody = people.filter(pl.col("plain").is_in(NOT_IDS))["id"]
    if len(nobody):
        raise InputError(
            f"the person_id {nobody[0]!r} names nobody, so a split could leak: "
            "give these recordings their person's id, or leave them out"
        )
    alike = people.filter(pl.col("plain").is_duplicated()).sort("plain", maintain_order=True)["id"]
    if len(alike):
        raise InputError(
            f"the ids {alike[0]!a} and {alike[1]!a} may be one person, so a split could leak: "
            "spell each person one way, and two people clearly apart"
        )


def shared_signal(fingerprints: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Find the recordings of different people that hold the same signal.

    A row gives `owner` and `recording`, `other_owner` and `other_recording`, whether they are `copies` from
    their first sample on, and the `share` of the shorter one that the other holds.
    """
    digests = sample_digests(fingerprints, MOST_COMPARED, keep_all_recordings=True)
    digests = digests.with_columns(OWNER, held=pl.len().over("person_id", "recording"))
    repeated = digests.filter(pl.col("digest").is_duplicated()).sort("owner", "recording")
    # Each is paired with the first holder of its digest only, so that many copies do not make more pairs.
    firsts = pl.col("owner", "person_id", "recording", "position", "held").first().over("digest")
    pairs = repeated.with_columns(firsts.name.prefix("other_")).filter(
        pl.col("owner") != pl.col("other_owner")
    )

    whole = (pl.col("position") == WHOLE).any()
    in_step = (pl.col("position") == pl.col("other_position")).sum() >= FEWEST_MATCHES
    named = (pl.col("person_id").is_not_null() & pl.col("other_person_id").is_not_null()).all()
    shared = pairs.group_by("owner", "recording", "other_owner", "other_recording", maintain_order=True).agg(
        certain=whole | (pl.len() >= FEWEST_MATCHES),
        copies=named & (whole | in_step),
        share=pl.len() / pl.min_horizontal("held", "other_held").first(),
    )
    return shared.filter("certain").drop("certain")


def refuse_copies(shared: pl.DataFrame, excerpts: bool = False) -> None:
    """Refuse one recording under two ids, and with `excerpts` also one that lies mostly within another."""
    same = pl.col("copies")
    if excerpts:
        same |= pl.col("share") >= SAME_SHARE
    pairs = shared.filter(same)
    if pairs.is_empty():
        return
    pair = pairs.row(0, named=True)
    more = f" So do {len(pairs) - 1:,} more pairs." if len(pairs) > 1 else ""
    raise InputError(
        f"{pair['other_recording']} (person {pair['other_owner']}) and {pair['recording']} "
        f"(person {pair['owner']}) hold the same signal: one recording under two people would leak "
        f"across a split.{more} Give both one person_id, or remove one."
    )


def check_distinct(fingerprints: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Refuse a labelled cohort with one recording under two ids, and return its `shared_signal`."""
    shared = shared_signal(fingerprints)
    refuse_copies(shared, excerpts=True)
    return shared


def linked_people(shared: pl.DataFrame) -> dict[str, str]:
    """Map each person who shares signal with others to the first of all those who are linked that way."""
    groups: dict[str, set[str]] = {}
    for one, other in shared.select("owner", "other_owner").unique().rows():
        joined = groups.get(one, {one}) | groups.get(other, {other})
        groups.update(dict.fromkeys(joined, joined))
    return {person: min(group) for person, group in groups.items()}


def sample_digests(
    fingerprints: Iterable[pl.DataFrame], most: int, keep_all_recordings: bool
) -> pl.DataFrame:
    """Keep at most `most` digests, shared evenly among recordings, and chosen alike in every copy.

    With `keep_all_recordings`, each recording keeps a few even if that makes more.
    """
    kept: list[pl.DataFrame] = []
    limit = 2 * most
    for table in fingerprints:
        kept.append(_ranked(table))
        if sum(map(len, kept)) > limit:
            kept = [_best(pl.concat(kept), most, keep_all_recordings)]
            limit = 2 * max(most, len(kept[0]))
    return _best(pl.concat(kept), most, keep_all_recordings)


def _ranked(table: pl.DataFrame) -> pl.DataFrame:
    """Rank each recording's digests: first the lowest of each of its pieces, then the others."""
    recording = ("person_id", "recording")
    table = table.unique([*recording, "digest"], keep="first").sort("digest")
    table = table.with_columns(leading=pl.struct(*recording, "piece").is_first_distinct())
    table = table.sort("leading", descending=True, maintain_order=True)
    return table.with_columns(rank=pl.int_range(pl.len(), dtype=pl.UInt32).over(recording))


def _best(table: pl.DataFrame, most: int, keep_all_recordings: bool) -> pl.DataFrame:
    if len(table) <= most:
        return table
    if keep_all_recordings:
        most = max(most, int((table["rank"] < FEWEST_KEPT).sum()))
    return table.bottom_k(most, by=["rank", "digest"])
