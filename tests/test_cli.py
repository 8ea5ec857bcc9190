import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import himae
from himae.analysis.analysis import analyse
from himae.cli import COMMANDS
from himae.cli.stopping import STOPPING

WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
import himae
from himae.cli import main

for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as end:
        print("exit", end.code)
try:
    himae.train
except ModuleNotFoundError as error:
    print(error, file=sys.stderr)
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch, write_recording):
    monkeypatch.chdir(tmp_path)
    write_recording(tmp_path / "a.csv", 40, ["sinus", "af"])


def test_screen_writes_the_table_that_python_returns_and_says_what_it_understood(cli):
    code, said = cli("screen", "a.csv", "-o", "out.csv")
    assert code == 0
    assert "channel ppg, 25 Hz, systole up" in said
    assert "4 of 4 windows scored" in said
    assert_frame_equal(pl.read_csv("out.csv"), himae.screen("a.csv"), check_dtypes=False)


def test_embed_writes_the_same_embeddings_in_both_formats(cli, tmp_path):
    (tmp_path / "flat.csv").write_text("time_s,ppg\n" + "".join(f"{i / 25},7\n" for i in range(250)))
    for name in ("out.npz", "out.parquet"):
        assert cli("embed", "flat.csv", "a.csv", "-o", name, "--stage", 5, "--pooling", "mean")[0] == 0
    with np.load("out.npz") as arrays:
        assert arrays["status"].tolist() == ["flat"] + ["ok"] * 4
        assert arrays["embeddings"].shape == (5, 256)
        assert np.isnan(arrays["embeddings"][0]).all()
        np.testing.assert_array_equal(
            arrays["embeddings"], pl.read_parquet("out.parquet")["embedding"].to_numpy()
        )


def test_a_broken_file_is_named_and_the_rest_is_written(cli, tmp_path):
    (tmp_path / "broken.csv").write_bytes(b"")
    code, said = cli("screen", "broken.csv", "missing.csv", "a.csv", "-o", "out.parquet")
    assert code == 1
    assert "broken.csv" in said
    assert "missing.csv" in said
    assert pl.read_parquet("out.parquet")["recording"].to_list() == ["a.csv"] * 4


def test_a_failed_run_leaves_the_old_output(cli, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    assert cli("screen", "missing.csv", "-o", "out.csv", "--overwrite")[0] == 1
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "out.csv"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("screen", "a.csv"),
        ("screen", "a.csv", "-o", "out.txt"),
        ("screen", "a.csv", "-o", "a.csv"),
        ("screen", "a.csv", "-o", "a.csv", "--overwrite"),
        ("screen", "a.csv", "-o", "out.csv", "--channel", "ppg", "--channel=red"),
        ("screen", "a.csv", "-o", "out.csv", "-oother.csv"),
        ("screen", "a.csv", "-o", "out.csv", "--timezone", "UTC", "--timezone", "Asia/Seoul"),
        ("beats", "-", "-o", "out.csv"),
        ("screen", "a.csv", "-o", "out.csv", "--timezone", "Mars/Olympus"),
        ("screen", "a.csv", "-", "-o", "out.csv"),
        ("beats", "a.csv", "b.csv", "-o", "out.atr"),
        ("screen", "a.csv", "-o", "out.csv", "--report", "a.csv/report.html"),
        ("train", "a.csv", "--label", "af", "-o", "a.csv/model"),
        ("screen", "a.csv", "-o", "out.csv", "--model", "base"),
        ("screen", "a.csv", "-o", "out.csv", "--polarity", "left"),
        ("embed", "a.csv", "-o", "out.npz", "--stage", "6"),
        ("embed", "a.csv", "-o", "out.npz", "--pooling", "median"),
        ("pretrain", "a.csv", "-o", "model", "--epochs", "0"),
    ],
)
def test_wrong_usage_exits_with_2(cli, arguments):
    assert cli(*arguments)[0] == 2


@pytest.mark.parametrize(
    ("command", "output"),
    [("screen", "out.csv"), ("beats", "out.csv"), ("embed", "out.npz"), ("embed", "out.parquet")],
)
def test_a_folder_can_be_run_again_with_the_output_in_it(cli, command, output):
    assert [cli(command, ".", "-o", output)[0] for _ in range(2)] == [0, 0]


def test_a_pattern_can_be_run_again_with_the_output_among_its_files(cli):
    assert cli("screen", "a.csv", "-o", "out.csv")[0] == 0
    assert cli("screen", "a.csv", "out.csv", "-o", "out.csv")[0] == 0
    assert len(pl.read_csv("out.csv")) == 4


