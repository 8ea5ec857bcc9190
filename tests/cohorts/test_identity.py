import json
import shutil

import edfio
import h5py
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import himae
from himae.cohorts import seen
from himae.cohorts.cohort import Cohort
from himae.cohorts.fingerprints import fingerprint_signal
from himae.cohorts.identity import check_people, shared_signal
from himae.cohorts.seen import Overlap, check_unseen, find_overlap, record_seen, without_seen
from himae.cohorts.splits import k_folds, pretraining_split, single_split
from himae.observer import QUIET
from himae.signal.conditioning import Conditioning


def save(path, samples, rate=25, decimals=None):
    table = pl.DataFrame({"time_s": np.arange(len(samples)) / rate, "ppg": samples})
    table.write_csv(path, float_precision=decimals)


def save_windows(path, windows, ids):
    with h5py.File(path, "w") as file:
        file["ppg"], file["patient_ids"] = windows, ids
    return path


@pytest.mark.parametrize(
    "ids",
    [
        ("S001", "s001"),
        ("7", "7.0"),
        ("Zo\u00eb", "Zoe\u0308"),
        ("\uff17", "7"),
        ("p 1", "p_1"),
        ("p1", "p\u200b1"),
        ("1", "NA"),
        ("1", "-"),
    ],
)
def test_ambiguous_ids_are_refused(ids):
    with pytest.raises(himae.InputError, match="could leak"):
        check_people(pl.Series(ids))


def test_ids_that_are_clearly_apart_pass():
    check_people(pl.Series(["007", "7", "70", "1-11", "11-1", "1.1", "1.10", "Nan Li", None]))


def test_the_digests_never_change():
    """Models hold them for ever."""
    samples = np.array([(i * i * 7919 + i * 104729) % 1009 for i in range(200)], float)
    assert fingerprint_signal(samples, 25)["digest"].to_list()[:2] == [
        13331395860324664168,
        3188438933912774853,
    ]


def test_a_test_pattern_is_nobodys():
    time = np.arange(1500)
    assert fingerprint_signal((time % 25 < 12) * 1.0, 25).is_empty()
    one, other = (
        fingerprint_signal(np.sin((time + shift) * 2 * np.pi / 22) + time % 22 / 50, 25) for shift in (0, 5)
    )
    assert not set(one["digest"]) & set(other["digest"])


@pytest.mark.parametrize("path", ["x/../a.csv", "link.csv", "x", "copy.csv"])
def test_one_file_under_two_people_is_refused(prepared, tmp_path, path):
    (tmp_path / "x").mkdir()
    for link in ("link.csv", "x/link.csv"):
        (tmp_path / link).symlink_to(tmp_path / "a.csv")
    shutil.copy(tmp_path / "a.csv", tmp_path / "copy.csv")
    with pytest.raises(himae.InputError, match="two people"):
        prepared(f"path,person_id\na.csv,1\nb.csv,2\n{path},3\n")
    assert not (tmp_path / "store/store.json").exists()


@pytest.mark.parametrize("form", ["rounded.csv", "inverted.csv", "shorter.csv", "float32.npy", "16-bit.edf"])
def test_a_copy_in_another_form_is_refused(prepared, tmp_path, form):
    samples = himae.read(tmp_path / "a.csv").samples
    save(tmp_path / "rounded.csv", samples, decimals=3)
    save(tmp_path / "inverted.csv", 2e6 - 1000 * samples)
    save(tmp_path / "shorter.csv", samples[:500])
    np.save(tmp_path / "float32.npy", samples.astype(np.float32))
    edfio.Edf([edfio.EdfSignal(samples, 25, label="Pleth")]).write(tmp_path / "16-bit.edf")
    with pytest.raises(himae.InputError, match="hold the same signal"):
        prepared(f"path,person_id,rate\na.csv,1,\nb.csv,2,\n{form},3,25\n")


def test_an_excerpt_under_another_id_is_refused_once_there_are_labels(prepared, tmp_path):
    save(tmp_path / "part.csv", himae.read(tmp_path / "a.csv").samples[333:1111])
    store = prepared("path,person_id,af\na.csv,1,0\nb.csv,2,1\npart.csv,3,1\n")
    with pytest.raises(himae.InputError, match="hold the same signal"):
        Cohort.of(store, "af")


def test_a_device_that_was_handed_on_holds_two_people(prepared):
    store = prepared("path,person_id,start_s,end_s,af\na.csv,1,0,30,0\na.csv,2,30,60,1\n")
    assert Cohort.of(store, "af").rows["person_id"].to_list() == ["1"] * 3 + ["2"] * 3
    provenance = {"seen": record_seen(store, labelled=np.arange(3))}
    assert find_overlap(provenance, store.fingerprints()) == Overlap(("1",))


def test_a_window_under_two_ids_is_refused(tmp_path):
    windows = himae.simulate(40).recording.samples.reshape(4, 1000)
    with pytest.raises(himae.InputError, match="hold the same signal"):
        himae.prepare(save_windows(tmp_path / "w.h5", windows[[0, 1, 2, 1]], [1, 1, 2, 2]), tmp_path / "s")


