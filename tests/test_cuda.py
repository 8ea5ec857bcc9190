import numpy as np
import polars as pl
import pytest
import torch

import himae
from himae import Pretraining, Training
from himae.models.config import Architecture
from himae.observer import Observer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def windows(rhythm):
    return np.stack([himae.simulate(10, rhythm, seed=100 + i).recording.samples for i in range(24)])


def test_a_gpu_gives_the_engines_embeddings_and_scores():
    x = np.vstack([windows("pvc"), windows("af")])
    expected = himae.load("base").embed(x)
    assert np.abs(himae.load("base", "cuda").embed(x) - expected).max() < 1e-4 * np.abs(expected).max()
    scores = himae.load("screen", "cuda").score(x)
    for name, values in himae.load("screen", precision="fp32").score(x).items():
        np.testing.assert_allclose(scores[name], values, rtol=1e-4, atol=1e-4)


def test_the_backbone_and_the_decoder_give_on_a_gpu_what_they_give_on_a_cpu():
    base, x, mask = himae.load("base"), windows("af"), np.arange(1000) % 200 < 30
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        embeddings = base.backbone().cuda()(torch.tensor(x).cuda())
    np.testing.assert_allclose(embeddings.detach().cpu(), base.embed(x), atol=2e-3)
    filled = himae.load(base, "cuda").reconstruct(x, mask)
    np.testing.assert_allclose(filled, base.reconstruct(x, mask), atol=1e-3 * x.std())


def test_pretraining_on_a_gpu_learns_and_resumes(store, tmp_path):
    class Killer(Observer):
        def progress(self, task, done, total):
            if done > 0.6 * total:
                raise RuntimeError("killed")

    settings, small = (
        Pretraining(batch=16, epochs=8, learning_rate=1e-2, device="cuda"),
        Architecture((8, 16)),
    )
    with pytest.raises(RuntimeError, match="killed"):
        himae.pretrain(store, tmp_path, settings, architecture=small, observer=Killer())
    assert list(tmp_path.glob("*.ckpt"))
    himae.pretrain(store, tmp_path, settings, architecture=small)
    losses = pl.read_csv(tmp_path / "losses.csv")["train"]
    assert len(losses) == 8
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("regime", ["frozen", "fine-tuned"])
def test_a_model_trained_on_a_gpu_works_on_a_cpu(store, tmp_path, regime):
    himae.train(store, "af", tmp_path, regime, Training(batch=16, windows=640, checks=2, device="cuda"))
    af, sinus = (himae.load(tmp_path).score(windows(rhythm))["af"] for rhythm in ("af", "sinus"))
    assert np.mean(af[:, None] > sinus) > 0.9
