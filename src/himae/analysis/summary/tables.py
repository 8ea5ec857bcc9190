"""One person's rows of the four tables."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from himae import __version__
from himae.analysis.summary.figures import VARIABILITY, figures, variability, with_marks
from himae.analysis.summary.placing import DAY_S
from himae.analysis.tables import covariate_heading
from himae.models.config import Config
from himae.models.model import Model
from himae.report.person import SCORED, Part, Person, score_column
from himae.signal.clocktime import iso_times


@dataclass(frozen=True)
class Summary:
    """The tables of `himae.summary`. The manual defines their columns.

    Attributes
    ----------
    people : polars.DataFrame
        A row for each person.
    days : polars.DataFrame
        A row for each day on which a person has signal.
    episodes : polars.DataFrame
        A row for each episode of atrial fibrillation.
    hrv : polars.DataFrame
        Pulse-rate variability, with a row for every 5 minutes that hold signal.
    """

    people: pl.DataFrame
    days: pl.DataFrame
    episodes: pl.DataFrame
    hrv: pl.DataFrame


def tabulate(person: Person, config: Config) -> Summary:
    """Work out a person's figures. Each row lists its `parts`, and some say where they lie on the axis."""
    seconds = config.conditioning.seconds
    windows = with_marks(person, seconds)
    consecutive = pl.col("consecutive")
    segments = windows.filter(consecutive).group_by("segment", maintain_order=True).agg(_whereabouts())
    if "episode" in windows.columns:
        windows = windows.with_columns(
            onset=pl.col("episode").is_first_distinct() & pl.col("episode").is_not_null()
        )
    if person.beats is not None and "episode" in windows.columns:
        segments = segments.join(variability(windows, person.beats), "segment", "left", maintain_order="left")
        segments = segments.with_columns(pl.col("intervals").fill_null(0))
        windows = windows.join(
            segments.select("segment", *VARIABILITY), "segment", "left", maintain_order="left"
        )
    else:
        segments = segments.clear()

    measures = list(figures(config, windows.columns))
    people = windows.select(
        pl.lit(len(person.parts)).alias("recordings"),
        *measures,
        repeated_hours=round(person.repeated_s / 3600, 6),
        parts=pl.lit(list(range(len(person.parts))), pl.List(pl.UInt32)),
    )
    days = _days(windows.filter(consecutive), person.parts, measures, seconds)
    hrv = _located(segments.drop("segment", "axis_s"), person.parts)
    return Summary(people, days, _episodes(windows, person.parts, seconds), hrv)