@pytest.fixture(scope="module")
def overlapping(tmp_path_factory):
    """Sixteen people, of whom 0 to 7 are four pairs whose recordings share 15 s."""
    folder = tmp_path_factory.mktemp("overlapping")
    for person in range(16):
        samples = himae.simulate(105, rate=25, seed=person // 2 if person < 8 else person).recording.samples
        save(folder / f"{person}.csv", samples[1125:] if person % 2 else samples[:1500])
    lines = [f"{person}.csv,{person},{person // 2 % 2}\n" for person in range(16)]
    (folder / "manifest.csv").write_text("path,person_id,af\n" + "".join(lines))
    return Cohort.of(himae.prepare(folder, folder / "store", polarity="up"), "af")


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(2, 4))
def test_no_split_shares_a_person_or_a_recording(overlapping, seed, folds):
    person = overlapping.rows["person_id"].cast(int).to_numpy()
    origin = np.where(person < 8, person // 2, person)
    splits = [single_split(overlapping, seed), *k_folds(overlapping, folds, seed)]
    for split in [*splits, pretraining_split(overlapping.store, seed, QUIET)]:
        parts = [set(origin[indices]) for indices in split.values()]
        assert sum(map(len, parts)) == len(set().union(*parts))
        assert len(split["train"])
        assert len(split["validation"])


def test_a_users_split_that_parts_overlapping_recordings_is_refused(overlapping):
    split = pl.when(pl.col("person_id") == "1").then(pl.lit("test")).otherwise(pl.lit("train"))
    cohort = Cohort(**vars(overlapping) | {"rows": overlapping.rows.with_columns(split=split)})
    with pytest.raises(himae.InputError, match="0 and 1 overlap"):
        single_split(cohort, 0)


@pytest.fixture(scope="module")
def provenance(store):
    """Of a model that learnt from the labels of people 000 and 001, having been pretrained on 001 and 002."""
    pretrained = {"seen": record_seen(store, unlabelled=np.arange(4, 12))}
    return json.loads(json.dumps({"seen": record_seen(store, labelled=np.arange(8), inherited=pretrained)}))


@pytest.mark.parametrize(
    "options", [{}, {"window": 2.1, "hop": 7}, {"conditioning": Conditioning(30, band=None)}]
)
def test_a_model_knows_its_people_however_they_are_cut_and_named(provenance, manifest, tmp_path, options):
    for i in range(4):
        save(tmp_path / f"{i}.csv", himae.read(manifest.parent / f"{i}.csv").samples[37:], decimals=4)
    (tmp_path / "manifest.csv").write_text("path,person_id\n0.csv,d\n1.csv,c\n2.csv,b\n3.csv,000\n")
    again = himae.prepare(tmp_path, tmp_path / "store", polarity="up", **options)
    assert find_overlap(provenance, again.fingerprints()) == Overlap(("c", "d"), ("b",))


def test_a_test_on_people_seen_with_labels_is_refused_and_other_overlap_reported(provenance, store, notes):
    with pytest.raises(himae.InputError, match=r"labels of 1 of the test people \(001\)"):
        check_unseen(provenance, store.fingerprints(np.arange(7, 96)))
    assert check_unseen(provenance, store.fingerprints(np.arange(8, 96)), "mine", notes) == Overlap(
        (), ("002",)
    )
    assert "mine was pretrained, without labels, on 1 of the test people" in notes.text
    assert check_unseen(without_seen(provenance), store.fingerprints()) == Overlap()


def test_any_one_window_of_a_file_is_known_again(tmp_path):
    windows = himae.simulate(600).recording.samples.reshape(60, 1000)
    first = himae.prepare(
        save_windows(tmp_path / "all.h5", windows, [1] * 60), tmp_path / "all", polarity="up"
    )
    provenance = {"seen": record_seen(first, labelled=np.arange(60))}
    subset = save_windows(tmp_path / "some.h5", windows[::-3, None] * 2, np.arange(20))
    again = himae.prepare(subset, tmp_path / "some", window=4, polarity="down")
    assert len(find_overlap(provenance, again.fingerprints()).labelled) == 20


def test_the_record_has_a_limit_and_still_knows_everyone(store, monkeypatch):
    monkeypatch.setitem(seen.MOST_DIGESTS, "unlabelled", 30)
    record = record_seen(store, unlabelled=np.arange(96))
    assert len(record["unlabelled"]) == 30 * 8 * 4 / 3
    assert len(find_overlap({"seen": record}, store.fingerprints()).unlabelled) == 24


def test_the_public_corpus_overlaps_only_within_one_source_and_can_be_split(data, tmp_path, notes):
    table = pl.read_csv(data / "pretrain/manifest.csv", infer_schema=False)
    table = table.filter(pl.col("path").str.contains("cinc2015/.1[5-6]|cogwear/.*[12][^0-9]"))
    table = table.with_columns(path=f"{data}/pretrain/" + pl.col("path"))
    store = himae.prepare(table, tmp_path, hop=120, workers=1)
    shared = shared_signal(store.fingerprints())
    assert ("cinc2015-a165l", "cinc2015-a163l") in shared.select("owner", "other_owner").rows()
    assert shared["owner"].str.starts_with("cinc").all()
    assert len(pretraining_split(store, 0, notes)["validation"])
