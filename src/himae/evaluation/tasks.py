"""Sorting predictions into tasks whose models scored the same windows, or refusing to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from himae.errors import InputError

WINDOW = ("person_id", "sample_id", "fold")  # together they name a window


class Run(NamedTuple):
    """One set of scores. Only a study's extra runs have a stage, or a budget and a draw."""

    model: str
    regime: str
    stage: float | None = None
    scale_s: float | None = None
    budget: float | None = None
    draw: float | None = None

    @property
    def is_main(self) -> bool:
        return self.stage is None and self.budget is None

    @property
    def names(self) -> dict[str, str]:
        return {"model": self.model, "regime": self.regime}

    def __str__(self) -> str:
        details = [
            f"{name} {value:g}" for name in ("stage", "budget", "draw") if (value := getattr(self, name))
        ]
        return f"{self.model} ({', '.join([self.regime, *details])})"


@dataclass(frozen=True)
class Split:
    windows: pl.DataFrame  # sorted by WINDOW, with y_true and the covariates
    scores: dict[Run, np.ndarray]  # in the same order

    @property
    def labels(self) -> np.ndarray:
        return self.windows["y_true"].to_numpy()

    def folds(self) -> dict[str | None, np.ndarray]:
        """The rows of each fold; a table without folds is one fold, None."""
        if "fold" not in self.windows.columns:
            return {None: np.arange(len(self.windows))}
        return {fold: rows.to_numpy() for (fold,), rows in sorted(_groups(self.windows, ["fold"]))}


@dataclass(frozen=True)
class Task:
    name: str
    is_binary: bool
    test: Split
    validation: Split


def split_tasks(table: pl.DataFrame) -> Iterator[Task]:
    """Yield each task in order of appearance."""
    for name in table["task"].unique(maintain_order=True):
        rows = table.filter(pl.col("task") == name)
        try:
            _refuse_leaks(rows)
            test = _pair_up(rows, "test")
            if not test.scores:
                raise InputError("there are no test rows to evaluate.")
            validation = _pair_up(rows, "validation")
            if untested := [run for run in validation.scores if run not in test.scores]:
                raise InputError(f"{untested[0]} has no test rows. All models must score the same windows.")
            yield Task(name, _is_binary(test, validation), test, validation)
        except InputError as error:
            raise InputError(f"Task {name}: {error}") from None


def _groups(table: pl.DataFrame | pl.LazyFrame, keys: list[str]) -> Iterator[tuple[tuple, pl.Series]]:
    """Each distinct value of `keys` with its row numbers, in order of appearance."""
    groups = table.lazy().with_row_index("row").group_by(keys, maintain_order=True).agg("row").collect()
    return zip(groups.select(keys).iter_rows(), groups["row"], strict=True)


def _refuse_leaks(rows: pl.DataFrame) -> None:
    fold = ["fold"] if "fold" in rows.columns else []
    places = (
        rows.lazy().select("person_id", *fold, "split").unique().collect(engine="streaming").sort(pl.all())
    )
    leaks = places.filter(pl.len().over("person_id", *fold) > 1)
    if len(leaks):
        where = f" of fold {leaks['fold'][0]}" if fold else ""
        others = leaks["person_id"].n_unique() - 1
        raise InputError(
            f"person {leaks['person_id'][0]} is in both the {leaks['split'][0]} and the {leaks['split'][1]} "
            f"split{where}{f' (and {others:,} more)' if others else ''}, so the results would leak. "
            "Split by participant."
        )
    repeats = places.filter(pl.col("split") == "test").filter(pl.len().over("person_id") > 1)
    if len(repeats):
        raise InputError(
            f"person {repeats['person_id'][0]} is in the test split of folds {repeats['fold'][0]} and "
            f"{repeats['fold'][1]}. Split by participant, and test each one once."
        )


def _pair_up(table: pl.DataFrame, split: str) -> Split:
    """Put every run's rows of one split in the same order."""
    run_columns = [name for name in Run._fields if name in table.columns]
    key = [name for name in WINDOW if name in table.columns]
    slim = table.drop("task", "split", *run_columns)
    windows, scores = slim.clear(), dict[Run, np.ndarray]()
    for (its_split, *values), numbers in _groups(table, ["split", *run_columns]):
        if its_split != split:
            continue
        run, rows = Run(**dict(zip(run_columns, values, strict=True))), slim[numbers].sort(key)
        repeated = rows.filter(pl.all_horizontal(pl.col(key) == pl.col(key).shift()))
        if len(repeated):
            raise InputError(
                f"{run} has duplicate {split} rows for {_window(repeated)}. Give each window one row."
            )
        if scores:
            _refuse_differences({next(iter(scores)): windows, run: rows}, key, split)
        else:
            windows = rows.drop("y_score")
        scores[run] = rows["y_score"].to_numpy()
    return Split(windows, scores)


def _refuse_differences(runs: dict[Run, pl.DataFrame], key: list[str], split: str) -> None:
    (first, ours), (second, theirs) = runs.items()
    if not ours.select(key).equals(theirs.select(key)):
        for has, lacks in (first, second), (second, first):
            if len(extra := runs[has].join(runs[lacks], on=key, how="anti", maintain_order="left")):
                raise InputError(
                    f"the {split} windows differ between models: {lacks} is missing {len(extra):,} that "
                    f"{has} has, such as {_window(extra)}. All models must score the same windows."
                )
    # The tolerance lets a measured label pass through float32 for one model and not for another.
    if len(rows := np.flatnonzero(~np.isclose(ours["y_true"], theirs["y_true"], rtol=1e-6, atol=0))):
        row = int(rows[0])
        raise InputError(
            f"the labels differ between models: y_true of {_window(ours[row])} is {ours['y_true'][row]:g} "
            f"for {first} and {theirs['y_true'][row]:g} for {second}. All models must share their labels."
        )


def _window(rows: pl.DataFrame) -> str:
    return f"sample {rows['sample_id'][0]} of person {rows['person_id'][0]}"


def _is_binary(test: Split, validation: Split) -> bool:
    """Labels of 0 and 1 are classes, and any others are measurements, unless they look like classes too."""
    if np.ptp(test.labels) == 0:
        raise InputError(
            f"the test rows hold one class only (y_true is always {test.labels[0]:g}), so there is nothing "
            "to tell apart. Choose a test split with both classes."
        )
    values = np.union1d(test.labels, validation.labels)
    if values.tolist() == [0, 1]:
        return True
    probabilities = all(scores.min() >= 0 and scores.max() <= 1 for scores in test.scores.values())
    if len(values) == 2 or (probabilities and (values % 1 == 0).all()):
        shown = ", ".join(f"{value:g}" for value in values[:6]) + (", ..." if len(values) > 6 else "")
        raise InputError(
            f"y_true looks like class codes ({shown}). Write 0 for negative and 1 for positive, with one "
            "task for each class of a multi-class label."
        )
    return False
