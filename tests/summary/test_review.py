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
from himae.report import site

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Knows that AF begins at 40 s, and judges by the page's own keys.
TRUTHFUL_REVIEWER = """() => items.forEach((item, index) => {
    if (item.queue.label !== "af") return;
    select(index);
    const isAf = held.start_s[item.last] >= 40;
    const key = isAf === Boolean(item.queue.claim) ? "c" : "r";
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def undrawn_script():
    """The page's scripts with a plotly.js that draws nothing, which opens ten times as fast."""
    plotly = "const Plotly = { react(chart) { chart.on = () => {}; }, relayout() {} };"
    return "\n".join([site.SCRIPT_MARK, plotly, site._scripts(*site.PERSON_SCRIPTS)])


@pytest.fixture(scope="module")
def tab():
    """One tab serves all the tests, since opening it takes longer than they do."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert chromium, "CI needs chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)
        tab = browser.new_page(offline=True, viewport={"width": 1100, "height": 900})
        tab.set_default_timeout(300_000)  # the machine may be busy
        yield tab


@pytest.fixture
def page(tab):
    """A page that must raise no error and ask the network for nothing."""
    errors, urls = [], []
    tab.on("pageerror", errors.append)
    tab.on("request", lambda request: urls.append(request.url))
    yield tab
    assert not errors
    assert not [url for url in urls if url.startswith("http")]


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
    press(page, "c r c u r r c r c u")  # U takes back the last verdict, here twice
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
    faster = findings(story, person="2", heart_rate=80.0)
    summed(findings(story, person="1"), faster, report=tmp_path / "r.html")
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
    page.get_by_role("button", name="Resting heart rate").click()
    assert page.locator("tbody a").all_inner_texts() == ["2", "1"]
    assert page.locator("td.judged").all_inner_texts() == ["1", "1"]
    everyone = saved(page, tmp_path / "all.csv")
    assert everyone.select("person_id", "start_s", "end_s", "af").rows() == [(1, 0, 10, 1), (2, 200, 400, 0)]

    with page.expect_download() as download:
        page.set_input_files("#files", [tmp_path / "own.csv"] * 2)
    assert pl.read_csv(download.value.path()).shape == own.shape


def test_saved_verdicts_go_into_validate_calibrate_and_train(page, write_recording, tmp_path, monkeypatch):
    monkeypatch.setattr("himae.report.site._person_script", undrawn_script)
    for seed in range(12):
        rhythms, heart_rates = ["sinus", "af"], [60 + seed, 95 + seed]
        write_recording(tmp_path / f"in/{seed}.csv", [40, 90], rhythms, heart_rate=heart_rates, seed=seed)
    himae.summary(tmp_path / "in", tmp_path / "out", polarity="up", workers=1)
    for link in (tmp_path / "out/report-pages").glob("*.html"):
        page.goto(link.as_uri())
        page.evaluate(TRUTHFUL_REVIEWER)
    page.goto((tmp_path / "out/report.html").as_uri())
    path = tmp_path / "downloads/verdicts.csv"
    verdicts = saved(page, path)
    assert verdicts["person_id"].n_unique() == 12

    himae.validate(path, "af", tmp_path / "validated", resamples=20, report=False, workers=1)
    assert len(pl.read_csv(tmp_path / "validated/people.csv")) == 12
    calibrated = himae.calibrate(path, "af", tmp_path / "calibrated", specificity=0.8)
    trained = himae.train(
        path, "reviewed=af", tmp_path / "trained", "frozen", model="screen", specificity=0.8
    )
    unseen = himae.simulate(120, ["sinus", "af"], rate=25, heart_rate=[65, 100], seed=99).recording
    for model, head in ((calibrated, "af"), (trained, "reviewed")):
        scores = himae.screen(unseen, model=model)[head]
        assert scores[:6].mean() < 0.5 < scores[6:].mean()
