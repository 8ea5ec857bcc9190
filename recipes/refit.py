"""The heads of `screen`, fitted to its frozen encoder."""

import numpy as np
import torch
from lessons.mixture import Mixture, Shares
from lessons.rhythms import AF, PVC, SINUS
from lessons.student import POOLING, Student
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor

from himae import simulate
from himae.nn import PooledEncoder
from himae.nn.inference import run
from himae.signal.conditioning import Conditioning
from himae.training.augment import augment

HEART_RATE, QUALITY = 2, 3
NEAR_GATE = -2.2  # the quality logit above which a window might be scored
# What a window of each kind weighs in the PVC head and in the AF head.
WEIGHTS = {
    "patients": (1, 2),
    "wrists": (0.8, 1),
    "spliced": (0.3, 3),
    "resting": (0, 8),
    "bigeminy": (0.15, 0),
    "slow": (0.4, 0),
    "runners": (0, 0),  # for the heart rate alone
}


def refitted(student: Student, base: Student, known: dict[str, Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias for PVC, AF, heart rate and quality."""
    examples = _examples(known)
    x, rhythms = (torch.cat(part).cpu().numpy() for part in zip(*examples.values(), strict=True))
    kind = np.repeat(list(examples), [len(windows) for windows, _ in examples.values()])
    (features, outputs), (_, before) = _seen(student, x), _seen(base, x)
    patient, passes = kind == "patients", outputs[:, QUALITY] > NEAR_GATE
    centre, spread = features.mean(axis=0), features[~patient].std(axis=0) + 1e-4

    def fitted(model, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
        rows = weights > 0
        model.fit((features[rows] - centre) / spread, y[rows], weights[rows].astype(np.float32))
        slope = model.coef_.ravel() / spread
        return slope, np.ravel(model.intercept_)[0] - slope @ centre

    weight, bias = (part[: QUALITY + 1].cpu().numpy() for part in student.heads())
    # The cohort counts some runs of early beats as AF, so that head is shown no made-up ones.
    for i, (rhythm, shown) in enumerate(((PVC, rhythms >= 0), (AF, np.isin(rhythms, (AF, SINUS))))):
        weights = np.array([WEIGHTS[name][i] for name in kind]) * (patient | passes & shown)
        weight[i], bias[i] = fitted(LogisticRegression(C=1e-3, max_iter=300), rhythms == rhythm, weights)
    # Fine-tuning makes the heart rate drift, so it is drawn back to that of `base`.
    slope, offset = fitted(Ridge(100), (before - outputs)[:, HEART_RATE], passes)
    weight[HEART_RATE] += slope
    bias[HEART_RATE] += offset
    return weight, bias


def _examples(known: dict[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
    """Windows of each kind and their rhythms, -1 where unknown.

    Only here do real wrists count as sinus rhythm: an encoder that is told so learns to know a real wrist,
    and then finds no arrhythmia on one.
    """

    def lesson(**shares: int) -> tuple[Tensor, Tensor]:
        x, targets = Mixture(known, Shares(**shares)).lesson(1)
        return x, targets["rhythm"].argmax(1).where(targets["rhythm"][:, 0].isfinite(), -1)

    def simulated(name: str, rhythm: int, rates: np.ndarray) -> tuple[Tensor, Tensor]:
        runs = (simulate(10, name, heart_rate=rate, seed=10_000 + i) for i, rate in enumerate(rates))
        x = torch.tensor(Conditioning().apply(np.array([one.recording.samples for one in runs])))
        return augment(x, Conditioning()), torch.full((len(x),), rhythm)

    torch.manual_seed(0)
    with known["windows"].device:
        patients = torch.cat([known["patients"], augment(known["patients"], Conditioning())])
        wrists = known["windows"][torch.multinomial(known["device_odds"], 12_000)].float()
        return {
            "patients": (patients, known["rhythms"].repeat(2)),
            "wrists": (wrists, torch.full((len(wrists),), SINUS)),
            "spliced": lesson(spliced=2500),
            "resting": lesson(resting=5000),
            # Both are rare in the cohort, and one can pass for the other.
            "bigeminy": simulated("bigeminy", PVC, np.linspace(60, 100, 400)),
            "slow": simulated("sinus", SINUS, np.linspace(26, 50, 600)),
            "runners": lesson(runners=4000),
        }


def _seen(student: Student, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Embeddings, and the student's own outputs."""
    features = run(PooledEncoder(student.network.encoder, POOLING), x, student.unit.device.type)
    weight, bias = (part.cpu().numpy() for part in student.heads())
    return features, features @ weight.T + bias
