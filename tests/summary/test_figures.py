from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from himae.readers.options import ReadOptions

PARIS = ZoneInfo("Europe/Paris")
NOON = datetime(2025, 6, 1, 12, tzinfo=PARIS)
HOUR = 360  # windows


def person(tables):
    return tables.people.row(0, named=True)


def test_burdens_are_shares_of_scored_time_and_of_beats(findings, summed):
    [tables] = summed(
        findings("n" * 30 + "v" * 10 + "x" * 20 + "a" * 8 + "xx" + "a" * 12 + "n" * 20 + "_" * 50)
    )
    row = person(tables)
    assert row["hours"] == pytest.approx(1020 / 3600, abs=1e-6)
    assert row["coverage"] == pytest.approx(80 / 102, abs=1e-6)
    assert (row["af_burden"], row["af_episodes"], row["pvc_burden"]) == (20 / 80, 1, 20 / 800)
    assert tables.episodes.select("start_s", "end_s", "scored_s", "time").rows() == [(600, 820, 200, None)]


@pytest.mark.parametrize("story", ["n" * 6, "o" * 100, "_" * 9])
def test_too_little_signal_gives_empty_figures_and_not_zeros(findings, summed, story):
    [tables] = summed(findings(story, NOON.replace(hour=3)))
    figures = ["af_burden", "af_episodes", "pvc_burden", "heart_rate_resting", "heart_rate_night", "rmssd_ms"]
    for table in (tables.people, tables.days):
        assert table.select(figures).count().row(0) == (0,) * len(figures)


def test_a_sliver_of_a_noisy_day_gives_no_burden(findings, summed):
    row = person(summed(findings("x" * HOUR + "n" * 12))[0])
    assert (row["af_burden"], row["pvc_burden"]) == (None, None)


def test_wear_time_spans_short_losses_of_the_pulse_but_not_a_desk(findings, summed):
    story = "n" * 30 + "o" * 30 + "x" * 30 + "o" * 120 + "n" * 10 + "f" * 5 + "n" * 10 + "o" * 3
    assert person(summed(findings(story))[0])["wear_hours"] == pytest.approx(110 / HOUR, abs=1e-6)


def test_variability_comes_from_normal_beats_outside_af(findings, summed):
    [tables] = summed(findings("nvn" * 10 + "n" * 15 + "a" * 45 + "n" * 5, NOON))
    hrv = tables.hrv
    assert hrv["time"].str.slice(11, 5).to_list() == ["12:00", "12:05", "12:10", "12:15"]
    assert hrv["rmssd_ms"].to_list() == [60, 60, None, None]
    assert hrv["sdnn_ms"][0] == pytest.approx(30, abs=0.2)
    assert (hrv["pnn50"][0], hrv["intervals"][0]) == (1, 299 - 2 * 20)
    assert person(tables)["rmssd_ms"] == 60


def test_variability_keeps_a_minute_away_from_an_episode(findings, summed):
    [tables] = summed(findings("n" * 20 + "a" * 20 + "n" * 20))
    assert tables.hrv["intervals"].to_list() == [139, 140]


def test_an_early_beat_that_was_called_normal_does_not_inflate_a_steady_pulse(findings, summed):
    whole = findings("n" * 30)
    intervals = np.tile([995.0, 1005], 150)
    intervals[100:102] = 800, 1200
    beats = whole.beats.with_columns(interval_ms=intervals)
    assert summed(replace(whole, beats=beats))[0].hrv["rmssd_ms"][0] == 10


def test_a_missed_beat_does_not_swamp_the_variability(findings, summed):
    whole = findings("n" * 30)
    beats = whole.beats.filter(pl.int_range(pl.len()) != 100)
    beats = beats.with_columns(interval_ms=1000 * pl.col("time_s").diff())
    assert summed(replace(whole, beats=beats))[0].hrv["rmssd_ms"][0] == 60


@pytest.mark.parametrize(("evening", "hours"), [(date(2025, 3, 29), 23), (date(2025, 10, 25), 25)])
def test_days_follow_local_midnight_across_daylight_saving(findings, summed, evening, hours):
    start = datetime(evening.year, evening.month, evening.day, 22, tzinfo=PARIS)
    [tables] = summed(findings("n" * 28 * HOUR, start))
    assert tables.days["hours"].to_list() == [2, hours, 26 - hours]
    assert tables.days["date"].to_list() == [evening + timedelta(days) for days in range(3)]
    assert tables.hrv["time"].n_unique() == 28 * 12


