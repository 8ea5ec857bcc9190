"""Pretraining, probes, fine-tuning and studies. Needs the `train` extra."""
