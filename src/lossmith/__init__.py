"""Loss and evaluation functions for machine learning.

>>> import lossmith as ls
>>> ls.mae([3, 5, 10], [4, 5, 5])
2.0
"""

from lossmith.catalog import get, metrics
from lossmith.catalog.classification import hinge, log_loss
from lossmith.catalog.distributions import cross_entropy, entropy, kl_divergence
from lossmith.catalog.regression import mae, mse, msle, rmse
from lossmith.catalog.regression_scores import adjusted_r2, max_error, r2
from lossmith.core.metric import Metric
from lossmith.core.objective import Objective
from lossmith.errors import (
    FormulaError,
    InfiniteLossWarning,
    InputError,
    NotAnObjectiveError,
    OmittedRowsWarning,
    UndefinedMetricWarning,
)
from lossmith.evaluation import Accumulator, evaluate
from lossmith.report import Report

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "FormulaError",
    "InfiniteLossWarning",
    "InputError",
    "Metric",
    "NotAnObjectiveError",
    "Objective",
    "OmittedRowsWarning",
    "Report",
    "UndefinedMetricWarning",
    "adjusted_r2",
    "cross_entropy",
    "entropy",
    "evaluate",
    "get",
    "hinge",
    "kl_divergence",
    "log_loss",
    "mae",
    "max_error",
    "metrics",
    "mse",
    "msle",
    "r2",
    "rmse",
]
