import h5py
import numpy as np
import polars as pl
import pytest

import himae
from himae.cohorts import shards
from himae.cohorts.store import Store
from himae.observer import Observer
from himae.signal.conditioning import Conditioning


@pytest.fixture
def prepared(tmp_path, write_recording):
    """Prepare a manifest, given as text, over the one-minute recordings a.csv and b.csv."""
    for seed, name in enumerate(("a.csv", "b.csv")):
        write_recording(tmp_path / name, seed=seed)

    def run(text, encoding="utf-8", **options):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return himae.prepare(tmp_path / "manifest.csv", tmp_path / "store", **options)

    return run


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


def test_ids_stay_text(prepared):
    rows = prepared("path,person_id\na.csv,007\nb.csv,7\n").rows()
    assert rows["person_id"].unique().sort().to_list() == ["007", "7"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_by_a_spreadsheet(prepared, encoding):
    text = "Cohort A;;;\r\n\r\nPath;Person ID;Polarity;Glucose\r\na.csv;1;Up;5,5\r\n;;;\r\n.\\b.csv;2;UP;\r\n"
    assert prepared(text, encoding).rows()["glucose"].to_list() == [5.5] * 6 + [None] * 6


def test_interval_labels(prepared):
    rows = prepared(
        "path,person_id,start_s,end_s,af,heart_rate\n"
        "a.csv,1,3,13,0,60.5\na.csv,1,13,18,0,70.5\na.csv,1,18,34,1,80.5\na.csv,1,45,99,1,\n"
    ).rows()
    assert rows.select("start_s", "af", "heart_rate").rows() == [
        (3, 0, 60.5),
        (13, None, 75.5),
        (23, 1, 80.5),
        (45, 1, None),
    ]


def test_an_event_makes_its_window_positive(prepared, tmp_path):
    (tmp_path / "beats.csv").write_text("time_s\n4.2\n30\n39.99\n")
    rows = prepared("path,person_id,pvc_events,pac_events\na.csv,1,beats.csv,\nb.csv,2,none,12.5 51\n").rows()
    assert rows["pvc"].to_list() == [1, 0, 0, 1, 0, 0] + [0] * 6
    assert rows["pac"].to_list() == [None] * 6 + [0, 1, 0, 0, 0, 1]


def test_shorter_and_overlapping_windows(prepared):
    store = prepared("path,person_id\na.csv,1\n", window=2.1, hop=20)
    assert store[np.arange(len(store))].shape == (3, 210)
    assert store.rows()["start_s"].to_list() == [0, 20, 40]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,af\na.csv,1\n", "person_id column: without participant ids a split would leak"),
        ("path,person_id\na.csv,1\nb.csv,\n", "row 2 has no person_id"),
        ("path,person_id,split\na.csv,1,train\nb.csv,1,Test\n", "person 1 is in two splits"),
        ("path,person_id\na.csv,1\na.csv,2\n", "two people"),
        ("path,person_id,split\na.csv,1,fold3\n", "fold3"),
        ("path,person_id,rate\na.csv,1,fast\n", "not a number"),
        ("path,person_id,polarity\na.csv,1,left\n", "up or down"),
        ("path,person_id,start_s,end_s\na.csv,1,30,20\n", "start_s < end_s"),
        ("path,person_id\n", "no recordings"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(prepared, text, message):
    with pytest.raises(himae.InputError, match=message):
        prepared(text)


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
        himae.train(tmp_path, "af", tmp_path / "model")
    read, append = [], shards._append
    monkeypatch.setattr(shards, "_append", lambda entry, *rest: read.append(entry) or append(entry, *rest))
    resumed = himae.prepare(manifest, tmp_path, workers=1)
    assert len(read) == 14
    assert resumed.rows().equals(store.rows())
    np.testing.assert_array_equal(resumed[np.arange(96)], store[np.arange(96)])


def test_a_reading_option_is_refused_for_a_store(store, tmp_path):
    with pytest.raises(himae.UsageError, match="give the rate to himae prepare"):
        himae.train(store, "af", tmp_path, rate=25)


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
    rows = himae.prepare(data / "cohorts/wrist-heart-rate/manifest.csv", tmp_path).rows()
    given = pl.read_csv(data / "cohorts/wrist-heart-rate/manifest.csv")
    assert rows["person_id"].n_unique() == given["person_id"].n_unique()
    assert rows["start_s"][0] == 3
    assert rows["heart_rate"][0] == pytest.approx(given["heart_rate"][:5].mean())
