from dataclasses import replace

import h5py
import numpy as np
import polars as pl
import pytest

import himae
from himae.models.config import Head
from himae.observer import Outcome
from himae.report.burden import burden
from himae.report.cells import duration
from himae.report.recordings import MOST_IN_DETAIL, ScreeningReport


def test_an_episode_is_three_flagged_windows_in_a_row_and_close_ones_are_joined():
    run, apart = [1, 1, 1], [0] * 7
    flags = [1, 0, 1, 1, None, 1, 0, *run, *apart, *run, None, 1, 0, 0, None, 0, *run, *apart, 1, 1]
    rows = pl.DataFrame({"start_s": 10.0 * np.arange(len(flags)), "af_flag": flags})
    found = burden(rows, Head("af", "binary", threshold=0.5), 10)
    assert (found.flagged, found.scored) == (16, 35)
    assert found.episodes == [(170, 120, 7, 10), (70, 30, 3, 3)]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (90, "1 min 30 s"), (3610, "1 h"), (90_000, "1 day 1 h"), (604_800, "7 days")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_the_page_tells_how_a_recording_was_read_and_what_was_found(tmp_path):
    samples = himae.simulate(120, ["sinus", "af"], rate=25, heart_rate=90).recording.samples.copy()
    samples[:250] = 0
    table = himae.screen(himae.Recording(samples, 25, name="<script>x</script>"), report=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    for said in ("no diagnosis", "25 Hz, systole up (decided", "1 for a flat signal", "&lt;script&gt;x"):
        assert said in html
    assert f"AF burden<b>{table['af_flag'].mean():.1%}" in html
    assert html.count("<img") == 1 + 2 * 3
    assert "<script" not in html
    assert "http" not in html


def test_a_recording_with_no_score_says_that_nothing_is_known(tmp_path):
    himae.screen(himae.Recording(np.zeros(500), 25), report=tmp_path / "r.html")
    assert "nothing is known" in (tmp_path / "r.html").read_text()


def test_many_files_give_a_table_that_names_the_broken_one(cli, manifest, tmp_path):
    code, _ = cli(
        "screen", manifest.parent, "lost.csv", "-o", tmp_path / "t.csv", "--report", tmp_path / "r.html"
    )
    html = (tmp_path / "r.html").read_text()
    assert code == 1
    assert html.count("<tr>") == 1 + 24
    assert "24 recordings" in html
    assert "<li><b>lost.csv</b>" in html
    assert "<img" not in html


def test_a_burden_among_very_few_windows_is_a_count_and_not_a_share(tmp_path, write_recording):
    for name in ("a", "b"):
        write_recording(tmp_path / "in" / f"{name}.csv", 20, noise=0)
    himae.screen(tmp_path / "in", report=tmp_path / "r.html", gate=False)
    html = (tmp_path / "r.html").read_text()
    assert html.count(" of 2</small>") == 4
    assert "<span>a.csv</span>" in html
    assert "too few to judge" in html


def test_ones_own_classes_on_pre_cut_windows(tmp_path):
    bundled = himae.load("screen")
    classes = tuple(f"<i>{i}" for i in range(len(bundled.config.outputs)))
    config = replace(bundled.config, heads=(Head("<b>kind", "multiclass", classes),), gate=None)
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["patient_ids"] = himae.simulate(80).recording.samples.reshape(8, 1000), [1, 2] * 4
    himae.screen(tmp_path / "w.h5", himae.Model(config, bundled.arrays), report=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    assert "laid end to end" in html
    assert html.count("<img") == 1
    assert "<i>" not in html


def test_a_week_stays_small(tmp_path):
    random, count = np.random.default_rng(0), 7 * 8640
    rows = pl.DataFrame({name: random.random(count) for name in ("pvc", "af", "heart_rate")}).with_columns(
        pl.col("pvc", "af").round().name.suffix("_flag"),
        start_s=10.0 * np.arange(count),
        status=pl.Series(random.choice(["ok", "noisy", "gap", "flat", "clipped"], count)),
    )
    report = ScreeningReport(himae.load("screen").config, detailed=True)
    week = himae.Recording(random.random(count * 150, np.float32), 15, polarity="up")
    report.add(week, Outcome("week", seconds=10 * count, windows={"ok": count}), rows)
    report.write(tmp_path / "r.html")
    assert "over 7 days" in (tmp_path / "r.html").read_text()
    assert (tmp_path / "r.html").stat().st_size < 5e6 / MOST_IN_DETAIL
