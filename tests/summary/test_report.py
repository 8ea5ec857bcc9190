import json
import re
from datetime import datetime
from urllib.parse import unquote

import numpy as np
import pytest

import himae
from himae.report.cells import duration
from himae.report.waves import MISSING, packed_waves

WEEK = 7 * 8640


def read(path):
    """Give a page's text without its scripts, and its data."""
    html = path.read_text(encoding="utf-8")
    text, _, scripts = html.partition('<script type="application/json" id="data">')
    return text, json.loads(scripts.partition("</script>")[0])


def unpacked(packed):
    low, step = np.frombuffer(packed[:8], "<f4")
    levels = np.frombuffer(packed[8:], np.uint8)
    return np.where(levels == MISSING, np.nan, low + step * levels)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (90, "1 min 30 s"), (3610, "1 h"), (90_000, "1 day 1 h"), (604_800, "7 days")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize("rate", [25, 64, 500])
def test_the_packed_wave_is_the_pulse_upright_without_drift_or_seams(rate):
    times = np.arange(40 * rate) / rate
    samples = 2e6 + 5000 * times - 1000 * np.sin(2 * np.pi * times)
    samples[35 * rate : 36 * rate] = np.nan
    packed = packed_waves(himae.Recording(samples, rate), np.array([10.0, 20, 30]), 10, 25, inverted=True)
    wave = np.concatenate([unpacked(window) for window in packed])
    assert wave[:500] == pytest.approx(1000 * np.sin(2 * np.pi * np.arange(500) / 25), abs=100)
    assert np.isnan(wave[627:648]).all()


def test_screen_writes_a_page_that_tells_how_the_recording_was_read(tmp_path):
    samples = himae.simulate(180, ["sinus", "af"], rate=25, heart_rate=90).recording.samples.copy()
    samples[:250] = 0
    recording = himae.Recording(samples, 25, polarity="up", name="</script><i>")
    himae.screen(recording, report=tmp_path / "r.html")
    text, data = read(tmp_path / "r.html")
    for said in (
        "not a diagnosis",
        "25 Hz, systole up",
        "1 for a flat signal",
        "1 episode, ",
        "from the start",
    ):
        assert said in text
    assert "<i>" not in text
    assert data["parts"][0]["name"] == "</script><i>"
    assert [file.name for file in tmp_path.iterdir()] == ["r.html"]


def test_a_recording_with_no_score_says_that_nothing_is_known(findings, summed, tmp_path):
    for story in ("ooo", "___"):
        summed(findings(story), report=tmp_path / "r.html")
        assert "nothing is known" in read(tmp_path / "r.html")[0]


def test_a_cohorts_page_links_to_small_pages_whatever_the_ids(findings, summed, tmp_path):
    ids = ["../../up", "a b", "A B", "李"]
    summed(*(findings("n" * 12, person=person) for person in ids), report=tmp_path / "r #1.html")
    links = re.findall(r'href="([^"]+\.html)"', read(tmp_path / "r #1.html")[0])
    for person, link in zip(ids, links, strict=True):
        page = tmp_path / unquote(link)
        assert page.parent == tmp_path / "r #1-pages"
        assert page.stat().st_size < 50_000
        assert f"<h1>{person}</h1>" in read(page)[0]


def test_workers_write_the_same_pages_and_tables(findings, summed, tmp_path, monkeypatch):
    monkeypatch.setattr("himae.analysis.summary.people.FEWEST_FOR_WORKERS", 2)
    people = [findings("n" * 10 + "av"[i] * 10, person=str(i)) for i in range(2)]
    alone = summed(*people, report=tmp_path / "1/r.html")
    shared = summed(*people, report=tmp_path / "2/r.html", workers=2)
    assert [person.people.rows() for person in shared] == [person.people.rows() for person in alone]
    for name in ("r.html", "r-pages/2-1.html"):
        assert read(tmp_path / "2" / name) == read(tmp_path / "1" / name)


def test_every_flag_is_an_item_once_and_unflagged_windows_are_sampled(findings, summed, tmp_path):
    summed(findings("n" * 50 + "vv" + "n" * 9 + "a" + "n" * 9 + "a" * 20), report=tmp_path / "r.html")
    text, data = read(tmp_path / "r.html")
    queues = {queue["title"]: queue["items"] for queue in data["queues"]}
    assert queues["AF episodes"] == [[71, 90, 20]]
    assert queues["PVC beats"] == [[50, 50, 3330], [50, 50, 7330], [51, 51, 3330], [51, 51, 7330]]
    assert queues["AF windows"] == [[61, 61, 1]]
    assert len(queues["AF spot checks"]) == 30
    assert not {50, 51} & {first for first, *_ in queues["PVC spot checks"]}
    assert "leave some out" not in text


def test_a_week_full_of_flags_stays_under_15_mb_and_says_what_it_left_out(findings, summed, tmp_path):
    story = ("v" * 1000 + "a" * 500 + "n" * 12) * 40
    summed(findings(story[:WEEK], datetime(2025, 1, 6)), report=tmp_path / "r.html")
    text, data = read(tmp_path / "r.html")
    queues = {queue["title"]: queue["items"] for queue in data["queues"]}
    assert 10e6 < (tmp_path / "r.html").stat().st_size < 15e6
    assert len(queues["AF episodes"]) == 40
    assert f"It holds {len(queues['PVC beats']):,} of the 80,000 PVC beats" in text
    assert "a verdict covers only what is here" in text
    assert text.count("data-from=") == 7
