import os
import shutil

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import wfdb

import himae
from himae.cohorts import shards
from himae.cohorts.cohort import Cohort
from himae.cohorts.prepare import open_data
from himae.cohorts.store import Store
from himae.observer import QUIET, Observer
from himae.signal.conditioning import Conditioning


def test_the_store_holds_conditioned_windows_with_their_rows(store, manifest):
    again = Store.open(store.folder)
    assert len(again) == len(again.rows()) == 96
    row = again.rows().row(29, named=True)
    assert (row["recording"], row["person_id"], row["start_s"], row["rhythm"]) == (
        "7.csv",
        "007",
        10,
        "bigeminy",
    )
    raw = himae.read(manifest.parent / "7.csv").samples[250:500]
    np.testing.assert_allclose(again[np.array([29])], Conditioning().apply(raw[None]), atol=1e-3)


def test_shorter_and_overlapping_windows(prepared):
    store = prepared("path,person_id\na.csv,1\n", window=2.1, hop=20)
    assert store[np.arange(len(store))].shape == (3, 210)
    assert store.rows()["start_s"].to_list() == [0, 20, 40]


def test_a_bad_file_is_named_and_tried_again_later(prepared, tmp_path, write_recording):
    text = "path,person_id\na.csv,1\nlate.csv,2\nb.csv,3\n"
    with pytest.warns(UserWarning, match=r"late\.csv"):
        assert len(prepared(text)) == 12
    write_recording(tmp_path / "late.csv", seed=2)
    assert len(prepared(text)) == 18
    assert len(list((tmp_path / "store").glob("*.f16"))) == 1


def test_a_killed_run_is_no_store_and_resumes(manifest, store, tmp_path, monkeypatch):
    class Killer(Observer):
        def progress(self, task, done, total):
            if done >= 10:
                raise KeyboardInterrupt

    monkeypatch.setattr("himae.batch.BATCH_FILES", 5)
    with pytest.raises(KeyboardInterrupt):
        himae.prepare(manifest, tmp_path, workers=1, observer=Killer())
    with pytest.raises(himae.InputError, match="not a finished window store"):
        open_data(tmp_path, None, None, QUIET).__enter__()
    read, append = [], shards._append
    monkeypatch.setattr(shards, "_append", lambda entry, *rest: read.append(entry) or append(entry, *rest))
    resumed = himae.prepare(manifest, tmp_path, workers=1)
    assert len(read) == 14
    assert resumed.rows().equals(store.rows())
    np.testing.assert_array_equal(resumed[np.arange(96)], store[np.arange(96)])


def test_a_reading_option_is_refused_for_a_store(store):
    with pytest.raises(himae.UsageError, match="give the rate to himae prepare"):
        open_data(store, None, None, QUIET, rate=25).__enter__()


def test_a_store_with_a_short_shard_is_refused(prepared):
    store = prepared("path,person_id\na.csv,1\n")
    next(store.folder.glob("*.f16")).write_bytes(b"12")
    with pytest.raises(himae.InputError, match="incomplete"):
        Store.open(store.folder)


