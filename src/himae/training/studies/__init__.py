"""The model card's experiments, for any cohort or corpus."""
