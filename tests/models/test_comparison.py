import pytest
import torch
from torch.nn import functional

from himae.errors import InputError
from himae.nn.comparison import MAE1D, MODELS, PaPaGei, load_papagei

CARD_SIZES = {"resnet": 11.2e6, "efficientnet": 7.8e6, "papagei": 5.7e6, "mae1d": 6.7e6, "mae1d-110m": 110e6}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def pulses(count, length=1000):
    hertz = torch.linspace(0.8, 2.5, count).view(-1, 1, 1)
    return torch.sin(2 * torch.pi * hertz * torch.arange(length) / 100)


@pytest.mark.parametrize("name", MODELS)
def test_size_is_the_cards(name):
    with torch.device("meta"):
        model = MODELS[name]()
    assert sum(p.numel() for p in model.parameters()) == pytest.approx(CARD_SIZES[name], rel=0.05)


@pytest.mark.parametrize("name", ["resnet", "efficientnet", "papagei", "mae1d"])
def test_embeds_each_window_alone_at_both_lengths(name):
    model = MODELS[name]()
    assert model(pulses(2, 210)).isfinite().all()
    with torch.no_grad():
        batch, short = model.eval()(pulses(2)), model(pulses(2, 210))
        torch.testing.assert_close(model(pulses(2)[1:]), batch[1:], atol=1e-4, rtol=1e-4)
    assert batch.ndim == 2
    assert batch.shape == short.shape


@pytest.mark.parametrize("length", [1000, 210])
def test_mae_reconstructs_from_visible_patches_only(length):
    model, x = MAE1D(64, 1, 64, 1), pulses(3, length)
    mask = model.draw_mask(x, torch.Generator().manual_seed(1))
    assert torch.equal(mask, model.draw_mask(x, torch.Generator().manual_seed(1)))
    assert torch.equal(mask, mask[..., ::25].repeat_interleave(25, -1)[..., :length])
    assert len(mask.unique(dim=0)) > 1
    assert mask.float().mean().item() == pytest.approx(0.75, abs=0.12)

    prediction = model.reconstruct(x, mask)
    assert prediction.shape == x.shape
    assert torch.equal(prediction, model.reconstruct(x.masked_fill(mask, 9), mask))
    assert not torch.allclose(prediction, model.reconstruct(-x, mask))
    torch.testing.assert_close(prediction[2:], model.reconstruct(x[2:], mask[2:]))


def test_mae_refuses_masks_of_unequal_size():
    mask = torch.zeros(2, 1, 1000, dtype=torch.bool)
    mask[0, 0, :50] = True
    with pytest.raises(InputError, match="draw_mask"):
        MAE1D(64, 1, 64, 1).reconstruct(pulses(2), mask)


def test_mae_pretraining_learns():
    model, x = MAE1D(64, 1, 64, 1), pulses(4, 200)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    mask = model.draw_mask(x)
    for _ in range(60):
        loss = functional.mse_loss(model.reconstruct(x, mask)[mask], x[mask])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < x.var() / 2


def test_papagei_loads_a_file_laid_out_as_the_published_one(tmp_path):
    model = PaPaGei().eval()
    state = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    published = {
        "first_block_conv.conv.weight": (32, 1, 3),
        "basicblock_list.0.bn1.running_var": (32,),
        "basicblock_list.4.conv1.conv.weight": (64, 32, 3),
        "basicblock_list.17.conv2.conv.bias": (512,),
        "dense.weight": (512, 512),
        "expert_layers_1.2.2.weight": (1, 256),
        "expert_layers_2.2.3.weight": (1, 256),
        "gating_network_2.0.weight": (3, 512),
    }
    assert {name: state[f"module.{name}"].shape for name in published} == published

    torch.save(state, tmp_path / "papagei_s.pt")
    loaded = load_papagei(tmp_path / "papagei_s.pt")
    torch.testing.assert_close(loaded(0.3 * pulses(2) + 0.5), model(pulses(2)), atol=1e-4, rtol=1e-4)


def test_papagei_refuses_other_files(tmp_path):
    torch.save({"dense.bias": torch.zeros(512)}, tmp_path / "partial.pt")
    torch.save([1, 2], tmp_path / "list.pt")
    (tmp_path / "text.pt").write_text("not found")
    for name in ["partial.pt", "list.pt", "text.pt", "missing.pt"]:
        with pytest.raises(InputError, match=name):
            load_papagei(tmp_path / name)
