"""Rebuild the bundled `base` from the open corpus and simulated signal. It never sees a labelled cohort.

Each step leaves a model folder under build/ and is skipped when that exists.
"""

from dataclasses import asdict, replace

from common import BEATS, BUILD, WEIGHTS, Log, corpus
from lessons.mixture import HEADS, Mixture, Shares
from lessons.replay import BeatBank
from lessons.timing import TimingLoss
from lessons.wrists import read_wrists

import himae
from himae import Model, Pretraining, Training
from himae.config import Pooling
from himae.nn import PooledEncoder, Predictor
from himae.nn.inference import run
from himae.nn.weights import to_arrays
from himae.training.finetune import fit
from himae.training.masked import fit_masked
from himae.training.scoring import merit
from himae.training.splits import pretraining_split

POOLING = Pooling("all", ("mean", "std", "max"))
RHYTHM = Training(windows=400_000, checks=4)
SHARES = Shares(runners=10, replayed=44, wrists=8, clinic=0, spoilt=0.25)
DECODER = Pretraining(windows=16_000, batch=32, learning_rate=1e-3, held_out_windows=512)


def masked(_: None) -> Model:
    """The paper's objective."""
    return himae.pretrain(corpus(), BUILD / "base-masked", Pretraining(windows=450_000), observer=Log())


def rhythm(start: Model) -> Model:
    """Teach the encoder rhythm, rate, beat timing and quality on replayed and simulated pulses."""
    validation, train = (
        Mixture(read_wrists(corpus(), part), BeatBank(BEATS, part), SHARES)
        for part in ("validation", "train")
    )
    x, y = validation.sample(50)

    def validate(predictor: Predictor) -> float:
        return merit(HEADS, run(predictor, x), y)

    embedder = PooledEncoder(start.new_encoder(), POOLING)
    steps, timing = RHYTHM.windows // RHYTHM.batch, TimingLoss(embedder.encoder)
    encoder = fit(
        embedder, HEADS, train.sample(20)[1], train.batches(), steps, validate, RHYTHM, Log(), timing
    ).embedder
    provenance = {
        "recipe": "recipes/base.py",
        "masked": start.config.provenance,
        "rhythm": asdict(RHYTHM) | asdict(SHARES),
    }
    return Model(
        replace(start.config, pooling=POOLING, provenance=provenance), start.arrays | to_arrays(encoder)
    )


def decoder(start: Model) -> Model:
    """Fit the decoder to the changed encoder, so that the model is a working autoencoder again."""
    network, store = start.module().train(), corpus()
    network.encoder.requires_grad_(False).eval()
    network.encoder.train = lambda mode=True: network.encoder  # its batch statistics must not move either
    with fit_masked(
        network, store, pretraining_split(store, 0, Log()), DECODER, BUILD / "base-decoder", Log()
    ) as task:
        provenance = start.config.provenance | {
            "decoder": asdict(DECODER) | {"test_loss": task.held_out_error("test")}
        }
        return Model(replace(start.config, provenance=provenance), to_arrays(network))


if __name__ == "__main__":
    model = None
    for step in (masked, rhythm, decoder):
        folder = BUILD / f"base-{step.__name__}"
        if not (folder / "config.json").exists():
            step(model).save(folder)
        model = himae.load(folder)
    model.save(WEIGHTS / "base")
