import h5py
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import himae
from himae.parallel import BATCH_FILES

COLUMNS = ["recording", "start_s", "status", "pvc", "pvc_flag", "af", "af_flag", "heart_rate"]


def screened(samples, rate=25, **options):
    return himae.screen(himae.Recording(samples, rate, polarity="up"), **options)


def wave(seconds=60, rhythm="sinus", rate=25, **options):
    return himae.simulate(seconds, rhythm, rate=rate, **options).recording.samples.copy()


def assert_same_scores(a, b, tolerance=2e-3):
    assert_frame_equal(a.drop("recording"), b.drop("recording"), abs_tol=tolerance, rel_tol=tolerance)


def test_a_real_wrist_file_gives_thirty_rows(data):
    table = himae.screen(data / "formats/empatica-e4/BVP.csv")
    assert table.columns == COLUMNS
    assert table["start_s"].to_list() == list(range(0, 300, 10))
    assert (table["pvc"].is_not_null() == (table["status"] == "ok")).all()
    assert himae.screen(data / "formats/empatica-e4/BVP.csv", gate=False)["pvc"].is_between(0, 1).sum() == 30


@pytest.mark.parametrize(("name", "heart_rate"), [("heartpy-timer.csv", 63), ("polar-sensor-logger.txt", 52)])
def test_a_ringing_sensor_and_deep_breathing_are_not_taken_for_arrhythmia(data, name, heart_rate):
    scored = himae.screen(data / "formats" / name).filter(status="ok")
    assert scored["pvc_flag"].sum() + scored["af_flag"].sum() == 0
    assert scored["heart_rate"].median() == pytest.approx(heart_rate, abs=6)


def test_a_real_watch_is_mostly_scored_and_not_flagged(data):
    scored = himae.screen(data / "formats/galaxy-watch5.csv").filter(status="ok")
    assert len(scored) >= 15
    assert scored["af_flag"].mean() < 0.1


@pytest.mark.parametrize(
    ("rhythm", "flagged"), [("sinus", None), ("af", "af"), ("pvc", "pvc"), ("bigeminy", "pvc")]
)
def test_simulated_rhythms_are_told_apart(rhythm, flagged):
    table = pl.concat(screened(wave(30, rhythm, heart_rate=80, seed=seed)) for seed in range(10))
    assert (table["status"] == "ok").mean() >= 0.9
    for head in ("pvc", "af"):
        share = table[f"{head}_flag"].mean()
        assert share > 0.5 if head == flagged else share < (0.3 if flagged else 0.05)


@pytest.mark.parametrize("heart_rate", [30, 60, 120, 190])
def test_slow_and_fast_hearts_are_scored(heart_rate):
    table = pl.concat(screened(wave(20, heart_rate=heart_rate, seed=seed)) for seed in range(5))
    assert (table["status"] == "ok").all()
    assert table["heart_rate"].median() == pytest.approx(heart_rate, abs=5)


@pytest.mark.parametrize("rate", [25, 64, 250])
@pytest.mark.parametrize("kind", ["flat", "white", "desk", "hum", "ramp"])
def test_a_signal_with_no_pulse_gets_a_reason_and_no_score(kind, rate):
    rng, t = np.random.default_rng(0), np.arange(100 * rate) / rate
    white = rng.normal(size=len(t))
    signals = {
        "flat": 0 * t,
        "white": white,
        "desk": 9e4 + np.rint(3 * white + t),
        "hum": np.sin(2 * np.pi * 60 * t),
        "ramp": t,
    }
    table = screened(signals[kind], rate)
    assert "ok" not in table["status"]
    assert table["pvc"].is_null().all()


@pytest.mark.parametrize("seed", range(4))
def test_offset_and_gain_change_no_score(seed):
    rng, samples = np.random.default_rng(seed), wave(rhythm="pvc", seed=seed)
    assert_same_scores(
        screened(rng.uniform(-3e6, 3e6) + 10 ** rng.uniform(0, 4) * samples), screened(samples)
    )


def test_one_kilohertz_gives_the_scores_of_100_hz():
    assert_same_scores(screened(wave(rate=1000), 1000), screened(wave(rate=100), 100), 0.03)


