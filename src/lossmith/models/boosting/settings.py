"""The settings that a booster's estimator would ignore or misread under a custom objective."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from lossmith.errors import InputError
from lossmith.measures.objective import Objective
from lossmith.models.boosting.callbacks import Callbacks
from lossmith.models.samples import Samples, target_called

_CLASS_WEIGHTS = ("class_weight", "class_weights")
_BALANCERS = ("is_unbalance", "auto_class_weights")
_OBJECTIVES = ("objective", "objective_type", "app", "application", "loss", "loss_function")
# An estimator can hold one of these without its user having chosen it.
_DEFAULT_OBJECTIVES = (None, "reg:squarederror", "binary:logistic", "multi:softprob", "RMSE")
_METHODS = ("boosting_type", "boosting", "boost", "booster")
_STARTS = ("base_score", "boost_from_average")


def adapter_of(estimator: Any, kind: str) -> ModuleType:
    """The module that drives the estimator, which must be a "Regressor" or a "Classifier"."""
    for base in type(estimator).__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("lightgbm", "xgboost", "catboost") and base.__name__.endswith(kind):
            return import_module(f"lossmith.models.boosting.{package}")
    raise InputError(
        f"Boosted{kind} wraps an LGBM{kind}(), XGB{kind}() or CatBoost{kind}(), not "
        f"{type(estimator).__name__}."
    )


def unfitted(estimator: Any) -> Any:
    """scikit-learn's `clone` refuses a CatBoost estimator that has a list among its settings."""
    return type(estimator)(**deepcopy(estimator.get_params(deep=False)))


class Settings:
    """Takes them from the estimator, so that a wrapper can apply them itself."""

    def __init__(self, estimator: Any, kind: str) -> None:
        self.adapter, self._make = adapter_of(estimator, kind), type(estimator)
        self.given: dict[str, Any] = unfitted(estimator).get_params(deep=False)
        for name in _OBJECTIVES:
            if self.given.get(name) not in _DEFAULT_OBJECTIVES:
                raise InputError(
                    f"The estimator has {name}={self.given[name]!r}, but it would be trained on "
                    "the wrapper's objective. Leave that setting out, and give the loss as "
                    f"Boosted{kind}(estimator, objective=...)."
                )
        if any(str(self.given.get(name)).lower() == "dart" for name in _METHODS):
            raise InputError(
                "DART is not supported: it drops and rescales earlier trees, so the scores that an "
                "objective or metric sees are not the final model's. Use the default booster."
            )

    def bare_estimator(self) -> Any:
        """A copy with all the other settings."""
        taken = {*_CLASS_WEIGHTS, *_BALANCERS, "scale_pos_weight", *_OBJECTIVES, *_STARTS}
        taken.update(self.adapter.PATIENCE)
        return self._make(**{name: x for name, x in self.given.items() if name not in taken})

    def patience(self, otherwise: int | None) -> int | None:
        """The rounds to wait before stopping. To a booster, 0 or less means not to stop."""
        own = (int(self.given.get(name) or 0) for name in self.adapter.PATIENCE)
        patience = next((rounds for rounds in own if rounds > 0), otherwise)
        if patience and self.given.get("booster") == "gblinear":
            raise InputError("gblinear cannot go back to its best round. Leave out early stopping.")
        return patience

    def positive_weight(self, labels: Sequence[Any]) -> float:
        weight = self.given.get("scale_pos_weight")
        return 1.0 if weight is None or len(labels) != 2 else float(weight)

    def start(self, objective: Objective, rows: Samples, labels: Sequence[Any]) -> Any:
        """The raw score to boost from. The estimator's own choice comes first."""
        rows = self.weighted(rows, labels, self.adapter.NOT_IN_START)
        with target_called("y"):
            start = Callbacks(objective).start(rows.y, rows.weights)
        if self.given.get("boost_from_average") in (False, "false", "False"):
            start = np.zeros_like(start)
        if hasattr(self.adapter, "own_start"):
            start = self.adapter.own_start(self.given, objective, rows, start)
        return start if np.ndim(start) else float(start)

    def weighted(self, rows: Samples, labels: Sequence[Any], skip: Collection[str] = ()) -> Samples:
        """The rows, whose y is a position in `labels`, with the class weights in their own."""
        if not labels:
            return rows
        given = {name: x for name, x in self.given.items() if x is not None and name not in skip}
        factors = []
        for name in _CLASS_WEIGHTS:
            if name in given:
                weights = _by_label(name, given[name], labels)
                factors.append(compute_sample_weight(weights, np.array(labels)[rows.y]))
        if "scale_pos_weight" in given and len(labels) == 2:
            factors.append(np.where(rows.y == 1, self.positive_weight(labels), 1.0))
        for name in _BALANCERS:
            if given.get(name) not in (None, False, "false", "False", "None"):
                balanced = compute_sample_weight("balanced", rows.y)
                power = 0.5 if given[name] == "SqrtBalanced" else 1
                factors.append((balanced / balanced.min()) ** power)
        if factors and rows.weights is not None:
            factors.append(rows.weights)
        return rows._replace(weights=np.prod(factors, axis=0)) if factors else rows


def _by_label(name: str, weights: Any, labels: Sequence[Any]) -> Any:
    if isinstance(weights, str | dict):
        return weights
    if len(weights) != len(labels):
        raise InputError(f"{name} has {len(weights)} weights, but y has {len(labels)} classes.")
    return dict(zip(labels, weights, strict=True))
