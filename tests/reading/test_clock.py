"""When a recording began, and the time of day of each moment in it."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from himae.errors import UsageError
from himae.signal.clocktime import datetimes, iso_times, local_times, seconds_between, time_at, zone_named

BERLIN = ZoneInfo("Europe/Berlin")
START = datetime(2024, 2, 13, 12, 30, tzinfo=UTC)
UNIX_MS = int(START.timestamp() * 1000)


def written(form, start=START):
    return lambda ms: (start + timedelta(milliseconds=ms)).strftime(form)


@pytest.mark.parametrize(
    ("header", "stamp", "expected"),
    [
        ("time", lambda ms: (UNIX_MS + ms) / 1000, "2024-02-13T12:30:00+00:00"),
        ("time", lambda ms: (UNIX_MS + ms) * 10**6, "2024-02-13T12:30:00+00:00"),
        ("time", written("%Y-%m-%d %H:%M:%S.%f"), "2024-02-13T12:30:00"),
        ("time", written("%Y-%m-%dT%H:%M:%S.%f+05:30"), "2024-02-13T12:30:00+05:30"),
        ("time", written("%d %b %Y %H:%M:%S.%f GMT+0200"), "2024-02-13T12:30:00+02:00"),
        ("time", written("%m/%d/%y %I:%M:%S.%f %p"), "2024-02-13T12:30:00"),
        ("time", written("%Y%m%d %H:%M:%S.%f UTC"), "2024-02-13T12:30:00+00:00"),
        ("time", written("01.02.2024 %H:%M:%S.%f"), "2024-02-01T12:30:00"),
        ("time", written("%d/%m/%Y %H:%M:%S.%f", datetime(2024, 2, 1, 23, 59, 50)), "2024-02-01T23:59:50"),
        ("date,time", written("%Y%m%d,%H:%M:%S.%f"), "2024-02-13T12:30:00"),
        ("received,time (ms)", lambda ms: f"{UNIX_MS + ms // 2000 * 2000},{ms}", "2024-02-13T12:30:00+00:00"),
        ("Start time: 2024-02-13T12:30:00\ntime (ms)", lambda ms: ms, "2024-02-13T12:30:00"),
        ("time", written("01/02/2024 %H:%M:%S.%f"), None),
        ("time", written("%H:%M:%S.%f"), None),
        ("time", written("1970-01-01 %H:%M:%S.%f"), None),
        ("time", written("1900-01-01 %H:%M:%S.%f"), None),
        ("time", written("2000-01-01 %H:%M:%S.%f"), None),
        ("time (ms)", lambda ms: 1_700_000_000 + ms, None),
        ("time", lambda ms: 1_700_000_000_000_000 + ms * 10**6, None),
        ("uploaded,time (ms)", lambda ms: f"2024-03-01 09:00:00,{ms}", None),
    ],
)
def test_only_real_dates_give_a_start(read_text, wave, header, stamp, expected):
    recording = read_text(f"{header},ppg", [f"{stamp(40 * i)},{x}" for i, x in enumerate(wave)])
    assert (recording.rate, recording.duration) == (25, 30)
    assert (recording.start and recording.start.isoformat()) == expected


def test_a_zone_converts_an_instant_and_places_a_local_time(read_text, wave):
    for stamp, expected in ((lambda ms: UNIX_MS + ms, "13:30"), (written("%Y-%m-%d %H:%M:%S.%f"), "12:30")):
        rows = [f"{stamp(40 * i)},{x}" for i, x in enumerate(wave)]
        start = read_text("time,ppg", rows, timezone="Europe/Berlin").start
        assert start.isoformat() == f"2024-02-13T{expected}:00+01:00"
    assert read_text("ppg", map(str, wave), rate=25, timezone="Europe/Berlin").start is None


def test_the_start_is_that_of_the_earliest_sample(read_text, wave):
    newest_first = [f"{UNIX_MS + 40 * i},{x}" for i, x in enumerate(wave)][::-1]
    assert read_text("time,ppg", newest_first).start == START


@pytest.mark.parametrize("device_changes_its_clock", [True, False])
@pytest.mark.parametrize(
    "change", [datetime(2024, 3, 31, 1, tzinfo=UTC), datetime(2024, 10, 27, 1, tzinfo=UTC)]
)
def test_local_stamps_run_on_across_daylight_saving(read_text, wave, change, device_changes_its_clock):
    start = (change - timedelta(seconds=15)).astimezone(BERLIN)
    if device_changes_its_clock:
        moments = [time_at(start, i / 25) for i in range(750)]
    else:
        moments = [start + timedelta(seconds=i / 25) for i in range(750)]
    rows = [f"{moment:%Y-%m-%d %H:%M:%S.%f},{x}" for moment, x in zip(moments, wave, strict=True)]
    recording = read_text("time,ppg", rows, timezone="Europe/Berlin")
    assert recording.start.isoformat() == start.isoformat()
    assert recording.locate([0, 10, 20], 10)[1].tolist() == [250] * 3
    np.testing.assert_array_equal(recording.samples, wave)


def test_times_of_day_follow_the_zone_across_its_change():
    start, seconds = datetime(2024, 10, 27, 2, 30, tzinfo=BERLIN), [0, 3600, 7200.25]
    assert iso_times(start, seconds).to_list() == [
        "2024-10-27T02:30:00.000+02:00",
        "2024-10-27T02:30:00.000+01:00",
        "2024-10-27T03:30:00.250+01:00",
    ]
    assert local_times(start, seconds).dt.hour().to_list() == [2, 2, 3]
    assert datetimes(start, seconds).diff().dt.total_seconds().to_list() == [None, 3600, 3600]
    assert seconds_between(start, time_at(start, 7200)) == 7200


@pytest.mark.parametrize(("zone", "offset"), [(None, ""), ("+05:30", "+05:30"), ("utc", "+00:00")])
def test_a_time_shows_its_offset_where_that_is_known(zone, offset):
    start = datetime(2024, 1, 1, 23, 59, 59, tzinfo=zone and zone_named(zone))
    assert iso_times(start, [1.5, np.nan]).to_list() == [f"2024-01-02T00:00:00.500{offset}", None]


@pytest.mark.parametrize("name", ["Berlin", "Europe", "", "+25:00", "../x"])
def test_an_unknown_zone_is_refused(read_text, name):
    with pytest.raises(UsageError, match="`timezone=`"):
        read_text("ppg", timezone=name)
