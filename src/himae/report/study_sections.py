"""What the study report shows for each task, in order."""

from dataclasses import dataclass

from himae.report import study_figures as charts
from himae.report.cells import Column, compared, estimate, p_value, text


@dataclass(frozen=True)
class Section:
    title: str
    explanation: str
    table: str
    columns: dict[str, Column]  # by heading
    figures: tuple[tuple[str, str, charts.Chart], ...] = ()  # title, table, chart
    is_open: bool = False  # else the table starts hidden


RUN = {"Regime": text("regime"), "Model": text("model")}
PAIR = {"Regime": text("regime"), "Model": compared("model"), "Reference": compared("reference")}
TARGET = {"Target": text("target_specificity", ".1%")}
VALUE = {"AUROC or MAE": estimate("value", "#.3g", "ci")}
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
        RUN | AUROC,
        (("AUROC", "auroc", charts.auroc), ("ROC", "roc_curves", charts.roc)),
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
        RUN | MAE,
        (("MAE", "regression", charts.mae),),
    ),
    Section(
        "Paired differences",
        "Reference minus model: below 0, the reference is better.",
        "regression_comparisons",
        PAIR | DELTA_MAE,
        is_open=True,
    ),
    Section(
        "Operating points",
        "Thresholds reach the target specificity on validation rows and are applied unchanged to test rows. "
        "False alerts are flagged windows in a day of scoring with no event.",
        "operating_points",
        RUN
        | TARGET
        | {
            "TP": estimate("tp", ",.0f"),
            "Sensitivity": estimate("sensitivity"),
            "Specificity": estimate("specificity"),
            "PPV": estimate("ppv"),
            "NPV": estimate("npv"),
            "Balanced accuracy": estimate("balanced_accuracy"),
            "Youden": estimate("youden"),
            "False alerts a day": estimate("false_alerts_per_day", ",.0f"),
        },
        (("Operating points", "operating_points", charts.operating_points),),
    ),
    Section(
        "Few labels",
        "The mean over repeated draws of the training windows. Intervals cover the choice of test "
        "participants; SD is the spread between draws.",
        "few_shot",
        RUN | {"Labels": text("budget")} | VALUE | {"Draws": text("draws"), "SD": text("sd", ".2g")},
        (("Few labels", "few_shot", charts.few_shot),),
    ),
    Section(
        "Time scale",
        "A probe on each encoder stage shows how long a stretch of signal the label needs.",
        "stages",
        RUN | {"Stage": text("stage"), "Seconds": text("scale_s", "g")} | VALUE,
        (("Stages", "stages", charts.stages),),
    ),
    Section(
        "Calibration",
        "Scores that are true probabilities follow the diagonal and have a slope of 1. A slope below 1 "
        "means overconfidence.",
        "calibration",
        RUN
        | {
            "Brier score": estimate("brier"),
            "Slope": estimate("slope", ".2f"),
            "Mean score": text("mean_score", ".3f"),
            "Prevalence": text("prevalence", ".3f"),
        },
        (("Calibration", "calibration_curves", charts.calibration),),
    ),
    Section(
        "Subgroups and drift",
        "The difference is the group minus the one named beside it. Sensitivity and specificity use the "
        "thresholds of the strictest target, the same for every group.",
        "subgroups",
        RUN
        | {"By": text("by"), "Group": text("group"), "Participants": text("participants", ",")}
        | VALUE
        | {
            "Difference": estimate("delta", "+#.2g"),
            "Versus": text("versus"),
            "Sensitivity": estimate("sensitivity"),
            "Specificity": estimate("specificity"),
            "Mean label": text("mean_label", ".4g"),
            "Mean score": text("mean_score", ".4g"),
        },
        (("Subgroups", "subgroups", charts.subgroups),),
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
        RUN | AUROC,
    ),
    Section(
        "Per participant",
        "Each participant counts once: their mean prediction against their mean measurement.",
        "participant_regression",
        RUN | MAE,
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
