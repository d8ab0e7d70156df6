"""Loss and evaluation functions for machine learning.

>>> import lossmith as ls
>>> ls.mae([3, 5, 10], [4, 5, 5])
2.0
"""

from lossmith.catalog import get, metrics
from lossmith.catalog.classification import brier, focal, hinge, log_loss, perplexity, squared_hinge
from lossmith.catalog.decisions import accuracy, f1, precision, recall
from lossmith.catalog.distributions import cross_entropy, entropy, js_divergence, kl_divergence
from lossmith.catalog.ranking import average_precision, roc_auc
from lossmith.catalog.regression import (
    epsilon_insensitive,
    expectile,
    huber,
    log_cosh,
    mae,
    mse,
    pinball,
    pseudo_huber,
    rmse,
)
from lossmith.catalog.regression_scores import (
    adjusted_r2,
    bias,
    explained_variance,
    max_error,
    median_absolute_error,
    r2,
    smape,
    wape,
)
from lossmith.catalog.relative import (
    gamma_deviance,
    mape,
    msle,
    poisson_deviance,
    rmsle,
    tweedie_deviance,
)
from lossmith.core.custom import metric, objective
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
    "accuracy",
    "adjusted_r2",
    "average_precision",
    "bias",
    "brier",
    "cross_entropy",
    "entropy",
    "epsilon_insensitive",
    "evaluate",
    "expectile",
    "explained_variance",
    "f1",
    "focal",
    "gamma_deviance",
    "get",
    "hinge",
    "huber",
    "js_divergence",
    "kl_divergence",
    "log_cosh",
    "log_loss",
    "mae",
    "mape",
    "max_error",
    "median_absolute_error",
    "metric",
    "metrics",
    "mse",
    "msle",
    "objective",
    "perplexity",
    "pinball",
    "poisson_deviance",
    "precision",
    "pseudo_huber",
    "r2",
    "recall",
    "rmse",
    "rmsle",
    "roc_auc",
    "smape",
    "squared_hinge",
    "tweedie_deviance",
    "wape",
]
