"""Every format, folders, limits and damage."""

import gzip
import json
import runpy
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import edfio
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

from himae.errors import InputError
from himae.readers import read, recordings_in
from himae.readers.folders import files_of
from himae.readers.precut import read_precut

HERE = Path(__file__).parent
writers = runpy.run_path(HERE / "writers.py")
WRITERS, write_edf, write_wfdb, write_zip = map(
    writers.get, ["WRITERS", "write_edf", "write_wfdb", "write_zip"]
)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_recording(tmp_path, wave, name):
    WRITERS[name](tmp_path / name, wave)
    recording = read(tmp_path / name)
    assert (recording.rate, recording.duration, recording.name) == (25, 30, str(tmp_path / name))
    np.testing.assert_array_equal(recording.samples, wave)
    assert recordings_in(tmp_path) == [tmp_path / name]
    counts_bare_ticks = name.endswith((".json", ".jsonl", "serial.txt")) and name != "arrays.json"
    if not counts_bare_ticks:
        with pytest.raises(InputError, match=r"100 Hz.*25 Hz"):
            read(tmp_path / name, rate=100)


def test_damage_gives_a_recording_or_our_own_error():
    fuzzed = subprocess.run([sys.executable, HERE / "fuzz.py", "6"], capture_output=True, text=True)
    assert fuzzed.returncode == 0, fuzzed.stdout + fuzzed.stderr


@pytest.mark.parametrize("name", ["plain.csv", "moments.parquet", "rate.npz", "column.h5", "book.xlsx"])
def test_a_mistake_of_ours_is_not_blamed_on_the_file(tmp_path, wave, monkeypatch, name):
    WRITERS[name](tmp_path / name, wave)
    monkeypatch.setattr("himae.readers.rows.choose_columns", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        read(tmp_path / name)


def test_a_bare_array_needs_its_rate_and_channel(tmp_path, wave):
    np.save(tmp_path / "a.npy", np.stack([wave + 1, wave]))
    with pytest.raises(InputError, match="`channel=`"):
        read(tmp_path / "a.npy", rate=25)
    with pytest.raises(InputError, match="`rate=`"):
        read(tmp_path / "a.npy", channel="2")
    np.testing.assert_array_equal(read(tmp_path / "a.npy", rate=25, channel="2").samples, wave)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"ppg": [1, 2]}]))
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / "a.npy", rate=25)


def test_wfdb_with_several_samples_in_a_frame(tmp_path, wave):
    header = "r 2 12.5 375\nr.dat 16 1/mV 16 0 0 0 0 II\nr.dat 16x2 1(-50000)/NU 16 0 0 0 0 PLETH\n"
    (tmp_path / "r.hea").write_text(header)
    np.column_stack([np.zeros(375), wave.reshape(-1, 2) - 50_000]).astype("<i2").tofile(tmp_path / "r.dat")
    for name in ("r", "r.hea", "r.dat"):
        recording = read(tmp_path / name)
        assert (recording.rate, recording.channel) == (25, "PLETH")
        np.testing.assert_array_equal(recording.samples, wave)


def test_wfdb_segments_without_the_signal_are_gaps(tmp_path, wave):
    (tmp_path / "r.hea").write_text("r/6 2 25 1500\nr_layout 0\n~ 250\nr_1 250\nr_2 250\nr_3 500\n~ 250\n")
    (tmp_path / "r_layout.hea").write_text(
        "r_layout 2 25 0\n~ 0 1/mV 16 0 0 0 0 II\n~ 0 1/NU 16 0 0 0 0 PLETH\n"
    )
    write_wfdb(tmp_path / "r_1.hea", wave[:250])
    write_wfdb(tmp_path / "r_2.hea", wave[:250], "II")
    write_wfdb(tmp_path / "r_3.hea", wave[250:])
    assert recordings_in(tmp_path) == [tmp_path / "r.hea"]
    recording = read(tmp_path / "r.hea")
    assert recording.duration == 60
    np.testing.assert_array_equal(recording.samples, wave)
    first, count = recording.locate(np.arange(6) * 10, 10)
    assert (first.tolist(), count.tolist()) == ([0, 0, 0, 250, 500, 0], [0, 250, 0, 250, 250, 0])


def test_wfdb_that_overflows_is_unwrapped_but_noise_is_not(tmp_path, pulse):
    loud = 50_000 + 30 * (pulse(np.arange(3000) / 100) - 50_000)
    noise = 50_000 + np.random.default_rng(0).integers(-32767, 32768, 3000)
    for samples in (loud, noise):
        write_wfdb(tmp_path / "r.hea", samples.astype(int))
        np.testing.assert_array_equal(read(tmp_path / "r.hea").samples, samples)


