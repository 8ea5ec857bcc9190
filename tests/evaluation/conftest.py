import numpy as np
import polars as pl
import pytest


def _simulate(skills=None, *, people=45, windows=8, task="pvc", regression=False, seed=0):
    """A simulated prediction table: every third person is in the validation split."""
    generator = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), windows)
    size = len(person)
    labels = generator.normal(70, 10, size) if regression else 1.0 * (generator.random(size) < 0.3)
    rows = pl.DataFrame(
        {
            "task": task,
            "split": np.where(person % 3, "test", "validation"),
            "person_id": [f"{number:03}" for number in person],
            "sample_id": np.arange(size),
            "y_true": labels,
            "sex": np.where(person % 2, "F", "M"),
            "age": 20 + person,
        }
    )
    runs = []
    for (model, regime), skill in (skills or {("resnet", "frozen"): 1, ("HiMAE", "frozen"): 2}).items():
        noise = generator.normal(size=size) + generator.normal(0, 0.5, people)[person]
        scores = labels + 5 * noise / skill if regression else 1 / (1 + np.exp(1 - skill * labels - noise))
        runs.append(rows.with_columns(model=pl.lit(model), regime=pl.lit(regime), y_score=scores.round(3)))
    return pl.concat(runs)


@pytest.fixture(scope="session")
def simulate():
    return _simulate
