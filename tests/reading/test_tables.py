import gzip

import polars as pl
import pytest
import xlsxwriter

from himae.errors import InputError
from himae.readers.tables import read_cells, read_table

EXPECTED = {
    "path": ["a b.csv", "c.csv", "d.csv"],
    "person_id": ["007", "7", "NA"],
    "start_s": [0.5, None, 12.25],
    "age": [61, 45, None],
    "sex": ["f", "m", None],
}
PLAIN = "path,person_id,start_s,age,sex\na b.csv,007,0.5,61,f\nc.csv,7,,45,m\nd.csv,NA,12.25,NA,\n"
HEADER, BODY = PLAIN.split("\n", 1)
TEXTS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";").replace("0.5", "0,5").replace("12.25", "12,25"),
    "tabs": PLAIN.replace(",", "\t"),
    "names as words": "Path, Person ID ,Start-S,AGE,Sex\n" + BODY,
    "title rows": "Cohort A; exported today\n\npath,/data\n" + PLAIN,
    "sep line": "sep=|\n" + PLAIN.replace(",", "|"),
    "units": f"{HEADER}\n,,(s),years,\n{BODY}",
    "empty rows": PLAIN.replace("\n", "\n\n,,,,\n  \n"),
    "quoted": "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) for line in PLAIN.splitlines()),
    "trailing separators": PLAIN.replace("\n", ",\r\n"),
    "old line ends": PLAIN.replace("\n", "\r"),
    "header again": PLAIN.replace("c.csv", HEADER + "\nc.csv"),
    "footer": PLAIN + "Total,,12.75,106,\n\nExported on Monday\n",
}


def read(path):
    return read_table(path, text=("path", "person_id"), expect=("path", "person_id"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("variant", TEXTS)
def test_text_variants_give_the_same_table(tmp_path, variant, encoding):
    path = tmp_path / "table.csv"
    path.write_bytes(TEXTS[variant].encode(encoding))
    assert read(path).to_dict(as_series=False) == EXPECTED


def test_other_containers_give_the_same_table(tmp_path):
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    pl.DataFrame(EXPECTED).cast({"person_id": pl.Binary}).write_parquet(tmp_path / "table[1].parquet")
    with xlsxwriter.Workbook(tmp_path / "table.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["Notes", *"abcdefgh"])
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Cohort A")
        for column, (name, cells) in enumerate((EXPECTED | {"person_id": ["007", 7, "NA"]}).items(), 1):
            sheet.write_column(3, column, [name, *cells])
    for path in tmp_path.iterdir():
        assert read(path).to_dict(as_series=False) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2"], [1.5, 2]),
        (["1,234", "987"], [1234, 987]),
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["1\u00a0234,5", "\u22122"], [1234.5, -2]),
        (["1.234", "987"], [1.234, 987]),
        (["1e-3", "nan"], [0.001, None]),
        (["1", "unknown"], ["1", "unknown"]),
        (["12 140 305", "3.5 7.25"], ["12 140 305", "3.5 7.25"]),
        (["1,2,3", "4"], ["1,2,3", "4"]),
    ],
)
def test_numbers_in_any_notation(tmp_path, cells, expected):
    path = tmp_path / "table.csv"
    path.write_text("path;x\n" + "".join(f"a;{cell}\n" for cell in cells), encoding="utf-8")
    assert read(path)["x"].to_list() == expected


def test_a_late_cell_decides_the_type_of_its_column(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("path,a,b\n" + "x,1,2\n" * 800_000 + "x,1.5,two\n")
    table = read(path)
    assert table.row(0) == ("x", 1.0, "2")
    assert table.row(-1) == ("x", 1.5, "two")


def test_quoted_cells_hold_separators_and_line_ends(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text('path,events,note\na.csv,1.5;2;3,"sat, then\nstood"\nb.csv,4;5,\n')
    assert read(path).rows() == [("a.csv", "1.5;2;3", "sat, then\nstood"), ("b.csv", "4;5", None)]


def test_a_header_alone_is_an_empty_table(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(HEADER)
    assert read(path).shape == (0, 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"path,age,Age\na,1,2\n", "two columns named age"),
        (b"path,age\na,1,5\n", "more cells than the header"),
        ("path,person_id\na,Zo\u00eb\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_tables_that_would_be_misread_are_refused(tmp_path, content, message):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(path)


def test_cells_stay_as_they_were_typed(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("Cohort A\n\nPath;Events;Age\na.csv;12 140 305;061\nb.csv; none ;1.50\nc.csv;;NA\n")
    cells = read_cells(path, expect=["path"])
    assert cells.columns == ["path", "events", "age"]
    assert cells.rows() == [("a.csv", "12 140 305", "061"), ("b.csv", "none", "1.50"), ("c.csv", None, "NA")]


@pytest.mark.parametrize("rows", [["total,1,0.5", "total,2,0.25"], ["total,s1,0.5"]])
def test_a_last_task_named_total_is_no_footer(tmp_path, rows):
    path = tmp_path / "table.csv"
    path.write_text("\n".join(["task,person_id,score", "af,1,0.1", *rows]))
    assert read_table(path, expect=["task"]).height == 1 + len(rows)
