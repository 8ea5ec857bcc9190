"""The columns of every result table."""

import polars as pl

Schema = dict[str, type[pl.DataType]]


def _text(*names: str) -> Schema:
    return dict.fromkeys(names, pl.String)


def _counts(*names: str) -> Schema:
    return dict.fromkeys(names, pl.Int64)


def _numbers(*names: str) -> Schema:
    return dict.fromkeys(names, pl.Float64)


def _estimates(*names: str) -> Schema:
    """Give each name the two columns of its interval."""
    return _numbers(*(f"{name}{end}" for name in names for end in ("", "_low", "_high")))


def _main_estimate(name: str) -> Schema:
    return _numbers(name, "ci_low", "ci_high")


METHOD = _text("task", "model", "regime")
PAIR = _text("task", "regime", "model", "reference")
REGIMES = _text("model_regime", "reference_regime")
NOTE = _text("note")
AUROC = METHOD | _main_estimate("auroc") | _estimates("auprc") | _counts("participants", "positives")
MAE = METHOD | _main_estimate("mae") | _estimates("rmse", "bias") | _counts("participants")
DELTA_AUROC = PAIR | _main_estimate("delta_auroc") | _numbers("p_value")
DELTA_MAE = PAIR | _main_estimate("delta_mae") | _numbers("p_value")
DELTA_TP = _counts("delta_tp") | _numbers("delta_tp_low", "delta_tp_high")
VALUE = _text("metric") | _main_estimate("value")
CONFUSION = (
    _counts("tp")
    | _numbers("tp_low", "tp_high")
    | _counts("fp", "fn", "tn")
    | _estimates("sensitivity", "specificity", "ppv", "npv", "balanced_accuracy", "youden")
)

SCHEMAS: dict[str, Schema] = {
    "auroc": AUROC | _counts("windows") | NOTE,
    "comparisons": DELTA_AUROC | _numbers("p_value_windows") | REGIMES | NOTE,
    "participant_auroc": AUROC | NOTE,
    "participant_comparisons": DELTA_AUROC | REGIMES | NOTE,
    "operating_points": (
        METHOD
        | _numbers("target_specificity", "threshold")
        | CONFUSION
        | _estimates("false_alerts_per_day")
        | _text("reference")
        | DELTA_TP
        | NOTE
        | _text("threshold_from")
    ),
    "operating_comparisons": PAIR | _numbers("target_specificity") | DELTA_TP | REGIMES | NOTE,
    "thresholds": (
        METHOD
        | _text("fold")
        | _numbers("target_specificity", "threshold", "validation_specificity")
        | _counts("validation_negatives")
    ),
    "roc_curves": METHOD | _numbers("false_positive_rate", "sensitivity"),
    "calibration": METHOD | _estimates("brier", "slope") | _numbers("mean_score", "prevalence") | NOTE,
    "calibration_curves": METHOD | _numbers("mean_score") | _estimates("observed") | _counts("windows"),
    "regression": MAE | _counts("windows") | NOTE,
    "regression_comparisons": DELTA_MAE | REGIMES | NOTE,
    "participant_regression": MAE | NOTE,
    "participant_regression_comparisons": DELTA_MAE | REGIMES | NOTE,
    "agreement": METHOD | _estimates("bias", "lower_limit", "upper_limit") | NOTE,
    "agreement_points": METHOD | _numbers("mean", "difference", "bias", "lower_limit", "upper_limit"),
    "added_value": (
        METHOD
        | _text("level", "metric")
        | _numbers("alone", "together")
        | _main_estimate("gain")
        | _numbers("p_value")
        | NOTE
    ),
    "subgroups": (
        METHOD
        | _text("by", "group")
        | VALUE
        | _text("versus")
        | _estimates("delta")
        | _numbers("target_specificity")
        | _estimates("sensitivity", "specificity")
        | _numbers("mean_label", "mean_score")
        | _counts("participants", "positives", "windows")
        | NOTE
    ),
    "stages": METHOD | _counts("stage") | _numbers("scale_s") | VALUE | NOTE,
    "few_shot": METHOD | _text("budget") | VALUE | _counts("draws") | _numbers("sd") | NOTE,
    "notes": _text("task", "note"),
    # Only a validation fills the rest.
    "people": _text("person_id", "model") | _counts("windows") | _numbers("hours", "coverage"),
    "participant_operating_points": METHOD | _counts("participants") | CONFUSION | NOTE,
    "rejections": (
        METHOD
        | _text("class")
        | _counts("windows", "scored", "rejected", "noisy", "gap", "flat", "clipped")
        | _estimates("coverage", "flagged")
    ),
    "drift": (
        METHOD
        | _text("by", "group", "versus")
        | _counts("participants", "windows")
        | _estimates("coverage", "mean_score", "flagged", "alerts_per_day")
        | _estimates("delta_coverage", "delta_mean_score", "delta_flagged", "delta_alerts_per_day")
    ),
    "beat_detection": (
        METHOD
        | _text("kind")
        | _counts("participants", "reference_beats", "found_beats")
        | _estimates("sensitivity", "ppv", "f1")
    ),
    "clocks": _text("recording", "ecg") | _numbers("offset_s", "drift_ppm", "matched") | _counts("steps"),
}
