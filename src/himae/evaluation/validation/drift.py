"""How a model's outputs differ between groups, such as devices or months, and between models.

No label is needed.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from himae.evaluation.operating import SECONDS_PER_DAY
from himae.evaluation.scored import Row, estimate
from himae.evaluation.validation.outputs import TaskScores, first_windows
from himae.stats.bootstrap import Bootstrap, count_clusters, ratio

Group = tuple[str, TaskScores, NDArray[np.intp]]
"""A name, and some rows of an output."""


def drift(by: str, groups: Iterable[Group], bootstrap: Bootstrap) -> Iterator[Row]:
    """Yield each group's measures, and their differences from those of the first group."""
    first: Row | None = None
    first_measures: dict[str, NDArray] = {}
    for name, output, rows in groups:
        resampled = bootstrap.subset(rows)
        participants = count_clusters(resampled.cluster)
        measures = _measures(output, rows, resampled)
        row = output.names | {"by": by, "group": name, "participants": participants, "windows": len(rows)}
        for measure, replicates in measures.items():
            row |= estimate(measure, replicates, participants)
        if first is None:
            first, first_measures = row, measures
        else:
            row["versus"] = first["group"]
            fewest = min(participants, first["participants"])
            for measure in measures.keys() & first_measures.keys():
                row |= estimate(f"delta_{measure}", measures[measure] - first_measures[measure], fewest)
        yield row


def _measures(output: TaskScores, rows: NDArray[np.intp], resampled: Bootstrap) -> dict[str, NDArray]:
    """Return replicates of the coverage and, over the scored windows, of the mean score and the flags."""
    is_scored = output.is_scored[rows]
    scored = resampled.total(is_scored)
    measures = {
        "coverage": resampled.mean(is_scored),
        "mean_score": ratio(resampled.total(np.nan_to_num(output.scores[rows])), scored),
    }
    if output.flags is not None and output.own_alerts is not None:
        watched = is_scored & output.index.is_consecutive[rows]
        days = resampled.total(watched) * output.index.seconds / SECONDS_PER_DAY
        alerts = resampled.total(first_windows(output.own_alerts[rows], watched))
        measures["flagged"] = ratio(resampled.total(output.flags[rows]), scored)
        measures["alerts_per_day"] = ratio(alerts, days)
    return measures