def test_discontinuous_edf_keeps_its_gaps(tmp_path, wave):
    path = tmp_path / "a.edf"
    write_edf(path, wave)
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    for second in range(29, 9, -1):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 20))
    path.write_bytes(content)
    first, count = read(path).locate(np.arange(5) * 10, 10)
    assert (first.tolist(), count.tolist()) == ([0, 0, 0, 250, 500], [250, 0, 0, 250, 250])


def test_declared_sizes_beyond_the_limits_are_refused(tmp_path, wave):
    zeros = b"0\n" * (35 << 20)
    write_zip(tmp_path / "a.zip", {"BVP.csv": zeros})
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(zeros[: 1 << 20]) * 4000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("ppg", (10**12,), "f4", chunks=(1024,))
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    write_wfdb(tmp_path / "a.hea", wave)
    (tmp_path / "a.hea").write_text((tmp_path / "a.hea").read_text().replace(" 750", " 750000000000"))
    for path in recordings_in(tmp_path):
        with pytest.raises(InputError, match="limit"):
            read(path, rate=25)


def test_missing_files_are_named(tmp_path, wave):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "a.csv")
    write_wfdb(tmp_path / "r.hea", wave)
    (tmp_path / "r.dat").unlink()
    with pytest.raises(InputError, match=r"^r\.dat is missing"):
        read(tmp_path / "r.hea")


def test_a_folder_stands_for_its_recordings(tmp_path):
    wanted = [
        "a.CSV",
        "e4/BVP.csv",
        "e4/s2_BVP.csv",
        "emotibit/x_PG.csv",
        "hr.csv",
        "polar/x_PPG.txt",
        "z/b.txt.gz",
    ]
    others = [
        "README.txt",
        "manifest.csv",
        ".a.csv",
        ".cache/a.csv",
        "~$a.xlsx",
        "plot.png",
        "emotibit/x_AX.csv",
    ]
    others += ["e4/ACC.csv", "e4/s2_EDA.csv", "e4/info.txt", "e4/tags.csv", "polar/x_ACC.txt", "cohort.csv"]
    others += ["emotibit/x.csv", "emotibit/x_timesyncs.csv", "emotibit/x_info.json", "z/3000003n.hea"]
    others += ["z/p000020-2183-04-28-17-47n.hea", "z/sub-01_events.tsv", "participants.tsv", "run.log"]
    others += ["z/sub-01_recording-respiratory_physio.tsv.gz"]
    for name in wanted + others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Path;Person ID\n" if name == "cohort.csv" else "1\n")
    assert recordings_in(tmp_path) == [tmp_path / name for name in wanted]


def test_a_folder_finds_the_ppg_far_into_a_json_file(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"time": [*range(20_000)], "ppg": [*range(20_000)]}))
    (tmp_path / "b.json").write_text(json.dumps({"sensors": ["ppg"], "steps": [*range(20_000)]}))
    assert recordings_in(tmp_path) == [tmp_path / "a.json"]


def test_the_files_of_a_record_are_found_by_any_of_its_names(tmp_path, wave):
    write_wfdb(tmp_path / "r.hea", wave)
    for name in ("r", "r.hea", "r.dat"):
        assert files_of(tmp_path / name) == [tmp_path / "r.hea", tmp_path / "r.dat"]


STARTS = {
    "embraceplus.avro": "2023-11-14T23:13:20+01:00",
    "empatica.csv": "2023-11-14T22:13:20+00:00",
    "labchart.txt": "2024-01-01T12:00:00",
    "book.xlsx": "2024-01-01T00:00:00",
    "moments.parquet": "2024-01-01T00:00:00",
    "dates.csv": "2024-01-13T13:05:00",
    "iso.csv": "2024-01-13T01:05:00+00:00",
    "labchart-later.txt": "2024-01-01T12:01:30",
    "acq-wireless.txt": "2025-02-21T11:05:38.634000",
    "scan_PULS.log": "2025-08-21T13:53:20",
    "emotibit.csv": "2024-09-18T22:59:46.500000",
    **dict.fromkeys(["plain.csv", "night.edf", "record.hea", "older_PULS.log", "records.json"]),
}


@pytest.mark.parametrize("name", STARTS)
def test_a_recording_begins_when_its_file_says_and_only_then(tmp_path, wave, name):
    WRITERS[name](tmp_path / name, wave)
    start = read(tmp_path / name).start
    assert (start and start.isoformat()) == STARTS[name]


@pytest.mark.parametrize(
    ("base", "expected"), [("10:30:00 25/04/2021", datetime(2021, 4, 25, 10, 30)), ("10:30:00", None)]
)
def test_wfdb_needs_a_date_as_well_as_a_time(tmp_path, wave, base, expected):
    path = tmp_path / "r.hea"
    write_wfdb(path, wave)
    path.write_text(path.read_text().replace(" 750\n", f" 750 {base}\n"))
    assert read(path).start == expected


