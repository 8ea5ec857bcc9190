import shutil
from dataclasses import replace
from datetime import UTC, datetime

import h5py
import numpy as np
import polars as pl
import pytest

import himae
from himae.analysis.summary import summary
from himae.models.config import Head

START = datetime(2025, 6, 1, 21, 55, tzinfo=UTC)
TABLES = ("people", "days", "episodes", "hrv")


@pytest.fixture(scope="module")
def simulation():
    """A person whose PVCs are strong enough to make a pulse."""
    return himae.simulate([300, 150, 150], ["sinus", "af", "pvc"], rate=25, heart_rate=[62, 100, 70], seed=4)


def save(simulation, path, first_s=0, last_s=600, clock=True):
    times = np.arange(25 * first_s, 25 * last_s)
    stamps = {"timestamp": int(1000 * START.timestamp()) + 40 * times} if clock else {"time_s": times / 25}
    pl.DataFrame(stamps | {"ppg": simulation.recording.samples[times]}).write_csv(path)
    return path


def test_a_manifest_gives_the_true_figures_at_local_times(cli, simulation, tmp_path):
    save(simulation, tmp_path / "early.csv", 0, 380)
    save(simulation, tmp_path / "late.csv", 360, 600)
    save(simulation, tmp_path / "other.csv", 0, 20)
    rows = "late.csv,=1+1,61,2,up,\nearly.csv,=1+1,61,1,up,\nother.csv,007,40,1,up,Ring\n"
    (tmp_path / "m.csv").write_text("path,person_id,age,visit,polarity,device\n" + rows)
    code, said = cli("summary", tmp_path / "m.csv", "--timezone", "Europe/Paris", "-o", tmp_path / "out")
    assert code == 0, said
    people, days, episodes, hrv = (
        pl.read_csv(tmp_path / "out" / f"{name}.csv", schema_overrides={"person_id": pl.String})
        for name in TABLES
    )

    joined = people.row(0, named=True)
    assert people["person_id"].to_list() == ["'=1+1", "007"]
    assert joined["hours"] == pytest.approx(600 / 3600, abs=1e-6)
    assert joined["af_episodes"] == 1
    assert joined["af_burden"] == pytest.approx(0.25, abs=0.06)
    assert joined["pvc_burden"] == pytest.approx(np.mean(simulation.beats.kinds == "V"), abs=0.015)
    assert joined["heart_rate_resting"] == pytest.approx(62, abs=3)
    assert people.select("age", "visit").rows() == [(61, None), (40, 1)]
    assert people["device"][1] == "Ring"
    assert days.select("date", "visit").rows()[:2] == [("2025-06-01", 1), ("2025-06-02", None)]
    assert abs(episodes["start_s"][0] - 300) <= 20
    assert episodes["time"][0].endswith("+02:00")

    times = simulation.beats.times
    true_rmssd = 1000 * np.sqrt(np.mean(np.diff(times[(times > 0) & (times < 290)], 2) ** 2))
    assert hrv["rmssd_ms"][0] == pytest.approx(true_rmssd, abs=10)
    for table in (people, days, episodes, hrv):
        assert table.select("model", "version").unique().rows() == [("screen", himae.__version__)]


def test_its_episodes_are_those_of_screen():
    recording = himae.simulate([60, 120, 90, 90], ["sinus", "af"] * 2, rate=25, motion=0.15, seed=2).recording
    windows = himae.screen(recording)
    episodes = summary(recording).episodes.select("start_s", "end_s").rows()
    inside = [any(start <= time < end for start, end in episodes) for time in windows["start_s"]]
    assert any(inside)
    assert windows["af_episode"].cast(bool).to_list() == inside


def test_its_figures_are_those_of_screen_and_beats(simulation):
    windows, beats = himae.screen(simulation.recording), himae.beats(simulation.recording)
    row = summary(simulation.recording).people.row(0, named=True)
    scored = windows.filter(status="ok")
    assert row["coverage"] == pytest.approx(len(scored) / len(windows), abs=1e-6)
    assert row["af_burden"] == pytest.approx(scored["af_episode"].mean(), abs=1e-6)
    assert row["heart_rate_median"] == pytest.approx(windows["heart_rate"].median(), abs=0.051)
    assert row["pvc_burden"] * row["beats"] == pytest.approx((beats["kind"] == "pvc").sum(), abs=0.01)


@pytest.mark.filterwarnings("ignore")
def test_its_variability_is_neurokits_on_the_same_beats():
    import neurokit2 as nk

    samples = himae.simulate(300, rate=25, heart_rate=62, seed=1).recording.samples.copy()
    samples[3000:3250] = np.nan
    recording = himae.Recording(samples, 25, polarity="up")
    beats = himae.beats(recording)
    nn = beats.filter(pl.col("kind").shift() == "normal", kind="normal").drop_nulls("interval_ms")
    theirs = nk.hrv_time({"RRI": nn["interval_ms"].to_numpy(), "RRI_Time": nn["time_s"].to_numpy()}).iloc[0]
    ours = summary(recording).hrv.row(0, named=True)
    assert ours["rmssd_ms"] == pytest.approx(theirs["HRV_RMSSD"], rel=0.02)
    assert ours["sdnn_ms"] == pytest.approx(theirs["HRV_SDNN"], rel=0.02)
    assert 100 * ours["pnn50"] == pytest.approx(theirs["HRV_pNN50"], abs=1)


