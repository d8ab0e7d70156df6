"""`load_pickle`: the one place that knows how version 0.1 laid out what it pickled.

Losses, metrics and scorers are declared anew through the public interface. Estimators keep their
attributes, and any that came later have a default on the class.
"""

import io
import os
import pickle
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from joblib.numpy_pickle import NumpyUnpickler, _validate_fileobject_and_memmap

from lossmith.adapters.sklearn import Scorer
from lossmith.catalog import get
from lossmith.errors import InputError
from lossmith.inputs.domains import Interval
from lossmith.measures import decorators
from lossmith.measures.metric import Metric
from lossmith.models.boosting import catboost, lightgbm, xgboost
from lossmith.models.boosting.curvature import Calibration
from lossmith.models.boosting.estimators import BoostedClassifier, BoostedModel, BoostedRegressor
from lossmith.models.linear.diagnosis import Diagnosis
from lossmith.models.linear.estimators import LinearClassifier, LinearRegressor
from lossmith.models.linear.inference import Inference
from lossmith.models.linear.summary import Coefficient, Summary
from lossmith.models.validation.held_out import Validation
from lossmith.report.records import records_of


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """What `pickle.dump` or `joblib.dump` wrote, with this version of lossmith or with 0.1.

    The model may be inside something else, such as a pipeline or a search. Like any pickle, the
    file can run code as it loads, so open only those that you trust.
    """
    with Path(path).open("rb") as file, _validate_fileobject_and_memmap(file, path) as (plain, _):
        try:
            return _Unpickler(plain).load()
        except (pickle.UnpicklingError, EOFError, KeyError) as error:
            raise InputError(f"{os.fspath(path)} is not a pickle, or is cut short.") from error


class _Unpickler(NumpyUnpickler):  # type: ignore[misc]
    def __init__(self, file: Any) -> None:
        super().__init__("", file, ensure_native_byte_order=True)
        self.unfinished: list[Any] = []

    def find_class(self, module: str, name: str) -> Any:
        old = f"{module}.{name}"
        if module.partition(".")[0] != "lossmith":
            return super().find_class(module, name)
        if kind := _TO_FINISH.get(old.removeprefix("lossmith.")):

            def new(_: type) -> Any:
                self.unfinished.append(object.__new__(kind))
                return self.unfinished[-1]

            return type(name, (), {"__new__": new})
        try:
            return _NOW.get(old.removeprefix("lossmith.")) or super().find_class(module, name)
        except (ImportError, AttributeError):
            raise InputError(
                f"The pickle holds a {old}. Only models, and the losses, metrics and scorers in "
                "them, carry over from another version."
            ) from None

    def load(self) -> Any:
        loaded = super().load()
        for item in self.unfinished:
            _finish(item)
        return loaded


def _declared(packed: bytes) -> Metric:
    """A user's own loss or metric, or a sum of losses."""
    old = SimpleNamespace(**_Unpickler(io.BytesIO(packed)).load())
    made: Metric
    if old.task == "any":
        is_higher = old.best == "higher"
        made = decorators.metric(old.formula.function, name=old.name, greater_is_better=is_higher)
    elif isinstance(old.formula, SimpleNamespace):
        made = sum(factor * term for factor, term in old.formula.terms)  # type: ignore[assignment]
    else:
        made = decorators.objective(
            old.formula,
            name=old.name,
            task=old.task,
            link=old.link.name,
            domain={"y": old.domain.truth, "p": old.domain.prediction},
            multiclass=old.columns == "always",
        )
    return type(made)(replace(made.definition, token=old.token))  # so that its copies stay equal


def _bound(metric: Metric, params: dict[str, Any]) -> Metric:
    return metric.with_params(**params)


def _needing(given: Any, needs: Any) -> Any:
    """A user's metrics did not say what they take from a classifier. They get what they got."""
    if isinstance(given, list | tuple):
        return type(given)(_needing(item, needs) for item in given)
    if not isinstance(given, Metric) or given.task.name != "any":
        return given
    params = {name: value for name, value in given.params.items() if value is not None}
    return Metric(replace(given.definition, needs=given.definition.needs or needs), params)


def _finish(item: Any) -> None:
    if isinstance(item, Validation):
        old = vars(item)
        later = (x for x in fields(item) if x.name not in old)  # most have a default on the class
        old |= {x.name: x.default_factory() for x in later if callable(x.default_factory)}
        old["records"] = records_of(old.pop("rows"))
        return
    if isinstance(item, Scorer):
        if isinstance(item._score_func, SimpleNamespace):
            item.__init__(_needing(item.metric, "labels"))  # type: ignore[misc]
        return
    if item._kind == "Classifier":
        needs = "probabilities" if hasattr(item, "predict_proba") else "scores"
        item.metrics = _needing(item.metrics, needs)
        item.early_stopping = _needing(item.early_stopping, needs)
    if isinstance(item, BoostedModel) and getattr(item, "best_iteration_", None) is not None:
        _drop_later_rounds(item.estimator_, item.best_iteration_ + 1)
    if isinstance(item, BoostedModel) and hasattr(item, "estimator_"):
        item._fold_start()


def _drop_later_rounds(estimator: Any, rounds: int) -> None:
    """Those after the best one, which no prediction used."""
    if hasattr(estimator, "shrink"):
        estimator.shrink(rounds)
    elif hasattr(estimator, "booster_"):
        estimator.booster_.model_from_string(estimator.booster_.model_to_string(rounds))
    elif estimator.booster != "gblinear":
        estimator._Booster = estimator.get_booster()[:rounds]


_TO_FINISH: dict[str, type] = {
    "training.linear.LinearRegressor": LinearRegressor,
    "training.linear.LinearClassifier": LinearClassifier,
    "adapters.boosted.BoostedRegressor": BoostedRegressor,
    "adapters.boosted.BoostedClassifier": BoostedClassifier,
    "adapters.sklearn.Scorer": Scorer,
    "training.validation.Validation": Validation,
}
_NOW: dict[str, Any] = {
    "core.definition._built_in": get,
    "core.definition._unpacked": _declared,
    "core.metric.Metric": _bound,
    "core.objective.RowMean": _bound,
    "core.objective.Objective": _bound,
    "core.domains.Interval": Interval,
    "core.domains.Domain": SimpleNamespace,
    "core.links.Link": SimpleNamespace,
    "core.sums.Sum": SimpleNamespace,
    "core.custom._WholeArrays": SimpleNamespace,
    "adapters.sklearn._Unsigned": SimpleNamespace,
    "adapters.lightgbm.LightGBMCallbacks": lightgbm.LightGBMCallbacks,
    "adapters.xgboost.XGBoostCallbacks": xgboost.XGBoostCallbacks,
    "adapters.catboost.CatBoostCallbacks": catboost.CatBoostCallbacks,
    "adapters.catboost.Loss": catboost.Loss,
    "adapters.catboost.Score": catboost.Score,
    "adapters.curvature.Calibration": Calibration,
    "training.diagnosis.Diagnosis": Diagnosis,
    "training.inference.Inference": Inference,
    "training.summary.Summary": Summary,
    "training.summary.Coefficient": Coefficient,
}
