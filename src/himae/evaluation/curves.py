"""A study's variants of a model: a probe on each encoder stage, and training on few labels."""

from collections.abc import Iterator

import numpy as np

from himae.evaluation.scored import Row, ScoredSet
from himae.evaluation.tasks import Method
from himae.models.config import Architecture
from himae.signal.conditioning import Conditioning

RECEPTIVE_FIELD_S: dict[float, float] = {
    stage: samples / Conditioning().rate for stage, samples in enumerate(Architecture().receptive_fields, 1)
}


def stages(scored: ScoredSet) -> Iterator[Row]:
    """Yield the performance of each stage's probe."""
    for method in sorted(scored.scores, key=lambda method: method.stage or 0):
        if method.stage is not None and method.budget is None:
            scale_s = method.scale_s or RECEPTIVE_FIELD_S.get(method.stage)
            yield method.names | {"stage": method.stage, "scale_s": scale_s} | _summary(scored, [method])


def few_shot(scored: ScoredSet) -> Iterator[Row]:
    """Yield the mean over draws at each budget, then the model itself as the budget "all"."""
    curves: dict[Method, dict[str, list[Method]]] = {}
    for method in sorted(scored.scores, key=lambda method: method.budget or 0):
        if method.budget is not None and method.stage is None:
            budgets = curves.setdefault(Method(method.model, method.regime), {})
            budgets.setdefault(f"{method.budget:.0f}", []).append(method)
    for main, budgets in curves.items():
        if main in scored.scores:
            budgets["all"] = [main]
        for budget, draws in budgets.items():
            yield main.names | {"budget": budget} | _summary(scored, draws)


def _summary(scored: ScoredSet, draws: list[Method]) -> Row:
    replicates = np.array([scored.performance(method) for method in draws])
    spread = replicates[:, 0].std(ddof=1) if len(draws) > 1 else None
    row = {"metric": scored.metric, "draws": len(draws), "sd": spread}
    return row | scored.estimate("value", replicates.mean(0), "ci") | scored.size
