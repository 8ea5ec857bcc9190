import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import brier_score_loss, roc_auc_score

from himae.evaluation import evaluate

TEST = pl.col("split") == "test"


def one(table, **where):
    return table.filter(**where).row(0, named=True)


def auroc(rows):
    return roc_auc_score(rows["y_true"], rows["y_score"])


@pytest.fixture(scope="module")
def table(simulate):
    return simulate()


@pytest.fixture(scope="module")
def result(table):
    return evaluate(table, by=["Sex", "age"])


def test_auroc_and_its_difference(table, result):
    ours, theirs = (auroc(table.filter(TEST, model=model)) for model in ("HiMAE", "resnet"))
    assert result.auroc["auroc"].to_list() == pytest.approx([theirs, ours])
    (row,) = result.comparisons.to_dicts()
    assert (row["model"], row["reference"]) == ("resnet", "HiMAE")
    assert row["delta_auroc"] == pytest.approx(ours - theirs)
    assert 0 < row["ci_low"] < row["delta_auroc"] < row["ci_high"]
    assert row["p_value"] < 0.05
    reverse = evaluate(table, reference="ResNet").comparisons.row(0, named=True)
    assert (reverse["ci_low"], reverse["p_value"]) == pytest.approx((-row["ci_high"], row["p_value"]))


def test_repeating_windows_adds_no_confidence(table, result):
    copies = pl.concat([table.with_columns(pl.col("sample_id") + 1000 * copy) for copy in range(5)])
    once, repeated = result.comparisons, evaluate(copies).comparisons
    assert_frame_equal(once.drop("p_value_windows"), repeated.drop("p_value_windows"))
    assert repeated["p_value_windows"][0] < once["p_value_windows"][0] / 100


def test_all_models_get_the_same_resamples(table):
    ours = table.filter(model="HiMAE")
    twin = ours.with_columns(pl.col("y_score") * 10 - 3, model=pl.lit("twin"))
    result = evaluate(pl.concat([ours, twin.reverse()]))
    assert result.comparisons.select("delta_auroc", "ci_low", "ci_high", "p_value").row(0) == (0, 0, 0, 1)
    assert "not probabilities" in one(result.calibration, model="twin")["note"]


def test_the_order_of_rows_does_not_matter(table, result):
    shuffled = evaluate(table.sample(fraction=1, shuffle=True, seed=1), by=["sex", "age"])
    for name, expected in result.tables.items():
        assert_frame_equal(shuffled.tables[name], expected, check_row_order=False)


def test_a_model_with_one_regime_meets_the_reference_in_each(simulate):
    runs = [("himae", "frozen"), ("himae", "fine-tuned"), ("resnet", "scratch")]
    runs += [("papagei", "frozen"), ("papagei", "fine-tuned")]
    result = evaluate(simulate(dict.fromkeys(runs, 1)), resamples=50)
    assert result.auroc.select("model", "regime").rows() == runs
    assert result.comparisons.select("regime", "model", "model_regime", "reference_regime").rows() == [
        ("frozen", "resnet", "scratch", "frozen"),
        ("frozen", "papagei", "frozen", "frozen"),
        ("fine-tuned", "resnet", "scratch", "fine-tuned"),
        ("fine-tuned", "papagei", "fine-tuned", "fine-tuned"),
    ]


def test_per_participant(simulate):
    table = simulate(windows=2)
    people = (
        table.filter(TEST, model="HiMAE")
        .group_by("person_id")
        .agg(pl.col("y_true").max(), pl.col("y_score").mean().round(9))
    )
    assert one(evaluate(table).participant_auroc, model="HiMAE")["auroc"] == pytest.approx(auroc(people))


def test_equal_scores_stay_tied_between_participants_of_any_size(simulate):
    table = simulate(windows=3).filter(pl.col("sample_id") % 5 > 0).with_columns(y_score=0.1)
    assert evaluate(table).participant_auroc["auroc"].to_list() == [0.5, 0.5]


def test_operating_points_apply_validation_thresholds_to_test_rows(table, result):
    for row in result.operating_points.to_dicts():
        rows = table.filter(model=row["model"]).with_columns(flag=pl.col("y_score") >= row["threshold"])
        assert 1 - rows.filter(~TEST, y_true=0)["flag"].mean() >= row["target_specificity"]
        assert row["tp"] == rows.filter(TEST, y_true=1)["flag"].sum()
        assert row["false_alerts_per_day"] == pytest.approx(8640 * rows.filter(TEST, y_true=0)["flag"].mean())
    ours, theirs = (one(result.operating_points, model=model) for model in ("HiMAE", "resnet"))
    assert theirs["delta_tp"] == ours["tp"] - theirs["tp"] == result.operating_comparisons["delta_tp"][0]

    other_test_scores = table.with_columns(y_score=pl.when(TEST).then(0.5).otherwise("y_score"))
    assert_frame_equal(evaluate(other_test_scores).thresholds, result.thresholds)


def test_without_validation_rows_the_rest_remains(table, result):
    without = evaluate(table.filter(TEST))
    assert_frame_equal(without.comparisons, result.comparisons)
    assert without.operating_points.is_empty()
    assert "validation" in without.notes["note"][0]


