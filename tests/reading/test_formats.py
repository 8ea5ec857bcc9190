"""Binary formats, folders, limits and damage."""

import gzip
import zipfile
from contextlib import suppress
from datetime import datetime, timedelta

import edfio
import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
import xlsxwriter

from himae.errors import InputError
from himae.readers import read, recordings_in

TIME = np.arange(750) / 25


def csv(wave):
    return pl.DataFrame({"time": TIME, "ppg": wave}).write_csv().encode()


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_xlsx(path, wave):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as book:
        book.add_worksheet().write_column(0, 0, ["About", "A recording"])
        sheet = book.add_worksheet()
        sheet.write_column(
            0, 0, ["Export", None, "Time", *(datetime(2024, 1, 1) + timedelta(seconds=t) for t in TIME)]
        )
        sheet.write_column(2, 1, ["PPG", *wave])


def write_hdf5(path, arrays, attributes=(), **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)
        for name, key, value in attributes:
            file[name].attrs[key] = value


def write_matlab73(path, wave):
    write_hdf5(path, {"Data": wave[None], "Fs": [[25.0]]}, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_wfdb(path, wave, name="PLETH"):
    path.write_text(f"{path.stem} 1 25 {len(wave)}\n{path.stem}.dat 16 1(-50000)/NU 16 0 0 0 0 {name}\n")
    (wave - 50_000).astype("<i2").tofile(path.with_suffix(".dat"))


def write_edf(path, wave):
    exact = {"physical_range": (0, 65535), "digital_range": (-32768, 32767)}
    signals = [
        edfio.EdfSignal(np.full(30, 70.0), 1, label="Pulse", **exact),
        edfio.EdfSignal(np.zeros(3000), 100, label="ECG", **exact),
        edfio.EdfSignal(wave, 25, label="Pleth", **exact),
    ]
    edfio.Edf(signals, annotations=()).write(path)


def moments():
    return np.datetime64("2024-01-01", "ns") + np.arange(750) * np.timedelta64(40, "ms")


WRITERS = {
    "plain.csv": lambda path, x: path.write_bytes(csv(x)),
    "packed.csv.gz": lambda path, x: path.write_bytes(gzip.compress(csv(x))),
    "export.zip": lambda path, x: write_zip(path, {"a/BVP.csv": csv(x), "a/ACC.csv": "1", "a/info.txt": "x"}),
    "book.xlsx": write_xlsx,
    "moments.parquet": lambda path, x: pl.DataFrame({"at": moments(), "ppg": x, "ok": x > 0}).write_parquet(
        path
    ),
    "columns.npy": lambda path, x: np.save(path, np.column_stack([TIME, x])),
    "fields.npy": lambda path, x: np.save(path, np.rec.fromarrays([moments(), x], names="time,ppg")),
    "rate.npz": lambda path, x: np.savez(path, ppg=x.astype("u2"), ecg=np.zeros(999), fs=25, extra={"a": 1}),
    "time.npz": lambda path, x: np.savez_compressed(path, t=TIME, signal=x),
    "struct.mat": lambda path, x: scipy.io.savemat(
        path, {"data": {"ppg": {"v": x, "fs": 25}, "ekg": {"v": np.zeros(999), "fs": 500}}, "note": "seated"}
    ),
    "packed.mat": lambda path, x: scipy.io.savemat(path, {"x": np.c_[TIME, x]}, do_compression=True),
    "v73.mat": write_matlab73,
    "column.h5": lambda path, x: write_hdf5(path, {"ppg": x[:, None]}, [("ppg", "sampling_rate", 25)]),
    "groups.h5": lambda path, x: write_hdf5(
        path, {"acc/t": TIME / 2, "acc/x": x, "bvp/t": TIME, "bvp/values": x}
    ),
    "compound.h5": lambda path, x: write_hdf5(
        path, {"rows": np.rec.fromarrays([TIME, x], names="time,green")}
    ),
    "record.hea": write_wfdb,
    "night.edf": write_edf,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_recording(tmp_path, wave, name):
    WRITERS[name](tmp_path / name, wave)
    recording = read(tmp_path / name)
    assert (recording.rate, recording.duration, recording.name) == (25, 30, str(tmp_path / name))
    np.testing.assert_array_equal(recording.samples, wave)
    assert recordings_in(tmp_path) == [tmp_path / name]
    with pytest.raises(InputError, match=r"100 Hz.*25 Hz"):
        read(tmp_path / name, rate=100)


@pytest.mark.parametrize("name", WRITERS)
def test_damage_gives_a_recording_or_our_own_error(tmp_path, wave, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    WRITERS[name](path, wave)
    intact = np.fromfile(path, np.uint8)
    for trial in range(24):
        damaged = intact[: rng.integers(len(intact))] if trial % 3 == 0 else intact.copy()
        if trial % 3:
            damaged[rng.integers(len(intact) if trial % 3 == 1 else min(len(intact), 600), size=3)] = (
                rng.integers(256)
            )
        damaged.tofile(path)
        with suppress(InputError):
            recording = read(path)
            first, count = recording.locate(np.arange(0, recording.duration, 10), 10)
            assert (first + count <= len(recording.samples)).all()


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
    for name in wanted + others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Path;Person ID\n" if name == "cohort.csv" else "1\n")
    assert recordings_in(tmp_path) == [tmp_path / name for name in wanted]
