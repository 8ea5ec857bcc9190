import base64
import re
import subprocess
import sys
from xml.etree import ElementTree

import polars as pl
import pytest
import typer
from matplotlib.figure import Figure
from typer.testing import CliRunner

from himae.cli.evaluate import evaluate as command
from himae.errors import UsageError
from himae.evaluation import evaluate
from himae.report import study_figures

MODEL = "=cmd() $x^$ [/b] 心"
TASK = "../<script>"


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "120"})


@pytest.fixture(scope="module")
def study(simulate, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    table = simulate({("himae", "frozen"): 2, (MODEL, "frozen"): 1}, task=TASK)
    rows = table.filter(model="himae", split="test")
    parts = [table, rows.with_columns(stage=1), rows.with_columns(budget=256, draw=0)]
    parts.append(simulate(task="script", regression=True, people=5))
    pl.concat(parts, how="diagonal").write_csv(folder / "predictions.csv")
    return folder / "out", run(folder / "predictions.csv", "-o", folder / "out", "--by", "sex").output


def test_the_page_is_self_contained_and_its_figures_are_files(study):
    folder, _ = study
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    files = {path.name: path.read_text(encoding="utf-8") for path in (folder / "figures").iterdir()}
    assert {base64.b64decode(data).decode() for data in re.findall('base64,([^"]*)', page)} == {
        *files.values()
    }
    for kind in "auroc", "roc", "operating-points", "few-labels", "stages", "calibration", "subgroups", "mae":
        assert any(name.startswith(f"script-{kind}-") for name in files)
    assert len(files) == page.count("<img") == 10  # the two tasks' names give the same file name


def test_page_and_terminal_show_the_values_of_the_tables(study):
    folder, printed = study
    page = (folder / "report.html").read_text(encoding="utf-8")
    for row in pl.read_csv(folder / "auroc.csv").to_dicts():
        for text in page, printed:
            assert f"{row['auroc']:.3f}" in text
            assert f"[{row['ci_low']:.3f}, {row['ci_high']:.3f}]" in text
            assert "Too few participants" in text


def test_users_text_stays_text(study):
    folder, printed = study
    assert MODEL in printed
    assert "<script" not in (folder / "report.html").read_text(encoding="utf-8")
    assert pl.read_csv(folder / "auroc.csv")["model"][1] == f"'{MODEL}"
    texts = [
        text.strip()
        for text in ElementTree.parse(folder / "figures/script-roc-frozen.svg").getroot().itertext()
    ]
    assert {MODEL, f"ROC: {TASK}, frozen"} <= set(texts)


def test_the_contracts_files_exist_even_when_empty(simulate, tmp_path):
    evaluate(simulate({("himae", "frozen"): 1}).filter(split="test")).save(tmp_path, report=False)
    header = "task,regime,model,reference,delta_auroc,ci_low,ci_high,p_value,p_value_windows,"
    assert (tmp_path / "comparisons.csv").read_text().startswith(header)
    assert (tmp_path / "auroc.csv").read_text().startswith("task,model,regime,auroc,ci_low,ci_high,")
    assert pl.read_csv(tmp_path / "operating_points.csv").is_empty()
    assert not (tmp_path / "report.html").exists()


def test_the_input_is_never_overwritten(simulate, tmp_path):
    simulate(regression=True).write_csv(tmp_path / "regression.csv")
    with pytest.raises(UsageError, match="one of the inputs"):
        run(tmp_path / "regression.csv", "-o", tmp_path)


def test_a_second_run_removes_our_stale_files_and_no_others(simulate, tmp_path):
    evaluate(simulate(regression=True), by=["sex"], resamples=20).save(tmp_path)
    (tmp_path / "mine.csv").write_text("task,model\n")
    evaluate(simulate(), resamples=20).save(tmp_path, report=False)
    left = {path.name for path in tmp_path.rglob("*.*")}
    assert {"mine.csv", "auroc.csv"} <= left
    assert not [
        name for name in left if name.endswith((".svg", ".html")) or name.startswith(("regr", "subg"))
    ]


@pytest.mark.parametrize("name", ["notes.csv", "people.csv", "report.html", "figures/mine.svg"])
def test_a_users_file_of_one_of_our_names_is_kept(simulate, tmp_path, name):
    (tmp_path / "figures").mkdir()
    (tmp_path / name).write_text("person_id,remark\n")
    with pytest.raises(UsageError, match="overwrite"):
        evaluate(simulate(), resamples=20).save(tmp_path)
    assert (tmp_path / name).read_text() == "person_id,remark\n"


def test_the_figure_of_operating_points_shows_what_was_reached(simulate):
    table = simulate({("himae", "frozen"): 2})
    shifted = table.with_columns(pl.col("y_score") + 0.3 * (pl.col("split") == "test"))
    points = evaluate(shifted, resamples=20).operating_points
    axes = Figure().add_subplot()
    study_figures.operating_points(axes, points, study_figures.model_styles(["himae"]))
    assert list(axes.lines[0].get_xdata()) == points["specificity"].to_list()
    assert points["specificity"][0] < 0.8


def test_evaluating_imports_no_heavy_library(simulate, tmp_path):
    simulate().write_csv(tmp_path / "predictions.csv")
    script = (
        "import sys, himae.evaluation, himae.report.study; himae.evaluation.evaluate('predictions.csv');"
        "assert not {'torch', 'sklearn', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
