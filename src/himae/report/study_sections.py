"""What the study report shows for each task, in order."""

from dataclasses import dataclass
from typing import NamedTuple

from himae.report import study_figures as charts
from himae.report.cells import Column, compared, estimate, p_value, text


class Chart(NamedTuple):
    """A chart of one result table."""

    title: str
    table: str
    draw: charts.Drawing
    needs: tuple[str, ...] = ("task",)
    """Rows that leave one of these columns empty are not drawn."""


@dataclass(frozen=True)
class Section:
    """One result table on the page."""

    title: str
    explanation: str
    table: str
    columns: dict[str, Column]
    """By heading."""
    figures: tuple[Chart, ...] = ()
    is_open: bool = False
    """Whether the table shows from the start."""


METRIC_HEADING = "AUROC or MAE"  # stands for the task's own metric
METHOD = {"Regime": text("regime"), "Model": text("model")}
PAIR = {"Regime": text("regime"), "Model": compared("model"), "Reference": compared("reference")}
TARGET = {"Target": text("target_specificity", ".1%")}
RATES = {
    "Sensitivity": estimate("sensitivity"),
    "Specificity": estimate("specificity"),
    "PPV": estimate("ppv"),
    "NPV": estimate("npv"),
}
GROUP = {"By": text("by"), "Group": text("group"), "Participants": text("participants", ",")}
VALUE = {METRIC_HEADING: estimate("value", "#.3g", "ci")}
AUROC = {"AUROC": estimate("auroc", bounds="ci"), "AUPRC": estimate("auprc")}
MAE = {
    "MAE": estimate("mae", "#.3g", "ci"),
    "RMSE": estimate("rmse", "#.3g"),
    "Bias": estimate("bias", "+#.3g"),
}
DELTA_AUROC = {"ΔAUROC": estimate("delta_auroc", "+.3f", "ci"), "P": p_value()}
DELTA_MAE = {"ΔMAE": estimate("delta_mae", "+#.3g", "ci"), "P": p_value()}

