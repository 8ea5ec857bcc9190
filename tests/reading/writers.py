"""Writers of the same 30 s of PPG at 25 Hz in every format."""

import gzip
import json
import zipfile
from datetime import datetime, timedelta

import edfio
import fastavro
import h5py
import numpy as np
import polars as pl
import scipy.io
import xlsxwriter

TIME = np.arange(750) / 25
UNIX_START = 1_700_000_000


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


def write_avro(path, wave, pieces=1, pause_s=0):
    def record(name, **fields):
        return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}

    floats = {"type": "array", "items": "float"}
    sensor = record("Sensor", timestampStart="long", samplingFrequency="float", values=floats)
    schema = record("Session", timezone="int", rawData=record("RawData", eda=sensor, bvp="Sensor"))
    sessions = []
    for i, piece in enumerate(np.split(wave, pieces)):
        start = int(1e6 * (UNIX_START + i * (len(piece) / 25 + pause_s)))
        bvp = {"timestampStart": start, "samplingFrequency": 25, "values": piece.tolist()}
        eda = {"timestampStart": start, "samplingFrequency": 4, "values": [0.5] * 120}
        sessions.append({"timezone": 3600, "rawData": {"eda": eda, "bvp": bvp}})
    with path.open("wb") as file:
        fastavro.writer(file, schema, sessions, sync_marker=bytes(16))


def write_vital(path, wave, pause_s=0):
    import vitaldb

    file = vitaldb.VitalFile()
    seconds = wave.astype("f4").reshape(-1, 25)
    packets = [
        {"dt": UNIX_START + i + pause_s * (i >= 10), "val": second} for i, second in enumerate(seconds)
    ]
    file.add_track("Monitor/ECG_II", [{"dt": UNIX_START + 2, "val": np.arange(2000, dtype="f4")}], srate=100)
    file.add_track("Monitor/PLETH", packets, srate=25)
    file.add_track("Monitor/PLETH_SPO2", [{"dt": UNIX_START, "val": 98}])
    file.to_vital(str(path))


def write_bids(path, wave):
    path.write_bytes(gzip.compress("".join(f"0.5\t{x}\t0\n" for x in wave).encode()))
    facts = {"SamplingFrequency": 25, "StartTime": -3, "Columns": ["respiratory", "cardiac", "trigger"]}
    path.with_name(path.name.replace(".tsv.gz", ".json")).write_text(json.dumps(facts))


def gzipped(write):
    def write_packed(path, wave):
        write(path, wave)
        path.write_bytes(gzip.compress(path.read_bytes()))

    return write_packed


def text(header, row, footer=""):
    """A writer of rows that are made from each sample's number and count."""
    return lambda path, wave: path.write_text(header + "".join(map(row, range(750), map(int, wave))) + footer)


def json_of(build):
    return lambda path, wave: path.write_text(json.dumps(build(wave.tolist())))


def write_emotibit(path, wave):
    lines = ["80,1,1,RB,1,100,2024-09-18_22-59-45-500000"]
    for i, packet in enumerate(wave.astype(int).reshape(-1, 3)):
        head = f"{1080 + 120 * i},{i}"
        lines += [f"{head},3,PI,1,100,5,6,7", f"{head},3,PG,1,100,{','.join(map(str, packet))}"]
        lines += [f"{head},1,T1,1,100,33.5"]
    path.write_text("\n".join(lines))


def mri_row(i, x):
    trigger = f"  {20_000_001 + 16 * i}  PULS  2048  PULS_TRIGGER\n" if i % 21 == 20 else ""
    return f"  {20_000_000 + 16 * i}  PULS  {x} \n{trigger}"


LABCHART = (
    "Interval=\t0.04 s\nExcelDateTime=\t4.52925e+04\t1/1/2024 12:00\n"
    "ChannelTitle=\tBelt\tPulse\nRange=\t1 V\t1 V\n"
)
ACQKNOWLEDGE = "a.acq\n40 msec/sample\n2 channels\nRSP100C\nVolts\nPPG100C\nVolts\n"
OPENSIGNALS = {
    "column": ["nSeq", "A1", "A2"],
    "label": ["A1", "A2"],
    "sensor": ["ECG", "BVP"],
    "sampling rate": 25,
}

