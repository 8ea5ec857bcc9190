import contextlib

import numpy as np
import polars as pl
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

import himae
from himae.cohorts.ecg.alignment import align
from himae.cohorts.ecg.files import read_annotations
from himae.cohorts.manifest import read_entries
from himae.readers.sources import open_source
from himae.signal.conditioning import Conditioning

R_TO_FOOT_S, FOOT_TO_RISE_S = 0.2, 0.08


def heartbeats(count, seed, spread=0.03):
    rng = np.random.default_rng(seed)
    return np.cumsum(0.8 + 0.04 * np.sin(np.arange(count) * 1.3) + rng.normal(0, spread, count))


def sensed(times, seed=0):
    """With jitter, a tenth of the pulses missed, and as many false ones."""
    rng = np.random.default_rng(seed)
    kept = times[rng.random(len(times)) > 0.1]
    false = rng.uniform(times[0], times[-1], len(times) // 10)
    return np.sort(np.r_[kept + rng.normal(0, 0.012, len(kept)), false])


@given(st.floats(-2e9, 2e9), st.floats(-8000, 8000), st.booleans())
def test_any_offset_and_drift_are_found(offset, ppm, ecg_is_longer):
    times = heartbeats(900, 1)
    part = slice(300, 700)
    beats, pulses = (times, times[part]) if ecg_is_longer else (times[part], times)
    ecg = (beats - offset) / (1 + ppm / 1e6)
    found = align(ecg, sensed(pulses))
    assert found.drift_ppm == pytest.approx(ppm, abs=30)
    assert found.steps == 0
    shared = (times[part] - offset) / (1 + ppm / 1e6)
    np.testing.assert_allclose(found.to_recording(shared), times[part], atol=0.03)


def test_a_clock_that_wanders_and_is_set_is_followed_for_hours():
    times = heartbeats(14_000, 2)
    lags = 5 + 150e-6 * times + 0.2 * np.sin(times / 1500) + 2.3 * (times > 7000)
    found = align(times, sensed(times + lags))
    assert found.steps == 1
    assert found.offset_s == pytest.approx(5, abs=0.05)
    assert np.mean(np.abs(found.to_recording(times) - times - lags) < 0.06) > 0.995


@pytest.mark.parametrize(
    ("beats", "pulses"),
    [
        (heartbeats(600, 1), sensed(heartbeats(600, 2))),
        (heartbeats(600, 1, 0.005), sensed(heartbeats(600, 2, 0.005))),
        (np.arange(600) * 0.8, sensed(np.arange(600) * 0.8 + 0.3)),
        (heartbeats(10, 1), heartbeats(10, 1)),
        (heartbeats(100, 1), np.empty(0)),
    ],
    ids=["another heart", "another calm heart", "paced", "few", "no pulse"],
)
def test_an_offset_that_cannot_be_found_is_refused_unless_it_is_given(beats, pulses):
    with pytest.raises(himae.InputError, match="ecg_offset_s"):
        align(beats, pulses)
    assert -0.2 < align(beats + 100, pulses, offset_s=-100).offset_s + 100 < 1.6


def test_a_stated_offset_is_made_exact_and_a_wrong_one_refused():
    times = heartbeats(300, 1)
    assert align(times - 100, sensed(times), offset_s=97).offset_s == pytest.approx(100, abs=0.02)
    with pytest.raises(himae.InputError, match=r"offset of \+100\.0 s, and not at the stated -100"):
        align(times - 100, sensed(times), offset_s=-100)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """A recording with PVCs, then AF, then PACs, and the beats of an ECG that began 1,000 s earlier."""
    folder = tmp_path_factory.mktemp("ecg")
    simulation = himae.simulate([70, 55, 55], ["pvc", "af", "pac"], rate=25, seed=3)
    samples = simulation.recording.samples
    pl.DataFrame({"time_s": np.arange(len(samples)) / 25, "ppg": samples}).write_csv(folder / "watch.csv")
    wfdb.wrsamp("bed", 25, ["nu"], ["PLETH"], samples[:, None], fmt=["16"], write_dir=str(folder))
    feet = simulation.beats.times
    beats = pl.DataFrame({"foot": feet, "kind": simulation.beats.kinds}).filter((feet > 0.3) & (feet < 180))
    beats = beats.with_columns(
        time_s=(pl.col("foot") - R_TO_FOOT_S) * 1.0005 + 1000,
        symbol=pl.col("kind").replace({"S": "A", "F": "N"}),
        rhythm=pl.when(pl.col("foot").is_between(70, 125)).then(pl.lit("(AFIB")).otherwise(pl.lit("(N")),
    )
    return folder, beats


def annotate(folder, path="watch.csv", **cells):
    pl.DataFrame({"path": path, "person_id": "1", "polarity": "up", **cells}).write_csv(
        folder / "manifest.csv"
    )
    (entry,) = read_entries(folder / "manifest.csv")
    return entry.annotate(open_source(entry.input, Conditioning()))


def holding(beats, symbol):
    rises = beats.filter(symbol=symbol)["foot"].to_numpy() + FOOT_TO_RISE_S
    assert 0 < len(rises) < 30
    return np.isin(np.arange(18), rises // 10).astype(int).tolist()


def write_wfdb(folder, name, beats, only_rhythm=False):
    changes = beats.filter(pl.col("rhythm").rle_id().is_first_distinct()).with_columns(symbol=pl.lit("+"))
    marks = changes if only_rhythm else pl.concat([changes, beats.with_columns(rhythm=pl.lit(""))])
    marks = marks.sort("time_s", maintain_order=True)
    samples = np.rint(marks["time_s"].to_numpy() * 250).astype(int)
    notes = {"symbol": marks["symbol"].to_list(), "aux_note": marks["rhythm"].to_list()}
    wfdb.wrann(*name.split("."), samples, fs=250, write_dir=str(folder), **notes)


AF = [0] * 7 + [1] * 5 + [None] + [0] * 5


def assert_af(labels):
    """The window at which the rhythm changes may be left open."""
    assert labels.to_list() in (AF, [*AF[:7], None, *AF[8:]], [*AF[:6], None, *AF[7:]])


@pytest.mark.parametrize("name", ["holter.atr", "symbols.csv", "words.parquet"])
def test_labels_from_an_ecg_on_its_own_clock(session, name):
    folder, beats = session
    write_wfdb(folder, "holter.atr", beats)
    beats.select("time_s", "symbol", "rhythm").write_csv(
        folder / "symbols.csv", separator=";", decimal_comma=True
    )
    words = pl.col("symbol").replace({"N": "Normal", "V": "PVC", "A": "PAC"})
    af = pl.col("rhythm") == "(AFIB"
    beats.select(time_ms=pl.col("time_s") * 1000, Type=words, af=af).write_parquet(folder / "words.parquet")

    annotations = annotate(folder, pvc_events=name, pac_events=name, af_intervals=name, beats=name)
    labels = annotations.windows()
    assert labels["pvc"].to_list() == holding(beats, "V")
    assert labels["pac"].to_list() == holding(beats, "A")
    assert_af(labels["af"])
    assert annotate(folder, af_events=name).windows()["af"].equals(labels["af"])

    np.testing.assert_allclose(annotations.beats["time_s"], beats["foot"] + FOOT_TO_RISE_S, atol=0.06)
    assert (annotations.beats["kind"] == "pvc").equals(beats["symbol"] == "V")
    (found,) = annotations.alignments.values()
    assert found.offset_s == pytest.approx(-1000 + R_TO_FOOT_S + FOOT_TO_RISE_S, abs=0.06)
    assert found.drift_ppm == pytest.approx(-500, abs=100)


def test_prepare_reports_the_clocks(session, tmp_path, notes):
    folder, beats = session
    write_wfdb(folder, "holter.atr", beats)
    annotate(folder, pvc_events="holter.atr", rhythm_intervals="holter.atr")
    store = himae.prepare(folder, tmp_path, observer=notes)
    assert store.rows()["rhythm"].gather([0, 9, 17]).to_list() == ["sinus", "af", "sinus"]
    assert "watch.csv against holter.atr: offset -999.7" in notes.text
    assert pl.read_csv(tmp_path / "clocks.csv")["matched"].item() > 0.85


def test_windows_without_ecg_or_with_a_doubtful_beat_have_no_label(session):
    folder, beats = session
    doubtful = pl.when(pl.col("foot").is_between(94, 96)).then(pl.lit("Q")).otherwise("symbol")
    beats.filter(pl.col("foot") < 143).select("time_s", symbol=doubtful).write_csv(folder / "short.csv")
    expected = holding(beats, "V")[:14] + [None] * 4
    expected[9] = None
    assert annotate(folder, pvc_events="short.csv").windows()["pvc"].to_list() == expected


def test_a_few_annotations_are_on_the_recordings_clock(session):
    folder, _ = session
    (folder / "few.csv").write_text("time_s,symbol\n1,N\n12.4,V\n25,A\n31,+\n")
    (folder / "af.csv").write_text("Start (s),End (s)\n20,45\n")
    labels = annotate(folder, pvc_events="few.csv", af_intervals="af.csv").windows().head(6)
    assert labels["pvc"].to_list() == [0, 1, 0, 0, 0, 0]
    assert labels["af"].to_list() == [0, 0, 1, 1, None, 0]
    assert annotate(folder, pvc_events="few.csv", ecg_offset_s=10).windows()["pvc"].arg_max() == 2


def test_rhythms_alone_take_the_clock_of_their_records_beats(session):
    folder, beats = session
    write_wfdb(folder, "holter.qrs", beats)
    write_wfdb(folder, "holter.rhy", beats, only_rhythm=True)
    assert_af(annotate(folder, af_intervals="holter.rhy", beats="holter.qrs").windows()["af"])
    with pytest.raises(himae.InputError, match="too few beats"):
        annotate(folder, af_intervals="holter.rhy")


def test_a_table_of_some_beats_takes_the_clock_of_the_table_of_all(session):
    folder, beats = session
    beats.select("time_s").write_csv(folder / "all.csv")
    beats.filter(symbol="V").select("time_s").write_csv(folder / "pvc.csv")
    labels = annotate(folder, pvc_events="pvc.csv", beats="all.csv").windows()
    assert labels["pvc"].to_list() == holding(beats, "V")


def test_annotations_of_the_same_wfdb_record_need_no_search(session):
    folder, beats = session
    write_wfdb(folder, "bed.atr", beats.with_columns(time_s=pl.col("foot") - R_TO_FOOT_S).head(15))
    annotations = annotate(folder, "bed.hea", beats="bed.atr")
    assert len(annotations.beats) == 15
    assert annotations.alignments["bed.atr"].offset_s == 0


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        (
            "time_s,symbol\n" + "".join(f"{t},N\n" for t in heartbeats(200, 0)),
            "pvc_events",
            "cannot be found",
        ),
        ("time_s\n" + "".join(f"{t * 1000}\n" for t in heartbeats(200, 0)), "beats", "in seconds"),
        ("time_s\n12400\n", "pvc_events", "beyond the recording"),
        ("time_s,morphology\n1,N\n2,V\n", "pvc_events", "name it kind"),
        ("time_s,beat\n1,A\n2,V\n", "pvc_events", "name it kind"),
        ("time_s,is_pvc\n1,0\n2,1\n", "pvc_events", "name it kind"),
        ("time_s,code\n" + "".join(f"{t},{1 + t // 9}\n" for t in range(25)), "pvc_events", "name it kind"),
        ("time_s\n" + "".join(f"{t}\n" for t in heartbeats(200, 0)), "pvc_events", "every beat"),
        ("time_s,kind\n1,1\n2,5\n", "pvc_events", "kind '1' is not known"),
        ("time_s,kind\n1,N\n2,V\n", "apnoea_events", "none of its kinds"),
        ("record,time_s\na,1\nb,2\n", "pvc_events", "several recordings"),
        ("sample,symbol\n100,V\n", "pvc_events", "needs a column time_s"),
        ("time_s\n12\n", "af_intervals", "no rhythms"),
    ],
    ids=range(13),
)
def test_a_faulty_file_is_refused_with_the_cause(session, text, column, message):
    folder, _ = session
    (folder / "bad.csv").write_text(text)
    with pytest.raises(himae.InputError, match=rf"bad\.csv.*{message}"):
        _ = annotate(folder, **{column: "bad.csv"}).beats


@given(st.binary(max_size=60))
def test_any_bytes_are_annotations_or_refused(session, content):
    folder, _ = session
    (folder / "bed.bad").write_bytes(content + b"\0\0")
    with contextlib.suppress(himae.InputError):
        assert np.isfinite(read_annotations(folder / "bed.bad").times).all()


def test_a_chest_strap_is_aligned_with_a_real_watch_and_with_no_other(data):
    entries = read_entries(data / "cohorts/wrist-beats")
    (entry,) = (entry for entry in entries if entry.input.name == "galaxy-02.csv")
    source = open_source(entry.input, Conditioning())
    annotations = entry.annotate(source)
    assert annotations.beats["kind"].is_null().all()
    assert annotations.alignments["galaxy-02-beats.csv"].matched > 0.7
    with pytest.raises(himae.InputError, match="cannot be found"):
        _ = entries[0].annotate(source).beats
