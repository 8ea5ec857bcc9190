"""Pretraining: masked reconstruction and the synthetic tasks, on one Lightning loop."""