WRITERS = {
    "embraceplus.avro": write_avro,
    "case.vital": write_vital,
    "sub-01_task-rest_physio.tsv.gz": write_bids,
    "night.edf.gz": gzipped(write_edf),
    "night.rec": write_edf,
    "emotibit.csv": write_emotibit,
    "records.json": json_of(lambda x: [{"t": 40 * i, "ppg": value} for i, value in enumerate(x)]),
    "arrays.json": json_of(lambda x: {"fs": 25, "acc": [1, 2], "note": "seated", "ppg": x}),
    "wrapped.json": json_of(
        lambda x: {"data": [{"t": 40 * i, "ppg": {"green": v}} for i, v in enumerate(x)]}
    ),
    "packets.json": json_of(lambda x: [{"time": 40 * i, "ppg": x[i : i + 25]} for i in range(0, 750, 25)]),
    "channels.json": json_of(lambda x: [{"t": 40 * i, "ppg_channels": [v]} for i, v in enumerate(x)]),
    "typed.jsonl": text("", lambda i, x: f'{{"t": {40 * i}, "type": "ppg", "value": {x}}}\n'),
    "pandas.json": json_of(lambda x: {"time": dict(enumerate(TIME)), "ppg": dict(enumerate(x))}),
    "lines.jsonl": text("", lambda i, x: f'{{"t": {40 * i}, "ppg": {x}, "hr": NaN}}\n', '{"t": 300'),
    "labchart.txt": text(
        LABCHART, lambda i, x: f"{i / 25}\t0.5\t{x}" + ("\t#* stood up\n" if i == 9 else "\n")
    ),
    "labchart-untimed.txt": text(LABCHART, lambda i, x: f"0.5\t{x}\n"),
    "labchart-slow.txt": text(LABCHART.replace("0.04", "0.02"), lambda i, x: f"0.5\t{x}\n0.5\tNaN\n"),
    "labchart-later.txt": text(
        "TimeFormat=\tStartOfBlock\n" + LABCHART, lambda i, x: f"{90 + i / 25}\t0\t{x}\n"
    ),
    "acq-wireless.txt": text(
        "a.acq\nRecording on: 2025-02-21 11:05:38.634\n40 msec/sample\n2 channels\n"
        "EDA, Y, PPGED-R\nmicrosiemens\nPPG, X, PPGED-R\nVolts\n",
        lambda i, x: f"0.5\t{x}\n",
    ),
    "acq-minutes.txt": text(
        ACQKNOWLEDGE + "min\tCH1\tCH2\t\n\t750\t750\t\n", lambda i, x: f"{i / 1500:.3g}\t1\t{x}\t\n"
    ),
    "acq-untimed.txt": text(ACQKNOWLEDGE + "CH1\tCH2\t\n750\t750\t\n", lambda i, x: f"0.5\t{x}\t\n"),
    "acq-commas.txt": text(
        ACQKNOWLEDGE + "sec,CH1,CH2,\n,750 samples,750 samples,\n", lambda i, x: f"{i / 25},1,{x},\n"
    ),
    "acq-bare.txt": text(ACQKNOWLEDGE, lambda i, x: f"0.5\t{x}\n"),
    "biosppy.txt": text(
        "# Simple Text Format\n# Sampling Rate (Hz):= 25.00\n# Labels:= EDA\tPPG\n", lambda i, x: f"1\t{x}\n"
    ),
    "opensignals.txt": text(
        f"# OpenSignals Text File Format\n# {json.dumps({'a': OPENSIGNALS})}\n# EndOfHeader\n",
        lambda i, x: f"{i % 16}\t{i % 7}\t{x}\t\n",
    ),
    "scan_PULS.log": text(
        "ScanDate    = 20250821_135301\nLogDataType = PULS\n\nACQ_TIME_TICS  CHANNEL  VALUE  SIGNAL\n\n",
        mri_row,
    ),
    "older_PULS.log": text("Time_tics PULS Signal\n", lambda i, x: f"{16 * i} {x} {8 * (i % 21 == 0)}\n"),
    "empatica.csv": text(f"{UNIX_START}.00\n25.000000\n", lambda i, x: f"{x}.00\n"),
    "serial.txt": text("\0\0\n", lambda i, x: f"{40 * i} {x}\n" + "\0" * (i == 70)),
    "dates.csv": text("time;ppg\n", lambda i, x: f"13/01/2024 1:05:{i / 25:06.3f} PM;{x}\n"),
    "iso.csv": text("time,subject,ppg,status\n", lambda i, x: f"2024-01-13T01:05:{i / 25:06.3f}Z,s1,{x},0\n"),
    "v4.mat": lambda path, x: scipy.io.savemat(path, {"ppg": x, "fs": 25.0}, format="4"),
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


def write_interrupted_edf(path, wave):
    write_edf(path, wave)
    path.write_bytes(path.read_bytes().replace(b"EDF+C", b"EDF+D"))


OTHER_WRITERS = {
    "grid.json": json_of(lambda x: [[i / 25, value] for i, value in enumerate(x)]),
    "scan.puls": text("1 2 40 280 5002 V 1 6002 ", lambda i, x: f"{x % 4000} ", "5003\nLogStartMDHTime: 0\n"),
    "windows.h5": lambda path, x: write_hdf5(
        path, {"ppg": x.reshape(3, -1), "patient_ids": [b"a"] * 3, "fs": 25}
    ),
    "interrupted.edf": write_interrupted_edf,
    "cells.mat": lambda path, x: scipy.io.savemat(
        path, {"c": np.array([[1j], "a"], object), "ppg": x, "fs": 25}
    ),
}
"""Files that hold something else, or need options."""
