"""The page in headless Chromium."""

import os
import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import himae
from himae.readers.options import ReadOptions

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert chromium, "CI needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)


@pytest.fixture
def page(browser):
    """A page that must raise no error and ask the network for nothing."""
    context = browser.new_context(offline=True, viewport={"width": 1100, "height": 900})
    page = context.new_page()
    page.set_default_timeout(120_000)  # the machine may be busy
    faults = []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    yield page
    context.close()
    assert not faults


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return pl.read_csv(path, schema_overrides=dict.fromkeys(("af", "pvc"), pl.Int8))


def test_verdicts_survive_a_reload_and_save_as_a_manifest(page, findings, summed, write_recording, tmp_path):
    folder = tmp_path / 'a "study", 1'
    for name in "ab":
        write_recording(folder / f"{name}.csv", 200, seed=ord(name))
    start = datetime(2025, 10, 26, 2, 58, tzinfo=ZoneInfo("Europe/Paris"))
    later = datetime(2025, 10, 26, 2, 1, 20, fold=1, tzinfo=start.tzinfo)
    about = {"person": "=<img src=x onerror=a()>", "options": ReadOptions(channel="ppg"), "ecg": True}
    first = findings("nnvvvnnnnnnn" + "a" * 8, start, name="a", path=folder / "a.csv", **about)
    second = findings("a" * 8 + "n" * 12, later, name="b", path=folder / "b.csv", **about)
    summed(first, second, report=tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert "26 Oct, 02:00:00" in page.inner_text("#where")  # the clocks have just gone back
    assert "ECG, II" in page.text_content("#waveform")

    # The episode; then two PVCs in each window: both false, one true, one false and one left open.
    press(page, "c r r r c r c ArrowLeft u")
    page.reload()
    assert page.inner_text("#question") == "A PVC?"
    assert page.inner_text("#where").startswith("6 of 6")
    press(page, "ArrowLeft")
    assert page.inner_text("#verdict") == "Rejected"

    verdicts = saved(page, tmp_path / "verdicts.csv")
    rows = verdicts.select(pl.col("path").str.slice(-5), "start_s", "end_s", "af", "pvc").rows()
    assert rows == [
        ("a.csv", 20, 30, None, 0),
        ("a.csv", 30, 40, None, 1),
        ("a.csv", 120, 200, 1, None),
        ("b.csv", 0, 80, 1, None),
    ]
    assert verdicts.select("person_id", "channel").row(0) == ("'" + about["person"], "ppg")

    store = himae.prepare(tmp_path / "verdicts.csv", tmp_path / "store", workers=1)
    windows = store.rows().select("person_id", pl.col("af", "pvc").cast(pl.Int8))
    assert windows["person_id"].unique().to_list() == [about["person"]]
    assert (windows["af"].sum(), windows["pvc"].drop_nulls().to_list()) == (16, [0, 1])


def test_the_waveform_zooms_and_pans_and_a_cohort_saves_everyones_verdicts(page, findings, summed, tmp_path):
    story = "n" * 20 + "a" * 20
    summed(findings(story, person="1"), findings(story, person="2"), report=tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    page.get_by_role("link", name="2").click()
    page.wait_for_selector("#waveform svg")

    def view():
        start, end = page.evaluate("document.getElementById('waveform').layout.xaxis.range")
        return (start + end) / 2, end - start

    centre, width = view()
    press(page, "+")
    assert view() == pytest.approx((centre, width / 2))
    box = page.locator("#waveform").bounding_box()
    page.mouse.move(box["x"] + 800, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 100, steps=2)
    page.mouse.up()
    page.wait_for_function(f"waveform.range[0] > {centre - width / 4 + 3}")
    assert "3 min" in page.text_content("#waveform")
    assert ":" not in page.text_content("#timeline")  # elapsed time never looks like a time of day

    press(page, "r")
    own = saved(page, tmp_path / "own.csv")
    page.get_by_role("link", name="All people").click()
    page.get_by_role("link", name="1").click()
    page.wait_for_selector("#waveform svg")
    page.get_by_role("button", name="AF spot checks").click()
    press(page, "r")  # it is not free of AF
    page.get_by_role("link", name="All people").click()
    everyone = saved(page, tmp_path / "all.csv")
    assert everyone.select("person_id", "start_s", "end_s", "af").rows() == [(1, 0, 10, 1), (2, 200, 400, 0)]

    with page.expect_download() as download:
        page.set_input_files("#files", [tmp_path / "own.csv"] * 2)
    assert pl.read_csv(download.value.path()).shape == own.shape
