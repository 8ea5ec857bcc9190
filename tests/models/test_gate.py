import numpy as np
import pytest

import himae
from himae.models.config import Architecture, Config, Head
from himae.models.gate import Gate
from himae.signal.conditioning import Conditioning


def model_for(conditioning):
    config = Config(Architecture((2,)), conditioning, heads=(Head("af", "binary"),))
    return himae.Model(config, {name: np.ones(shape) for name, shape in config.tensor_shapes().items()})


@pytest.mark.parametrize(
    "conditioning",
    [
        Conditioning(60),
        Conditioning(25),
        Conditioning(4),
        Conditioning(band=None),
        Conditioning(30, 25, None),
    ],
    ids=str,
)
def test_any_window_is_rejected_if_a_part_of_it_is_noise(conditioning):
    seconds, gate = conditioning.seconds, Gate(model_for(conditioning))
    clean = himae.simulate(3 * seconds, rate=50, seed=0).recording.samples.reshape(3, -1)
    assert gate.passes(clean).all()
    assert gate.passes_conditioned(conditioning.apply(clean)).all()
    noisy = clean.copy()
    last_part = noisy[1, -500:]
    last_part[:] = np.random.default_rng(0).normal(last_part.mean(), last_part.std(), len(last_part))
    assert gate.passes(noisy).tolist() == [True, False, True]
    assert gate.passes(clean[:0]).shape == (0,)


def test_a_model_with_a_quality_head_is_its_own_gate():
    screen, x = himae.load("screen"), himae.simulate(20).recording.samples.reshape(2, 1000)
    assert Gate(screen).quality_model is screen
    np.testing.assert_array_equal(Gate(screen).quality(x), screen.score(x)["quality"])
