"""The words for the parts of a split, and for yes and no, as manifests and prediction tables spell them."""

import polars as pl

from himae.errors import InputError

PARTS = ("train", "validation", "test")
SPELLINGS = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("validation", "val", "valid", "validate", "dev", "tune", "tuning"), "validation")
    | dict.fromkeys(("test", "testing", "holdout", "hold-out", "held-out"), "test")
)
TRUTH = dict.fromkeys(("0", "no", "n", "false"), "0") | dict.fromkeys(("1", "yes", "y", "true"), "1")


def checked_splits(rows: pl.DataFrame) -> pl.DataFrame:
    """Spell the `split` column one way, and refuse a person who is in two splits."""
    split = rows["split"].cast(pl.String).str.to_lowercase()
    unknown = sorted(set(split.drop_nulls().unique()) - set(SPELLINGS))
    if unknown:
        raise InputError(f"the split column holds {unknown[0]!r}: use train, validation or test")
    rows = rows.with_columns(split.replace(SPELLINGS))
    pairs = rows.select("person_id", "split").drop_nulls().unique(maintain_order=True)
    twice = pairs.filter(pl.col("person_id").is_duplicated())["person_id"]
    if len(twice):
        raise InputError(
            f"person {twice[0]} is in two splits, so the split would leak: keep each person in one"
        )
    return rows
