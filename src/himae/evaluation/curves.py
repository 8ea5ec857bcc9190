"""A study's extra runs: a probe on each encoder stage, and training on few labels."""

from collections.abc import Iterator

import numpy as np

from himae.evaluation.cohort import Cohort, Row
from himae.evaluation.tasks import Run
from himae.models.config import Architecture
from himae.signal.conditioning import Conditioning

RECEPTIVE_FIELD_S: dict[float, float] = {
    stage: samples / Conditioning().rate for stage, samples in enumerate(Architecture().receptive_fields, 1)
}


def stages(cohort: Cohort) -> Iterator[Row]:
    for run in sorted(cohort.scores, key=lambda run: run.stage or 0):
        if run.stage is not None and run.budget is None:
            scale_s = run.scale_s or RECEPTIVE_FIELD_S.get(run.stage)
            yield run.names | {"stage": run.stage, "scale_s": scale_s} | _summary(cohort, [run])


def few_shot(cohort: Cohort) -> Iterator[Row]:
    """The mean over draws at each budget, then the main run as the budget "all"."""
    curves: dict[Run, dict[str, list[Run]]] = {}
    for run in sorted(cohort.scores, key=lambda run: run.budget or 0):
        if run.budget is not None and run.stage is None:
            curves.setdefault(Run(run.model, run.regime), {}).setdefault(f"{run.budget:.0f}", []).append(run)
    for main, budgets in curves.items():
        if main in cohort.scores:
            budgets["all"] = [main]
        for budget, draws in budgets.items():
            yield main.names | {"budget": budget} | _summary(cohort, draws)


def _summary(cohort: Cohort, draws: list[Run]) -> Row:
    replicates = np.array([cohort.performance(run) for run in draws])
    spread = replicates[:, 0].std(ddof=1) if len(draws) > 1 else None
    row = {"metric": cohort.metric, "draws": len(draws), "sd": spread}
    return row | cohort.estimate("value", replicates.mean(0), "ci") | cohort.size
