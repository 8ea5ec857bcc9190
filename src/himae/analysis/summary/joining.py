"""Joining a person's recordings, so that no moment counts twice and an episode may span files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from himae.analysis.summary.findings import Findings
from himae.analysis.summary.placing import Place, place
from himae.models.config import Config
from himae.monitor import find_episodes, in_episodes
from himae.monitor.beats import finds_beats
from himae.monitor.episodes import AF, af_threshold
from himae.report.person import SCORED, Person, score_column
from himae.signal.clocktime import local_times

# One missed or unnoticed early beat would swamp a segment's RMSSD, so outlying intervals are not normal.
NEARBY_BEATS = 11  # whose median an interval is compared with
USUAL_BEATS = 91  # over which the usual deviation from that median is taken
MOST_DEVIATION = 9  # times the usual one, but within these shares of the median:
DEVIATION_BOUNDS = (0.1, 0.3)
NO_BEATS = pl.DataFrame(
    schema={"time_s": pl.Float64, "interval_ms": pl.Float32, "kind": pl.String, "scored": pl.Boolean}
)


def join(recordings: Sequence[Findings], config: Config) -> Person:
    """Put one person's findings on one axis."""
    seconds = config.conditioning.seconds
    places = place(recordings)
    everything = pl.concat(_placed(one, i, places[i], seconds) for i, one in enumerate(recordings))
    windows = _without_repeats(everything) if len(recordings) > 1 else everything
    threshold = af_threshold(config)
    if threshold is not None:
        windows = _with_episodes(windows, threshold, seconds)
    beats = None
    if finds_beats(config):
        beats = _kept_beats(recordings, windows, seconds)
        windows = _with_beat_counts(windows, beats)
    parts = [replace(one.part, start=at.start) for one, at in zip(recordings, places, strict=True)]
    return Person(recordings[0].person_id, parts, windows, beats, (len(everything) - len(windows)) * seconds)


def _placed(findings: Findings, part: int, at: Place, seconds: float) -> pl.DataFrame:
    """Add each window's times, and its `slot`: the nearest window of the course's first recording."""
    start_s = pl.col("start_s")
    local = pl.lit(None, pl.Datetime("ms"))
    if at.start:
        local = pl.lit(local_times(at.start, findings.windows["start_s"].to_numpy()))
    return findings.windows.with_columns(
        part=pl.lit(part, pl.UInt32),
        course=pl.lit(at.course, pl.UInt32),
        consecutive=findings.part.consecutive,
        axis_s=at.origin_s + at.offset_s + start_s,
        elapsed_s=at.offset_s + start_s,
        slot=int(at.offset_s / seconds + 0.5) + (start_s / seconds).round().cast(pl.Int64),
        local=local,
    )


def _without_repeats(windows: pl.DataFrame) -> pl.DataFrame:
    """Keep one window for each slot, a scored one if there is any, and one of equal pre-cut windows."""
    first_of_slot = pl.struct("course", "slot").is_first_distinct()
    windows = windows.sort(~SCORED, pl.col("status") != "noisy", "part").filter(first_of_slot)
    if not windows["consecutive"].all():
        blank = ~pl.col("status").is_in(["ok", "noisy"])
        windows = windows.filter(
            pl.col("consecutive") | blank | (pl.col("part") == pl.min("part").over("ppg"))
        )
    return windows.sort("axis_s")


def _with_episodes(windows: pl.DataFrame, threshold: float, seconds: float) -> pl.DataFrame:
    """Apply the one rule for episodes to the joined scores, and number the windows of each episode."""
    axis_s = windows["axis_s"].to_numpy()
    scores = windows.select(pl.when("consecutive").then(pl.col(score_column(AF)))).to_series().to_numpy()
    episodes = find_episodes(axis_s, scores, threshold, seconds)
    middles = axis_s + seconds / 2
    numbers = pl.Series(np.searchsorted(episodes["start_s"], middles))
    return windows.with_columns(episode=pl.when(pl.Series(in_episodes(middles, episodes))).then(numbers))


def _kept_beats(recordings: Sequence[Findings], windows: pl.DataFrame, seconds: float) -> pl.DataFrame:
    """Keep the beats of the windows that were kept, each with what it needs to know of the beat before."""
    own = (NO_BEATS if one.beats is None else one.beats for one in recordings)
    beats = pl.concat(_described(table, part, seconds) for part, table in enumerate(own))
    # Where another recording takes over, its first window may overlap the one before by a few seconds.
    overlap_s = (pl.col("axis_s").shift() + seconds - pl.col("axis_s")).fill_null(0) - 1e-3
    number = (pl.col("start_s") / seconds).round().cast(pl.Int64)
    holders = windows.with_row_index("window").select("window", "part", number=number, overlap_s=overlap_s)
    beats = beats.join(holders, ["part", "number"]).filter(pl.col("offset_s") >= pl.col("overlap_s"))
    return beats.sort("window", "offset_s").drop("part", "number", "overlap_s")


def _described(beats: pl.DataFrame, part: int, seconds: float) -> pl.DataFrame:
    """Add `nn_ms`, an interval between two normal beats, and `change_ms`, from one such to the next."""
    kind = pl.col("kind").cast(pl.String)
    normal = (kind == "normal") & pl.col("scored")
    interval_ms = pl.col("interval_ms").cast(pl.Float64)
    nn_ms = pl.col("nn_ms")
    beats = beats.with_columns(nn_ms=pl.when(normal & normal.shift()).then(interval_ms))
    beats = beats.with_columns(pl.when(_is_usual(nn_ms)).then(nn_ms))
    return beats.select(
        kind,
        "scored",
        interval_ms,
        part=pl.lit(part, pl.UInt32),
        number=(pl.col("time_s") // seconds).cast(pl.Int64),
        offset_s=pl.col("time_s") % seconds,
        nn_ms=nn_ms,
        change_ms=nn_ms.diff(),
    )


def _is_usual(intervals: pl.Expr) -> pl.Expr:
    nearby = intervals.rolling_median(NEARBY_BEATS, min_samples=1, center=True)
    deviation = (intervals / nearby - 1).abs()
    usual = deviation.rolling_median(USUAL_BEATS, min_samples=1, center=True)
    return deviation <= (MOST_DEVIATION * usual).clip(*DEVIATION_BOUNDS)


def _with_beat_counts(windows: pl.DataFrame, beats: pl.DataFrame) -> pl.DataFrame:
    scored = beats.filter("scored")
    window, kind = scored["window"].to_numpy(), scored["kind"].to_numpy()
    chosen = {"beats": window, "pvc_beats": window[kind == "pvc"], "pac_beats": window[kind == "pac"]}
    return windows.hstack(
        [pl.Series(name, np.bincount(rows, minlength=len(windows))) for name, rows in chosen.items()]
    )
