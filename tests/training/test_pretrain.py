import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch

import himae
from himae import Pretraining
from himae.models.config import Architecture
from himae.nn import HiMAE
from himae.observer import Observer
from himae.training.optimise import adamw_with_schedule
from himae.training.pretraining.loop import Plan, masked_error

SMALL = Architecture(widths=(8, 16, 16))
QUICK = Pretraining(batch=16, epochs=6, learning_rate=1e-2, device="cpu")


@pytest.fixture(scope="module")
def trained(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    himae.pretrain(store, folder, QUICK, architecture=SMALL)
    return folder


def test_pretraining_learns_and_leaves_a_model_with_its_pictures(trained):
    names = ["config.json", "losses.csv", "losses.png", "model.safetensors", "reconstructions.png"]
    assert sorted(path.name for path in trained.iterdir()) == names
    losses, model = pl.read_csv(trained / "losses.csv"), himae.load(trained)
    assert losses["train"][-1] < 0.8 * losses["train"][0]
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


def test_early_stopping_and_fixed_validation_masks(store, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(
        torch.nn.BatchNorm2d, "train", lambda self, mode=True: torch.nn.Module.train(self, False)
    )
    stuck = Pretraining(batch=80, epochs=20, learning_rate=1e-30, patience=2, device="cpu")
    himae.pretrain(store, tmp_path, stuck, init=trained)
    expected = himae.load(trained).config.provenance["validation_loss"]
    assert pl.read_csv(tmp_path / "losses.csv")["validation"].to_list() == pytest.approx(
        [expected] * 3, rel=1e-6
    )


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
        [plan.positions(6 * epoch + step, rank, 2) for step in range(6) for rank in (0, 1)]
        for epoch in (0, 1)
    ]
    assert sorted(np.concatenate(epochs[0])) == sorted(np.concatenate(epochs[1])) == list(range(96))
    assert not np.array_equal(epochs[0], epochs[1])


def test_two_processes_train_for_the_same_schedule_and_write_once(store, trained, tmp_path):
    options = [
        "--widths",
        "8,16,16",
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