def test_resting_and_night_heart_rate(findings, summed):
    rates = np.repeat([120, 70, 55, 90], [HOUR, HOUR, 6 * HOUR, 10 * HOUR])
    [tables] = summed(findings("n" * len(rates), NOON.replace(hour=22), heart_rate=rates))
    assert tables.days.select("heart_rate_resting", "heart_rate_night").rows() == [(70, None), (55, 55)]
    assert person(tables)["heart_rate_median"] == 90


def test_universal_time_is_not_taken_for_the_wearers_night(findings, summed):
    start = datetime(2025, 6, 1, 2, tzinfo=UTC)
    unnamed = findings("n" * HOUR, start)
    named = findings("n" * HOUR, start, person="q", options=ReadOptions(timezone="+00:00"))
    assert [person(tables)["heart_rate_night"] for tables in summed(unnamed, named)] == [None, 60]


def test_without_a_clock_days_are_numbered_and_have_no_date_or_night(findings, summed):
    [tables] = summed(findings("n" * 25 * HOUR), findings("n" * HOUR, name="s.csv"))
    days = tables.days.select("recording", "day", "hours", "date", "heart_rate_night").rows()
    assert days == [("r.csv", 1, 24, None, None), ("r.csv", 2, 1, None, None), ("s.csv", 1, 1, None, None)]


def test_an_episode_across_files_and_midnight_counts_once(findings, summed):
    start = NOON.replace(hour=23, minute=50)
    later = findings("a" * 60 + "n" * 30, start + timedelta(seconds=453), name="later.csv")
    [tables] = summed(later, findings("n" * 30 + "a" * 15, start))
    [episode] = tables.episodes.to_dicts()
    assert (episode["recording"], episode["duration_s"]) == ("r.csv", 753)
    assert (episode["time"][11:19], episode["end_time"][11:19]) == ("23:55:00", "00:07:33")
    assert tables.days["af_episodes"].to_list() == [1, 0]
    assert tables.days["af_burden"].to_list() == [0.5, 0.6]


def test_no_episode_spans_recordings_that_cannot_be_placed(findings, summed):
    [tables] = summed(findings("a" * 20), findings("a" * 20, name="s.csv"))
    assert tables.episodes["recording"].to_list() == ["r.csv", "s.csv"]


def test_where_recordings_overlap_the_scored_one_counts(findings, summed):
    left, right = (
        findings("n" * 20 + "x" * 20 + "_" * 20, NOON),
        findings("x" * 20 + "v" * 40, NOON, name="s"),
    )
    row = person(summed(left, right)[0])
    assert (row["coverage"], row["beats"]) == (1, 600)
    assert row["repeated_hours"] == pytest.approx(40 / HOUR, abs=1e-6)


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 900), st.integers(1, 40)), min_size=1, max_size=4))
def test_no_time_and_no_beat_counts_twice(findings, summed, stretches):
    recordings = [
        findings("n" * count, NOON + timedelta(seconds=start), name=str(i))
        for i, (start, count) in enumerate(stretches)
    ]
    seconds = len({second for start, count in stretches for second in range(start, start + 10 * count)})
    row = person(summed(*recordings, *recordings)[0])
    assert row["hours"] * 3600 == pytest.approx(seconds, abs=10 * (len(stretches) - 1) + 0.01)
    assert seconds - 15 * (len(stretches) - 1) <= row["beats"] <= seconds


def test_shared_signal_places_recordings_that_have_no_clock(findings, summed):
    def stretch(name, first_s, count, start=None):
        marks = np.arange(first_s, first_s + 10 * count, 7)
        landmarks = pl.DataFrame({"digest": marks // 7, "time_s": 1.0 * marks - first_s, "whole": False})
        return replace(findings("n" * count, start, name=name), landmarks=landmarks)

    # The first is tied to the clock only through the last.
    [tables] = summed(stretch("late", 700, 30), stretch("timed", 0, 40, NOON), stretch("middle", 350, 45))
    assert tables.days.select("date", "hours").rows() == [(NOON.date(), pytest.approx(1000 / 3600, abs=1e-6))]
