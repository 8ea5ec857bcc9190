import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import himae
from himae.evaluation.validation.beats import count_beats

ROOT = Path(__file__).parents[2]
PEOPLE = 12


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Three minutes each. Every second person has AF in the last two, which a label denies for p01."""
    folder, rows = tmp_path_factory.mktemp("validation"), []
    for i in range(PEOPLE):
        simulation = himae.simulate([60, 120], ["sinus", "af" if i % 2 else "sinus"], rate=25, seed=200 + i)
        samples = simulation.recording.samples.copy()
        if i == 3:
            samples[-500:] = 0
        start = datetime(2026, 1 + i // 6, 15, tzinfo=UTC).timestamp()
        times = start + np.arange(len(samples)) / 25
        pl.DataFrame({"timestamp": times, "ppg": samples}).write_csv(folder / f"{i}.csv")
        about = {"path": f"{i}.csv", "person_id": f"p{i:02}", "polarity": "up", "site": "ab"[i % 2]}
        rows.append(about | {"start_s": 0, "end_s": 60, "af": 0})
        rows.append(about | {"start_s": 60, "end_s": 180, "af": int(i % 2 and i != 1)})
    pl.DataFrame(rows).write_csv(folder / "manifest.csv")
    return folder / "manifest.csv"


@pytest.fixture(scope="module")
def table(cohort):
    """The manifest in memory."""
    return pl.read_csv(cohort).with_columns(path=f"{cohort.parent}/" + pl.col("path"))


@pytest.fixture(scope="module")
def result(cohort):
    return himae.validate(cohort, "af", by=["month"], specificities=[0.9], resamples=100, workers=1)


@pytest.fixture(scope="module")
def screened(cohort):
    has_af = pl.col("person_id").is_in(["p03", "p05", "p07", "p09", "p11"]) & (pl.col("start_s") >= 60)
    return himae.screen(cohort, workers=1).with_columns(truth=has_af.cast(int))


def test_windows_are_judged_as_screen_scores_and_flags_them(result, screened):
    scored = screened.drop_nulls("af")
    assert result.auroc["auroc"].item() == pytest.approx(roc_auc_score(scored["truth"], scored["af"]))
    own, crossed = result.operating_points.to_dicts()
    assert (own["threshold_from"], own["target_specificity"]) == ("model", None)
    assert own["threshold"] == himae.load("screen").config.head("af").threshold
    assert (own["tp"], own["fp"]) == tuple(scored.filter(truth=truth)["af_flag"].sum() for truth in (1, 0))
    assert (crossed["threshold_from"], crossed["target_specificity"]) == ("cross-validation", 0.9)
    assert 0.7 < crossed["specificity"] <= 1


def test_a_false_episode_is_one_alert_however_many_windows_it_flags(result, screened):
    own = result.operating_points.row(0, named=True)
    negative_days = len(screened.drop_nulls("af").filter(truth=0)) / 8640
    assert own["fp"] > 5
    assert own["false_alerts_per_day"] == pytest.approx(1 / negative_days)
    assert result.people.filter(pl.col("af_false_alerts") > 0)["person_id"].to_list() == ["p01"]


def test_participants_are_flagged_by_their_episodes(result, screened):
    episodes = screened.group_by("person_id").agg(pl.col("af_episode").max()).sort("person_id")
    assert result.people.select("person_id", "af_detected").rows() == episodes.rows()
    found = episodes["af_episode"].sum() - 1  # p01 has one too, which its label denies
    counts = result.participant_operating_points.select("tp", "fp", "fn", "tn").row(0)
    assert counts == (found, 1, 5 - found, 6)
    assert found >= 4


def test_rejected_windows_are_counted_by_class(result, screened):
    positive, negative = result.rejections.to_dicts()
    assert (positive["windows"], positive["flat"], negative["flat"]) == (60, 2, 0)
    assert positive["rejected"] + negative["rejected"] == screened["af"].null_count()


def test_months_come_from_the_clock(result):
    assert result.subgroups["group"].to_list() == result.drift["group"].to_list() == ["2026-01", "2026-02"]


def test_evaluate_takes_the_output_of_screen(result, screened):
    again = himae.evaluate(screened, labels="af=truth", specificities=[0.9], resamples=100)
    counts = ["threshold_from", "tp", "fp", "fn", "tn"]
    assert again.operating_points.select(counts).equals(result.operating_points.select(counts))
    with pytest.raises(himae.InputError, match="af=af_true"):
        himae.evaluate(screened)
    in_words = screened.with_columns(af_label=pl.col("truth").replace_strict({0: "Sinus", 1: "AF"}))
    assert himae.evaluate(in_words, resamples=100).auroc.equals(again.auroc)


def test_evaluate_sends_a_manifest_to_validate(cohort):
    with pytest.raises(himae.InputError, match="himae validate"):
        himae.evaluate(cohort)


def test_the_command_writes_every_table_and_drift_needs_no_label(cli, cohort, tmp_path):
    options = ("-o", tmp_path, "--resamples", 50, "--workers", 1)
    code, said = cli("validate", cohort, "--label", "AF", *options)
    assert code == 0, said
    assert "False alerts a day" in said
    assert "Participants with an alert" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(pl.read_csv(tmp_path / "people.csv")) == PEOPLE
    assert (
        himae.evaluate(tmp_path / "predictions.csv")
        .auroc["auroc"]
        .equals(pl.read_csv(tmp_path / "auroc.csv")["auroc"])
    )

    code, said = cli("validate", cohort, "--by", "site", "--no-report", *options)
    assert code == 0, said
    healthy, fibrillating = pl.read_csv(tmp_path / "drift.csv").filter(task="af").to_dicts()
    assert (healthy["alerts_per_day"], fibrillating["versus"]) == (0, "a")
    assert fibrillating["delta_flagged_low"] > 0.2
    assert not {"predictions.csv", "rejections.csv", "report.html"} & {one.name for one in tmp_path.iterdir()}


def test_a_healthy_cohort_gets_its_specificity(table, tmp_path):
    healthy = table.filter(site="a").rename({"af": "holter"})
    result = himae.validate(healthy, "af=holter", tmp_path, resamples=50, workers=1)
    own = result.operating_points.row(0, named=True)
    assert (own["sensitivity"], own["false_alerts_per_day"]) == (None, 0)
    assert 0.8 < own["specificity_low"] <= own["specificity"]
    assert own["false_alerts_per_day_high"] == pytest.approx(3.69 * 8640 / (own["tn"] + own["fp"]), rel=0.001)
    assert result.notes["note"].str.contains("One class only").any()
    people = result.participant_operating_points.row(0, named=True)
    exact = binomtest(6, 6).proportion_ci()
    assert (people["specificity_low"], people["specificity_high"]) == pytest.approx(exact)


def test_verdicts_go_in_as_the_review_page_saves_them(table, tmp_path):
    lines = ["path,person_id,rate,channel,polarity,time_column,time_unit,timezone,start_s,end_s,pvc,af,pac"]
    for number, path in enumerate(table["path"].unique(maintain_order=True)):
        source = f"{path},p{number},,,up,,,Europe/Paris"
        lines += [f"{source},10,20,0,0,", f"{source},30,40,0,,", f"{source},90,130,,{number % 2},"]
    verdicts = tmp_path / "verdicts.csv"
    verdicts.write_text("\n".join(lines))
    result = himae.validate(verdicts, ["af", "pvc"], resamples=20, workers=1)
    counts = [("af", "positive", 24), ("af", "negative", 36), ("pvc", "negative", 24)]
    assert result.rejections.select("task", "class", "windows").rows() == counts
    assert result.notes["note"].str.contains("as in a review").sum() == 2
    calibrated = himae.calibrate(verdicts, "af", tmp_path / "calibrated", specificity=0.8, workers=1)
    assert 50 < calibrated.config.provenance["calibrated"]["af"]["windows"] <= 60
    trained = himae.train(verdicts, "my_af=af", tmp_path / "trained", model="screen", workers=1)
    assert sum(trained.config.provenance["windows"].values()) == 60
    with pytest.raises(himae.InputError, match="starting model has learnt"):
        himae.train(verdicts, "af", tmp_path / "leaking", model=calibrated, workers=1)


def test_a_model_with_no_record_of_its_people_says_so(store):
    screen = himae.load("screen")
    older = himae.Model(replace(screen.config, provenance={}), screen.arrays)
    notes = himae.validate(store, "af", model=older, resamples=20).notes["note"]
    assert notes.str.contains("keeps no record").any()


def test_model_versions_are_compared_on_the_same_windows(table):
    screen = himae.load("screen")
    heads = [replace(head, threshold=2.0) if head.name == "af" else head for head in screen.config.heads]
    models = {"old": screen, "new": himae.Model(replace(screen.config, heads=heads), screen.arrays)}
    result = himae.validate(table[:8], "af", model=models, by=["model"], resamples=50, workers=1)
    assert result.comparisons["delta_auroc"].to_list() == [0]
    old, new = result.drift.to_dicts()
    assert (new["versus"], new["delta_mean_score"]) == ("old", 0)
    assert new["delta_flagged"] == -old["flagged"] < 0


def test_intervals_off_the_grid_give_the_windows_that_train_would_use(table):
    short = table[:8].with_columns(start_s=pl.col("start_s") + 3.5, end_s=pl.col("start_s") + 14)
    assert himae.validate(short, "af", resamples=50, workers=1).rejections["windows"].sum() == 8


def test_heart_rate_gets_limits_of_agreement(manifest, tmp_path):
    result = himae.validate(manifest, "heart_rate", tmp_path, resamples=50, workers=1)
    predictions = pl.read_csv(tmp_path / "predictions.csv")
    errors = predictions["y_score"] - predictions["y_true"]
    limits = result.agreement.select("lower_limit", "upper_limit").row(0)
    assert limits == pytest.approx([errors.mean() + sign * 1.96 * errors.std(ddof=0) for sign in (-1, 1)])
    assert (tmp_path / "figures/heart-rate-bland-altman-ready.svg").exists()


def test_precut_windows_agree_in_every_form_and_raise_no_alerts(store, tmp_path):
    rows, windows = store.rows(), store[np.arange(len(store))]
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["ppg"], file["labels"], file["patient_ids"] = windows, rows["af"], rows["person_id"].to_list()
    options = {"resamples": 50, "polarity": "up"}
    in_file = himae.validate(tmp_path / "w.h5", "af=labels", **options)
    in_memory = himae.validate((windows, rows["af"], rows["person_id"]), "af", **options)
    stored = himae.validate(store, "af", resamples=50)
    assert in_file.auroc["auroc"].item() == in_memory.auroc["auroc"].item()
    assert stored.auroc["auroc"].item() == pytest.approx(in_file.auroc["auroc"].item(), abs=0.03)
    for result in in_file, stored:
        assert result.operating_points["false_alerts_per_day"].is_null().all()
        assert result.participant_operating_points.is_empty()
    with pytest.raises(himae.UsageError, match="HEAD=labels"):
        himae.validate(tmp_path / "w.h5", "labels")


def test_beats_are_matched_one_to_one_where_the_reference_speaks():
    reference = pl.DataFrame(
        {"time_s": [1.0, 2, 2.5, 4, 20], "kind": ["normal", "normal", "pvc", "pvc", None]}
    )
    found = pl.DataFrame(
        {
            "time_s": [1.1, 1.95, 2.1, 2.5, 3.8, 12, 30],
            "kind": ["pvc", "pac", "normal", "pvc", "pvc", "pvc", "pvc"],
        }
    )
    counts = [tuple(row.values()) for row in count_beats(found, reference)]
    assert counts == [("any", 5, 5, 3), ("pvc", 2, 3, 1), ("pac", 0, 1, 0)]


def test_beats_are_scored_against_an_ecg_on_its_own_clock(write_recording, tmp_path):
    beats = write_recording(tmp_path / "a.csv", 180, "pvc", seed=7).beats
    pl.DataFrame({"time_s": beats.times + 31.0, "symbol": beats.kinds}).write_csv(tmp_path / "ecg.csv")
    (tmp_path / "manifest.csv").write_text("path,person_id,polarity,beats\na.csv,a,up,ecg.csv\n")
    result = himae.validate(tmp_path / "manifest.csv", "heart_rate", tmp_path / "out", resamples=50)
    assert result.clocks["offset_s"].item() == pytest.approx(-31, abs=0.3)
    assert result.beat_detection["kind"].to_list() == ["any", "pvc"]
    assert result.beat_detection["f1"][0] > 0.9
    assert result.regression["mae"].item() < 5


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda table: table, {"labels": "pvc"}, "no column 'pvc'"),
        (lambda table: table, {"labels": "site"}, "no head site"),
        (lambda table: table, {"by": ["ward"]}, "no column 'ward'"),
        (lambda table: table, {"labels": "beats"}, "column beats"),
        (lambda table: table, {"model": "base"}, "no heads"),
        (lambda table: table.with_columns(af=None), {"labels": "af"}, "both a label and a score"),
        (lambda table: table.with_columns(pl.col("start_s", "end_s") * 1000), {}, "beyond|after|outside"),
    ],
)
def test_refusals_name_their_cause(table, change, options, cause):
    with pytest.raises(himae.HimaeError, match=cause):
        himae.validate(change(table[:4]), **options, workers=1)


def test_the_example_goes_round_the_loop_without_pytorch(tmp_path):
    script = (
        f"import runpy, sys; runpy.run_path(r'{ROOT / 'examples/loop.py'}');"
        "assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    points = pl.read_csv(tmp_path / "loop-example/validation/operating_points.csv")
    ours = points.filter(model="ours", threshold_from="model").row(0, named=True)
    assert min(ours["sensitivity"], ours["specificity"]) > 0.8
