import os
import stat
import sys

import polars as pl
import pytest

import himae
from himae.errors import OutputError, as_flags
from himae.output import (
    Kind,
    atomic,
    beside,
    claim,
    json_with,
    table_with,
    text_with,
    write_table,
    write_text,
)

TIMINGS = Kind("a table of timings", table_with("run", "seconds"))
CONFIG = Kind("a trained model", json_with("weights"), precious=True)
RESULTS = {"*.csv": TIMINGS, "figures/*.svg": Kind("a figure", text_with("himae"))}
TABLE = pl.DataFrame({"run": [1], "seconds": [2.0]})

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes and pipes")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_only_our_own_kind_of_table_is_replaced(tmp_path, name):
    path = tmp_path / name
    claim(path, TIMINGS)
    write_table(TABLE, path)
    claim(path, TIMINGS)
    write_table(TABLE.rename({"run": "ppg"}), path)
    with pytest.raises(himae.UsageError, match=r"not a table of timings.*`overwrite=True`"):
        claim(path, TIMINGS)
    claim(path, TIMINGS, overwrite=True)


@pytest.mark.parametrize("content", [b"\xff\xfe\x00", b"PAR1 and no more", b"PK\x03\x04", b"\n", b'"a\rb'])
def test_a_file_that_cannot_be_read_is_not_ours(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(himae.UsageError, match="exists"):
        claim(tmp_path / "t.csv", TIMINGS)


def test_an_empty_file_holds_nothing_to_lose(tmp_path):
    (tmp_path / "t.csv").touch()
    assert claim(tmp_path / "t.csv", TIMINGS).earlier == {}


@posix
def test_an_input_is_never_replaced_under_any_name(tmp_path):
    write_table(TABLE, original := tmp_path / "t.csv")
    (tmp_path / "soft.csv").symlink_to(original)
    (tmp_path / "hard.csv").hardlink_to(original)
    with original.open() as file:
        for read in (original, tmp_path / "soft.csv", tmp_path / "hard.csv", file.fileno()):
            with pytest.raises(himae.UsageError, match="one of the inputs"):
                claim(original, TIMINGS, overwrite=True, inputs=[read])


def test_a_precious_folder_needs_overwrite(tmp_path):
    model = {"config.json": CONFIG, "weights.bin": Kind("its weights", beside("config.json", CONFIG))}
    (tmp_path / "weights.bin").write_bytes(b"1")
    with pytest.raises(himae.UsageError, match="not its weights"):
        claim(tmp_path, model)
    write_text('{"weights": 1}', tmp_path / "config.json")
    with pytest.raises(himae.UsageError, match="is a trained model"):
        claim(tmp_path, model)
    assert len(claim(tmp_path, model, overwrite=True).earlier) == 2


def test_our_stale_files_go_and_all_others_stay(tmp_path):
    for name in ("again.csv", "stale.csv", "resumed.csv"):
        write_table(TABLE, tmp_path / name)
    write_text("<svg>himae", tmp_path / "figures/old.svg")
    write_text("mine", tmp_path / "notes.txt")
    write_text("mine", tmp_path / "mine.csv")
    with pytest.raises(himae.UsageError, match=r"mine\.csv"):
        claim(tmp_path, RESULTS)
    claimed = claim(tmp_path, RESULTS, overwrite=True)
    write_table(TABLE, tmp_path / "again.csv")
    claimed.remove_stale(keep=[tmp_path / "resumed.csv"])
    left = {file.name for file in tmp_path.rglob("*.*")}
    assert left == {"again.csv", "resumed.csv", "notes.txt", "mine.csv"}


def test_a_folder_may_hold_a_log_but_not_be_full_of_other_files(tmp_path):
    write_text("started", tmp_path / "job.log")
    claim(tmp_path, RESULTS)
    for i in range(20):
        write_text("samples", tmp_path / f"{i}.edf")
    with pytest.raises(himae.UsageError, match="21 files that himae did not write"):
        claim(tmp_path, RESULTS)
    write_table(TABLE, tmp_path / "t.csv")
    claim(tmp_path, RESULTS)


def test_a_file_is_no_folder_and_a_folder_no_file(tmp_path):
    write_table(TABLE, tmp_path / "t.csv")
    for path, kind in (
        (tmp_path, TIMINGS),
        (tmp_path / "t.csv", RESULTS),
        (tmp_path / "t.csv/u.csv", TIMINGS),
    ):
        with pytest.raises(himae.UsageError, match="folder"):
            claim(path, kind, overwrite=True)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_link_is_followed_and_permissions_are_kept(tmp_path, mode):
    write_text("old", target := tmp_path / "elsewhere/t.csv")
    target.chmod(mode)
    (tmp_path / "link.csv").symlink_to(target)
    write_table(TABLE, tmp_path / "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert pl.read_csv(target).equals(TABLE)
    assert stat.S_IMODE(target.stat().st_mode) == mode


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "t.csv")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    claim(pipe, TIMINGS)
    write_table(TABLE, pipe)
    assert os.read(reader, 100) == b"run,seconds\n1,2.0\n"
    assert pipe.is_fifo()
    os.close(reader)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    write_text("old", tmp_path / "t.txt")
    with pytest.raises(ZeroDivisionError), atomic(tmp_path / "t.txt") as scratch:
        scratch.write_text("new")
        scratch.write_text(str(1 / 0))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@posix
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_running_out_of_room_is_said_plainly(tmp_path, name):
    import resource

    table, limits = pl.select(a=pl.int_range(500_000).hash()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OutputError, match=f"Cannot write .*{name}.*Make room"):
            write_table(table, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("message", "printed"),
    [
        ("give `rate=` or `time_unit=`", "give --rate or --time-unit"),
        ("use `overwrite=True`, `gate=False`", "use --overwrite, --no-gate"),
        ('try `channel="best"` with `labels=`', "try --channel best with --label"),
        ("a file named a=b.csv, and `code`", "a file named a=b.csv, and `code`"),
    ],
)
def test_python_arguments_become_flags(message, printed):
    assert as_flags(message) == printed
