import numpy as np
import pytest

from himae.errors import InputError
from himae.readers import read, recordings_in

FILES = {  # rate, channel, polarity, seconds
    "biopac.acq": (500, "Pulse", None, 5),
    "empatica-e4/BVP.csv": (64, "BVP", "up", 300),
    "empatica-e4-dated/BVP.csv": (64, "BVP", "up", 300),
    "empatica-e4-export.zip": (64, "BVP", "up", 3370),
    "empatica.edf": (64, "ppg:wrist", None, 3900),
    "galaxy-watch4.csv": (25, "PPG GREEN", "down", 227),
    "galaxy-watch5.csv": (24.9, "ppg", "down", 601),
    "heartpy-timer.csv": (117, "hr", None, 128),
    "maxim-evkit.csv": (64, "LEDC1", "down", 6),
    "opensignals.txt": (1000, "CH1", "up", 27),
    "polar-sensor-logger.txt": (54.75, "channel 0", "down", 180),
    "pyppg.mat": (125, "Data", None, 120),
    "shimmer.csv": (503, "SEEMOO_PPG_A13_UNCAL", None, 3),
    "wfdb/a103l.hea": (250, "PLETH", "up", 330),
    "wfdb/v102s.hea": (250, "PLETH", "up", 300),
}
WITHOUT_RATE = {"neurokit2.csv": 100, "pyppg-column.csv": 125, "pyppg-row.txt": 125}


@pytest.mark.parametrize("name", FILES)
def test_device_exports_need_no_options(data, name):
    rate, channel, polarity, seconds = FILES[name]
    recording = read(data / "formats" / name)
    assert (recording.channel, recording.polarity) == (channel, polarity)
    assert recording.rate == pytest.approx(rate, rel=0.005)
    assert recording.duration == pytest.approx(seconds, abs=1)


@pytest.mark.parametrize(("name", "rate"), WITHOUT_RATE.items())
def test_files_without_time_ask_for_the_rate(data, name, rate):
    with pytest.raises(InputError, match="`rate=`"):
        read(data / "formats" / name)
    assert read(data / "formats" / name, rate=rate).duration == pytest.approx(120, abs=0.01)


def test_the_folder_lists_each_recording_once(data):
    found = {path.relative_to(data / "formats").as_posix() for path in recordings_in(data / "formats")}
    assert found == {*FILES, *WITHOUT_RATE, "malformed.edf"}


def test_a_broken_edf_header(data):
    with pytest.raises(InputError, match="header is broken"):
        read(data / "formats/malformed.edf")


def test_galaxy_watch4_has_one_hole_and_shuffled_rows(data):
    path = data / "formats/galaxy-watch4.csv"
    recording = read(path)
    assert np.flatnonzero(recording.locate(np.arange(22) * 10, 10)[1] == 0).tolist() == [19, 20, 21]
    as_written = np.loadtxt(path, delimiter=",", skiprows=1)[:, 0]
    assert np.nanmean(np.abs(np.diff(recording.samples, 2))) < 0.7 * np.mean(np.abs(np.diff(as_written, 2)))


def test_a_record_that_wraps_around_its_range_is_continuous(data):
    samples = read(data / "formats/wfdb/v102s").samples
    assert np.nanmax(np.abs(np.diff(samples))) < 0.3 * (np.nanmax(samples) - np.nanmin(samples))
