"""From a table of predictions, or a ready model and a cohort, to the tables of a paper."""

from himae.evaluation.analysis import evaluate
from himae.evaluation.results import Evaluation

__all__ = ["Evaluation", "evaluate"]
