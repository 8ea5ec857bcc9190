"""Training an encoder on a mixture, and choosing its best weights on validation participants."""

import numpy as np
from common import BEATS, Log, corpus

from himae import Training
from himae.config import Pooling
from himae.nn import Encoder, PooledEncoder, Predictor
from himae.nn.inference import run
from himae.training.finetune import Batch, fit
from himae.training.scoring import merit

from .mixture import HEADS, Mixture, Shares
from .replay import BeatBank
from .timing import TimingLoss
from .wrists import read_wrists

POOLING = Pooling("all", ("mean", "std", "max"))


def teach(
    encoder: Encoder, shares: Shares, settings: Training, clinic: dict[str, tuple] | None = None
) -> Predictor:
    """`clinic` holds the windows and rhythms of the `train` and `validation` patients."""

    def batches(part: str):
        return Mixture(
            read_wrists(corpus(), part), BeatBank(BEATS, part), shares, clinic and clinic[part], settings.seed
        ).batches()

    def sample(stream, count: int) -> Batch:
        return tuple(np.vstack(part) for part in zip(*(next(stream) for _ in range(count)), strict=True))

    x, y = sample(batches("validation"), 50)

    def validate(predictor: Predictor) -> float:
        rated = merit(HEADS, run(predictor, x), y)
        Log().note(f"Validation merit {rated:.4f}")
        return rated

    train = batches("train")
    steps = settings.windows // 64
    embedder, timing = PooledEncoder(encoder, POOLING), TimingLoss(encoder, 1.0)
    return fit(embedder, HEADS, sample(train, 20)[1], train, steps, validate, settings, Log(), timing)
