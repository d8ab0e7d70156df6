"""The built-in formulas, one module a family."""

from lossmith.catalog import classification, distributions, regression, regression_scores
from lossmith.catalog.registry import get, metrics

__all__ = ["classification", "distributions", "get", "metrics", "regression", "regression_scores"]
