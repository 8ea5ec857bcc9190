"""Rebuild the bundled `base` from the open corpus and simulated signal. It never sees a labelled cohort."""

from dataclasses import asdict

import torch
from common import DEVICE, READOUTS, WEIGHTS, Log, material
from lessons.mixture import Mixture, Shares
from lessons.student import POOLING, Student, teach
from safetensors.torch import save_file

from himae import Model
from himae.models.config import Config
from himae.nn import HiMAE
from himae.nn.weights import to_arrays

SHARES = Shares(
    simulated=12, inverted=17, spliced=10, runners=12, wrists=4, unlabelled=4, pulseless=1, masked=4
)
STEPS, LEARNING_RATE = 48_000, 2e-3


def trained(mixture: type[Mixture] = Mixture, shares: Shares = SHARES, steps: int = STEPS) -> Student:
    torch.manual_seed(0)
    student = Student(HiMAE()).to(DEVICE)
    teach(student, mixture(material("train"), shares, student.answers), steps, LEARNING_RATE, Log())
    return student


def as_model(student: Student, shares: Shares = SHARES, steps: int = STEPS) -> Model:
    provenance = {"recipe": "recipes/base.py", "steps": steps, "learning_rate": LEARNING_RATE}
    config = Config(pooling=POOLING, provenance=provenance | {"batch": asdict(shares)})
    return Model(config, to_arrays(student.network))


if __name__ == "__main__":
    student = trained()
    as_model(student).save(WEIGHTS / "base")
    save_file(student.readouts(), READOUTS)
