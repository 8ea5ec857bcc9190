"""`himae screen -`"""

import io
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import himae
from himae.analysis.scoring import Scorer
from himae.analysis.text_stream import stream_text
from himae.observer import QUIET
from himae.readers.options import ReadOptions

OWN_COLUMNS = ["start_s", "status", "pvc", "pvc_flag", "af", "af_flag"]


class Trickle(io.BytesIO):
    def read(self, size=-1):
        return super().read(7001)


def assert_rows_of_the_file(cli, monkeypatch, file, **options):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Trickle(file.read_bytes())))
    code, said = cli("screen", "-", "-o", "-", *(f"--{name}={value}" for name, value in options.items()))
    assert code == 0, said
    ours, whole = pl.read_csv(said[: said.rindex("\n-: ")].encode()), himae.screen(file, **options)
    assert ours.columns == whole.columns
    assert_frame_equal(ours[OWN_COLUMNS], whole[OWN_COLUMNS], check_dtypes=False, abs_tol=0.02)
    return ours


def wave(seconds):
    return himae.simulate(seconds, ["pvc", "af"], rate=25).recording.samples


@pytest.mark.parametrize("timed", [True, False])
def test_standard_input_gives_the_files_rows(cli, monkeypatch, tmp_path, timed):
    table = pl.DataFrame({"time_s": np.arange(10_000) / 25, "ppg": wave(400)})
    table = table.remove(pl.col("time_s").is_between(123, 171)) if timed else table.drop("time_s")
    table.write_csv(tmp_path / "a.csv")
    rows = assert_rows_of_the_file(cli, monkeypatch, tmp_path / "a.csv", rate=25)
    assert ("gap" in rows["status"]) == timed


@settings(max_examples=8)
@given(
    block=st.integers(50, 30_000),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    sign=st.sampled_from([1, -1]),
    hole=st.tuples(st.integers(500, 1200), st.integers(0, 300)),
)
def test_text_in_blocks_of_any_size_gives_the_files_rows(
    tmp_path_factory, block, separator, line_end, sign, hole
):
    table = pl.DataFrame({"timestamp": 1_700_000_000_000 + 40 * np.arange(2000), "ppg": sign * wave(80)})
    table = pl.concat([table[: hole[0]], table[sum(hole) :]])
    file = tmp_path_factory.mktemp("text") / "a.csv"
    table.write_csv(file, separator=separator, line_terminator=line_end, float_precision=4)
    text = file.read_bytes()
    blocks = (text[at : at + block] for at in range(0, len(text), block))
    live = pl.concat(stream_text(blocks, Scorer(himae.load("screen")), ReadOptions(), QUIET))
    columns = [*OWN_COLUMNS, "time", "guessed_polarity"]
    assert_frame_equal(live[columns], himae.screen(file)[columns], abs_tol=1e-3)


@pytest.mark.parametrize("kind", ["jitter", "packets", "overflow"])
def test_an_untidy_clock_gives_the_files_rows(cli, monkeypatch, tmp_path, kind):
    rng, even = np.random.default_rng(0), 40 * np.arange(20_000)
    stamps_ms = {
        "jitter": 1.7e12 + even + rng.uniform(-40, 40, len(even)),
        "packets": 1.7e12 + (even[::25] + rng.exponential(30, len(even) // 25)).repeat(25),
        "overflow": even % 2**16,
    }
    pl.DataFrame({"time_ms": stamps_ms[kind].astype(int), "ppg": wave(800)}).write_csv(tmp_path / "a.csv")
    assert_rows_of_the_file(cli, monkeypatch, tmp_path / "a.csv")


def test_a_real_empatica_file(cli, monkeypatch, data):
    rows = assert_rows_of_the_file(cli, monkeypatch, data / "formats/empatica-e4/BVP.csv")
    assert len(rows) == 30


@pytest.mark.parametrize("text", [b"", b"ppg\n1\n2\n", b"\xff\x00\x01", b"1," * 2**20], ids=len)
def test_useless_input_gets_a_message(cli, monkeypatch, text):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    code, said = cli("screen", "-", "-o", "-", "--rate", 25)
    assert (code, said[:6]) == (1, "Error:")


def test_the_piped_file_is_never_replaced(cli, monkeypatch, tmp_path, write_recording):
    write_recording(path := tmp_path / "a.csv", 20)
    before = path.read_bytes()
    with path.open() as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert cli("screen", "-", "-o", path, "--overwrite")[0] == 2
    assert path.read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_an_idle_run_with_every_row_kept(tmp_path, stop, code):
    output = tmp_path / "live.csv"
    command = [sys.executable, "-m", "himae", "screen", "-", "-o", output, "--rate=25", "--polarity=up"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        process.stdin.write("".join(f"{sample:.3f}\n" for sample in wave(65)).encode())
        process.stdin.flush()
        while not output.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(stop)
        assert process.wait(timeout=60) == code
        assert b"Traceback" not in process.stderr.read()
    assert pl.read_csv(output)["start_s"].to_list() == [0, 10, 20, 30, 40, 50]
