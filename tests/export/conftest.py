import pytest
import torch

import himae
from himae.models.config import Architecture, Config, Head, Pooling
from himae.nn import Encoder, PooledEncoder, Predictor
from himae.nn.weights import to_arrays
from himae.signal.conditioning import Conditioning

HEADS = (
    Head('a"*/ <b>', "binary", ("0", "1"), 0.5),
    Head("rhythm", "multiclass", ("x", "y", "z")),
    Head("age", "regression"),
)


@pytest.fixture(scope="session")
def own_model():
    """Make a user's model with random weights, and no quality head."""

    def make(shape=None, seconds=10, heads=HEADS):
        torch.manual_seed(0)
        shape, pooling = shape or Architecture(), Pooling(2, ("max", "mean"))
        network = Predictor(PooledEncoder(Encoder(shape), pooling), pooling.width(shape), heads)
        torch.nn.init.normal_(network.linear.weight)
        return himae.Model(Config(shape, Conditioning(seconds), pooling, heads), to_arrays(network))

    return make
