from datetime import datetime

import h5py
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import himae
from himae.models.config import Config, Head

COLUMNS = ["recording", "start_s", "status", "pvc", "pvc_flag", "af", "af_flag", "heart_rate"]
TRACKED = ["heart_rate_sd", "af_episode"]


def screened(samples, rate=25, **options):
    return himae.screen(himae.Recording(samples, rate, polarity="up"), **options)


def wave(seconds=60, rhythm="sinus", rate=25, **options):
    return himae.simulate(seconds, rhythm, rate=rate, **options).recording.samples.copy()


def assert_same_scores(a, b, tolerance=2e-3):
    """Each window's own columns: what is tracked also depends on its neighbours."""
    assert_frame_equal(a[COLUMNS[1:-1]], b[COLUMNS[1:-1]], abs_tol=tolerance, rel_tol=tolerance)


def test_a_real_wrist_file_gives_thirty_rows(data):
    table = himae.screen(data / "formats/empatica-e4/BVP.csv")
    assert table.columns == [*COLUMNS, "time", *TRACKED]
    assert table["start_s"].to_list() == list(range(0, 300, 10))
    assert (table["pvc"].is_not_null() == (table["status"] == "ok")).all()
    assert himae.screen(data / "formats/empatica-e4/BVP.csv", gate=False)["pvc"].is_between(0, 1).sum() == 30


@pytest.mark.parametrize(("name", "heart_rate"), [("heartpy-timer.csv", 63), ("polar-sensor-logger.txt", 52)])
def test_a_ringing_sensor_and_deep_breathing_are_not_taken_for_arrhythmia(data, name, heart_rate):
    scored = himae.screen(data / "formats" / name).filter(status="ok")
    assert scored["pvc_flag"].sum() + scored["af_flag"].sum() <= 1
    assert scored["af_episode"].sum() == 0
    assert scored["heart_rate"].median() == pytest.approx(heart_rate, abs=6)


def test_a_real_watch_is_mostly_scored_and_not_flagged(data):
    scored = himae.screen(data / "formats/galaxy-watch5.csv").filter(status="ok")
    assert len(scored) >= 15
    assert scored["af_flag"].mean() < 0.1


@pytest.mark.parametrize(
    ("rhythm", "least_found"), [("sinus", 0), ("af", 0.8), ("pvc", 0.6), ("bigeminy", 0.2)]
)
def test_simulated_rhythms_are_told_apart(rhythm, least_found):
    """In bigeminy, most of the simulator's PVCs make no pulse of their own, and pass for a slow heart."""
    simulations = [himae.simulate(30, rhythm, heart_rate=80, rate=25, seed=seed) for seed in range(30)]
    table = pl.concat(screened(simulation.recording.samples) for simulation in simulations)
    truth = pl.concat(simulation.labels() for simulation in simulations)
    assert (table["status"] == "ok").mean() >= 0.9
    for head in ("pvc", "af"):
        ill, others = (table[f"{head}_flag"].filter(truth[head] == value) for value in (1, 0))
        assert ill.sum() >= least_found * len(ill)
        assert others.sum() <= 0.1 * len(others)


@pytest.mark.parametrize("heart_rate", [30, 60, 120, 190])
def test_slow_and_fast_hearts_are_scored(heart_rate):
    table = pl.concat(screened(wave(20, heart_rate=heart_rate, seed=seed)) for seed in range(5))
    assert (table["status"] == "ok").mean() >= 0.8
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
    counts = rng.uniform(-3e6, 3e6) + 10 ** rng.uniform(0, 4) * samples
    exact = himae.load("screen", precision="fp32")
    assert_same_scores(screened(counts, model=exact), screened(samples, model=exact))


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


def test_under_ten_seconds_is_said():
    with pytest.raises(himae.InputError, match=r"only 6\.0 s"):
        screened(wave(6))


def test_precut_windows_score_like_the_recording(tmp_path):
    samples = wave(40, ["sinus", "af"], rate=50)
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["patient_ids"] = samples.reshape(2, 1, 1000), [b"007", b"7"]
    table = himae.screen(tmp_path / "w.h5", rate=50)
    assert table["person_id"].to_list() == ["007", "007", "7", "7"]
    assert table.columns == [*COLUMNS, "person_id", "guessed_polarity"]
    assert_same_scores(table, screened(samples, 50))
    with pytest.raises(himae.InputError, match="not consecutive"):
        himae.beats(tmp_path / "w.h5", rate=50)
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["patient_ids"] = samples.reshape(4, 500), [1, 1, 2, 2]
    with pytest.raises(himae.InputError, match="`rate=`"):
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


def test_a_long_hole_costs_no_embeddings(tmp_path):
    time_s = np.r_[np.arange(500) / 25, 30 * 86400 + np.arange(500) / 25]
    pl.DataFrame({"time_s": time_s, "ppg": wave(40)}).write_csv(tmp_path / "a.csv")
    table = himae.embed(tmp_path / "a.csv")
    assert table["start_s"].to_list() == [0, 10, 30 * 86400, 30 * 86400 + 10]
    assert table["embedding"].null_count() == 0


