"""What a DATA argument lists: a manifest, the authors' pretraining index, or one HDF5 file of windows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from himae.cohorts.labels import EVENTS, interval_windows, is_measurement, label_windows, resolve_events
from himae.cohorts.parts import checked_splits
from himae.errors import InputError
from himae.readers.precut import HDF5_SUFFIXES
from himae.readers.sources import Input, Source, open_source
from himae.readers.tables import read_table
from himae.signal.conditioning import Conditioning

OPTIONS = ("rate", "channel", "polarity")


@dataclass(frozen=True)
class Entry:
    """One input, with the manifest's rows about it."""

    input: Input
    intervals: pl.DataFrame | None = None
    """`start_s`, `end_s`, `person_id` and labels. A row about the whole recording runs from 0 to infinity."""
    measurements: tuple[str, ...] = ()
    folder: Path = Path()

    def mark_crashed(self) -> "Entry":
        return self if self.input.fatal else replace(self, input=self.input.mark_crashed())

    def open(self, conditioning: Conditioning, hop: float | None) -> Source:
        """The input's windows that the manifest covers, each with its participant and labels."""
        source, seconds = open_source(self.input, conditioning, hop), conditioning.seconds
        if self.intervals is None or source.understood.error:
            return source
        rows = source.rows
        if (duration := source.understood.seconds) is None:
            rows = rows.filter(_covered(rows["start_s"].to_numpy(), seconds, self.intervals))
        else:
            rows = pl.DataFrame({"start_s": interval_windows(self.intervals, duration, seconds, hop)})
        if rows.is_empty():
            raise InputError(f"no whole window of {seconds:g} s lies inside its intervals (start_s to end_s)")
        labels = label_windows(rows["start_s"].to_numpy(), seconds, self.intervals, self.measurements)
        if "person_id" in rows.columns and rows["person_id"].n_unique() > 1:
            labels = labels.drop("person_id")  # the file knows better whose each window is
        rows = resolve_events(rows.with_columns(labels), seconds, self.folder)
        return replace(source, rows=rows)


def read_entries(data: Path, **options: Any) -> list[Entry]:
    """`options` (rate, channel, polarity) apply wherever the manifest leaves them open."""
    if data.suffix.lower() in HDF5_SUFFIXES:
        return [Entry(Input(data.resolve(), data.name, **options))]
    if data.is_dir() and not (data := data / "manifest.csv").is_file():
        raise InputError(f"{data.parent} is not a finished window store, and holds no manifest.csv.")
    try:
        text = ("path", "local_path", "global_idx", "person_id", "channel", "polarity", "split")
        table = read_table(data, text=text, expect=("path", "person_id", "local_path", "global_idx"))
        if table.is_empty():
            raise InputError("it lists no recordings")
        if {"local_path", "global_idx"} <= set(table.columns):
            return _index_entries(table, data.parent.resolve(), options)
        return _manifest_entries(_checked(table), data.parent.resolve(), options)
    except InputError as error:
        raise InputError(f"{data}: {error}") from error


def _checked(table: pl.DataFrame) -> pl.DataFrame:
    reasons = {"path": "", "person_id": ": without participant ids a split would leak"}
    for name, reason in reasons.items():
        if name not in table.columns:
            raise InputError(
                f"a manifest needs a {name} column{reason} (found {', '.join(table.columns[:12])})"
            )
        if table[name].has_nulls():
            raise InputError(f"data row {table[name].is_null().arg_true()[0] + 1} has no {name}{reason}")
    table = table.with_columns(
        pl.lit(None).alias(name) for name in (*OPTIONS, "start_s", "end_s") if name not in table
    )
    for name in ("rate", "start_s", "end_s"):
        words = table[name].filter(table[name].cast(float, strict=False).is_null()).drop_nulls()
        if len(words):
            raise InputError(f"the {name} column holds {words[0]!r}, which is not a number")
    table = table.with_columns(
        pl.col("path").str.replace_all("\\", "/", literal=True).str.strip_prefix("./"),
        pl.col("rate").cast(float),
        pl.col("polarity").cast(pl.String).str.to_lowercase(),
        pl.col("start_s").cast(float).fill_null(0),
        pl.col("end_s").cast(float).fill_null(np.inf),
    )
    if unknown := sorted(set(table["polarity"].drop_nulls()) - {"up", "down"}):
        raise InputError(f"the polarity column holds {unknown[0]!r}; use up or down")
    if len(wrong := table.filter(~pl.col("start_s").is_between(0, pl.col("end_s"), closed="left"))):
        raise InputError(f"an interval of {wrong['path'][0]} does not have 0 <= start_s < end_s")
    reached = pl.col("end_s").cum_max().shift().over("path", "channel")
    changed = pl.col("person_id") != pl.col("person_id").shift().over("path", "channel")
    if len(shared := table.sort("start_s").filter(changed & (pl.col("start_s") < reached))):
        raise InputError(f"{shared['path'][0]} is listed under two people, so a split would leak")
    return checked_splits(table) if "split" in table.columns else table


def _manifest_entries(table: pl.DataFrame, folder: Path, options: dict[str, Any]) -> list[Entry]:
    measurements = tuple(c.name for c in table if is_measurement(c) and not c.name.endswith(EVENTS))
    entries = []
    for (path, _, *given), rows in table.group_by("path", "person_id", *OPTIONS, maintain_order=True):
        chosen = options | {
            name: value for name, value in zip(OPTIONS, given, strict=True) if value is not None
        }
        intervals = rows.drop("path", *OPTIONS)
        inputs = Input(folder / str(path), str(path), **chosen).expand()
        entries += [Entry(one, intervals, measurements, folder) for one in inputs]
    return entries


def _index_entries(index: pl.DataFrame, folder: Path, options: dict[str, Any]) -> list[Entry]:
    """The authors' index names no participants, unless the user has added a `person_id` column."""
    if index["local_path"].has_nulls() or index["global_idx"].has_nulls():
        raise InputError("every row of a pretraining index needs a local_path and a global_idx")
    if "person_id" not in index.columns:
        index = index.with_columns(person_id=pl.lit(None, pl.String))
    entries = []
    for path, person, keys in (
        index.group_by("local_path", "person_id", maintain_order=True).agg("global_idx").rows()
    ):
        # The authors' paths start from wherever their script ran, which is at or above the index.
        file = next(
            (base / path for base in (folder, *folder.parents) if (base / path).is_file()), folder / path
        )
        whole = pl.DataFrame(
            {"start_s": 0.0, "end_s": np.inf, "person_id": pl.Series([person], dtype=pl.String)}
        )
        entries.append(Entry(Input(file, path, keys=tuple(keys), **options), whole))
    return entries


def _covered(start_s: np.ndarray, seconds: float, intervals: pl.DataFrame) -> np.ndarray:
    inside = np.zeros(len(start_s), bool)
    for begin, end in intervals.select("start_s", "end_s").rows():
        inside[np.searchsorted(start_s, begin) : np.searchsorted(start_s, end - seconds, side="right")] = True
    return inside