def test_copies_and_excerpts_with_no_clock_count_once(simulation, tmp_path):
    save(simulation, tmp_path / "a.csv", 0, 200, clock=False)
    save(simulation, tmp_path / "b.csv", 100, 300, clock=False)
    shutil.copy(tmp_path / "a.csv", tmp_path / "copy.csv")
    people = summary(tmp_path, person="p", polarity="up", workers=1).people
    assert people.select("recordings", "hours").row(0) == (3, pytest.approx(300 / 3600, abs=1e-6))


def test_a_local_clock_is_never_joined_to_a_universal_one_by_guessing(simulation):
    samples = simulation.recording.samples
    universal = himae.Recording(samples[:500], 25, polarity="up", start=START)
    local = himae.Recording(samples[500:1000], 25, polarity="up", name="b", start=START.replace(tzinfo=None))
    with pytest.warns(UserWarning, match="Skipped b: .*timezone"):
        assert summary([universal, local], person="p").people["recordings"][0] == 1


def test_recordings_of_one_name_are_not_taken_for_one_person():
    recordings = [himae.simulate(10, rate=25, seed=seed).recording for seed in range(2)]
    assert summary(recordings).people["person_id"].n_unique() == 2


def test_pre_cut_windows_get_no_episodes_and_a_copy_counts_once(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"] = himae.simulate(240, "af", heart_rate=90).recording.samples.reshape(24, 1000)
        file["patient_ids"] = [1, 2] * 12
    shutil.copy(tmp_path / "w.h5", tmp_path / "copy.h5")
    tables = summary([tmp_path / "w.h5", tmp_path / "copy.h5"], tmp_path / "out", polarity="up")
    assert tables.people.select("person_id", "af_burden", "af_episodes").rows() == [
        (person, None, None) for person in "12"
    ]
    assert tables.people["hours"].to_list() == pytest.approx([120 / 3600] * 2, abs=1e-6)
    assert tables.people["af_flagged"].min() > 0.5
    assert (len(tables.days), len(tables.episodes), len(tables.hrv)) == (0, 0, 0)
    assert "laid end to end" in (tmp_path / "out/report-pages/1-1.html").read_text(encoding="utf-8")


def test_a_table_and_a_file_of_windows_share_the_same_tables(simulation, tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"] = himae.simulate(20).recording.samples.reshape(2, 1000)
    table = pl.read_csv(save(simulation, tmp_path / "r.csv", 240, 360))
    tables = summary([tmp_path / "w.h5", table], tmp_path / "out", timezone="Europe/Paris", workers=1)
    assert tables.people["af_episodes"].to_list() == [None, 1]
    assert tables.days["date"].cast(pl.String).to_list() == ["2025-06-01", "2025-06-02"]
    assert pl.read_csv(tmp_path / "out/people.csv").shape == tables.people.shape


def test_ones_own_model_gives_the_columns_that_its_heads_allow(simulation, tmp_path):
    bundled = himae.load("screen")
    heads = (Head("day", "binary", threshold=0.5), Head("<i>kind", "multiclass", ("a", "b")))
    config = replace(bundled.config, heads=heads, gate=None, polarity=None, pulse=None, int8_check=None)
    arrays = {name: bundled.arrays[name] for name in config.tensor_shapes()}
    arrays |= {"linear.weight": np.zeros((3, config.feature_width)), "linear.bias": np.ones(3)}
    model = himae.Model(config, arrays)
    people = summary(save(simulation, tmp_path / "r.csv", 0, 120), tmp_path / "out", model=model).people
    assert people.select("day_flagged", "<i>kind=a_mean", "model").row(0) == (1, 0.5, "custom")
    assert not {"af_burden", "pvc_burden", "rmssd_ms", "heart_rate_resting"} & set(people.columns)
    assert "&lt;i&gt;kind" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_only_an_earlier_summary_is_replaced_and_its_stale_pages_go(cli, simulation, tmp_path):
    first, second = (save(simulation, tmp_path / f"{i}.csv", 20 * i, 20 * i + 20) for i in range(2))
    out = tmp_path / "out"
    code, said = cli("summary", first, second, tmp_path / "lost.csv", "-o", out)
    assert (code, len(list(out.glob("report-pages/*.html")))) == (1, 2)
    assert "UTC" in said
    assert "lost.csv</b>" in (out / "report.html").read_text(encoding="utf-8")

    assert cli("summary", first, "-o", out)[0] == 0
    assert {file.stem for file in out.iterdir()} == {*TABLES, "report"}

    (out / "people.csv").write_text("person_id,age\n1,70\n")
    code, said = cli("summary", first, "-o", out)
    assert code == 2
    assert "--overwrite" in said
    assert (out / "people.csv").read_text() == "person_id,age\n1,70\n"

    (out / "people.csv").write_text("path,person_id\n../0.csv,1\n")
    assert "one of the inputs" in cli("summary", out / "people.csv", "-o", out, "--overwrite")[1]
