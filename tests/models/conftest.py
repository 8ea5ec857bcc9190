from dataclasses import replace

import pytest
import torch

import himae
from himae.models.config import Head, PulseShape
from himae.nn.heads import PulsePredictor
from himae.nn.weights import to_arrays


@pytest.fixture(scope="session")
def pulse_model():
    """The encoder of `base` under a random pulse head."""
    base = himae.load("base")
    config = replace(base.config, heads=(Head("af", "binary"),), pulse=PulseShape(), tasks=())
    torch.manual_seed(0)
    encoder = {name: array for name, array in base.arrays.items() if name.startswith("encoder")}
    return himae.Model(config, to_arrays(PulsePredictor(config)) | encoder)
