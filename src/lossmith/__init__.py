"""Loss and evaluation functions for machine learning.

>>> import lossmith as ls
>>> ls.mae([3, 5, 10], [4, 5, 5])
2.0
"""

# ruff: noqa: I001
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lossmith import startup  # noqa: F401
from lossmith.catalog import get as get, metrics as metrics
from lossmith.catalog.counting import confusion_metric as confusion_metric
from lossmith.catalog.registry import known_as
from lossmith.errors import (
    CollinearityWarning as CollinearityWarning,
    FormulaError as FormulaError,
    InfiniteLossWarning as InfiniteLossWarning,
    InputError as InputError,
    LeakWarning as LeakWarning,
    NotAnObjectiveError as NotAnObjectiveError,
    OmittedRowsWarning as OmittedRowsWarning,
    RequirementError as RequirementError,
    SuspectRowsWarning as SuspectRowsWarning,
    UndefinedMetricWarning as UndefinedMetricWarning,
)
from lossmith.measures.decorators import metric as metric, objective as objective
from lossmith.measures.metric import Metric as Metric
from lossmith.measures.objective import Objective as Objective

if TYPE_CHECKING:
    from sklearn.exceptions import ConvergenceWarning as ConvergenceWarning

    from lossmith.adapters.jax import to_jax as to_jax
    from lossmith.adapters.sklearn import to_scorer as to_scorer
    from lossmith.adapters.torch import to_torch as to_torch
    from lossmith.catalog import *  # noqa: F403
    from lossmith.evaluation import (
        Accumulator as Accumulator,
        compare as compare,
        evaluate as evaluate,
    )
    from lossmith.evaluation.against import compare_reports as compare_reports
    from lossmith.evaluation.naive import naive_scale as naive_scale
    from lossmith.evaluation.decomposition import decompose as decompose
    from lossmith.evaluation.lorenz import lorenz_curve as lorenz_curve
    from lossmith.evaluation.matrices import confusion_matrix as confusion_matrix
    from lossmith.evaluation.thresholds import best_threshold as best_threshold, curve as curve
    from lossmith.evaluation.segments.finding import find_segments as find_segments
    from lossmith.report import MISSING as MISSING, Comparison as Comparison, Report as Report
    from lossmith.report.curve import Curve as Curve
    from lossmith.sources import Files as Files
    from lossmith.evaluation.loss_plot import plot_loss as plot_loss
    from lossmith.models.boosting.catboost import to_catboost as to_catboost
    from lossmith.models.boosting.estimators import (
        BoostedClassifier as BoostedClassifier,
        BoostedRegressor as BoostedRegressor,
    )
    from lossmith.models.boosting.lightgbm import to_lightgbm as to_lightgbm
    from lossmith.models.boosting.xgboost import to_xgboost as to_xgboost
    from lossmith.models.linear.estimators import (
        LinearClassifier as LinearClassifier,
        LinearRegressor as LinearRegressor,
    )
    from lossmith.models.pickles import load_pickle as load_pickle
    from lossmith.models.saving.loading import load as load
    from lossmith.models.validation.held_out import (
        cross_validate as cross_validate,
        predicted_r2 as predicted_r2,
    )
    from lossmith.report.plots import plot_history as plot_history

__version__ = "0.2.0"

# A direct call needs none of these. Some bring in scikit-learn and SciPy, which are slow to import.
_ON_FIRST_USE = {
    "Accumulator": "lossmith.evaluation",
    "compare": "lossmith.evaluation",
    "evaluate": "lossmith.evaluation",
    "compare_reports": "lossmith.evaluation.against",
    "naive_scale": "lossmith.evaluation.naive",
    "decompose": "lossmith.evaluation.decomposition",
    "lorenz_curve": "lossmith.evaluation.lorenz",
    "confusion_matrix": "lossmith.evaluation.matrices",
    "best_threshold": "lossmith.evaluation.thresholds",
    "curve": "lossmith.evaluation.thresholds",
    "find_segments": "lossmith.evaluation.segments.finding",
    "MISSING": "lossmith.report",
    "Comparison": "lossmith.report",
    "Report": "lossmith.report",
    "Curve": "lossmith.report.curve",
    "Files": "lossmith.sources",
    "BoostedClassifier": "lossmith.models.boosting.estimators",
    "BoostedRegressor": "lossmith.models.boosting.estimators",
    "to_catboost": "lossmith.models.boosting.catboost",
    "to_lightgbm": "lossmith.models.boosting.lightgbm",
    "to_xgboost": "lossmith.models.boosting.xgboost",
    "ConvergenceWarning": "sklearn.exceptions",
    "LinearClassifier": "lossmith.models.linear.estimators",
    "LinearRegressor": "lossmith.models.linear.estimators",
    "load": "lossmith.models.saving.loading",
    "load_pickle": "lossmith.models.pickles",
    "to_jax": "lossmith.adapters.jax",
    "to_torch": "lossmith.adapters.torch",
    "cross_validate": "lossmith.models.validation.held_out",
    "predicted_r2": "lossmith.models.validation.held_out",
    "plot_history": "lossmith.report.plots",
    "plot_loss": "lossmith.evaluation.loss_plot",
    "to_scorer": "lossmith.adapters.sklearn",
}

if not TYPE_CHECKING:  # type checkers go by the imports above
    globals().update({each.name: each for each in metrics()})
    _TOOLS = {"TYPE_CHECKING", "Any", "ModuleType", "import_module", "known_as"}
    __all__ = sorted(
        name
        for name in {*globals(), *_ON_FIRST_USE} - _TOOLS
        if name[0] != "_" and not isinstance(globals().get(name), ModuleType)
    )


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return globals().setdefault(name, getattr(import_module(_ON_FIRST_USE[name]), name))
    if found := known_as(name):  # so that an import from sklearn.metrics needs only a new source
        return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_ON_FIRST_USE})
