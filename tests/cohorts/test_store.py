import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import himae
from himae.cohorts import store as storing
from himae.cohorts.cohort import Cohort
from himae.cohorts.prepare import open_data
from himae.cohorts.seen import find_overlap, record_seen
from himae.cohorts.store import SAMPLE, Store
from himae.signal.conditioning import Conditioning

OLD = Path(__file__).with_name("store-0.2.0")
"""As version 0.2.0 cut it from three simulated recordings of 20 s."""


def test_a_store_of_the_last_release_opens_whole(notes):
    with open_data(OLD, Conditioning(), None, notes) as store:
        windows = store[np.arange(6)]
        cohort = Cohort.of(store, ["af", "pvc"])
        provenance = {"seen": record_seen(store, labelled=np.arange(2))}
        assert find_overlap(provenance, store.fingerprints()).labelled == ("007",)
    np.testing.assert_array_equal(windows.ravel(), np.fromfile(next(OLD.glob("*.f16")), "<f2"))
    assert cohort.rows.select("recording", "person_id", "start_s", "glucose").rows()[1:3] == [
        ("0.csv", "007", 10, 5.5),
        ("1.csv", "7", 0, None),
    ]
    np.testing.assert_array_equal(
        cohort.targets.T, [[1, 1, 0, 0, 0, 0], [np.nan, np.nan, 0, 1, np.nan, np.nan]]
    )
    assert "no digests" in notes.text


def test_preparing_a_store_of_the_last_release_again_adds_the_digests(tmp_path, write_recording):
    folder = shutil.copytree(OLD, tmp_path / "store")
    for i in range(3):
        write_recording(tmp_path / f"{i}.csv", 20, seed=i)
    (tmp_path / "manifest.csv").write_text("path,person_id\n0.csv,007\n1.csv,7\n")
    with pytest.raises(himae.UsageError, match="overwrite=True"):
        himae.prepare(tmp_path, folder)
    (tmp_path / "manifest.csv").write_text("path,person_id\n0.csv,007\n1.csv,7\n2.csv,8\n")
    assert himae.prepare(tmp_path, folder, polarity="up").has_fingerprints
    assert len(list(folder.glob("*.f16"))) == 1


@pytest.fixture
def numbered(tmp_path):
    """A store of 40 shards, in which each window holds its own index."""
    for shard in range(40):
        np.arange(5 * shard, 5 * shard + 5).repeat(1000).astype(SAMPLE).tofile(tmp_path / f"{shard}.f16")
    return Store(tmp_path, Conditioning(), {str(shard): 5 for shard in range(40)})


def test_any_windows_are_read_with_few_files_open(numbered, monkeypatch):
    monkeypatch.setattr(storing, "OPEN_FILES", 32)
    indices = np.r_[np.random.default_rng(0).permutation(200), 3, 3, 4, 5, 6].astype(np.uint32)
    np.testing.assert_array_equal(numbered[indices], np.tile(indices[:, None], 1000))
    assert len(numbered._files._open) == 8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(numbered))[indices][:, 0], indices)
    with pytest.raises(IndexError):
        numbered[np.array([200])]


def test_batches_come_in_order_and_may_be_abandoned(numbered):
    wanted = np.random.default_rng(0).permutation(200).reshape(20, 10)
    np.testing.assert_array_equal([batch[:, 0] for batch in numbered.batches(wanted)], wanted)
    left = iter(wanted)
    batches = numbered.batches(left)
    next(batches)
    batches.close()
    assert len(list(left)) == 20 - 1 - storing.BATCHES_AHEAD
