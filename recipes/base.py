"""Rebuild the bundled `base` from random weights. Run it again to resume. It never sees a labelled cohort."""

from dataclasses import replace

import sources
from common import BUILD, WEIGHTS, Log

import himae
from himae.training.pretraining.tasks import Tasks
from himae.training.synthetic.mixture import SHARES

SETTINGS = himae.Pretraining(batch=128, windows=1_350_000, learning_rate=3e-3, round_windows=75_000)


def tasks(shares: dict[str, float]) -> Tasks:
    """Add real beat sequences, and the intensive-care records that are not set aside, to the tasks."""
    parts = ("train", "validation")
    records = {record for part in parts for record in sources.intensive_care_beats(part)["record"]}
    return Tasks(
        shares,
        sequences={part: sources.sequences(part) for part in parts},
        annotated={part: sources.annotated(part) for part in parts},
        annotated_people={f"{sources.INTENSIVE_CARE}-{record}" for record in records},
    )


if __name__ == "__main__":
    with_beats = tasks(SHARES | {"annotated": 12})
    model = himae.pretrain(
        sources.corpus(), BUILD / "base", SETTINGS, tasks=with_beats, overwrite=True, observer=Log()
    )
    config = replace(model.config, provenance={"recipe": "recipes/base.py", **model.config.provenance})
    himae.Model(config, model.arrays).save(WEIGHTS / "base", overwrite=True)
