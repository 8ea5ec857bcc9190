"""Measuring ready models on a cohort: windows, participants, beats, rejections and drift."""
