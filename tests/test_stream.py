import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import himae
from himae.readers.timing import Timekeeper


def assert_same_rows(ours, whole):
    assert_frame_equal(
        ours.drop("recording"), whole.drop("recording"), check_dtypes=False, abs_tol=1e-3, rel_tol=1e-3
    )


@pytest.mark.parametrize(("rate", "polarity"), [(25, "down"), (54.75, "down"), (24.93, "down"), (100, None)])
@pytest.mark.parametrize("largest", [1, 40, 3000])
def test_packets_of_any_size_give_the_whole_recordings_rows(rate, polarity, largest):
    seconds = 50 if largest == 1 else 333
    samples = 2e6 - 1000 * himae.simulate(seconds, ["sinus", "af"], rate=rate, motion=0.1).recording.samples
    samples[600:640] = np.nan
    stream, rng = himae.Stream(rate, polarity=polarity), np.random.default_rng(0)
    edges = np.cumsum(rng.integers(largest + 1, size=3 * len(samples) // largest))
    rows = [stream.push(packet) for packet in np.split(samples, edges[edges < len(samples)])]
    assert_same_rows(
        pl.concat([*rows, stream.close()]), himae.screen(himae.Recording(samples, rate, polarity=polarity))
    )


def test_a_row_comes_with_its_last_sample_and_nothing_piles_up():
    stream = himae.Stream(25, polarity="up")
    for i, window in enumerate(himae.simulate(100, rate=25).recording.samples.reshape(10, 250)):
        assert stream.push(window[:-1]).is_empty()
        assert stream.push(window[-1])["start_s"].to_list() == [10 * i]
        assert sum(map(len, stream._packets)) < 5


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(7001)


def screened_from_standard_input(cli, monkeypatch, file, *options):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Trickle(file.read_bytes())))
    code, said = cli("screen", "-", "-o", "-", *options)
    assert code == 0, said
    return pl.read_csv(said[: said.rindex("\n-: ")].encode())


@pytest.mark.parametrize("timed", [True, False])
def test_standard_input_gives_the_files_rows(cli, monkeypatch, tmp_path, timed):
    samples = himae.simulate(400, ["pvc", "af"], rate=25).recording.samples
    table = pl.DataFrame({"time_s": np.arange(len(samples)) / 25, "ppg": samples})
    (table.remove(pl.col("time_s").is_between(123, 171)) if timed else table.drop("time_s")).write_csv(
        tmp_path / "a.csv"
    )
    ours = screened_from_standard_input(cli, monkeypatch, tmp_path / "a.csv", "--rate", 25)
    assert ("gap" in ours["status"]) == timed
    assert_same_rows(ours, himae.screen(tmp_path / "a.csv", rate=25))


def stamps_ms(kind, count):
    rng, even = np.random.default_rng(0), 40 * np.arange(count)
    return {
        "jitter": 1.7e12 + even + rng.uniform(-40, 40, count),
        "packets": 1.7e12 + (even[::25] + rng.exponential(30, count // 25)).repeat(25),
        "overflow": even % 2**16,
    }[kind].astype(int)


@pytest.mark.parametrize("kind", ["jitter", "packets", "overflow"])
def test_an_untidy_clock_on_standard_input_gives_the_files_rows(cli, monkeypatch, tmp_path, kind):
    samples = himae.simulate(800, ["pvc", "af"], rate=25).recording.samples
    pl.DataFrame({"time_ms": stamps_ms(kind, len(samples)), "ppg": samples}).write_csv(tmp_path / "a.csv")
    ours = screened_from_standard_input(cli, monkeypatch, tmp_path / "a.csv")
    assert_same_rows(ours, himae.screen(tmp_path / "a.csv"))


def test_a_day_of_a_drifting_clock_keeps_its_time_in_constant_memory():
    position = np.arange(25 * 86400)
    true = position / 25.01 + 2 * np.sin(position / 3e5)
    stamps, keeper = true + np.random.default_rng(0).uniform(-0.01, 0.01, len(true)), Timekeeper()
    for end in range(20_000, len(stamps), 10_000):
        keeper.fit(stamps[end - 20_000 : end] - stamps[end - 20_000])
        clock = keeper.forget(stamps[end - 10_000 : end] - stamps[end - 10_000]).clock
        assert clock.times[-1] == pytest.approx(true[end], abs=0.1)
    assert keeper._past.shape[1] < 5000


def test_a_real_empatica_file_on_standard_input(cli, monkeypatch, data):
    file = data / "formats/empatica-e4/BVP.csv"
    assert_same_rows(
        screened_from_standard_input(cli, monkeypatch, file, "--no-gate"), himae.screen(file, gate=False)
    )


@pytest.mark.parametrize("text", [b"", b"ppg\n1\n2\n", b"\xff\x00\x01"])
def test_useless_standard_input_gets_a_message(cli, monkeypatch, text):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    code, said = cli("screen", "-", "-o", "-", "--rate", 25)
    assert (code, said[:6]) == (1, "Error:")
