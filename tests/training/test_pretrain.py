import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

import himae
from himae import Pretraining
from himae.models.config import Architecture
from himae.nn import HiMAE
from himae.nn.masking import draw_mask
from himae.observer import Observer
from himae.training.optimise import adamw_with_schedule
from himae.training.pretraining.loop import Pretrainer
from himae.training.pretraining.objectives import masked_error
from himae.training.pretraining.plan import Plan, Process
from himae.training.synthetic.network import POOLING

SMALL = Architecture(widths=(4, 8, 8, 8, 16))
QUICK = Pretraining(batch=16, epochs=6, learning_rate=1e-2, held_out_windows=64, device="cpu")
MASKED = replace(QUICK, objective="masked", windows=32)
SLURM_JOB = {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}


@pytest.fixture(scope="module")
def trained(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    himae.pretrain(store, folder, QUICK, architecture=SMALL)
    return folder


def test_pretraining_learns_and_leaves_a_model_with_its_pictures(trained):
    names = [
        "README.md",
        "config.json",
        "losses.csv",
        "losses.png",
        "model.safetensors",
        "reconstructions.png",
    ]
    assert sorted(path.name for path in trained.iterdir()) == names
    losses, model = pl.read_csv(trained / "losses.csv"), himae.load(trained)
    assert losses["train"][-1] < 0.9 * losses["train"][0]
    assert model.config.provenance["validation_loss"] == pytest.approx(losses["validation"].min())
    assert model.config.architecture == SMALL


def test_a_killed_run_resumes_to_the_same_weights(store, trained, tmp_path):
    class Killer(Observer):
        def progress(self, task, done, total):
            if done > 0.6 * total:
                raise RuntimeError("killed")

    class Counter(Observer):
        steps = 0

        def progress(self, task, done, total):
            self.steps += 1

    with pytest.raises(RuntimeError, match="killed"):
        himae.pretrain(store, tmp_path, QUICK, architecture=SMALL, observer=Killer())
    assert not (tmp_path / "config.json").exists()
    resumed = himae.pretrain(store, tmp_path, QUICK, architecture=SMALL, observer=(counter := Counter()))
    assert counter.steps == 15
    for name, weights in himae.load(trained).arrays.items():
        np.testing.assert_allclose(resumed.arrays[name], weights, atol=1e-5)


@pytest.mark.parametrize("objective", ["synthetic", "masked"])
def test_early_stopping_and_fixed_validation_examples(store, trained, tmp_path, monkeypatch, objective):
    for norm in (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d):
        monkeypatch.setattr(norm, "train", lambda self, mode=True: torch.nn.Module.train(self, False))
    stuck = replace(QUICK, batch=80, epochs=20, learning_rate=1e-30, patience=2, objective=objective)
    carried_on = himae.pretrain(store, tmp_path, stuck, init=trained)
    losses = pl.read_csv(tmp_path / "losses.csv")["validation"]
    assert losses.to_list() == pytest.approx([losses[0]] * 3, rel=1e-6)
    start = himae.load(trained)
    assert carried_on.config.pooling == start.config.pooling == POOLING
    if objective == "synthetic":  # the heads carry on too
        assert losses[0] == pytest.approx(start.config.provenance["validation_loss"], rel=1e-3)


def test_a_trained_model_is_only_replaced_when_asked(store, trained):
    with pytest.raises(himae.UsageError, match="overwrite"):
        himae.pretrain(store, trained, QUICK, architecture=SMALL)


def test_other_time_bases_learn_masking_alone(store, tmp_path):
    model = himae.pretrain(store, tmp_path, replace(QUICK, windows=16), architecture=Architecture((4, 8)))
    assert model.config.provenance["objective"] == "masked reconstruction"
    assert model.config.pulse is None


def test_the_paper_preset_cuts_unfiltered_windows(manifest, tmp_path):
    settings = Pretraining.preset("paper", windows=16, batch=16, device="cpu")
    model = himae.pretrain(manifest, tmp_path, settings, architecture=SMALL)
    assert model.config.conditioning.band is None
    assert not model.config.tasks


@pytest.mark.parametrize(("probability", "blocks", "runs"), [(1, 1, {1}), (1, 3, {1, 2, 3})])
def test_block_masks_follow_their_options(probability, blocks, runs):
    mask = draw_mask(200, 1000, 5, 0.8, torch.Generator().manual_seed(0), probability, blocks)[:, 0]
    starts = mask.int().diff(prepend=torch.zeros(200, 1)) == 1
    assert blocks in set(starts.sum(1).tolist()) <= runs


def test_a_sweep_resumes_with_default_settings(store, tmp_path):
    settings, values = Pretraining(windows=8, held_out_windows=4, device="cpu"), {"widths": [(4, 8)]}
    first = himae.sweep(store, tmp_path, settings, values)
    written = (tmp_path / "paper/model.safetensors").stat().st_mtime_ns
    assert himae.sweep(store, tmp_path, settings, values).equals(first)
    assert (tmp_path / "paper/model.safetensors").stat().st_mtime_ns == written
    with pytest.raises(himae.UsageError, match="overwrite"):
        himae.sweep(store, tmp_path, replace(settings, seed=1), values)


def test_another_jobs_checkpoint_is_ignored_under_slurm(store, tmp_path, monkeypatch):
    alone = himae.pretrain(store, tmp_path / "alone", MASKED, architecture=SMALL)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hpc_ckpt_1.ckpt").write_bytes(b"another job's state")
    for name, value in SLURM_JOB.items():
        monkeypatch.setenv(name, value)
    in_job = himae.pretrain(store, tmp_path / "job", MASKED, architecture=SMALL)
    np.testing.assert_array_equal(in_job.arrays["output.weight"], alone.arrays["output.weight"])
    with pytest.raises(himae.UsageError, match="SLURM started 1 of the 2"):
        himae.pretrain(store, tmp_path / "two", replace(MASKED, devices=2))


def test_several_devices_are_refused_in_a_notebook(store, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    with pytest.raises(himae.UsageError, match="notebook"):
        himae.pretrain(store, tmp_path, replace(MASKED, devices=2))


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_ends_the_command_honestly(store, tmp_path, cli, monkeypatch, number, exit_code):
    monkeypatch.setattr(Pretrainer, "on_train_batch_end", lambda *_: os.kill(os.getpid(), number))
    code, said = cli("pretrain", store.folder, "-o", tmp_path, "--widths", "4,8", "--device", "cpu")
    assert code == exit_code
    assert "resume" in said
    assert not (tmp_path / "config.json").exists()


def test_the_loss_counts_hidden_samples_only():
    class Cheat(HiMAE):
        def reconstruct(self, x, mask):
            return torch.where(mask, x + 0.5, x + 100)

    network, x = Cheat(SMALL), torch.rand(4, 1, 1000)
    assert masked_error(network, x, network.draw_mask(x)) == pytest.approx(0.25)


def test_the_rate_rises_for_a_tenth_and_then_follows_a_cosine():
    optimiser, schedule = adamw_with_schedule([torch.nn.Parameter(torch.zeros(1))], 1.0, 0, 100)
    rates = []
    for _ in range(100):
        rates += schedule.get_last_lr()
        optimiser.step()
        schedule.step()
    assert [rates[i] for i in (0, 4, 9, 55, 99)] == pytest.approx([0.1, 0.5, 1, 0.5, 0], abs=1e-3)


def test_the_paper_preset_is_the_cards():
    paper = Pretraining.preset("paper")
    assert (paper.batch, paper.learning_rate, paper.weight_decay, paper.epochs, paper.patience) == (
        1024,
        1e-3,
        1e-3,
        300,
        3,
    )
    assert Plan(100_000, paper).rounds == 300


def test_processes_share_each_epoch_without_overlap():
    plan = Plan(96, QUICK)
    epochs = [
        [plan.positions(6 * epoch + step, Process(rank, 2)) for step in range(6) for rank in (0, 1)]
        for epoch in (0, 1)
    ]
    assert sorted(np.concatenate(epochs[0])) == sorted(np.concatenate(epochs[1])) == list(range(96))
    assert not np.array_equal(epochs[0], epochs[1])


def test_two_processes_train_for_the_same_schedule_and_write_once(store, trained, tmp_path):
    options = [
        "--widths",
        "4,8,8,8,16",
        "--batch-size",
        "16",
        "--epochs",
        "6",
        "--lr",
        "0.01",
        "--device",
        "cpu",
    ]
    command = [
        sys.executable,
        "-m",
        "himae",
        "pretrain",
        store.folder,
        "-o",
        tmp_path,
        "--devices",
        "2",
        *options,
    ]
    said = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert said.stderr.count("Wrote") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(path.name for path in trained.iterdir())
    two, one = (pl.read_csv(folder / "losses.csv") for folder in (tmp_path, trained))
    assert two["windows"].equals(one["windows"])
    assert two["validation"][-1] == pytest.approx(one["validation"][-1], rel=0.3)


@pytest.mark.parametrize(
    ("windows", "gpus", "batch"), [(10**7, 0, 64), (10**4, 1, 64), (10**7, 1, 1024), (10**7, 4, 4096)]
)
def test_the_default_batch_grows_only_for_a_long_run_on_gpus(windows, gpus, batch):
    assert Plan(windows, Pretraining(), gpus).batch == batch
    assert Plan(windows, Pretraining(batch=100), gpus).batch == 100