def _days(
    windows: pl.DataFrame, parts: Sequence[Part], measures: list[pl.Expr], seconds: float
) -> pl.DataFrame:
    """Group by the local date or, with no clock, by every 24 h from the start."""
    by_date = (pl.col("date") - pl.min("date")).dt.total_days()
    elapsed = ((pl.col("elapsed_s") + seconds / 2) // DAY_S).cast(pl.Int64)
    groups = windows.group_by("course", day=1 + pl.coalesce(by_date, elapsed), maintain_order=True)
    days = groups.agg(pl.first("date"), *measures, *_whereabouts(), end_axis_s=pl.max("axis_s") + seconds)
    part = days["part"]
    zones = pl.Series([one.zone_name for one in parts], dtype=pl.String)
    return days.select(
        "day",
        "date",
        zones.gather(part).alias("timezone"),
        pl.when(pl.col("date").is_null()).then(_names(parts).gather(part)).alias("recording"),
        pl.exclude("course", "day", "date", "part", "start_s"),
    )


def _episodes(windows: pl.DataFrame, parts: Sequence[Part], seconds: float) -> pl.DataFrame:
    if "episode" not in windows.columns:
        windows = windows.with_columns(
            pl.lit(None, pl.Float32).alias(name) for name in ("episode", score_column("af"))
        )
    length = (pl.max("axis_s") + seconds - pl.min("axis_s")).round(3)
    measures = [
        (pl.first("start_s") + length).alias("end_s"),
        length.alias("duration_s"),
        (SCORED.sum() * seconds).alias("scored_s"),
        pl.col(score_column("af")).cast(pl.Float64).mean().round(4).alias("af_mean"),
    ]
    if "heart_rate" in windows.columns:
        measures.append(pl.col("heart_rate").cast(pl.Float64).median().round(1).alias("heart_rate_median"))
    groups = windows.drop_nulls("episode").group_by("episode", maintain_order=True)
    episodes = groups.agg(*measures, *_whereabouts(), last_part=pl.last("part"), last_s=pl.last("start_s"))
    end_time = _times(parts, episodes["last_part"], episodes["last_s"] + seconds)
    episodes = _located(episodes.drop("episode", "last_part", "last_s"), parts)
    leading = ["recording", "start_s", "end_s", "time"]
    return episodes.select(*leading, end_time.alias("end_time"), pl.exclude(leading))


def _whereabouts() -> list[pl.Expr]:
    """Say where a group of windows begins, and which recordings it draws on."""
    return [pl.first("part", "start_s", "axis_s"), pl.col("part").unique().alias("parts")]


def _located(rows: pl.DataFrame, parts: Sequence[Part]) -> pl.DataFrame:
    """Begin each row with `recording`, `start_s` and `time`."""
    time = _times(parts, rows["part"], rows["start_s"])
    return rows.select(_names(parts).gather(rows["part"]), "start_s", time, pl.exclude("part", "start_s"))


def _names(parts: Sequence[Part]) -> pl.Series:
    return pl.Series("recording", [part.outcome.name for part in parts])


def _times(parts: Sequence[Part], part: pl.Series, seconds: pl.Series) -> pl.Series:
    """Write moments in ISO 8601, each by its own recording's clock."""
    times = pl.Series("time", [None] * len(part), pl.String)
    for number in part.unique():
        start = parts[number].start
        if start:
            rows = (part == number).arg_true()
            times.scatter(rows, iso_times(start, seconds[rows].to_numpy()))
    return times


def model_version(model: Model) -> str:
    """Give a digest of a model's weights and thresholds, which tells it from any other of the same name."""
    digest = hashlib.sha256(repr(model.config.heads).encode())
    for name in sorted(model.arrays):
        digest.update(model.arrays[name].tobytes())
    return digest.hexdigest()[:12]


class Signer:
    """Finishes the tables with whose rows they are, what made them, and the manifest's covariates."""

    def __init__(self, model: str, model_version: str, covariates: Iterable[Mapping[str, Any]]) -> None:
        self._made_by = {"model": model, "model_version": model_version, "version": __version__}
        self._covariates = pl.DataFrame([dict(one) for one in covariates], infer_schema_length=None).schema

    def sign(self, tables: Summary, person: Person) -> Summary:
        """Replace the columns that are only for the page with those that say where the rows come from."""
        schema: dict[str, Any] = dict.fromkeys([*self._made_by, "device"], pl.String)
        taken = {"person_id", *schema, *(name for rows in vars(tables).values() for name in rows.columns)}
        for name, dtype in self._covariates.items():
            if name != "device":
                schema[covariate_heading(name, taken, self._covariates)] = dtype
        return Summary(*(self._signed(rows, person, schema) for rows in vars(tables).values()))

    def _signed(self, rows: pl.DataFrame, person: Person, schema: dict[str, Any]) -> pl.DataFrame:
        drawn_on = [tuple(parts) for parts in rows["parts"].to_list()]
        origins = {parts: self._origin([person.parts[i] for i in parts]) for parts in set(drawn_on)}
        rows = rows.drop("parts", "axis_s", "end_axis_s", strict=False)
        origin = pl.DataFrame([origins[parts] for parts in drawn_on], schema, orient="row")
        person_id = pl.repeat(person.person_id, len(rows), eager=True).alias("person_id")
        return pl.DataFrame([person_id, *rows, *origin])

    def _origin(self, parts: Sequence[Part]) -> list[Any]:
        """Name every device, and give each covariate on which the recordings agree."""
        devices = {str(part.covariates.get("device") or part.outcome.format or "") for part in parts}
        cells: list[Any] = [*self._made_by.values(), " + ".join(sorted(devices - {""})) or None]
        for name in self._covariates:
            if name != "device":
                values = {part.covariates.get(name) for part in parts} - {None}
                cells.append(values.pop() if len(values) == 1 else None)
        return cells