@pytest.mark.parametrize(("year", "is_real"), [(2021, True), (2000, False), (1985, False)])
def test_the_placeholder_dates_of_edf_are_no_clock(tmp_path, wave, year, is_real):
    start = datetime(year, 1, 1, 22, 15)
    signals = [edfio.EdfSignal(wave, 25, label="Pleth")]
    edf = edfio.Edf(signals, recording=edfio.Recording(startdate=start.date()), starttime=start.time())
    edf.write(tmp_path / "a.edf")
    assert read(tmp_path / "a.edf").start == (start if is_real else None)


@pytest.mark.parametrize("name", ["a.avro", "a.vital"])
def test_a_pause_between_packets_is_a_gap(tmp_path, wave, name):
    if name == "a.avro":
        writers["write_avro"](tmp_path / name, wave, pieces=3, pause_s=20)
    else:
        writers["write_vital"](tmp_path / name, wave, pause_s=20)
    recording = read(tmp_path / name)
    assert recording.start == datetime.fromtimestamp(writers["UNIX_START"], UTC)
    assert recording.polarity == ("down" if name == "a.avro" else "up")
    present = [np.isfinite(recording.between(at, at + 10)[1]).sum() for at in (0, 10, 20, 30)]
    assert present == [250, 0, 0, 250]


def test_the_holes_of_a_packed_vital_file_of_integers_are_missing(tmp_path, wave):
    import vitaldb

    file = vitaldb.VitalFile()
    counts = (wave - 50_000).astype("i2")
    packets = [{"dt": writers["UNIX_START"] + at, "val": counts} for at in (0, 40)]
    file.add_track("Monitor/PLETH", packets, srate=25)
    track = file.trks["Monitor/PLETH"]
    track.fmt, track.gain, track.offset = 5, 1.0, 50_000.0
    file.to_vital(str(tmp_path / "a.vital"))
    np.testing.assert_array_equal(read(tmp_path / "a.vital").samples, np.r_[wave, np.full(250, np.nan), wave])


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
def test_every_json_that_pandas_writes(tmp_path, wave, orient):
    table = pd.DataFrame({"time": 1000 * writers["UNIX_START"] + 40 * np.arange(750), "ppg": wave})
    table.to_json(tmp_path / "a.json", orient=orient)
    recording = read(tmp_path / "a.json")
    assert (recording.rate, recording.start.timestamp()) == (25, writers["UNIX_START"])
    np.testing.assert_array_equal(recording.samples, wave)


def test_a_json_array_of_bare_samples(tmp_path, wave):
    (tmp_path / "a.json").write_text(json.dumps([None, *wave], indent=2))
    np.testing.assert_array_equal(read(tmp_path / "a.json", rate=25).samples, np.r_[np.nan, wave])


def test_channels_that_lie_end_to_end_are_not_one_recording(tmp_path, wave):
    arrays = {"data": np.r_[wave, -wave], "datastart": [1, 751], "dataend": [750, 1500]}
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    with pytest.raises(InputError, match="LabChart"):
        read(tmp_path / "a.mat", rate=25)


def test_an_ecg_never_takes_the_rate_of_the_ppg(tmp_path, wave):
    ecg = np.arange(3000.0)
    scipy.io.savemat(tmp_path / "a.mat", {"ppg": {"v": wave, "fs": 25}, "ekg": {"v": ecg, "fs": 100}})
    np.savez(tmp_path / "a.npz", ppg=wave, ecg=ecg, fs=25)
    assert read(tmp_path / "a.mat").ecg.rate == 100
    assert read(tmp_path / "a.npz").ecg is None


def test_the_ecg_comes_on_the_time_axis_of_the_ppg(tmp_path, wave):
    for name in ("case.vital", "night.edf", "opensignals.txt", "plain.csv"):
        WRITERS[name](tmp_path / name, wave)
    times, samples = read(tmp_path / "case.vital").ecg.between(5, 6)  # it began 2 s after the PPG
    np.testing.assert_allclose(times, 5 + np.arange(100) / 100)
    np.testing.assert_array_equal(samples, np.arange(300, 400))
    assert read(tmp_path / "night.edf", rate=25).ecg.rate == 100
    np.testing.assert_array_equal(read(tmp_path / "opensignals.txt").ecg.samples, np.arange(750) % 7)
    assert read(tmp_path / "plain.csv").ecg is None


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["R Leg", "PlethWV"], "PlethWV"),
        (["RED_ADC", "PLETH"], "PLETH"),
        (["R Arm", "IR"], "IR"),
        (["R Leg"], None),
        (["R Leg", "L Leg", "EEG C3"], None),
    ],
)
def test_channel_names_in_a_sleep_study(tmp_path, wave, labels, expected):
    edfio.Edf([edfio.EdfSignal(wave, 25, label=label) for label in labels]).write(tmp_path / "a.edf")
    if expected:
        assert read(tmp_path / "a.edf").channel == expected
    else:
        with pytest.raises(InputError, match=r"no channel is named like PPG \('R Leg'"):
            read(tmp_path / "a.edf")


