import polars as pl
import pytest

import himae
from himae import bench


def test_a_watchs_log_gets_means_with_students_intervals(tmp_path):
    (tmp_path / "log.csv").write_text(
        "model,run,latency_s,throughput_wps\na,1,1,10\na,2,2,20\na,3,3,30\nb,1,5,0.2\n"
    )
    a, b = bench.summarise_log(tmp_path / "log.csv").to_dicts()
    assert (a["latency_s"], a["latency_s_high"], a["throughput_wps_low"]) == pytest.approx(
        (2, 4.4841, -4.841), abs=1e-3
    )
    assert (b["runs"], b["latency_s"], b["latency_s_low"]) == (1, 5, None)


@pytest.mark.parametrize("text", ["model,run\na,1\n", "model,run,latency_s,throughput_wps\na,1,slow,3\n"])
def test_a_faulty_log_is_refused(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(himae.InputError, match="latency_s"):
        bench.summarise_log(tmp_path / "log.csv")


def test_the_table_has_each_back_end_and_model(cli, tmp_path, monkeypatch):
    monkeypatch.delitem(bench.BACK_ENDS, "onnx")  # slow to convert, and tested with the exports
    assert (
        cli("bench", "--model", "himae", "--model", "papagei", "--runs", 2, "-o", tmp_path / "t.csv")[0] == 0
    )
    table = pl.read_csv(tmp_path / "t.csv")
    assert table.filter(precision="fp32")["back_end"].to_list() == [
        "native",
        "pytorch",
        "torchscript",
        "pytorch",
    ]
    screen = himae.load("screen")
    assert table["precision"][0] == screen.precision
    assert table["parameters"][0] == sum(weight.numel() for weight in screen.module().parameters())


def test_a_log_is_never_replaced_by_its_summary(cli, tmp_path):
    (log := tmp_path / "log.csv").write_text(text := "model,run,latency_s,throughput_wps\na,1,1,10\n")
    assert cli("bench", "--log", log, "-o", log, "--overwrite")[0] != 0
    assert log.read_text() == text
    for _ in range(2):
        assert cli("bench", "--log", log, "-o", tmp_path / "table.csv")[0] == 0