@pytest.mark.parametrize(
    ("first", "second", "output"),
    [("beats", "screen", "out.csv"), ("screen", "beats", "out.csv"), ("screen", "embed", "out.parquet")],
)
def test_another_kind_of_table_is_replaced_only_on_request(cli, tmp_path, first, second, output):
    cli(first, "a.csv", "-o", output)
    before = (tmp_path / output).read_bytes()
    code, said = cli(second, "a.csv", "-o", output)
    assert (code, (tmp_path / output).read_bytes()) == (2, before)
    assert "--overwrite" in said
    assert cli(second, "a.csv", "-o", output, "--overwrite")[0] == 0


@pytest.mark.filterwarnings("ignore:(wrsamp|wrann|rdann) is deprecated")
@pytest.mark.parametrize("record", [False, True])
def test_beats_as_annotations_never_replace_a_holters(cli, record):
    import wfdb

    samples = himae.simulate(40, "bigeminy", rate=125).recording.samples
    wfdb.wrsamp("r", 125, ["NU"], ["PLETH"], samples[:, None], fmt=["16"])
    given = "r.hea" if record else "a.csv"
    assert [cli("beats", given, "-o", "my beats.atr")[0] for _ in range(2)] == [0, 0]
    written, beats = wfdb.read_annotations("my beats.atr"), himae.beats(given)
    assert len(wfdb.rdann("my beats", "atr").sample) == len(beats)
    assert written.fs == (125 if record else 1000)
    np.testing.assert_allclose(written.sample / written.fs, beats["time_s"], atol=0.51 / written.fs)
    assert written.symbol == [{"normal": "N", "pvc": "V", "pac": "A"}[kind] for kind in beats["kind"]]
    wfdb.wrann("r", "atr", np.array([100]), ["N"])
    assert cli("beats", given, "-o", "r.atr")[0] == 2


@pytest.mark.parametrize("output", ["out.parquet", "out.npz"])
def test_tables_that_went_to_disk_on_the_way_are_joined(cli, monkeypatch, tmp_path, output):
    monkeypatch.setattr("himae.analysis.spool.HELD_TABLES", 1)
    pl.read_csv("a.csv").with_columns(pl.col("time_s") + 1.7e9).write_csv("timed.csv")
    assert cli("embed", "a.csv", "timed.csv", "-o", output)[0] == 0
    expected = himae.embed(["a.csv", "timed.csv"])
    if output == "out.parquet":
        assert_frame_equal(pl.read_parquet(output), expected)
        return
    with np.load(output) as arrays:
        np.testing.assert_array_equal(arrays["embeddings"], expected["embedding"].to_numpy())
        assert arrays["time"].tolist() == expected["time"].fill_null("").to_list()


@pytest.mark.parametrize("stop", STOPPING)
def test_a_stopped_run_keeps_its_rows_and_any_earlier_table(cli, monkeypatch, stop):
    def stop_at_b(given, scorer):
        if given.name == "b.csv":
            signal.raise_signal(stop)
        return analyse(given, scorer)

    if signal.getsignal(stop) == signal.SIG_IGN:
        pytest.skip("this process ignores the signal, as a background job or one under nohup does")
    shutil.copy("a.csv", "b.csv")
    cli("screen", "a.csv", "b.csv", "-o", "whole.csv")
    monkeypatch.setattr("himae.analysis.jobs.analyse", stop_at_b)
    for output, kept in (("new.csv", "new.partial-1.csv"), ("whole.csv", "whole.partial-1.csv")):
        said = cli("screen", "a.csv", "b.csv", "-o", output, "--workers", 1)
        assert said == (128 + stop, f"Stopped. The 4 rows so far are in {kept}.\n")
        assert pl.read_csv(kept)["recording"].to_list() == ["a.csv"] * 4
    assert len(pl.read_csv("whole.csv")) == 8
    assert not Path("new.csv").exists()


@pytest.mark.filterwarnings("ignore:wrsamp is deprecated")
def test_one_recording_under_several_names_is_screened_once(cli, tmp_path):
    import wfdb

    wfdb.wrsamp(
        "r", 25, ["NU"], ["PLETH"], himae.simulate(20, rate=25).recording.samples[:, None], fmt=["16"]
    )
    assert cli("screen", "a.csv", tmp_path / "a.csv", "r.dat", "r.hea", ".", "-o", "out.csv")[0] == 0
    assert pl.read_csv("out.csv")["recording"].to_list() == ["a.csv"] * 4 + ["r.dat"] * 2


