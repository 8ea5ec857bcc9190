"""Windows, labels and ids that are already in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from himae.errors import InputError, UsageError
from himae.readers.precut import LONGEST_WINDOW, Precut
from himae.readers.tables import normalise_name
from himae.readers.tables.cells import stripped

WINDOW_KEYS = ("ppg", "windows")
ID_KEYS = ("person_id", "patient_ids", "ids")


def is_arrays(data: Any) -> bool:
    """Tell a tuple `(windows, labels, ids)`, or a dict of such arrays, from a path or a table."""
    return isinstance(data, tuple | list | Mapping)


def windows_in_memory(data: Any, labels: str | Sequence[str] | None = None) -> Precut:
    """Check the arrays, and present them like a file of windows. `labels` names those without a name."""
    arrays = _named(data, labels)
    windows_key = next((key for key in WINDOW_KEYS if key in arrays), None)
    id_key = next((key for key in ID_KEYS if key in arrays), None)
    if windows_key is None or id_key is None:
        raise UsageError("A dict of arrays needs the windows under 'ppg' and their ids under 'person_id'.")
    windows = _windows(arrays.pop(windows_key))
    ids = stripped(_column("person_id", arrays.pop(id_key), len(windows)))
    columns = [_column(name, values, len(windows)) for name, values in arrays.items() if name != "person_id"]

    def take(rows: np.ndarray) -> np.ndarray:
        return np.ma.filled(windows[rows].astype(np.float64), np.nan)

    return Precut(windows.shape[1], pl.DataFrame([ids, *columns]), take)


def _named(data: Any, labels: str | Sequence[str] | None) -> dict[str, Any]:
    if isinstance(data, Mapping):
        return {normalise_name(str(name)): values for name, values in data.items()}
    if len(data) != 3:
        raise UsageError(
            "Give arrays as (windows, labels, ids): without each window's person a split would leak."
        )
    windows, values, ids = data
    if values is None:
        named = {}
    elif isinstance(values, Mapping):
        named = dict(values)
    elif hasattr(values, "columns"):
        named = {name: values[name] for name in values.columns}
    else:
        named = _by_name(values, [labels] if isinstance(labels, str) else labels or ["labels"])
    return _named({**named, "ppg": windows, "person_id": ids}, None)


def _by_name(values: Any, names: Sequence[str]) -> dict[str, Any]:
    table = np.ma.asanyarray(values)
    columns = list(table.T) if table.ndim == 2 else [values]
    if len(columns) != len(names):
        raise UsageError(
            f"The labels have shape {table.shape}, but {len(names)} are named: give a column for each."
        )
    return dict(zip(names, columns, strict=True))


def _windows(given: Any) -> np.ndarray:
    try:
        windows = np.asanyarray(given)
    except ValueError as error:
        raise InputError("The windows differ in length: cut them all alike.") from error
    if windows.ndim == 3 and windows.shape[1] == 1:
        windows = windows[:, 0]
    if windows.ndim != 2 or windows.dtype.kind not in "iuf" or not 1 < windows.shape[1] <= LONGEST_WINDOW:
        raise InputError(
            f"The windows are {windows.dtype} of shape {windows.shape}: give numbers as (N, L) or (N, 1, L), "
            f"with up to {LONGEST_WINDOW:,} samples each."
        )
    return windows


def _column(name: str, given: Any, count: int) -> pl.Series:
    """Make a column of numbers or text, with null for None, NaN, pandas' NA and masked values."""
    if hasattr(given, "notna"):
        given = given.astype(object).where(given.notna(), None).to_numpy()
    values = np.ma.asanyarray(given.to_list() if isinstance(given, pl.Series) else given)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has shape {values.shape}: give one value for each of the {count:,} windows."
        )
    cells = [_plain(value) for value in values.ravel().tolist()]
    column = pl.Series(name, cells, strict=False)
    if column.dtype == pl.Object:
        raise InputError(f"{name} must hold numbers or text, with None or NaN where a value is missing.")
    return column.cast(pl.Int64) if column.dtype == pl.Boolean else column


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and np.isnan(value) else value
