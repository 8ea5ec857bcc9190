"""The parts of a split, as manifests and prediction tables spell them."""

import polars as pl

from himae.errors import InputError

PARTS = ("train", "validation", "test")
SPELLINGS = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("validation", "val", "valid", "validate", "dev", "tune", "tuning"), "validation")
    | dict.fromkeys(("test", "testing", "holdout", "hold-out", "held-out"), "test")
)


def checked_splits(rows: pl.DataFrame) -> pl.DataFrame:
    """Spell the `split` column one way, and refuse a person who is in two splits."""
    split = rows["split"].cast(pl.String).str.to_lowercase()
    if unknown := sorted(set(split.drop_nulls()) - set(SPELLINGS)):
        raise InputError(f"the split column holds {unknown[0]!r}; use train, validation or test")
    rows = rows.with_columns(split.replace(SPELLINGS))
    pairs = rows.select("person_id", "split").drop_nulls().unique(maintain_order=True)
    if len(twice := pairs.filter(pl.col("person_id").is_duplicated())):
        person = twice["person_id"][0]
        raise InputError(
            f"person {person} is in two splits, so the split would leak; keep each person in one"
        )
    return rows
