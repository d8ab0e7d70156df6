"""Loss and evaluation functions for machine learning.

>>> import lossmith as ls
>>> ls.mae([3, 5, 10], [4, 5, 5])
2.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
from lossmith.errors import (
    CollinearityWarning,
    FormulaError,
    InfiniteLossWarning,
    InputError,
    LeakWarning,
    NotAnObjectiveError,
    OmittedRowsWarning,
    RequirementError,
    UndefinedMetricWarning,
)
from lossmith.evaluation import Accumulator, compare, evaluate
from lossmith.measures.decorators import metric, objective
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.report import MISSING, Comparison, Report
from lossmith.sources import Files

if TYPE_CHECKING:
    from sklearn.exceptions import ConvergenceWarning

    from lossmith.adapters.jax import to_jax
    from lossmith.adapters.sklearn import to_scorer
    from lossmith.adapters.torch import to_torch
    from lossmith.evaluation.loss_plot import plot_loss
    from lossmith.models.boosting.catboost import to_catboost
    from lossmith.models.boosting.estimators import BoostedClassifier, BoostedRegressor
    from lossmith.models.boosting.lightgbm import to_lightgbm
    from lossmith.models.boosting.xgboost import to_xgboost
    from lossmith.models.linear.estimators import LinearClassifier, LinearRegressor
    from lossmith.models.pickles import load_pickle
    from lossmith.models.validation.held_out import cross_validate, predicted_r2
    from lossmith.report.plots import plot_history

__version__ = "0.1.0"

# These bring in scikit-learn and SciPy, which are slow to import.
_ON_FIRST_USE = {
    "BoostedClassifier": "lossmith.models.boosting.estimators",
    "BoostedRegressor": "lossmith.models.boosting.estimators",
    "to_catboost": "lossmith.models.boosting.catboost",
    "to_lightgbm": "lossmith.models.boosting.lightgbm",
    "to_xgboost": "lossmith.models.boosting.xgboost",
    "ConvergenceWarning": "sklearn.exceptions",
    "LinearClassifier": "lossmith.models.linear.estimators",
    "LinearRegressor": "lossmith.models.linear.estimators",
    "to_jax": "lossmith.adapters.jax",
    "to_torch": "lossmith.adapters.torch",
    "cross_validate": "lossmith.models.validation.held_out",
    "predicted_r2": "lossmith.models.validation.held_out",
    "load_pickle": "lossmith.models.pickles",
    "plot_history": "lossmith.report.plots",
    "plot_loss": "lossmith.evaluation.loss_plot",
    "to_scorer": "lossmith.adapters.sklearn",
}

__all__ = [
    "MISSING",
    "Accumulator",
    "BoostedClassifier",
    "BoostedRegressor",
    "CollinearityWarning",
    "Comparison",
    "ConvergenceWarning",
    "Files",
    "FormulaError",
    "InfiniteLossWarning",
    "InputError",
    "LeakWarning",
    "LinearClassifier",
    "LinearRegressor",
    "Metric",
    "NotAnObjectiveError",
    "Objective",
    "OmittedRowsWarning",
    "Report",
    "RequirementError",
    "UndefinedMetricWarning",
    "accuracy",
    "adjusted_r2",
    "average_precision",
    "bias",
    "brier",
    "compare",
    "cross_entropy",
    "cross_validate",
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
    "load_pickle",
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
    "plot_history",
    "plot_loss",
    "poisson_deviance",
    "precision",
    "predicted_r2",
    "pseudo_huber",
    "r2",
    "recall",
    "rmse",
    "rmsle",
    "roc_auc",
    "smape",
    "squared_hinge",
    "to_catboost",
    "to_jax",
    "to_lightgbm",
    "to_scorer",
    "to_torch",
    "to_xgboost",
    "tweedie_deviance",
    "wape",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_ON_FIRST_USE})
