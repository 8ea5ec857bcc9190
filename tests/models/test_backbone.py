import numpy as np
import pytest
import torch

import himae


@pytest.fixture(scope="module")
def base():
    return himae.load("base")


def counts(seconds=10, rate=100, windows=3):
    wave = himae.simulate(seconds * windows, rate=rate, seed=1).recording.samples.reshape(windows, -1)
    return np.rint(2e6 + 1000 * wave + 0.3 * np.arange(wave.shape[1]))


@pytest.mark.parametrize(("rate", "dtype"), [(100, torch.float32), (25, torch.int32), (256, torch.float64)])
def test_raw_windows_give_what_embed_gives(base, rate, dtype):
    x = counts(rate=rate)
    embeddings = base.backbone(rate=rate)(torch.tensor(x).to(dtype)).detach()
    np.testing.assert_allclose(embeddings, base.embed_raw(x), atol=2e-3)


@pytest.mark.parametrize("seconds", [2, 37])
def test_another_length_is_conditioned_as_one_window(base, seconds):
    x, backbone = counts(seconds), base.backbone(stage=5, pooling="max")
    conditioned = base.config.conditioning.with_duration(seconds).apply(x)
    expected = base.embed_conditioned(conditioned, base.config.pooling.override(5, "max"))
    np.testing.assert_allclose(backbone(torch.tensor(x)[:, None]).detach(), expected, atol=2e-3)
    assert backbone.width == 256


def test_minutes_of_signal_give_features_for_each_step(base):
    maps = base.backbone(rate=25).feature_maps(torch.tensor(counts(160, 25, 1)))
    assert [one.shape for one in maps] == [(1, 16 << k, 8000 >> k) for k in range(5)]


def test_added_channels_change_nothing_until_they_are_trained(base):
    torch.manual_seed(0)
    x = torch.cat([torch.tensor(counts())[:, None], torch.randn(3, 2, 1000)], dim=1)
    backbone, before = base.backbone(channels=3), base.embed(x[:, 0])
    np.testing.assert_allclose(backbone(x).detach(), before, atol=2e-3)
    backbone.train()(x).square().mean().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in backbone.parameters())
    assert next(backbone.parameters()).grad[:, 1:].abs().min() > 0
    torch.optim.SGD(backbone.parameters(), 0.1).step()
    np.testing.assert_allclose(base.backbone()(x[:, 0]).detach(), before, atol=2e-3)
    with pytest.raises(himae.InputError, match="channels="):
        backbone(x[:, 0])


def test_reconstruct_fills_holes_in_the_signals_units_and_keeps_the_rest(base):
    x, mask = counts(windows=8), np.zeros(1000, bool)
    mask[200:260] = mask[600:700] = True
    filled = base.reconstruct(x, mask)
    np.testing.assert_array_equal(filled[:, ~mask], x[:, ~mask])
    straight = np.array([np.interp(np.flatnonzero(mask), np.flatnonzero(~mask), one[~mask]) for one in x])
    assert np.abs(filled - x)[:, mask].mean() < 0.7 * np.abs(straight - x[:, mask]).mean()
    np.testing.assert_array_equal(base.reconstruct(np.where(mask, 9e9, x), mask), filled)
    np.testing.assert_allclose(base.reconstruct(np.where(mask, np.nan, x[0]), mask & False), filled[0])


def test_reconstruct_says_what_it_cannot_do(base):
    x = counts()
    assert np.isnan(base.reconstruct(x, np.ones(x.shape, bool))).all()
    with pytest.raises(himae.InputError, match="true or false"):
        base.reconstruct(x, np.arange(1000))
    with pytest.raises(himae.UsageError, match="no decoder"):
        himae.load("screen").reconstruct(x, np.zeros(1000, bool))
