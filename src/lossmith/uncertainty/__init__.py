"""Confidence intervals and tests, from the state of a score."""