def test_hdf5_windows_bring_their_labels(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"] = himae.simulate(30).recording.samples.reshape(3, 1000)
        file["patient_ids"], file["labels"], file["SBP"] = (
            [b"007", b"7", b"7"],
            [0, 1, 1],
            [120.5, np.nan, 99],
        )
    rows = himae.prepare(tmp_path / "w.h5", tmp_path / "store").rows()
    assert rows.select("person_id", "labels", "sbp").rows() == [
        ("007", 0, 120.5),
        ("7", 1, None),
        ("7", 1, 99),
    ]


def test_the_authors_index_and_shards(tmp_path):
    x, index = himae.simulate(60).recording.samples.reshape(6, 1000), []
    for i, window in enumerate(x):
        with h5py.File(tmp_path / f"shard{i // 3}.h5", "a") as file:
            file[f"{i:06}/normalized_waveform"] = window
        index.append({"local_path": f"shard{i // 3}.h5", "global_idx": f"{i:06}"})
    pl.DataFrame(index).write_csv(tmp_path / "index.csv")
    store = himae.prepare(tmp_path / "index.csv", tmp_path / "store")
    np.testing.assert_allclose(store[np.arange(6)], Conditioning().apply(x), atol=1e-3)
    assert store.rows()["person_id"].is_null().all()


def test_real_interval_labels(data, tmp_path):
    folder = data / "cohorts/wrist-heart-rate"
    given = pl.read_csv(folder / "manifest.csv").filter(pl.col("person_id").rle_id() < 3)
    rows = himae.prepare(given.with_columns(path=f"{folder}/" + pl.col("path")), tmp_path).rows()
    assert rows["person_id"].n_unique() == 3
    assert rows["start_s"][0] == 3
    assert rows["heart_rate"][0] == pytest.approx(given["heart_rate"][:5].mean())


BOTH = "path,person_id,af\na.csv,1,0\nb.csv,2,1\n"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_manifest_that_was_edited_is_cut_again_with_no_ado(prepared):
    prepared("path,person_id\na.csv,1\n")
    assert prepared(BOTH).rows()["af"].to_list() == [0] * 6 + [1] * 6
    store = prepared("path,person_id\nb.csv,2\n")
    assert len(store) == 6
    assert len(list(store.folder.glob("shard-*"))) == len(shards.SUFFIXES)


@pytest.mark.parametrize("change", ["manifest", "namesakes", "recordings", "hop", "window", "missing"])
def test_a_store_is_replaced_by_another_only_when_asked(prepared, tmp_path, write_recording, change):
    folder = prepared(BOTH).folder
    before, manifest, options = contents(folder), tmp_path / "manifest.csv", {"polarity": "up"}
    if change == "manifest":
        manifest = tmp_path / "other.csv"
        manifest.write_text(BOTH.replace("af", "pvc"))
    elif change == "namesakes":
        for seed, name in enumerate(("a.csv", "b.csv"), 2):
            write_recording(tmp_path / "other" / name, seed=seed)
        manifest = shutil.copy(manifest, tmp_path / "other")
    elif change == "recordings":
        write_recording(tmp_path / "c.csv", seed=5)
        manifest.write_text("path,person_id\nc.csv,3\n")
    elif change == "missing":
        (tmp_path / "b.csv").unlink()
        manifest.write_text("path,person_id\na.csv,1\n")
    else:
        options[change] = 5
    with pytest.raises(himae.UsageError, match="overwrite=True"):
        himae.prepare(manifest, folder, **options)
    assert contents(folder) == before
    himae.prepare(manifest, folder, overwrite=True, **options)
    assert contents(folder) != before


def test_a_cohort_that_was_moved_is_still_its_stores(prepared, tmp_path):
    rows = prepared(BOTH).rows()
    moved = tmp_path / "moved"
    moved.mkdir()
    for name in ("a.csv", "b.csv", "manifest.csv"):
        (tmp_path / name).rename(moved / name)
    assert himae.prepare(moved, tmp_path / "store", polarity="up").rows().equals(rows)


@pytest.mark.parametrize("form", ["file", "index", "arrays"])
def test_windows_are_prepared_again_from_anywhere(tmp_path, form):
    windows = himae.simulate(20).recording.samples.reshape(2, 1000)
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["0/normalized_waveform"] = windows, windows[0]
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/index.csv").write_text("local_path,global_idx\nw.h5,0\n")
    data = {
        "file": tmp_path / "w.h5",
        "index": tmp_path / "lists/index.csv",
        "arrays": (windows, None, [1, 2]),
    }
    first, second = (himae.prepare(data[form], tmp_path / "store", polarity="up") for _ in range(2))
    assert first == second
    with pytest.raises(himae.UsageError, match="overwrite=True"):
        himae.prepare((windows[::-1], None, [1, 2]), tmp_path / "store", polarity="up")


def test_hdf5_windows_have_their_stated_rate_and_a_polarity_for_each_person(tmp_path):
    waves = [himae.simulate(60, rate=125, seed=seed).recording.samples.reshape(6, 1250) for seed in (0, 1)]
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["patient_ids"] = np.vstack([waves[0], -waves[1]]), [1] * 6 + [2] * 6
        file.attrs["fs"] = 125
    store = himae.prepare(tmp_path / "w.h5", tmp_path / "store")
    np.testing.assert_allclose(store[np.arange(12)], Conditioning().apply(np.vstack(waves)), atol=1e-3)


def test_windows_are_not_lost_to_a_file_that_has_become_unreadable(prepared, tmp_path):
    folder = prepared(BOTH).folder
    (tmp_path / "b.csv").write_text("")
    with (
        pytest.warns(UserWarning, match="empty"),
        pytest.raises(himae.UsageError, match=r"windows of b\.csv"),
    ):
        prepared(BOTH)
    assert len(Store.open(folder)) == 12


def test_a_foreign_file_is_not_taken_for_our_index(prepared, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/store.json").write_text('{"shop": "open"}')
    with pytest.raises(himae.UsageError, match="overwrite=True"):
        prepared(BOTH)


@pytest.mark.parametrize("name", ["r", "r.hea", "r.dat"])
def test_a_wfdb_record_whose_signal_changed_is_cut_again(prepared, tmp_path, name):
    wave = himae.simulate(20).recording.samples
    wfdb.wrsamp("r", 100, ["nu"], ["PLETH"], wave[:, None], fmt=["16"], write_dir=str(tmp_path))
    first = prepared(f"path,person_id\n{name},1\n")[np.arange(2)]
    np.roll(np.fromfile(tmp_path / "r.dat", "<i2"), 1000).tofile(tmp_path / "r.dat")
    os.utime(tmp_path / "r.dat", (1e9, 1e9))
    second = prepared(f"path,person_id\n{name},1\n")[np.arange(2)]
    np.testing.assert_allclose(second, first[::-1], atol=1e-3)


def test_a_changed_event_file_is_read_again(prepared, tmp_path):
    for times, labels in (("5", [1, 0, 0, 0, 0, 0]), ("15\n55", [0, 1, 0, 0, 0, 1])):
        (tmp_path / "e.csv").write_text(f"time_s\n{times}\n")
        assert prepared("path,person_id,pvc_events\na.csv,1,e.csv\n").rows()["pvc"].to_list() == labels


@pytest.mark.parametrize("read", [pl.read_csv, pd.read_csv], ids=["polars", "pandas"])
def test_a_table_gives_what_its_file_gives(prepared, tmp_path, monkeypatch, read):
    expected = prepared("path,person_id,af,sbp,pvc_events\na.csv,1,0,,12.5\nb.csv,2,1,120.5,\n").rows()
    monkeypatch.chdir(tmp_path)
    with open_data(read("manifest.csv"), None, None, QUIET) as store:
        assert store.rows().equals(expected)


WINDOWS = himae.simulate(40, rate=25).recording.samples.reshape(4, 250)
IDS, AF = [7, 7, 8, 9], [0, 1, np.nan, 1]


@pytest.mark.parametrize(
    "data",
    [
        (WINDOWS, AF, IDS),
        (WINDOWS[:, None], np.array(AF)[:, None], np.array(IDS, "S")),
        (
            WINDOWS.tolist(),
            pd.Series([False, True, None, True], dtype="boolean"),
            pd.Series(IDS, dtype=float),
        ),
        (WINDOWS, pd.DataFrame({"AF": ["no", "yes", None, "Yes"]}), pl.Series(IDS)),
        (WINDOWS, np.ma.masked_invalid(AF), IDS),
        {"ppg": WINDOWS, "person_id": IDS, "af": AF},
    ],
)
def test_arrays_of_windows_labels_and_ids(data):
    with open_data(data, None, None, QUIET, labels="af", rate=25, polarity="up") as store:
        cohort = Cohort.of(store, "af")
        np.testing.assert_allclose(store[np.arange(4)], Conditioning().apply(WINDOWS), atol=1e-3)
    np.testing.assert_array_equal(cohort.targets[:, 0], AF)
    assert cohort.rows["person_id"].to_list() == ["7", "7", "8", "9"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((WINDOWS, AF), "would leak"),
        ((WINDOWS, AF[:3], IDS), "one value for each of the 4 windows"),
        ((WINDOWS[0], AF, IDS), r"\(N, L\)"),
        ((WINDOWS, AF, IDS), "rate="),
        (WINDOWS, r"\(windows, labels, ids\)"),
    ],
)
def test_unusable_arrays_are_explained(data, message, tmp_path):
    with pytest.raises(himae.HimaeError, match=message):
        himae.prepare(data, tmp_path, observer=Silent())


class Silent(Observer):
    def finished(self, outcome):
        pass
