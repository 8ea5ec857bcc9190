"""Sorting predictions into tasks whose models scored the same windows, or refusing to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.evaluation.predictions import OWN_THRESHOLD

WINDOW = ("person_id", "sample_id", "fold")  # together they name a window


class Method(NamedTuple):
    """What gave one set of scores: a model in a regime, or a study's variant with a stage or a budget."""

    model: str
    regime: str
    stage: float | None = None
    scale_s: float | None = None
    budget: float | None = None
    draw: float | None = None

    @property
    def is_main(self) -> bool:
        """Whether this is the model itself, and no variant of it."""
        return self.stage is None and self.budget is None

    @property
    def names(self) -> dict[str, str]:
        """The columns that name it in a result table."""
        return {"model": self.model, "regime": self.regime}

    def __str__(self) -> str:
        variant = {"stage": self.stage, "budget": self.budget, "draw": self.draw}
        details = [f"{name} {value:g}" for name, value in variant.items() if value]
        return f"{self.model} ({', '.join([self.regime, *details])})"


@dataclass(frozen=True)
class PairedScores:
    """Every method's scores for the same windows, in the same order."""

    windows: pl.DataFrame
    """Sorted by `WINDOW`, with `y_true` and the covariates."""
    scores: dict[Method, np.ndarray]
    own_thresholds: dict[Method, np.ndarray]
    """For the ready models, which come with a threshold: its value at each window."""

    @property
    def labels(self) -> np.ndarray:
        """The truth for each window."""
        return self.windows["y_true"].to_numpy()

    def folds(self) -> dict[str | None, np.ndarray]:
        """Return the rows of each fold. A table without folds is one fold, None."""
        if "fold" not in self.windows.columns:
            return {None: np.arange(len(self.windows))}
        return {fold: rows.to_numpy() for (fold,), rows in sorted(_groups(self.windows, ["fold"]))}


@dataclass(frozen=True)
class Task:
    """One label, with its test and validation scores."""

    name: str
    is_binary: bool
    test: PairedScores
    validation: PairedScores


def split_tasks(table: pl.DataFrame, binary: Mapping[str, bool] | None = None) -> Iterator[Task]:
    """Yield each task in order of appearance. Unless `binary` says which are, their labels decide."""
    for name in table["task"].unique(maintain_order=True):
        rows = table.filter(pl.col("task") == name)
        try:
            _refuse_leaks(rows)
            test = _pair_up(rows, "test")
            if not test.scores:
                raise InputError("there are no test rows to evaluate.")
            validation = _pair_up(rows, "validation")
            if untested := [method for method in validation.scores if method not in test.scores]:
                raise InputError(f"{untested[0]} has no test rows. All models must score the same windows.")
            is_binary = binary[name] if binary else _is_binary(test, validation)
        except InputError as error:
            raise InputError(f"Task {name}: {error}") from None
        yield Task(name, is_binary, test, validation)


def _groups(table: pl.DataFrame, keys: list[str]) -> Iterator[tuple[tuple, pl.Series]]:
    """Yield each distinct value of `keys` with its row numbers, in order of appearance."""
    groups = table.lazy().with_row_index("row").group_by(keys, maintain_order=True).agg("row").collect()
    return zip(groups.select(keys).iter_rows(), groups["row"], strict=True)


def _refuse_leaks(rows: pl.DataFrame) -> None:
    fold = ["fold"] if "fold" in rows.columns else []
    places = rows.lazy().select("person_id", *fold, "split").unique().collect(engine="streaming")
    places = places.sort(pl.all())

    leaks = places.filter(pl.len().over("person_id", *fold) > 1)
    if len(leaks):
        where = f" of fold {leaks['fold'][0]}" if fold else ""
        others = leaks["person_id"].n_unique() - 1
        more = f" (and {others:,} more)" if others else ""
        raise InputError(
            f"person {leaks['person_id'][0]} is in both the {leaks['split'][0]} and the {leaks['split'][1]} "
            f"split{where}{more}, so the results would leak. Split by participant."
        )

    repeats = places.filter(pl.col("split") == "test").filter(pl.len().over("person_id") > 1)
    if len(repeats):
        raise InputError(
            f"person {repeats['person_id'][0]} is in the test split of folds {repeats['fold'][0]} and "
            f"{repeats['fold'][1]}. Split by participant, and test each one once."
        )


