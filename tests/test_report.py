import numpy as np
import polars as pl

import himae
from himae.config import Head
from himae.report.burden import burden


def test_an_episode_is_three_flagged_windows_with_no_unscored_one_between():
    flags = [1, 0, 1, 1, 1, None, 1, 1, None, 1, 1, 1, 1, 0]
    rows = pl.DataFrame({"start_s": 10.0 * np.arange(14), "af_flag": flags}).with_columns(
        af=pl.col("af_flag") / 2
    )
    found = burden(rows, Head("af", "binary", threshold=0.5), 10)
    assert (found.flagged, found.scored) == (10, 12)
    assert found.episodes == [(90, 40, 0.5), (20, 30, 0.5)]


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
    assert html.count("<tr>") == 1 + 25
    assert "Not read" in html
    assert "<img" not in html
