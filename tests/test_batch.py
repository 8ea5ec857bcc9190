"""The batch driver, and `screen` over many files, processes and pools."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import himae
from himae import batch
from himae.analysis.jobs import Running
from himae.observer import Outcome
from himae.readers.sources import Input


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batch, "BATCH_FILES", 2)


@pytest.fixture(scope="module")
def many(tmp_path_factory, write_recording):
    folder = tmp_path_factory.mktemp("many")
    for i in range(5):
        write_recording(folder / f"{i}.csv", 20, seed=i)
    (folder / "2.csv").write_text("time_s,ppg\n")
    with pytest.warns(UserWarning, match=r"Skipped .*2\.csv"):
        return folder, himae.screen(folder, workers=1)


def test_processes_give_the_same_table_past_a_bad_file(many):
    folder, expected = many
    with pytest.warns(UserWarning, match=r"2\.csv"):
        table = himae.screen(folder, workers=2)
    assert len(table) == 8
    assert_frame_equal(table, expected, abs_tol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_does_the_same_work(many, manifest, store, tmp_path):
    from distributed import LocalCluster

    folder, expected = many
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert_frame_equal(himae.screen(folder, cluster=cluster.scheduler_address), expected, abs_tol=1e-3)
        remote = himae.prepare(manifest, tmp_path, cluster=cluster.scheduler_address)
    np.testing.assert_allclose(remote[np.arange(96)], store[np.arange(96)], atol=1e-3)


def test_an_input_that_kills_its_worker_spoils_only_itself():
    def work(given):
        if given.name == "b":
            os._exit(1)
        return given.name, Outcome(given.name)

    with pytest.warns(UserWarning, match="Skipped b: it crashed its worker"):
        assert list(batch.run_each(work, [Input(Path(name), name) for name in "abc"], workers=2)) == [
            "a",
            "c",
        ]


def test_a_parquet_file_that_would_abort_polars_spoils_only_itself(tmp_path):
    for i in range(3):
        samples = himae.simulate(20, rate=25).recording.samples
        pl.DataFrame({"time_s": np.arange(500) / 25, "ppg": samples}).write_parquet(tmp_path / f"{i}.parquet")
    damaged = bytearray((tmp_path / "1.parquet").read_bytes())
    damaged[damaged.index(b"\x2c\x15") + 2] |= 1  # the first page's number of values becomes negative
    (tmp_path / "1.parquet").write_bytes(damaged)
    with pytest.warns(UserWarning, match="1.parquet: .*damaged"):
        assert len(himae.screen(tmp_path, workers=1)) == 4


def test_an_input_too_large_for_memory_spoils_only_itself():
    def work(given):
        return len(np.empty(2**50 if given.name == "b" else 1)), Outcome(given.name)

    with pytest.warns(UserWarning, match="Skipped b: it is too large"):
        assert list(batch.run_each(work, [Input(Path(name), name) for name in "abc"], workers=1)) == [1, 1]


def test_no_usable_input_is_an_error(tmp_path):
    with pytest.warns(UserWarning, match="Skipped"), pytest.raises(himae.InputError, match="None of the 2"):
        himae.screen([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_a_gpu_gets_one_process():
    class OnGpu:
        device = "cuda"

    def work(given):
        return os.getpid(), Outcome(given.name)

    assert set(Running(workers=4).each(work, [Input(Path(name), name) for name in "abc"], OnGpu)) == {
        os.getpid()
    }


POOLS = """
import multiprocessing, sys
import himae, himae.batch, himae.parallel

himae.batch.BATCH_FILES, himae.parallel.PATIENCE_S = 2, 1

def rows(files):
    try:
        return len(himae.screen(files, workers=2))
    except himae.UsageError as error:
        return str(error)

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(rows, [sys.argv[1:]]))
    himae.screen(sys.argv[1])
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_pool_works_or_says_why_not(many):
    files = [many[0] / f"{i}.csv" for i in (0, 1, 3)]
    said = subprocess.run([sys.executable, "-c", POOLS, *files], capture_output=True, text=True, timeout=120)
    before_use, after_use = said.stdout.splitlines()
    assert before_use == "6"
    assert after_use == "6" or 'get_context("spawn")' in after_use