def test_a_file_name_stays_text(cli, tmp_path):
    for name in ("=cmd().csv", "[red]b[1].csv"):
        (tmp_path / name).write_bytes((tmp_path / "a.csv").read_bytes())
    _, said = cli("screen", "=cmd().csv", "[red]b[1].csv", "-o", "out.csv")
    assert "[red]b[1].csv" in said
    assert set(pl.read_csv("out.csv")["recording"]) == {"'=cmd().csv", "[red]b[1].csv"}


def test_many_files_are_summarised(cli, manifest):
    code, said = cli("screen", manifest.parent, "-o", "out.csv", "--polarity", "up")
    assert code == 0
    assert "24 files: text, channel ppg, 25 Hz, systole up;" in said


def test_demo(cli):
    code, said = cli("demo", "demo")
    table = pl.read_csv("demo/simulated-scores.csv").join(pl.read_csv("demo/simulated-truth.csv"), "start_s")
    assert code == 0
    assert "AF episodes" in said
    assert pl.read_csv("demo/people.csv")["af_episodes"].to_list() == [1]
    assert len(pl.read_csv("demo/simulated-beats.csv")) > 1000
    assert (table["af_episode"] == table["af_right"]).mean() > 0.9
    assert cli("demo", "demo")[0] == 0


def test_the_demo_leaves_a_users_report_alone(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert cli("demo", ".")[0] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "report.html"]


def test_the_demo_leaves_a_real_summary_alone(cli):
    assert cli("summary", "a.csv", "-o", "results")[0] == 0
    assert cli("demo", "results")[0] == 2


def test_using_a_model_needs_no_pytorch_and_the_rest_names_its_extra():
    Path("m.csv").write_text("path,person_id\na.csv,1\n")
    needless = ["demo", "embed a.csv -o out.npz", "prepare m.csv -o store"]
    needy = ["train m.csv --label af -o m", "export screen --format onnx -o m"]
    said = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *needless, *needy], capture_output=True, text=True, check=True
    )
    assert re.findall(r"^exit (\d+)", said.stdout, re.MULTILINE) == ["0", "0", "0", "1", "1"]
    advice = re.findall(r"himae\[(\w+)\].* run: (.*)", said.stderr)
    packages = ["lightning", "onnxscript", "scikit-learn"]
    assert [extra for extra, _ in advice] == ["train", "export", "train"]
    for (_, command), package in zip(advice, packages, strict=True):
        assert shlex.split(command)[:4] == [sys.executable, "-m", "pip", "install"]
        assert package in {word.partition(">")[0] for word in shlex.split(command)}


def test_an_unexpected_error_is_one_line(cli, monkeypatch):
    monkeypatch.delenv("HIMAE_TRACEBACK")
    monkeypatch.setattr("himae.models.model.load", lambda *_: 1 / 0)
    code, said = cli("screen", "a.csv", "-o", "out.csv")
    assert (code, said.count("\n")) == (1, 1)
    assert "ZeroDivisionError" in said


@pytest.mark.parametrize("name", [command.__name__ for group in COMMANDS.values() for command in group])
def test_help_has_an_example(cli, name):
    code, said = cli(name, "--help")
    assert code == 0
    assert f"Example: himae {name}" in said


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("scr", ["screen"]), ("train x --pol", ["--polarity"]), ("export screen --format w", ["watch"])],
)
def test_the_shell_completes(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_HIMAE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"himae {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert cli()[1].split() == offered


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_bars_appear_only_on_a_terminal(cli, monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert ("0/1" in cli("screen", "a.csv", "-o", "out.csv")[1]) == terminal


def test_a_name_that_the_pipes_encoding_lacks_is_still_printed(tmp_path):
    (tmp_path / "a.csv").rename(tmp_path / "\u5fc3.csv")
    said = subprocess.run(
        [sys.executable, "-m", "himae", "info", "."],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert said.stdout.startswith(rb"\u5fc3.csv: text")


def test_a_long_run_tells_a_log_how_far_it_is(cli, monkeypatch):
    monkeypatch.setattr("himae.cli.console.LOG_EVERY_S", 0)
    assert "Files: 0 of 1" in cli("screen", "a.csv", "-o", "out.csv")[1]


def test_from_a_manifest_to_scores_with_ones_own_model(cli, manifest):
    assert cli("pretrain", manifest, "-o", "mine", "--widths", "4,8", "--epochs", 1)[0] == 0
    code, said = cli(
        "train", manifest, "--label", "AF", "--model", "mine", "--regime", "frozen", "-o", "heads"
    )
    assert code == 0
    assert "validation AUROC" in said
    assert cli("screen", "a.csv", "--model", "heads", "-o", "out.csv")[0] == 0
    assert pl.read_csv("out.csv").columns == [
        "recording",
        "start_s",
        "status",
        "af",
        "af_flag",
        "af_episode",
        "guessed_polarity",
    ]
