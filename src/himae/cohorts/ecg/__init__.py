"""Annotations from a concurrent ECG: their files, and how their clock relates to a recording's."""
