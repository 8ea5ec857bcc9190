import contextlib
import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import himae
from himae.cohorts.labels import label_windows
from himae.cohorts.manifest import is_manifest, list_recordings, read_entries
from himae.cohorts.targets import encode
from himae.cohorts.times import listed_times
from himae.readers.options import ReadOptions
from himae.readers.sources import open_source
from himae.signal.conditioning import Conditioning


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
        ("path,person_id,timezone\na.csv,1,Mars\n", "Mars"),
        ("path,person_id,pvc,pvc_events\na.csv,1,1,12\n", "taken"),
        ("path,person_id,start,end,af\na.csv,1,0,30,1\n", "start_s and end_s"),
        ("path,person_id,start_s,end,af\na.csv,1,0,30,1\n", "start_s and end_s"),
        ("path,person_id,onset,duration,af\na.csv,1,0,30,1\n", "start_s and end_s"),
        ("path,person_id,Start time,Stop time,af\na.csv,1,0:00,0:30,1\n", "start_s and end_s"),
        ("path,person_id,af_start,af_end,af\na.csv,1,0,30,1\n", "start_s and end_s"),
        ("path,person_id,StartTime,EndTime,af\na.csv,1,0,30,1\n", "start_s and end_s"),
        ("path,person_id,tstart,tend,af\na.csv,1,0,30,1\n", "start_s and end_s"),
        ("path,person_id,t0 (s),t1 (s),af\na.csv,1,0,30,1\n", "start_s and end_s"),
        ("path,person_id,start_s,end_sample,af\na.csv,1,0,750,1\n", "start_s and end_s"),
        ("path,person_id,von,bis,heart_rate\na.csv,1,30,60,70\na.csv,1,0,30,75\n", "von and bis"),
        ("path,person_id,start_s,end_s\na.csv,1,0:00,0:30\n", "not a number"),
        ('path,person_id,start_s,end_s\na.csv,1,0,"30,000"\n', "decimals or thousands"),
        ("path,person_id,start_s,end_s\na.csv,1,0,30000\nb.csv,2,0,30\n", "a.csv.*beyond the recording"),
        ("path,person_id,start_s\na.csv,1,1700000000\n", "beyond the recording"),
        ("path,person_id,pvc_events\na.csv,1,12400 45100\nb.csv,2,none\n", "a.csv.*beyond the recording"),
        ("path,person_id,pvc_events\na.csv,1,none\nb.csv,2,0\n", "data row 2.*none for no events"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(prepared, text, message):
    with pytest.raises(himae.InputError, match=message):
        prepared(text)


@pytest.mark.parametrize(
    ("cell", "times"),
    [
        ("12 140 305", [12, 140, 305]),
        ("12.4", [12.4]),
        ("None", []),
        ("45.1, 12.4", [12.4, 45.1]),
        ("12.4,45.1", [12.4, 45.1]),
        ("12,45,51", [12, 45, 51]),
        ("12,4; 45,1", [12.4, 45.1]),
        ("[12.4, 45]", [12.4, 45]),
        (
            "1012 1025 1031 1044 1058 1101 1122 1145 1167 1189, 1201",
            [1012, 1025, 1031, 1044, 1058, 1101, 1122, 1145, 1167, 1189, 1201],
        ),
    ],
)
def test_lists_of_events(cell, times):
    assert listed_times(cell).tolist() == times


@pytest.mark.parametrize(
    "cell", ["12,45", "0", "0.0", "1,200 1,300", "12,45, 51", "0:12", "-3", "10-20", "1.2.3"]
)
def test_an_ambiguous_list_is_refused(cell):
    with pytest.raises(himae.InputError):
        listed_times(cell)


def test_a_column_of_events_that_look_like_numbers(prepared):
    rows = prepared("path,person_id,pvc_events,pac_events\na.csv,1,12 045,12.4\nb.csv,2,5,none\n").rows()
    assert rows["pvc"].to_list() == [0, 1, 0, 0, 1, 0] + [1, 0, 0, 0, 0, 0]  # noqa: RUF005
    assert rows["pac"].to_list() == [0, 1, 0, 0, 0, 0] + [0] * 6


def test_covariates_that_only_sound_like_an_interval_or_an_option(prepared):
    text = "path,person_id,start_time,duration_s,time,site\na.csv,1,2024-05-01 09:00,30,morning,007\n"
    rows = prepared(text).rows()
    assert len(rows) == 6
    assert rows.select("duration_s", "time", "site").row(0) == (30, "morning", "007")


def test_repeated_measurements_are_no_intervals(prepared):
    rows = prepared("path,person_id,dbp,sbp\na.csv,1,70.5,120.5\na.csv,1,80.5,130.5\nb.csv,2,60,99\n").rows()
    assert rows["sbp"][0] == 125.5


@pytest.mark.parametrize("names", ["onset_s,offset_s", "StartSec,EndSec", "t_start_s,t_end_s"])
def test_other_names_for_an_interval(prepared, names):
    assert prepared(f"path,person_id,{names}\na.csv,1,10,30\n").rows()["start_s"].to_list() == [10, 20]


def test_overlapping_rows_agree_whatever_their_case_and_skip_sentinels(prepared):
    rows = prepared(
        "path,person_id,start_s,end_s,af,sbp\n"
        "a.csv,1,0,20,Yes,120.5\na.csv,1,5,30,yes,-999\na.csv,1,30,40,no,130\na.csv,1,40,50,no,140\n"
    ).rows()
    assert rows["af"].to_list() == ["Yes", "Yes", "Yes", "no", "no"]
    assert rows["sbp"].to_list() == [120.5, 120.5, None, 130, 140]


def test_a_row_that_is_repeated_does_not_cover_more():
    intervals = pl.DataFrame({"start_s": [0.0, 0, 5], "end_s": [5.0, 5, 10], "af": [1, 1, None]})
    assert label_windows(np.zeros(1), 10, intervals)["af"].to_list() == [None]


def test_the_verdicts_of_a_review(prepared, tmp_path):
    options = "rate,channel,polarity,time_column,time_unit,timezone"
    file = f'"{(tmp_path / "a.csv").as_posix()}","\'=1+1",25,ppg,up,time_s,s,'
    rows = prepared(
        f"path,person_id,{options},start_s,end_s,af,pvc,pac\n{file},10,30,1,,\n{file},50,60,,0,\n"
    ).rows()
    assert rows.select("person_id", "start_s", "af", "pvc", "pac").rows() == [
        ("=1+1", 10, 1, None, None),
        ("=1+1", 20, 1, None, None),
        ("=1+1", 50, None, 0, None),
    ]


def test_the_recordings_of_a_manifest_with_their_people(tmp_path, write_recording):
    for name in ("p/1.csv", "p/2.csv", "q.csv"):
        write_recording(tmp_path / name, 10)
    (tmp_path / "m.txt").write_text(
        "Study B\n\nPath\tPerson ID\tstart_s\tend_s\taf\tage\tpolarity\n"
        "p\t007\t0\t5\t0\t61\tdown\np\t007\t5\t10\t1\t61\tdown\nq.csv\t8\t\t\t0\t\t\n"
    )
    assert is_manifest(tmp_path / "m.txt")
    assert not any(is_manifest(tmp_path / name) for name in ("q.csv", "p", "nothing.csv"))
    listed = list_recordings(tmp_path / "m.txt", ReadOptions(polarity="up"))
    assert [(one.name, one.person_id, one.options.polarity, one.covariates) for one in listed] == [
        ("p/1.csv", "007", "down", {"age": 61}),
        ("p/2.csv", "007", "down", {"age": 61}),
        ("q.csv", "8", "up", {"age": None}),
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, write_recording):
    folder = tmp_path_factory.mktemp("spellings")
    write_recording(folder / "a.csv", 60)
    return folder


@pytest.fixture(scope="module")
def source(folder):
    (folder / "plain.csv").write_text("path,person_id,polarity\na.csv,1,up\n")
    return open_source(read_entries(folder / "plain.csv")[0].input, Conditioning())


@given(st.data())
def test_a_manifest_gives_the_same_labels_however_it_is_spelt(folder, source, data):
    def any_of(*choices):
        return data.draw(st.sampled_from(choices))

    separator, mark = any_of((",", "."), (";", ","), (";", "."), ("\t", "."), ("|", "."))
    start, end, unit = any_of(
        ("start_s", "end_s", 1), ("Start (s)", "End [s]", 1), ("begin_ms", "stop_ms", 1000)
    )
    events = any_of(" ", "; ", " | ").join(data.draw(st.permutations(["12.5", "41.25"]))).replace(".", mark)
    rows = [
        [
            any_of("a.csv", "./a.csv", ".\\a.csv", f"../{folder.name}/a.csv"),
            any_of("007", " 007 "),
            begin * unit,
            (begin + 20) * unit,
            any_of(*words),
            sbp.replace(".", mark) or any_of("", "NA", "n/a", "-999"),
            events,
        ]
        for begin, words, sbp in [
            (0, ("1", "Yes", "TRUE"), "120.5"),
            (20, ("0", "no", "False"), ""),
            (40, ("1", "y"), "99.25"),
        ]
    ]
    header = [
        any_of(str.upper, str.title, str)(name)
        for name in ("path", "person_id", start, end, "af", "sbp", "pvc_events")
    ]
    order = data.draw(st.permutations(range(len(header))))
    text = io.StringIO()
    text.write(any_of("", "Cohort A, first visit\n\n"))
    writer = csv.writer(text, delimiter=separator, quoting=any_of(csv.QUOTE_ALL, csv.QUOTE_MINIMAL))
    writer.writerows([row[i] for i in order] for row in [header, *data.draw(st.permutations(rows))])
    (folder / "manifest.csv").write_bytes(text.getvalue().encode(any_of("utf-8", "utf-8-sig", "utf-16")))

    (entry,) = read_entries(folder / "manifest.csv")
    labels = entry.annotate(source).windows()
    assert labels["person_id"].to_list() == ["007"] * 6
    assert encode(labels["af"])[1].tolist() == [1, 1, 0, 0, 1, 1]
    assert labels["sbp"].to_list() == [120.5, 120.5, None, None, 99.25, 99.25]
    assert labels["pvc"].to_list() == [0, 1, 0, 0, 1, 0]


CELLS = st.sampled_from(
    [
        "",
        "0",
        "1",
        "-1",
        "12,5",
        "30",
        "1e999",
        "nan",
        "inf",
        "none",
        "N",
        "V",
        "+",
        "(AFIB",
        "up",
        "test",
        ".",
        "/",
        "e.csv",
        "a.csv",
    ]
) | st.text(max_size=4)
MANIFEST_COLUMNS = [
    "start_s",
    "end_s",
    "duration_s",
    "rate",
    "split",
    "af",
    "pvc_events",
    "af_intervals",
    "rhythm_intervals",
    "beats",
    "ecg_offset_s",
    "recording",
    "_events",
]
FILE_COLUMNS = ["time_s", "start_s", "end_s", "kind", "rhythm", "aux", "pvc", "af", "x"]


def random_table(data, path, fixed, optional, cells):
    names = data.draw(st.lists(st.sampled_from(optional), unique=True, min_size=1, max_size=3))
    rows = data.draw(st.lists(st.lists(cells, min_size=len(names), max_size=len(names)), max_size=3))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[*fixed, *names], *([*fixed.values(), *row] for row in rows)])


@settings(max_examples=60)
@given(st.data())
def test_any_manifest_and_event_file_is_read_or_refused(folder, source, data):
    random_table(data, folder / "e.csv", {}, FILE_COLUMNS, st.sampled_from(["5", "25"]) | CELLS)
    fixed = {"path": "a.csv", "person_id": "1"}
    random_table(data, folder / "manifest.csv", fixed, MANIFEST_COLUMNS, st.just("e.csv") | CELLS)
    with contextlib.suppress(himae.InputError):
        for entry in read_entries(folder / "manifest.csv"):
            assert entry.files
            annotations = entry.annotate(source)
            assert annotations.windows()["start_s"].is_between(0, 50.1).all()
            assert annotations.beats is None or annotations.beats["time_s"].is_between(0, 60.1).all()