def _pair_up(table: pl.DataFrame, split: str) -> PairedScores:
    """Put every method's rows of one split in the same order."""
    method_columns = [name for name in Method._fields if name in table.columns]
    key = [name for name in WINDOW if name in table.columns]
    slim = table.drop("task", "split", *method_columns)
    windows = slim.clear()
    scores: dict[Method, np.ndarray] = {}
    own_thresholds: dict[Method, np.ndarray] = {}
    for (its_split, *names), row_numbers in _groups(table, ["split", *method_columns]):
        if its_split != split:
            continue
        method = Method(**dict(zip(method_columns, names, strict=True)))
        rows = slim[row_numbers].sort(key)
        repeated = rows.filter(pl.all_horizontal(pl.col(key) == pl.col(key).shift()))
        if len(repeated):
            raise InputError(
                f"{method} has duplicate {split} rows for {_first_window(repeated)}. "
                "Give each window one row."
            )
        if scores:
            first = next(iter(scores))
            _refuse_differences({first: windows, method: rows}, key, split)
        else:
            windows = rows.drop("y_score")
        scores[method] = rows["y_score"].to_numpy()
        if OWN_THRESHOLD in rows.columns and not rows[OWN_THRESHOLD].has_nulls():
            own_thresholds[method] = rows[OWN_THRESHOLD].to_numpy()
    return PairedScores(windows, scores, own_thresholds)


def _refuse_differences(rows_of: dict[Method, pl.DataFrame], key: list[str], split: str) -> None:
    """Two methods must have the same windows, with the same labels."""
    (first, ours), (second, theirs) = rows_of.items()
    if not ours.select(key).equals(theirs.select(key)):
        for has, lacks in (first, second), (second, first):
            extra = rows_of[has].join(rows_of[lacks], on=key, how="anti", maintain_order="left")
            if len(extra):
                raise InputError(
                    f"the {split} windows differ between models: {lacks} is missing {len(extra):,} that "
                    f"{has} has, such as {_first_window(extra)}. All models must score the same windows."
                )
    # The tolerance lets a measured label pass through float32 for one model and not for another.
    differing = np.flatnonzero(~np.isclose(ours["y_true"], theirs["y_true"], rtol=1e-6, atol=0))
    if len(differing):
        row = int(differing[0])
        raise InputError(
            f"the labels differ between models: y_true of {_first_window(ours[row])} is "
            f"{ours['y_true'][row]:g} for {first} and {theirs['y_true'][row]:g} for {second}. "
            "All models must share their labels."
        )


def _first_window(rows: pl.DataFrame) -> str:
    return f"sample {rows['sample_id'][0]} of person {rows['person_id'][0]}"


def _is_binary(test: PairedScores, validation: PairedScores) -> bool:
    """Labels of 0 and 1 are classes, and any others are measurements, unless they look like classes too."""
    if np.ptp(test.labels) == 0:
        raise InputError(
            f"the test rows hold one class only (y_true is always {test.labels[0]:g}), so there is nothing "
            "to tell apart. Choose a test split with both classes."
        )
    values = np.union1d(test.labels, validation.labels)
    if values.tolist() == [0, 1]:
        return True
    scores_are_probabilities = all(map(are_probabilities, test.scores.values()))
    labels_are_whole = (values % 1 == 0).all()
    if len(values) == 2 or (scores_are_probabilities and labels_are_whole):
        shown = [f"{value:g}" for value in values[:6]]
        if len(values) > len(shown):
            shown.append("...")
        raise InputError(
            f"y_true looks like class codes ({', '.join(shown)}). Write 0 for negative and 1 for positive, "
            "with one task for each class of a multi-class label."
        )
    return False


def are_probabilities(scores: np.ndarray) -> bool:
    """Tell whether every score lies from 0 to 1."""
    return bool(scores.min() >= 0 and scores.max() <= 1)
