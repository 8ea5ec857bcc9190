"""Labelled and unlabelled cohorts: manifests, labels, splits and the window store."""