def test_a_clock_gives_times_across_daylight_saving(tmp_path):
    start = datetime.fromisoformat("2025-03-30T00:59:40+00:00").timestamp()
    pl.DataFrame({"timestamp": start + np.arange(1000) / 25, "ppg": wave(40)}).write_csv(tmp_path / "a.csv")
    table = himae.screen(tmp_path / "a.csv", polarity="up", timezone="Europe/Paris")
    assert table.columns == [*COLUMNS, "time", *TRACKED]
    assert table["time"][1:3].to_list() == ["2025-03-30T01:59:50.000+01:00", "2025-03-30T03:00:00.000+02:00"]
    for beat in himae.beats(tmp_path / "a.csv", timezone="Europe/Paris").iter_rows(named=True):
        assert datetime.fromisoformat(beat["time"]).timestamp() == pytest.approx(
            start + beat["time_s"], abs=2e-3
        )


def test_a_column_that_only_a_later_input_has_keeps_its_place():
    timed = himae.Recording(wave(20), 25, polarity="up", start=datetime(2025, 1, 1))
    table = himae.screen([himae.Recording(wave(20), 25, polarity="up"), timed])
    assert table.columns == [*COLUMNS, "time", *TRACKED]
    assert table["time"].to_list() == [None, None, "2025-01-01T00:00:00.000", "2025-01-01T00:00:10.000"]
    assert table["recording"].n_unique() == 2


def test_heart_rate_and_an_episode_carry_over_a_noisy_window():
    samples = himae.simulate(
        [60, 150, 60], ["sinus", "af", "sinus"], rate=25, heart_rate=90
    ).recording.samples.copy()
    for at in (820, 3370):
        samples[at : at + 25] += 15 * np.random.default_rng(0).normal(size=25)
    table = screened(samples)
    in_sinus, in_af = table.row(3, named=True), table.row(13, named=True)
    assert (in_sinus["status"], in_sinus["af"], in_sinus["af_episode"]) == ("noisy", None, 0)
    assert (in_af["status"], in_af["af_episode"]) == ("noisy", 1)
    assert in_sinus["heart_rate"] == pytest.approx(90, abs=6)


def test_beats_are_the_simulators():
    simulation = himae.simulate(60, rate=25, heart_rate=70)
    beats = himae.beats(simulation.recording)
    assert beats.columns == ["recording", "time_s", "interval_ms", "kind", "confidence"]
    assert abs(len(beats) - 70) <= 3
    assert beats["interval_ms"].median() == pytest.approx(
        1000 * np.median(np.diff(simulation.beats.times)), abs=25
    )


@pytest.mark.filterwarnings("ignore")
def test_neurokit_gets_the_variability_of_the_trusted_intervals():
    nk = pytest.importorskip("neurokit2")
    samples = wave(90)
    samples[1000:1200] = np.nan
    beats = himae.beats(himae.Recording(samples, 25, polarity="up"))
    nn = beats.filter(pl.col("kind").shift() == "normal", kind="normal").drop_nulls("interval_ms")
    hrv = nk.hrv_time({"RRI": nn["interval_ms"].to_numpy(), "RRI_Time": nn["time_s"].to_numpy()})
    assert hrv["HRV_RMSSD"][0] == pytest.approx((beats["interval_ms"].diff() ** 2).mean() ** 0.5, rel=0.01)


@pytest.mark.parametrize("job", [himae.screen, himae.beats, himae.embed])
def test_a_manifest_gives_its_people_and_covariates(tmp_path, write_recording, job):
    for name in "ab":
        write_recording(tmp_path / f"{name}.csv", 20)
    (tmp_path / "m.csv").write_text(
        "path,person_id,polarity,age,status\na.csv,007,up,,well\nb.csv,7,up,60,ill\n"
    )
    table = job(tmp_path / "m.csv")
    about = table.select("recording", *table.columns[-3:]).unique(maintain_order=True)
    assert about.rows() == [("a.csv", "007", None, "well"), ("b.csv", "7", 60, "ill")]
    assert about.columns[1:] == ["person_id", "age", "status" if job is himae.beats else "status_label"]


def test_tables_and_series_score_like_their_recording():
    pd = pytest.importorskip("pandas")
    samples = wave(20)
    columns = {"time_s": np.arange(500) / 25, "ppg": samples}
    for given in (pl.DataFrame(columns), pd.DataFrame(columns), pl.Series(samples), pd.Series(samples)):
        assert_same_scores(himae.screen(given, rate=25, polarity="up"), screened(samples))
    with pytest.raises(himae.UsageError, match=r"himae\.Recording"):
        himae.screen(samples, rate=25)


def model_with_one_head(seconds):
    """The encoder of `base`, with a head that always says 0.5."""
    base = himae.load("base")
    conditioning = base.config.conditioning.with_duration(seconds)
    config = Config(conditioning=conditioning, heads=(Head("ill", "binary", threshold=0.4),))
    arrays = {name: base.arrays.get(name) for name in config.tensor_shapes()}
    arrays["linear.weight"] = np.zeros((1, config.feature_width), np.float32)
    arrays["linear.bias"] = np.zeros(1, np.float32)
    return himae.Model(config, arrays)


@pytest.mark.parametrize("seconds", [10, 30])
def test_a_users_model_borrows_the_gate_and_the_polarity(seconds):
    samples = -wave(60)
    samples[-250:] = np.random.default_rng(0).normal(size=250)
    table = himae.screen(himae.Recording(samples, 25), model_with_one_head(seconds))
    assert table.columns == ["recording", "start_s", "status", "ill", "ill_flag", "guessed_polarity"]
    assert table["status"].to_list() == ["ok"] * (len(table) - 1) + ["noisy"]
    assert table.row(0)[3:] == (0.5, 1, "down")


def test_a_users_model_borrows_the_beats():
    recording = himae.simulate(20, rate=25).recording
    assert_frame_equal(himae.beats(recording, model_with_one_head(10)), himae.beats(recording))
