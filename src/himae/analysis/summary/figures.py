"""The figures of a person or of a day, as aggregations over their windows and 5-minute segments."""

from collections.abc import Iterator

import polars as pl

from himae.analysis.summary.findings import gives_heart_rate
from himae.analysis.summary.placing import SEGMENT_S
from himae.models.config import Config
from himae.report.person import SCORED, Person, flag_column, score_column, shown_heads

LEAST_S = 90  # of scored signal, or of normal intervals, behind a figure
LEAST_COVERAGE = 0.05  # for a burden to speak for the time that was recorded
LEAST_BEATS = 100
LEAST_NIGHT_S = 600
RESTING_QUANTILE = 0.1
NIGHT_ENDS = 6  # o'clock; it begins at midnight
LONGEST_PULSELESS_S = 600  # a longer stretch with no pulse is taken as time off the wrist
EPISODE_MARGIN_S = 60  # left out of the variability, since an onset or an end may be found late
VARIABILITY = ("rmssd_ms", "sdnn_ms", "pnn50")


def with_marks(person: Person, seconds: float) -> pl.DataFrame:
    """Give the windows with what the figures group and filter by, from `date` to `worn`."""
    middle = pl.col("local") + pl.duration(milliseconds=round(500 * seconds))
    is_local = [i for i, part in enumerate(person.parts) if part.knows_local_time]
    pulse = SCORED
    if "heart_rate" in person.windows.columns:
        pulse |= pl.col("heart_rate").is_not_null()
    pulse_s = pl.when(pulse).then("axis_s")
    pulseless_s = pulse_s.backward_fill() - pulse_s.forward_fill() - seconds
    return person.windows.with_columns(
        date=middle.dt.date(),
        night=pl.col("part").is_in(is_local) & (middle.dt.hour() < NIGHT_ENDS),
        segment=((pl.col("axis_s") + seconds / 2) // SEGMENT_S).cast(pl.Int64),
        worn=(pulseless_s <= LONGEST_PULSELESS_S).fill_null(False) & (pl.col("status") != "flat"),
    )


def figures(config: Config, columns: list[str]) -> Iterator[pl.Expr]:
    """Yield the figures that the model's heads allow. The windows hold their segment's variability."""
    seconds = config.conditioning.seconds
    yield _hours(pl.len(), seconds).alias("hours")
    yield pl.when(pl.col("consecutive").all()).then(_hours(pl.sum("worn"), seconds)).alias("wear_hours")
    yield _hours(SCORED.sum(), seconds).alias("scored_hours")
    yield _share(SCORED.sum(), pl.len()).alias("coverage")
    if "episode" in columns:
        yield from _af_figures(seconds)
    if "beats" in columns:
        yield from _beat_figures()
    if gives_heart_rate(config):
        yield from _heart_rates(seconds)
    for name in VARIABILITY:
        if name in columns:
            yield pl.col(name).filter(pl.col("segment").is_first_distinct()).median().round(4)
    yield from _head_figures(config, columns)


def variability(windows: pl.DataFrame, beats: pl.DataFrame) -> pl.DataFrame:
    """Give each segment's pulse-rate variability, from normal beats away from any sign of AF."""
    axis_s = pl.col("axis_s")
    episode_s = pl.when(pl.col("episode").is_not_null()).then(axis_s)
    apart_s = pl.min_horizontal(axis_s - episode_s.forward_fill(), episode_s.backward_fill() - axis_s)
    doubtful = apart_s <= EPISODE_MARGIN_S
    if flag_column("af") in windows.columns:
        doubtful |= pl.col(flag_column("af")) == 1
    if flag_column("pvc") in windows.columns:  # an early beat is there, but which one is not known
        doubtful |= (pl.col(flag_column("pvc")) == 1) & (pl.col("pvc_beats") == 0)
    calm = windows.with_row_index("window").filter(~doubtful.fill_null(False)).select("window", "segment")
    nn_ms, change_ms = pl.col("nn_ms"), pl.col("change_ms")
    enough = nn_ms.filter(change_ms.is_not_null()).sum() >= 1000 * LEAST_S
    return (
        beats.join(calm, "window")
        .group_by("segment")
        .agg(
            intervals=nn_ms.count(),
            heart_rate_normal=pl.when(enough).then(60_000 / nn_ms.mean()).round(1),
            rmssd_ms=pl.when(enough).then(change_ms.pow(2).mean().sqrt()).round(2),
            sdnn_ms=pl.when(enough).then(nn_ms.std()).round(2),
            pnn50=pl.when(enough).then((change_ms.abs() > 50).mean()).round(4),
        )
    )


def _af_figures(seconds: float) -> Iterator[pl.Expr]:
    scored = SCORED & pl.col("consecutive")
    in_episode = pl.col("episode").is_not_null()
    enough = (scored.sum() * seconds >= LEAST_S) & _covers(scored)
    episodes = pl.sum("onset")
    yield pl.when(enough).then(_share((scored & in_episode).sum(), scored.sum())).alias("af_burden")
    yield pl.when(enough | in_episode.any()).then(episodes).alias("af_episodes")
    yield pl.when(enough | in_episode.any()).then(_hours(in_episode.sum(), seconds)).alias("af_hours")


def _beat_figures() -> Iterator[pl.Expr]:
    beats = pl.sum("beats")
    enough = (beats >= LEAST_BEATS) & _covers(SCORED)
    yield pl.when(pl.col("consecutive").any()).then(beats).alias("beats")
    for kind in ("pvc", "pac"):
        yield pl.when(enough).then(_share(pl.sum(f"{kind}_beats"), beats)).alias(f"{kind}_burden")


def _heart_rates(seconds: float) -> Iterator[pl.Expr]:
    rate = pl.col("heart_rate").cast(pl.Float64)
    still = rate.filter(SCORED)
    at_night = rate.filter("night")
    resting = pl.when(still.count() * seconds >= LEAST_S).then(still.quantile(RESTING_QUANTILE, "linear"))
    night = pl.when(at_night.count() * seconds >= LEAST_NIGHT_S).then(at_night.median())
    yield rate.median().round(1).alias("heart_rate_median")
    yield resting.round(1).alias("heart_rate_resting")
    yield night.round(1).alias("heart_rate_night")


def _head_figures(config: Config, columns: list[str]) -> Iterator[pl.Expr]:
    enough = SCORED.sum() * config.conditioning.seconds >= LEAST_S
    for head in shown_heads(config):
        if head.threshold is not None:
            flagged = pl.col(flag_column(head.name)).mean().round(6)
            yield pl.when(enough).then(flagged).alias(f"{head.name}_flagged")
            continue
        for name in head.outputs:
            if score_column(name) in columns:
                yield (
                    pl.col(score_column(name)).cast(pl.Float64).mean().round_sig_figs(6).alias(f"{name}_mean")
                )


def _covers(scored: pl.Expr) -> pl.Expr:
    return scored.sum() >= LEAST_COVERAGE * pl.sum("consecutive")


def _hours(windows: pl.Expr, seconds: float) -> pl.Expr:
    return (windows * seconds / 3600).round(6)


def _share(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return (part / whole).fill_nan(None).round(6)
