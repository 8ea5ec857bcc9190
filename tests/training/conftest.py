import polars as pl
import pytest


@pytest.fixture(scope="session")
def table(manifest):
    """The simulated cohort's manifest, in memory."""
    table = pl.read_csv(manifest, infer_schema=False)
    return table.with_columns(path=f"{manifest.parent}/" + pl.col("path"))
