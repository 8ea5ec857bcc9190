"""The model card's experiments, for any cohort or corpus."""

from himae.training.studies.study import study
from himae.training.studies.sweep import sweep

__all__ = ["study", "sweep"]
