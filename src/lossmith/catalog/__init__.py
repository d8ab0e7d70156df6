"""The built-in formulas, one module a family."""

# In the order of the catalogue.
from lossmith.catalog import regression  # isort: skip
from lossmith.catalog import relative  # isort: skip
from lossmith.catalog import regression_scores  # isort: skip
from lossmith.catalog import classification  # isort: skip
from lossmith.catalog import decisions, ranking  # isort: skip
from lossmith.catalog import distributions  # isort: skip
from lossmith.catalog.registry import get, get_objective, metrics

__all__ = [
    "classification",
    "decisions",
    "distributions",
    "get",
    "get_objective",
    "metrics",
    "ranking",
    "regression",
    "regression_scores",
    "relative",
]