def test_a_name_with_a_description_goes_by_its_title(tmp_path, wave):
    name = "PPG, Fingertip PPG recorded at the highest rate that the bedside monitor offers"
    write_wfdb(tmp_path / "r.hea", wave, name)
    assert read(tmp_path / "r.hea").channel == read(tmp_path / "r.hea", channel="PPG").channel == name
    with pytest.raises(InputError, match=repr(name)):
        read(tmp_path / "r.hea", channel="green")


@pytest.mark.parametrize(("sensor", "polarity"), [("BVP", "up"), ("SpO2.ARM", None), ("PPG", None)])
def test_only_the_bvp_sensor_of_opensignals_is_known_to_be_upright(tmp_path, wave, sensor, polarity):
    path = tmp_path / "a.txt"
    WRITERS["opensignals.txt"](path, wave)
    path.write_text(path.read_text().replace("BVP", sensor))
    recording = read(path)
    assert (recording.channel, recording.polarity) == ("A2", polarity)


@pytest.mark.parametrize("note", ["", "5002 LOGVERSION_PULS   1 6002 "])
def test_the_markers_of_a_siemens_log_are_no_samples(tmp_path, wave, note):
    counts = wave.astype(int) - 48_000
    words = [f"{x} 5000" if i % 20 == 0 else str(x) for i, x in enumerate(counts)]
    words.insert(400, note)
    footer = "5003\nECG  Freq Per: 0 0\nLogStartMDHTime:  86390000\nLogStopMDHTime:   5000\n6003\n"
    (tmp_path / "a.puls").write_text(f"1 2 40 280 {note}{' '.join(words)} {footer}")
    assert read(tmp_path / "a.puls").rate == 50
    np.testing.assert_array_equal(read(tmp_path / "a.puls", rate=25).samples, counts)


def test_a_siemens_log_may_state_its_rate(tmp_path):
    note = "5002 Logging PULSE signal: reduction factor = 1, PULS_SAMPLES_PER_SECOND = 50; 6002"
    (tmp_path / "a.puls").write_text(f"1 2 40 280 {note} 7 8 5002\r\nACQ FINISHED\r\n 6002 9 5003\r\n")
    recording = read(tmp_path / "a.puls")
    assert (recording.rate, recording.samples.tolist()) == (50, [7, 8, 9])


def test_the_breathing_log_of_a_scanner_is_no_ppg(tmp_path, wave):
    path = tmp_path / "scan_RESP.log"
    WRITERS["scan_PULS.log"](path, wave)
    path.write_text(path.read_text().replace("PULS", "RESP"))
    with pytest.raises(InputError, match="no channel is named like PPG"):
        read(path)


def test_a_bids_sidecar_may_serve_the_whole_dataset(tmp_path, wave):
    path = tmp_path / "sub-01/ses-1/func/sub-01_ses-1_task-rest_physio.tsv.gz"
    path.parent.mkdir(parents=True)
    writers["write_bids"](path, wave)
    next(path.parent.glob("*.json")).rename(tmp_path / "task-rest_physio.json")
    (tmp_path / "task-other_physio.json").write_text(json.dumps({"SamplingFrequency": 500}))
    assert (read(path).rate, read(path).channel) == (25, "cardiac")


def test_a_matrix_of_windows_is_told_how_to_be_given(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((40, 1000)))
    with pytest.raises(InputError, match=r"pre-cut windows.*HDF5"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("datasets", "attributes", "rate"),
    [
        ({}, [], None),
        ({"fs": 125}, [], 125),
        ({"fs": [125] * 12}, [], 125),
        ({"rate": [70] * 12}, [], None),
        ({}, [("/", "sampling_rate", "125 Hz")], 125),
        ({}, [("ppg", "fs", 125), ("/", "ecg_fs", 500)], 125),
    ],
)
def test_stored_windows_state_their_rate(tmp_path, datasets, attributes, rate):
    writers["write_hdf5"](tmp_path / "a.h5", {"ppg": np.zeros((12, 1000)), **datasets}, attributes)
    assert read_precut(tmp_path / "a.h5").rate == rate
