import numpy as np
import polars as pl
import pytest
import torch

import himae
from himae.models.config import Architecture
from himae.nn import HiMAE
from himae.signal.beats import find_upstrokes
from himae.training.optimise import Muon
from himae.training.pretraining.objectives import drawn
from himae.training.synthetic import rhythms, targets
from himae.training.synthetic.annotated import Annotated
from himae.training.synthetic.corpus import Corpus
from himae.training.synthetic.mixture import SHARES, Mixture, apportion
from himae.training.synthetic.network import TaskNetwork
from himae.training.synthetic.rhythms import Beats
from himae.training.synthetic.sequences import Sequences


@pytest.fixture(scope="module")
def corpus():
    pulses = himae.simulate(400, heart_rate=66).recording.samples.reshape(-1, 1000)
    noise = np.random.default_rng(0).normal(size=(20, 1000))
    windows = himae.load("base").config.conditioning.apply(np.vstack([pulses, noise]))
    return Corpus.of(windows, pl.DataFrame({"person_id": ["a"] * 60}))


def beat_table(simulation, delay_s=0.0):
    beats = simulation.beats
    table = pl.DataFrame({"time_s": beats.times - delay_s, "kind": beats.kinds.tolist()})
    return table.with_columns(record=pl.lit("a"), af=False).filter(pl.col("time_s") > 0)


def distances_to_upstrokes(examples):
    """From each marked beat of the clean sinus windows to the nearest upstroke that the rules find."""
    x, truth = examples
    distances = []
    for i in np.flatnonzero((truth["rhythm"][:, rhythms.SINUS] == 1) & (truth["quality"][:, 0] > 0.95)):
        marked = np.flatnonzero(truth["beat"][i] > 0.9) / 25
        found = find_upstrokes(x[i].numpy())[0] / 100
        distances += np.abs(marked[:, None] - found).min(axis=1).tolist()
    assert len(distances) > 50
    return np.array(distances)


def test_the_rules_tell_pulses_from_noise(corpus):
    assert (corpus.quality[:40] == 1).float().mean() > 0.7
    assert (corpus.quality[40:] == 0).all()
    assert not corpus.donor_weights[40:].any()
    assert not corpus.motion_weights[:40].any()


@pytest.mark.parametrize("kind", ["modelled", "deconvolved", "spliced"])
def test_beats_are_marked_on_the_steepest_rise(corpus, kind):
    distances = distances_to_upstrokes(drawn(Mixture(corpus), {kind: 150}, seed=0))
    assert np.mean(distances < 0.05) > 0.85


@pytest.mark.parametrize("delay_s", [0.5, 1.2])
def test_ecg_beats_land_on_their_own_pulses(corpus, delay_s):
    simulation = himae.simulate(200, ["sinus", "pvc"], heart_rate=75)
    ecg = Annotated.of({"a": simulation.recording}, beat_table(simulation, delay_s))
    ventricular = simulation.beats.times[(simulation.beats.kinds == "V") & (simulation.beats.times < 195)]
    placed = ecg.times[ecg.kinds == rhythms.VENTRICULAR][: len(ventricular)]
    np.testing.assert_allclose(placed, ventricular + 0.08, atol=0.06)
    distances = distances_to_upstrokes(drawn(Mixture(corpus, ecg=ecg), {"annotated": 80}, seed=0))
    assert np.mean(distances < 0.05) > 0.85


def test_real_sequences_keep_their_early_beats():
    torch.manual_seed(0)
    beats = Sequences.of(beat_table(himae.simulate(300, "bigeminy"))).draw(20)
    early = (beats.kinds == rhythms.VENTRICULAR) & beats.within(0, 10)
    assert (beats.intervals[early] < beats.intervals.roll(-1, 1)[early]).float().mean() > 0.9
    assert targets.of_beats(beats)["pvc"].nanmean() > 0.9