@pytest.mark.parametrize(
    ("start", "unit"), [(0, 1000), (1_700_000_000, 1), (1_700_000_000, 10**3), (1_700_000_000, 10**9)]
)
def test_the_unit_of_time_changes_no_score(tmp_path, start, unit):
    samples = wave(rhythm="af")
    time = start * unit + np.arange(len(samples)) * (unit // 25 or 0.04)
    pl.DataFrame({"timestamp": time, "ppg": samples}).write_csv(tmp_path / "a.csv")
    assert_same_scores(himae.screen(tmp_path / "a.csv", polarity="up"), screened(samples))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("damage", ["spike", "step", "hole", "motion"])
def test_a_damaged_window_is_rejected_or_right_and_changes_no_other(damage, seed):
    rng, samples = np.random.default_rng(seed), wave(seed=seed)
    clean, at = screened(samples), 500 + rng.integers(20, 200)
    match damage:
        case "spike":
            samples[at] += 30
        case "step":
            samples[at:] = 3 * samples[at:] + 50
        case "hole":
            samples[at : at + 25] = np.nan
        case "motion":
            samples[at : at + 50] += rng.normal(size=50).cumsum() * np.hanning(50) * 2
    table, others = screened(samples), pl.col("start_s") != 20
    assert_same_scores(table.filter(others), clean.filter(others))
    hit = table.row(2, named=True)
    assert hit["status"] != "ok" or (hit["pvc_flag"], hit["af_flag"]) == (0, 0)


def test_an_inverted_signal_is_turned_over():
    assert_same_scores(himae.screen(himae.Recording(-wave(), rate=25)), screened(wave()))


def test_under_ten_seconds_is_said():
    with pytest.raises(himae.InputError, match=r"only 6\.0 s"):
        screened(wave(6))


def test_precut_windows_score_like_the_recording(tmp_path):
    samples = wave(40, ["sinus", "af"], rate=50)
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["patient_ids"] = samples.reshape(2, 1, 1000), [b"007", b"7"]
    table = himae.screen(tmp_path / "w.h5", rate=50)
    assert table["person_id"].to_list() == ["007", "007", "7", "7"]
    assert_same_scores(table.drop("person_id"), screened(samples, 50))
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["patient_ids"] = samples.reshape(4, 500), [1, 1, 2, 2]
    with pytest.raises(himae.InputError, match="--rate"):
        himae.screen(tmp_path / "w.h5")


def test_a_truncated_file_of_windows_gives_our_error(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["patient_ids"] = wave(rate=100).reshape(6, 1000), range(6)
    whole = (tmp_path / "w.h5").read_bytes()
    for size in (0, 100, 3000, len(whole) - 500):
        (tmp_path / "w.h5").write_bytes(whole[:size])
        with pytest.raises(himae.InputError):
            himae.screen(tmp_path / "w.h5")


def test_embeddings_of_a_recording_are_the_models():
    samples = wave(30, rate=100)
    samples[1000:2000] = 0
    table = himae.embed(himae.Recording(samples, 100, polarity="up"))
    assert table["status"].to_list() == ["ok", "flat", "ok"]
    assert table["embedding"][1] is None
    expected = himae.load("base").embed(samples.reshape(3, 1000)[::2])
    np.testing.assert_allclose(table["embedding"].drop_nulls().to_numpy(), expected, atol=1e-4)


@pytest.fixture(scope="module")
def many(tmp_path_factory, write_recording):
    folder = tmp_path_factory.mktemp("many")
    for i in range(BATCH_FILES + 3):
        write_recording(folder / f"{i:02}.csv", 10, seed=i)
    (folder / "07.csv").write_text("time_s,ppg\n")
    with pytest.warns(UserWarning, match=r"Skipped .*07\.csv"):
        return folder, himae.screen(folder, workers=1)


def test_processes_give_the_same_table_past_a_bad_file(many):
    folder, expected = many
    with pytest.warns(UserWarning, match=r"07\.csv"):
        table = himae.screen(folder, workers=2)
    assert len(table) == BATCH_FILES + 2
    assert_frame_equal(table, expected, abs_tol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_does_the_same_work(many, manifest, store, tmp_path):
    from distributed import LocalCluster

    folder, expected = many
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert_frame_equal(himae.screen(folder, cluster=cluster.scheduler_address), expected, abs_tol=1e-3)
        remote = himae.prepare(manifest, tmp_path, cluster=cluster.scheduler_address)
    np.testing.assert_allclose(remote[np.arange(96)], store[np.arange(96)], atol=1e-3)


@pytest.mark.parametrize("files", [3, BATCH_FILES + 3])
def test_a_parquet_file_that_aborts_its_reader_spoils_only_itself(files, tmp_path):
    names = [f"{i:02}.parquet" for i in range(files)]
    for name in names:
        pl.DataFrame({"time_s": np.arange(500) / 25, "ppg": wave(20)}).write_parquet(tmp_path / name)
    damaged = bytearray((tmp_path / names[1]).read_bytes())
    damaged[damaged.index(b"\x2c\x15") + 2] |= 1  # the first page's number of values becomes negative
    (tmp_path / names[1]).write_bytes(damaged)
    with pytest.warns(UserWarning, match="01.parquet: .*damaged"):
        assert len(himae.screen(tmp_path)) == 2 * (files - 1)
    pl.DataFrame({"path": names, "person_id": names}).write_csv(tmp_path / "manifest.csv")
    with pytest.warns(UserWarning, match="01.parquet: .*damaged"):
        assert len(himae.prepare(tmp_path / "manifest.csv", tmp_path / "store")) == 2 * (files - 1)


def test_a_manifest_is_not_taken_for_a_recording(tmp_path):
    (tmp_path / "cohort.csv").write_text("path,person_id,age\na.csv,1,50\nb.csv,2,60\n")
    with pytest.raises(himae.InputError, match="is a manifest"):
        himae.screen(tmp_path / "cohort.csv")
