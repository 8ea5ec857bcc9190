"""Which parts of `base` earn their place: short runs of its recipe, each with one part left out."""

from dataclasses import dataclass, replace

import base
from common import BUILD, TREADMILL, arrhythmia
from lessons.mixture import Lesson, Mixture, Shares
from lessons.targets import SHAPES, known

import himae
from himae.cli.evaluate import print_evaluation
from himae.models.config import Pooling

STEPS = 2000
FOLDER = BUILD / "ablation"


@dataclass(frozen=True)
class Untimed(Mixture):
    asked = tuple(SHAPES.keys() - {"timing"})

    def lesson(self, batches: int) -> Lesson:
        x, targets = super().lesson(batches)
        return x, known(len(x), **{name: targets[name] for name in self.asked})


class Unasked(Untimed):
    asked = ()


RUNS = {
    "masking alone": (Unasked, Shares(wrists=2, masked=62)),
    "no real pulses": (Mixture, replace(base.SHARES, simulated=39, inverted=0, spliced=0)),
    "no beat timing": (Untimed, base.SHARES),
    "no self-labelling": (Mixture, replace(base.SHARES, inverted=21, unlabelled=0)),
    "every lesson": (Mixture, base.SHARES),
}


def short_run(name: str) -> himae.Model:
    if not (FOLDER / name / "config.json").exists():
        mixture, shares = RUNS[name]
        base.as_model(base.trained(mixture, shares, STEPS), shares, STEPS).save(FOLDER / name)
    return himae.load(FOLDER / name)


if __name__ == "__main__":
    models = {"base": "himae"} | {name: short_run(name) for name in RUNS}
    masked = models["masking alone"]
    models["paper"] = himae.Model(replace(masked.config, pooling=Pooling(5, ("mean",))), masked.arrays)
    probes = {"models": models, "regimes": ["frozen"], "budgets": (), "folds": 5, "stages": False}
    print_evaluation(himae.study(arrhythmia(), ["pvc", "af"], FOLDER / "study", **probes))
    print_evaluation(himae.study(TREADMILL, "heart_rate", FOLDER / "treadmill", **probes))
