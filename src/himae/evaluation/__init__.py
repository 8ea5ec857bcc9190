"""From a table of predictions to the tables of a paper. See docs/statistics.md."""

from himae.evaluation.analysis import evaluate
from himae.evaluation.results import Evaluation

__all__ = ["Evaluation", "evaluate"]
