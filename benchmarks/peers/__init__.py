"""Inlay beside its peers, on one scripted model, in one run."""