def test_folds_have_their_own_thresholds_and_pooled_test_rows(table):
    group = pl.col("person_id").cast(int) % 3
    folds = [
        table.filter(group != (fold + 2) % 3).with_columns(
            pl.col("y_score") + 10 * fold,  # each fold's model has a scale of its own
            fold=fold,
            split=pl.when(group == fold).then(pl.lit("test")).otherwise(pl.lit("val")),
        )
        for fold in range(3)
    ]
    pooled, apart = evaluate(pl.concat(folds)), [evaluate(fold) for fold in folds]
    assert pooled.auroc["participants"].to_list() == [45, 45]
    assert pooled.operating_points["tp"].equals(sum(each.operating_points["tp"] for each in apart))
    assert_frame_equal(pooled.thresholds, pl.concat(each.thresholds for each in apart), check_row_order=False)


def test_too_few_participants_are_said_in_place_of_an_interval(simulate):
    result = evaluate(simulate(people=6))
    row = result.comparisons.row(0, named=True)
    assert (row["ci_low"], row["ci_high"], row["p_value"]) == (None, None, None)
    assert row["delta_auroc"] is not None
    assert "Too few participants" in row["note"]
    assert result.operating_points["sensitivity_low"].is_null().all()


def test_calibration(table, result):
    rows, curve = table.filter(TEST, model="HiMAE"), result.calibration_curves.filter(model="HiMAE")
    brier = brier_score_loss(rows["y_true"], rows["y_score"])
    assert one(result.calibration, model="HiMAE")["brier"] == pytest.approx(brier)
    assert len(curve) == 10
    assert (curve["observed"] * curve["windows"]).sum() == pytest.approx(rows["y_true"].sum())


def test_subgroups(table, result):
    groups = result.subgroups.filter(model="HiMAE")
    assert groups["group"].to_list() == ["F", "M", "21 to 31", "33 to 42", "43 to 54", "55 to 64"]
    women, men = (auroc(table.filter(TEST, model="HiMAE", sex=sex)) for sex in "FM")
    row = one(groups, group="M")
    assert (row["value"], row["versus"], row["delta"]) == pytest.approx((men, "F", men - women))


def test_drift_shows_as_a_fall_from_the_first_period(simulate):
    table = simulate({("himae", "frozen"): 3}, windows=30).with_columns(month=pl.col("sample_id") % 3 + 9)
    table = table.with_columns(
        y_score=pl.when(month=11).then(0.5).otherwise("y_score"),
        month=pl.when(pl.col("person_id") != "001").then("month"),
    )
    groups = evaluate(table, by=["month"]).subgroups
    assert groups["group"].to_list() == ["9", "10", "11", "(missing)"]
    assert groups["delta_low"][1] < 0 < groups["delta_high"][1]
    assert groups["delta_high"][2] < -0.3
    assert "Too few" in groups["note"][3]


def test_a_subgroup_with_one_class_is_noted(table):
    groups = evaluate(table, by=["y_true"]).subgroups
    assert groups["value"].is_null().all()
    assert groups["note"].str.contains("One class").all()


def test_regression(simulate):
    table = simulate(task="heart_rate", regression=True)
    result, error = evaluate(table), pl.col("y_score") - pl.col("y_true")
    theirs, ours = (
        table.filter(TEST).group_by("model", maintain_order=True).agg(error.abs().mean())["y_score"]
    )
    assert result.auroc.is_empty()
    assert result.regression["mae"].to_list() == pytest.approx([theirs, ours])
    (row,) = result.regression_comparisons.to_dicts()
    assert row["ci_low"] < row["delta_mae"] == pytest.approx(ours - theirs)
    assert row["p_value"] < 0.001
    people = table.filter(TEST, model="HiMAE").group_by("person_id").agg(error.mean().abs())
    assert one(result.participant_regression, model="HiMAE")["mae"] == pytest.approx(people["y_score"].mean())


def test_stages_and_budgets_stay_out_of_the_main_tables(table, result):
    weak, strong = (
        table.filter(TEST, model=model).with_columns(model=pl.lit("HiMAE")) for model in ("resnet", "HiMAE")
    )
    extra = [weak.with_columns(stage=2), strong.with_columns(stage=1, scale_s=0.2)]
    extra += [weak.with_columns(budget=1024, draw=0), strong.with_columns(budget=1024, draw=1)]
    study = evaluate(pl.concat([table, *extra, weak.with_columns(budget=256, draw=0)], how="diagonal"))
    assert_frame_equal(study.auroc, result.auroc)
    assert_frame_equal(study.operating_points, result.operating_points)
    low, high = result.auroc["auroc"]
    assert study.stages.select("stage", "scale_s", "value").rows() == [(1, 0.2, high), (2, 0.37, low)]
    assert study.few_shot["budget"].to_list() == ["256", "1024", "all"]
    assert study.few_shot["value"].to_list() == pytest.approx([low, (low + high) / 2, high])
    assert study.few_shot["sd"][1] == pytest.approx(np.std([low, high], ddof=1))
