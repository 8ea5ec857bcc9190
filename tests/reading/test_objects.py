"""Tables, Series and MNE recordings in place of files."""

import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from himae.errors import InputError, UsageError
from himae.readers import read
from himae.readers.tables import read_cells
from himae.signal.recording import Recording

MS = np.r_[0:10_000:40, 20_000:40_000:40]
MOMENTS = pd.Timestamp("2024-05-01 08:00", tz="Asia/Seoul") + pd.to_timedelta(MS, "ms")

OBJECTS = {
    "polars": lambda x: pl.DataFrame({"time_ms": MS, "ecg": -x, "ppg": x}),
    "lazy": lambda x: pl.LazyFrame({"time_ms": MS, "ppg": x}),
    "packets": lambda x: pl.DataFrame({"time_ms": MS[::25], "ppg": x.reshape(-1, 25)}),
    "pandas": lambda x: pd.DataFrame({"time": MOMENTS, "note": ["a", 1, None] * 250, "ppg": x}),
    "unnamed columns": lambda x: pd.DataFrame(np.c_[MS / 1000, x]),
    "datetime index": lambda x: pd.Series(x, MOMENTS),
    "timedelta index": lambda x: pd.Series(x, pd.to_timedelta(MS, "ms"), name="finger"),
    "seconds as index": lambda x: pd.Series(x, MS / 1000, dtype="Int64"),
    "named index": lambda x: pd.DataFrame({"ppg": x}, pd.Index(MS, name="time_ms")),
    "dropped rows": lambda x: pd.Series(x, MS // 40),
}


@pytest.mark.parametrize("kind", OBJECTS)
def test_an_object_is_read_as_its_file_would_be(wave, kind):
    recording = read(OBJECTS[kind](wave), rate=25 if kind == "dropped rows" else None)
    assert (recording.rate, recording.duration) == (25, 40)
    assert recording.locate([0, 10, 20, 30], 10)[1].tolist() == [250, 0, 250, 250]
    np.testing.assert_array_equal(recording.samples, wave)
    is_dated = kind in ("pandas", "datetime index")
    assert (recording.start and recording.start.isoformat()) == (
        "2024-05-01T08:00:00+09:00" if is_dated else None
    )


def test_a_recording_made_from_a_series_keeps_its_holes(wave):
    series = pd.Series(wave, MOMENTS)
    assert Recording(series, 25).locate([0, 10, 20, 30], 10)[1].tolist() == [250, 0, 250, 250]
    assert Recording(series, 25).start == MOMENTS[0]
    with pytest.raises(InputError, match=r"50 Hz.*25 Hz"):
        Recording(series, 50)


def test_an_offset_of_half_an_hour_is_kept(wave):
    recording = read(pd.Series(wave, MOMENTS.tz_convert("+05:30")))
    assert (recording.start.isoformat(), recording.duration) == ("2024-05-01T04:30:00+05:30", 40)


@pytest.mark.parametrize(
    "series", [pl.Series, lambda x: pd.Series(x, name="SpO2"), lambda x: pd.Series(np.r_[x, x])[750:]]
)
def test_a_series_without_times_needs_its_rate(wave, series):
    np.testing.assert_array_equal(read(series(wave), rate=25).samples, wave)
    with pytest.raises(InputError, match="`rate=`"):
        read(series(wave))


def test_an_mne_recording(wave):
    mne = pytest.importorskip("mne")
    info = mne.create_info(["Cz", "heart", "Pleth"], 25, ["eeg", "ecg", "misc"])
    raw = mne.io.RawArray(np.stack([0 * wave, -wave, wave]), info, verbose=False)
    raw.set_meas_date(datetime(2024, 5, 1, tzinfo=UTC))
    raw.set_annotations(mne.Annotations([20], [4], ["BAD_ACQ_SKIP"]))
    recording = read(raw.crop(tmin=2))
    assert (recording.channel, recording.ecg.channel) == ("Pleth", "heart")
    assert recording.start == datetime(2024, 5, 1, 0, 0, 2, tzinfo=UTC)
    np.testing.assert_array_equal(recording.samples, np.where(np.arange(750) // 100 == 5, np.nan, wave)[50:])


def test_bare_samples_are_sent_to_recording(wave):
    with pytest.raises(UsageError, match=r"himae\.Recording"):
        read(wave, rate=25)


def test_the_cells_of_a_table_in_memory_are_text():
    table = pd.DataFrame(
        {"Person ID": ["007", 7, None], "age": [61, None, 45.0], "events": [[1.5, 2], [], None]}
    )
    assert read_cells(table).to_dict(as_series=False) == {
        "person_id": ["007", "7", None],
        "age": ["61", None, "45"],
        "events": ["1.5; 2.0", "[]", None],
    }


def test_reading_text_imports_no_other_formats_library(tmp_path, wave):
    pl.DataFrame({"time_ms": MS, "ppg": wave}).write_csv(tmp_path / "a.csv")
    code = "import sys, himae; himae.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.csv"], text=True).split()
    assert not {"pandas", "pyarrow", "mne", "matplotlib", "scipy", "h5py", "dateutil"}.intersection(loaded)
