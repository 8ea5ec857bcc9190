import polars as pl
import pytest
import torch

import himae
from himae import Pretraining, Training
from himae.nn.comparison import MAE1D, MODELS
from himae.training.studies import runs

QUICK = Training(batch=16, windows=32, checks=1, device="cpu")


def own_encoder(bias=0.0):
    torch.manual_seed(0)
    layers = torch.nn.Conv1d(1, 6, 25, 10), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool1d(1), torch.nn.Flatten()
    torch.nn.init.constant_(layers[0].bias, bias)
    return torch.nn.Sequential(*layers)


def test_the_command_gives_every_table(cli, manifest, tmp_path):
    options = ("--budgets", "16,32,5000", "--draws", 2, "--windows", 32, "--batch-size", 16, "--by", "sex")
    code, said = cli("study", manifest, "--label", "af", "--label", "heart_rate", "-o", tmp_path, *options)
    assert code == 0, said
    assert set(pl.read_csv(tmp_path / "auroc.csv").select("model", "regime").rows()) == {
        *(("himae", regime) for regime in ("frozen", "fine-tuned", "scratch")),
        *((name, "frozen") for name in ("random-encoder", "beat-features", "covariates")),
    }
    predictions = pl.read_csv(tmp_path / "predictions.csv", infer_schema=False)
    assert set(predictions["budget"].drop_nulls()) == {"16", "32"}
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
            store, "af", tmp_path, QUICK, models={"mine": encoder}, regimes=regimes, report=False
        ).auroc

    encoder = own_encoder()
    first = study(encoder, "fine-tuned")
    assert torch.equal(encoder[0].weight, own_encoder()[0].weight)
    assert study(encoder, "fine-tuned").equals(first)
    assert len(calls) == 1
    study(encoder, "fine-tuned", "scratch")
    study(own_encoder(bias=1.0), "fine-tuned")
    assert len(calls) == 3


def test_mae1d_is_pretrained_first_and_other_comparisons_start_from_scratch(store, tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "mae1d", lambda: MAE1D(width=64, depth=1, decoder_width=64, decoder_depth=1))
    options = {"models": ["mae1d", "papagei"], "regimes": ["frozen", "fine-tuned"], "report": False}
    auroc = himae.study(store, "af", tmp_path, QUICK, **options).auroc
    assert auroc.select("model", "regime").rows()[:3] == [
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