SECTIONS = (
    Section(
        "Discrimination",
        "Each test window counts once. An AUROC of 0.5 is chance.",
        "auroc",
        METHOD | AUROC,
        (Chart("AUROC", "auroc", charts.auroc, needs=("auroc",)), Chart("ROC", "roc_curves", charts.roc)),
    ),
    Section(
        "Paired differences",
        "Reference minus model: above 0, the reference is better. Quote P, which respects participants. "
        "P (windows) treats windows as independent and is usually far too small.",
        "comparisons",
        PAIR | DELTA_AUROC | {"P (windows)": p_value("p_value_windows")},
        is_open=True,
    ),
    Section(
        "Error",
        "Each test window counts once. Bias is the mean of prediction minus truth.",
        "regression",
        METHOD | MAE,
        (Chart("MAE", "regression", charts.mae),),
    ),
    Section(
        "Paired differences",
        "Reference minus model: below 0, the reference is better.",
        "regression_comparisons",
        PAIR | DELTA_MAE,
        is_open=True,
    ),
    Section(
        "Agreement",
        "Bland and Altman's plot. The dashed limits lie 1.96 standard deviations either side of the bias.",
        "agreement",
        METHOD
        | {
            "Bias": estimate("bias", "+#.3g"),
            "Lower limit": estimate("lower_limit", "+#.3g"),
            "Upper limit": estimate("upper_limit", "+#.3g"),
        },
        (Chart("Bland-Altman", "agreement_points", charts.bland_altman),),
    ),
    Section(
        "Does PPG add to the covariates?",
        "Both together against the covariates alone. A gain above 0 favours PPG, for AUROC and for MAE.",
        "added_value",
        METHOD
        | {
            "For each": text("level"),
            "Alone": text("alone", "#.3g"),
            "Together": text("together", "#.3g"),
            "Gain": estimate("gain", "+#.2g", "ci"),
            "P": p_value(),
        },
        is_open=True,
    ),
    Section(
        "Operating points",
        "A threshold is the model's own, or was chosen for a target specificity on other participants than "
        "those whom it flags here. The figure shows what each reached.",
        "operating_points",
        METHOD
        | {"Threshold from": text("threshold_from")}
        | TARGET
        | {"TP": estimate("tp", ",.0f")}
        | RATES
        | {
            "Balanced accuracy": estimate("balanced_accuracy"),
            "Youden": estimate("youden"),
            "False alerts a day": estimate("false_alerts_per_day", "#.3g"),
        },
        (
            Chart(
                "Operating points",
                "operating_points",
                charts.operating_points,
                needs=("sensitivity", "specificity"),
            ),
        ),
    ),
    Section(
        "Participants with an alert",
        "Each participant counts once. They are positive if any labelled window is, and flagged if an "
        "alert falls in their labelled time.",
        "participant_operating_points",
        METHOD | {"TP": text("tp"), "FP": text("fp"), "FN": text("fn"), "TN": text("tn")} | RATES,
        is_open=True,
    ),
    Section(
        "Windows without a score",
        "The other tables count scored windows only. Here, flagged is a share of all windows of the class.",
        "rejections",
        METHOD
        | {"Class": text("class"), "Windows": text("windows", ","), "Coverage": estimate("coverage")}
        | {name.capitalize(): text(name, ",") for name in ("noisy", "gap", "flat", "clipped")}
        | {"Flagged": estimate("flagged")},
        is_open=True,
    ),
    Section(
        "Beats",
        "A beat is found if it lies within 150 ms of a reference beat, and is of the right kind too in the "
        "rows for PVC and PAC. Every reference beat counts, however poor the signal.",
        "beat_detection",
        METHOD
        | {
            "Kind": text("kind"),
            "Reference beats": text("reference_beats", ","),
            "Sensitivity": estimate("sensitivity"),
            "PPV": estimate("ppv"),
            "F1": estimate("f1"),
        },
        is_open=True,
    ),
    Section(
        "Few labels",
        "The mean over repeated draws of the training windows. Intervals cover the choice of test "
        "participants; SD is the spread between draws.",
        "few_shot",
        METHOD | {"Labels": text("budget")} | VALUE | {"Draws": text("draws"), "SD": text("sd", ".2g")},
        (Chart("Few labels", "few_shot", charts.few_shot),),
    ),
    Section(
        "Time scale",
        "A probe on each encoder stage shows how long a stretch of signal the label needs.",
        "stages",
        METHOD | {"Stage": text("stage"), "Seconds": text("scale_s", "g")} | VALUE,
        (Chart("Stages", "stages", charts.stages),),
    ),
    Section(
        "Calibration",
        "Scores that are true probabilities follow the diagonal and have a slope of 1. A slope below 1 "
        "means overconfidence.",
        "calibration",
        METHOD
        | {
            "Brier score": estimate("brier"),
            "Slope": estimate("slope", ".2f"),
            "Mean score": text("mean_score", ".3f"),
            "Prevalence": text("prevalence", ".3f"),
        },
        (Chart("Calibration", "calibration_curves", charts.calibration),),
    ),
    Section(
        "Subgroups and drift",
        "The difference is the group minus the one named beside it. Sensitivity and specificity use the "
        "model's own threshold, or else that of the strictest target, the same for every group.",
        "subgroups",
        METHOD
        | GROUP
        | VALUE
        | {
            "Difference": estimate("delta", "+#.2g"),
            "Versus": text("versus"),
            "Sensitivity": estimate("sensitivity"),
            "Specificity": estimate("specificity"),
            "Mean label": text("mean_label", ".4g"),
            "Mean score": text("mean_score", ".4g"),
        },
        (Chart("Subgroups", "subgroups", charts.subgroups, needs=("value",)),),
    ),
    Section(
        "Drift in the outputs",
        "All windows, with or without a label. A difference is the group minus the one named beside it. "
        "It may come from the people in a group as well as from its device or period.",
        "drift",
        METHOD
        | GROUP
        | {
            "Coverage": estimate("coverage"),
            "Mean score": estimate("mean_score", "#.3g"),
            "Flagged": estimate("flagged"),
            "Alerts a day": estimate("alerts_per_day", ",.1f"),
            "Versus": text("versus"),
            "ΔCoverage": estimate("delta_coverage", "+.3f"),
            "ΔMean score": estimate("delta_mean_score", "+#.2g"),
            "ΔFlagged": estimate("delta_flagged", "+.3f"),
        },
        (Chart("Drift", "drift", charts.drift, needs=("mean_score",)),),
    ),
    Section(
        "Differences in true positives",
        "Reference minus model, each at its own threshold: above 0, the reference finds more.",
        "operating_comparisons",
        PAIR | TARGET | {"ΔTP": estimate("delta_tp", "+,.0f")},
    ),
    Section(
        "Per participant",
        "Each participant counts once, with their mean score, and is positive if any of their windows is.",
        "participant_auroc",
        METHOD | AUROC,
    ),
    Section(
        "Per participant",
        "Each participant counts once: their mean prediction against their mean measurement.",
        "participant_regression",
        METHOD | MAE,
    ),
    Section(
        "Paired differences per participant",
        "Reference minus model: above 0, the reference is better.",
        "participant_comparisons",
        PAIR | DELTA_AUROC,
    ),
    Section(
        "Paired differences per participant",
        "Reference minus model: below 0, the reference is better.",
        "participant_regression_comparisons",
        PAIR | DELTA_MAE,
    ),
)
