import pytest
import torch

from himae.errors import UsageError
from himae.models.config import Architecture, Head, Pooling
from himae.nn import Encoder, HiMAE, PooledEncoder, Predictor
from himae.nn.masking import draw_mask


def size(module):
    return sum(weight.numel() for weight in module.parameters())


def test_parameter_counts_are_the_cards():
    assert size(HiMAE()) == 1_245_953
    paper = PooledEncoder(Encoder(Architecture()), Pooling(5, ("mean",)))
    assert size(Predictor(paper, 256, [Head("pvc", "binary")])) == 700_929


def test_stage_shapes_are_the_cards():
    maps = HiMAE().encode(torch.zeros(2, 1, 1000))
    assert [tuple(m.shape) for m in maps] == [
        (2, 16, 500),
        (2, 32, 250),
        (2, 64, 125),
        (2, 128, 63),
        (2, 256, 32),
    ]


@pytest.mark.parametrize(
    ("changes", "expected"), [({}, [13, 37, 85, 181, 373]), ({"kernel": 3, "widths": (4, 8, 8)}, [7, 19, 43])]
)
def test_receptive_fields_by_gradient(changes, expected):
    torch.manual_seed(0)
    model = HiMAE(**changes).double().eval()
    x = torch.randn(1, 1, 1000, dtype=torch.float64, requires_grad=True)
    measured = []
    for features in model.encode(x):
        (gradient,) = torch.autograd.grad(features[..., features.shape[-1] // 2].sum(), x, retain_graph=True)
        touched = gradient.flatten().nonzero()
        measured.append(int(touched.max() - touched.min()) + 1)
    assert measured == expected == model.architecture.receptive_fields


@pytest.mark.parametrize("length", [1000, 210, 997])
@pytest.mark.parametrize(
    "changes",
    [{}, {"kernel": 10}, {"kernel": 1}, {"stride": 3}, {"stride": 1}, {"in_channels": 3}, {"widths": (8,)}],
)
def test_any_architecture_reconstructs_its_input_shape(changes, length):
    model = HiMAE(**{"widths": (4, 8, 8)} | changes)
    x = torch.randn(2, model.architecture.in_channels, length)
    mask = model.draw_mask(x).expand_as(x)
    rebuilt = model.reconstruct(x, mask)
    assert torch.equal(rebuilt[~mask], x[~mask])
    assert rebuilt[mask].abs().max() <= 1


def test_a_stage_equals_plain_one_dimensional_layers():
    torch.manual_seed(0)
    stage, x = HiMAE().encoder.stages[0].eval(), torch.randn(2, 1, 1000)
    f, scale = torch.nn.functional, (1 + 1e-5) ** -0.5
    main = f.gelu(f.conv1d(x, stage.main[0].weight, stride=2, padding=2) * scale)
    main = f.conv1d(main, stage.main[3].weight, padding=2) * scale
    expected = f.gelu(main + f.conv1d(x, stage.shortcut[0].weight, stride=2) * scale)
    torch.testing.assert_close(stage(x[:, :, None])[:, :, 0], expected)


def test_pooling_gives_each_statistic_of_each_stage():
    encoder, x = Encoder(Architecture()).eval(), torch.randn(2, 1, 1000)
    third = encoder(x)[2]
    expected = torch.cat([third.amax(2), third.mean(2), third.std(2, correction=0)], dim=1)
    torch.testing.assert_close(
        PooledEncoder(encoder, Pooling(3, ("max", "mean", "std")))(x), expected, atol=1e-3, rtol=0
    )
    assert PooledEncoder(encoder, Pooling("all", ("mean", "std")))(x).shape == (2, 992)
    with pytest.raises(UsageError, match="no stage 6"):
        PooledEncoder(encoder, Pooling(6))


def test_masks_hide_whole_patches_at_the_ratio_half_of_them_in_four_blocks():
    mask = draw_mask(2000, 1000, 5, 0.8, torch.Generator().manual_seed(0))[:, 0]
    patches = mask.view(2000, 200, 5)
    assert (patches.all(2) == patches.any(2)).all()
    assert (mask.sum(1) == 800).all()
    runs = (mask[:, 1:] & ~mask[:, :-1]).sum(1) + mask[:, 0]
    assert (runs <= 4).float().mean() == pytest.approx(0.5, abs=0.04)
    assert runs[runs <= 4].mode().values == 4
    assert runs[runs > 4].min() > 15


def test_hidden_samples_cannot_reach_the_reconstruction():
    model, x = HiMAE(widths=(4, 8)).eval(), torch.randn(2, 1, 1000)
    mask = model.draw_mask(x)
    assert torch.equal(model.reconstruct(x, mask), model.reconstruct(x + 5 * mask, mask))