def test_targets_of_a_known_sequence():
    times = torch.arange(rhythms.BEATS)[None] * 0.8 - 4
    kinds = torch.zeros(1, rhythms.BEATS, dtype=torch.long)
    kinds[0, 10] = rhythms.VENTRICULAR  # at 4 s
    truth = targets.of_beats(Beats(times, kinds))
    assert truth["heart_rate"].item() == pytest.approx(75, abs=0.01)
    assert (truth["pvc"].item(), truth["af"].item()) == (1, 0)
    assert truth["beat"][0, [100, 110]].tolist() == pytest.approx([1, 0], abs=1e-3)
    assert truth["kind"][0, [80, 100, 120]].tolist() == [0, rhythms.VENTRICULAR, 0]
    at_the_edge = targets.of_beats(Beats(times + 5.9, kinds))
    assert at_the_edge["pvc"].isnan().all()


def test_invented_rhythms_have_their_signs():
    torch.manual_seed(0)
    beats = rhythms.invented(600)
    rhythm = targets.of_beats(beats)["rhythm"]
    change = beats.mean(beats.intervals.log().diff(prepend=beats.intervals[:, :1].log()).abs())[:, 0]
    assert change[rhythm[:, rhythms.AF] == 1].median() > 4 * change[rhythm[:, rhythms.SINUS] == 1].median()
    assert (rhythm.nansum(0) > 10).all()


def test_a_corpus_of_noise_alone_still_gives_every_task_and_the_same_for_a_seed():
    noise = himae.load("base").config.conditioning.apply(np.random.default_rng(0).normal(size=(4, 1000)))
    mixture = Mixture(Corpus.of(noise, pl.DataFrame({"person_id": ["a"] * 4})))
    counts = apportion(SHARES | {"masked": 0}, 100)
    first, again = drawn(mixture, counts, seed=1), drawn(mixture, counts, seed=1)
    assert first.windows.shape == (100, 1000)
    assert first.windows.abs().amax(1).tolist() == pytest.approx([1] * 100, abs=1e-5)
    assert torch.equal(first.windows, again.windows)
    assert first.targets["beat"][:, 0].isfinite().sum() > 60


def test_under_an_arm_swing_the_answer_is_the_heart_and_not_the_largest_wave(corpus):
    x, truth = drawn(Mixture(corpus), {"swingers": 100}, seed=0)
    largest_wave = 6 * torch.fft.rfft(x).abs().argmax(1)  # a minute
    assert 70 < largest_wave.median() < 105
    assert truth["heart_rate"].nanmedian() > 120
    assert truth["quality"].max() < 0.2


def test_bigeminy_counts_its_weak_beats(corpus):
    _, truth = drawn(Mixture(corpus), {"bigeminy": 100}, seed=0)
    assert truth["pvc"].nanmean() == 1
    assert 55 < truth["heart_rate"].nanmedian() < 82


def test_saved_heads_give_the_outputs_that_were_trained(corpus):
    torch.manual_seed(0)
    shape, x = Architecture(widths=(4, 4, 4, 4, 8)), corpus.windows.float()
    network = TaskNetwork(HiMAE(shape))
    torch.nn.init.normal_(network.linear.weight)
    network(x, x[:0])  # moves the running statistics
    model = himae.Model(network.config, network.arrays())
    restored = TaskNetwork(model.module())
    restored.load_heads(model.arrays, x[::2])
    torch.testing.assert_close(
        restored.eval()(x, x[:0]).tasks, network.eval()(x, x[:0]).tasks, atol=1e-2, rtol=1e-3
    )


def test_muon_takes_equal_steps_in_every_direction():
    torch.manual_seed(0)
    weight, bias = torch.nn.Parameter(torch.zeros(8, 4, 5)), torch.nn.Parameter(torch.zeros(8))
    weight.grad = torch.randn(8, 4, 5) * torch.logspace(-1.3, 0, 8)[:, None, None]
    bias.grad = torch.ones(8)
    Muon([weight, bias], [weight], 0.1, 0).step()
    sizes = torch.linalg.svdvals(weight.detach().flatten(1))
    assert sizes.max() / sizes.min() < 2
    assert bias.tolist() == pytest.approx([-0.1] * 8)
