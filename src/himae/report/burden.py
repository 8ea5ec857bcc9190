"""What one recording's rows add up to."""

from dataclasses import dataclass

import polars as pl

from himae.config import Head

EPISODE_WINDOWS = 3  # flagged in a row, so that a stray window is no alarm


@dataclass(frozen=True)
class Burden:
    flagged: int
    scored: int
    episodes: list[tuple[float, float, float]]
    """The start and length in seconds, and the mean score, of each; longest first."""


def burden(rows: pl.DataFrame, head: Head, seconds: float) -> Burden:
    """A window with no score ends an episode, since nothing is known of it."""
    flag = pl.col(f"{head.name}_flag").fill_null(0)
    runs = (
        rows.group_by(flag.rle_id().alias("\0run"), maintain_order=True)
        .agg(
            pl.col("start_s").first(),
            length=pl.len() * seconds,
            score=pl.col(head.name).mean(),
            count=flag.sum(),
        )
        .filter(pl.col("count") >= EPISODE_WINDOWS)
        .sort("length", descending=True, maintain_order=True)
    )
    flags = rows[f"{head.name}_flag"]
    return Burden(int(flags.sum()), flags.count(), runs.select("start_s", "length", "score").rows())
