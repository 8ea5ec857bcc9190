import polars as pl
import pytest
import torch

import himae
from himae import Pretraining, Training
from himae.nn.comparison import MAE1D, MODELS
from himae.training.studies import runs
from himae.training.studies.contenders import contenders

QUICK = Training(batch=16, windows=32, checks=1, device="cpu")


def own_encoder(bias=0.0):
    torch.manual_seed(0)
    layers = torch.nn.Conv1d(1, 6, 25, 10), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool1d(1), torch.nn.Flatten()
    torch.nn.init.constant_(layers[0].bias, bias)
    return torch.nn.Sequential(*layers)


def test_the_command_gives_every_table(cli, manifest, tmp_path):
    options = ("--budgets", "16,5000", "--draws", 2, "--windows", 32, "--batch-size", 16, "--by", "sex")
    code, said = cli("study", manifest, "--label", "af", "--label", "heart_rate", "-o", tmp_path, *options)
    assert code == 0, said
    assert set(pl.read_csv(tmp_path / "auroc.csv").select("model", "regime").rows()) == {
        *(("himae", regime) for regime in ("frozen", "fine-tuned", "scratch")),
        *((name, "frozen") for name in ("random-encoder", "beat-features", "covariates")),
        *(("himae+covariates", regime) for regime in ("frozen", "fine-tuned")),
    }
    predictions = pl.read_csv(tmp_path / "predictions.csv", infer_schema=False)
    assert set(predictions["budget"].drop_nulls()) == {"16"}
    assert set(predictions["scale_s"].drop_nulls()) == {"0.13", "0.37", "0.85", "1.81", "3.73"}
    assert predictions.group_by("person_id").agg(pl.col("split").n_unique())["split"].max() == 1
    assert "beat-features" in (tmp_path / "report.html").read_text()
    assert cli("evaluate", tmp_path / "predictions.csv", "-o", tmp_path / "again", "--no-report")[0] == 0
    assert pl.read_csv(tmp_path / "again/auroc.csv").equals(pl.read_csv(tmp_path / "auroc.csv"))


def test_folds_with_a_multiclass_label_score_every_window_once(store, tmp_path):
    options = {"regimes": ["frozen"], "budgets": (), "stages": False, "folds": 3, "report": False}
    auroc = himae.study(store, "rhythm", tmp_path, **options).auroc
    assert set(auroc["task"]) == {"rhythm=af", "rhythm=bigeminy", "rhythm=sinus"}
    assert set(auroc["windows"]) == {96}
    af = dict(auroc.filter(task="rhythm=af").select("model", "auroc").rows())
    assert af["himae"] > 0.85 > af["covariates"]


def test_finished_runs_are_kept_until_what_they_rest_on_changes(store, tmp_path, monkeypatch):
    calls, fine_tune = [], runs.fine_tune
    monkeypatch.setattr(runs, "fine_tune", lambda *given: calls.append(1) or fine_tune(*given))

    def study(encoder, *regimes):
        return himae.study(
            store,
            "af",
            tmp_path,
            QUICK,
            models={"mine": encoder},
            regimes=regimes,
            covariates=[],
            report=False,
        ).auroc

    encoder = own_encoder()
    first = study(encoder, "fine-tuned")
    assert torch.equal(encoder[0].weight, own_encoder()[0].weight)
    assert study(encoder, "fine-tuned").equals(first)
    assert len(calls) == 1
    study(encoder, "fine-tuned", "scratch")
    study(own_encoder(bias=1.0), "fine-tuned")
    assert len(calls) == 3


def test_an_interrupted_study_keeps_its_finished_runs(store, tmp_path, monkeypatch):
    calls, fit_probe = [], runs.fit_probe

    def stop_at_the_third(*given):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit_probe(*given)

    monkeypatch.setattr(runs, "fit_probe", stop_at_the_third)
    options = {"regimes": ["frozen"], "stages": False, "covariates": [], "report": False}
    with pytest.raises(KeyboardInterrupt, match="2 of 3 runs are kept"):
        himae.study(store, "af", tmp_path, **options)
    assert len(himae.study(store, "af", tmp_path, **options).auroc) == 3
    assert len(calls) == 4


def test_ppg_adds_to_the_covariates_only_where_it_knows_more(table, tmp_path):
    table = table.with_columns(twice_age=2 * pl.col("age").cast(int))
    options = {"regimes": ["frozen"], "stages": False, "folds": 3, "report": False}
    gains = himae.study(table, ["af", "twice_age"], tmp_path, **options).added_value
    rhythm, age = gains.filter(level="participant").to_dicts()
    assert rhythm["ci_low"] > 0
    assert rhythm["gain"] == pytest.approx(rhythm["together"] - rhythm["alone"])
    assert age["together"] < 1
    assert age["gain"] == pytest.approx(0, abs=0.1)


def test_a_model_with_heads_is_named_for_its_encoder():
    assert [one.name for one in contenders(["screen", "base"], QUICK)] == ["screen-encoder", "base"]


def test_mae1d_is_pretrained_first_and_other_comparisons_start_from_scratch(store, tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "mae1d", lambda: MAE1D(width=64, depth=1, decoder_width=64, decoder_depth=1))
    options = {"models": ["mae1d", "papagei"], "regimes": ["frozen", "fine-tuned"], "report": False}
    evaluation = himae.study(store, "af", tmp_path, QUICK, corpus=store, covariates=[], **options)
    assert "mae1d was pretrained, without labels, on" in evaluation.notes["note"][0]
    assert evaluation.auroc.select("model", "regime").rows()[:3] == [
        ("mae1d", "frozen"),
        ("mae1d", "fine-tuned"),
        ("papagei", "scratch"),
    ]
    assert len(list(tmp_path.glob("runs/*.safetensors"))) == 1


def test_a_sweep_varies_one_setting_at_a_time_and_keeps_what_is_done(store, tmp_path):
    settings, values = Pretraining(batch=8, windows=8, device="cpu"), {"widths": [(4, 8)], "kernel": [5]}
    table = himae.sweep(store, tmp_path, settings, values)
    assert table.select("setting", "value").rows() == [("paper", None), ("widths", "4-8")]
    assert table["parameters"][0] == 1_245_953
    assert table["validation_loss"][1] == pytest.approx(
        pl.read_csv(tmp_path / "widths-4-8/losses.csv")["validation"].min()
    )
    written = (tmp_path / "paper/config.json").stat().st_mtime_ns
    assert himae.sweep(store, tmp_path, settings, values).equals(table)
    assert (tmp_path / "paper/config.json").stat().st_mtime_ns == written
