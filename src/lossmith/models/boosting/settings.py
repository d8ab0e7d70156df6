"""The settings that a booster's estimator would ignore or misread under a custom objective."""

import math
from collections.abc import Collection, Sequence
from copy import deepcopy
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from lossmith.errors import InputError
from lossmith.frameworks import require
from lossmith.inputs.columns import Array
from lossmith.measures.objective import Objective
from lossmith.models.boosting.parameters import NEUTRAL, Parameters
from lossmith.models.samples import Samples, as_input_error

# An estimator can hold one of these without its user having chosen it.
_DEFAULT_OBJECTIVES = (None, "reg:squarederror", "binary:logistic", "multi:softprob", "RMSE")
_METHODS = ("boosting_type", "boosting", "boost", "booster")
_UNFIT_METHODS = {
    "dart": "DART drops and rescales earlier trees, so the scores that an objective or metric "
    "sees are not the final model's.",
    "rf": "LightGBM's forests take no custom objective.",
    "random_forest": "LightGBM's forests take no custom objective.",
}


def library_of(estimator: Any, kind: str = "") -> str:
    """With a `kind`, the estimator must be a "Regressor" or a "Classifier" of that library's."""
    for base in type(estimator).__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("lightgbm", "xgboost", "catboost") and base.__name__.endswith(kind):
            return package
    raise InputError(
        f"Boosted{kind} wraps an LGBM{kind}(), XGB{kind}() or CatBoost{kind}(), not "
        f"{type(estimator).__name__}."
    )


def adapter_of(estimator: Any, kind: str = "") -> ModuleType:
    """The module that drives the estimator."""
    require(library := library_of(estimator, kind))
    return import_module(f"lossmith.models.boosting.{library}")


def unfitted(estimator: Any) -> Any:
    """scikit-learn's `clone` refuses a CatBoost estimator that has a list among its settings."""
    return type(estimator)(**deepcopy(estimator.get_params(deep=False)))


class Settings:
    """Sorts the estimator's settings and `fit`'s options: passed on, applied here, or refused."""

    def __init__(self, estimator: Any, kind: str, options: dict[str, Any]) -> None:
        self.adapter, self._make = adapter_of(estimator, kind), type(estimator)
        table: Parameters = self.adapter.PARAMETERS
        self._passed: dict[str, Any] = unfitted(estimator).get_params(deep=False)
        self.options = {name: x for name, x in options.items() if x is not None}
        _refuse(table.refused, {n: x for n, x in self._passed.items() if _is_on(n, x)})
        _refuse(table.refused_in_fit, self.options)
        self.earlier = self.options.pop(table.earlier, None)
        self._applied: dict[str, Any] = {}
        self._names: dict[str, str] = {}  # as the user spelt them
        for role, names in table.applied.items():
            for name in names.split()[::-1]:  # so that the main name outranks its aliases
                value = self.options.pop(name, self._passed.pop(name, None))
                if value is not None:
                    self._applied[role], self._names[role] = value, name
        if self._applied.get("objective") not in _DEFAULT_OBJECTIVES:
            raise InputError(
                f"The estimator has {self._spelt('objective')}, but it would be trained on the "
                "wrapper's objective. Leave that setting out, and give the loss as "
                f"Boosted{kind}(estimator, objective=...)."
            )
        for name in _METHODS:
            if reason := _UNFIT_METHODS.get(str(self._passed.get(name)).lower()):
                raise InputError(f"{name}={self._passed[name]!r} is not supported. {reason}")

    def bare_estimator(self) -> Any:
        """A copy with the settings that are passed on."""
        return self._make(**self._passed)

    def stopping(self, otherwise: int, validation: Samples | None) -> tuple[Any, dict[str, float]]:
        """Whether to keep the best round, and when to stop. The booster's own rule comes first."""
        own = int(self._applied.get("patience", 0))
        patience = own if own > 0 else otherwise
        if not patience and self._passed.get("od_type") == "Iter":
            patience = 20  # CatBoost's default
        keeps_best = self._applied.get("use_best_model")
        if keeps_best is None:
            keeps_best = True if patience or self._passed.get("od_pval") else None
        if keeps_best and not self.can_go_back:
            raise InputError("gblinear cannot go back to its best round. Leave out early stopping.")
        if validation and self._is_on("metric"):
            raise InputError(
                f"The estimator has {self._spelt('metric')}, which would misread raw scores. "
                "Leave it out, and give the metric to the wrapper, as metrics= or early_stopping=."
            )
        if not validation and (patience or keeps_best):
            asked = [self._spelt(r) for r in ("patience", "use_best_model") if self._is_on(r)]
            asked += [name for name in ("od_pval", "od_type") if self._passed.get(name)]
            raise InputError(
                f"{(asked or ['early_stopping'])[0]} needs a validation set: X_val= and y_val=."
            )
        min_delta = float(self._applied.get("min_delta", 0)) if patience else 0.0
        return keeps_best, {"patience": patience or math.inf, "min_delta": min_delta}

    @property
    def can_go_back(self) -> bool:
        return self._passed.get("booster") != "gblinear"

    @property
    def positive_weight(self) -> float:
        return float(self._applied.get("scale_pos_weight", 1))

    def start(self, objective: Objective, rows: Samples, labels: Sequence[Any]) -> Any:
        """The raw score to boost from. The estimator's own choice comes first."""
        rows = weighted(rows, self.class_weights(rows, labels, self.adapter.NOT_IN_START))
        with as_input_error():
            start = rows.start(objective)
        if "boost_from_average" in self._applied and not self._is_on("boost_from_average"):
            start = np.zeros_like(start)
        if hasattr(self.adapter, "own_start"):
            start = self.adapter.own_start(self._applied, objective, rows, start)
        return start if np.ndim(start) else float(start)

    def class_weights(
        self, rows: Samples, labels: Sequence[Any], skip: Collection[str] = ()
    ) -> Array | None:
        """One for each of `labels`, from the training rows, whose y is a position in them."""
        roles = [r for r in ("class_weight", "scale_pos_weight", "balance") if self._is_on(r)]
        if len(clashing := [r for r in roles if self._names[r] != "class_weight"]) > 1:
            raise InputError(f"Give only one of {' and '.join(map(self._spelt, clashing))}.")
        factors = [self._factors(role, rows, labels) for role in roles if role not in skip]
        return np.prod(factors, axis=0) if factors else None

    def _factors(self, role: str, rows: Samples, labels: Sequence[Any]) -> Any:
        name, value = self._names[role], self._applied[role]
        is_general = role == "class_weight" or name == "auto_class_weights"
        if not labels or not (is_general or len(labels) == 2):
            wanted = "a classifier" if is_general else "a classifier of two classes"
            raise InputError(f"{self._spelt(role)} is for {wanted}. Use sample_weight=.")
        if role == "scale_pos_weight":
            return [1.0, self.positive_weight]
        if role == "balance":  # CatBoost balances the classes' weights, and LightGBM their counts
            sizes = np.bincount(rows.y, rows.weights if is_general else None)
            return (sizes.max() / sizes) ** (0.5 if value == "SqrtBalanced" else 1)
        if not isinstance(value, str | dict):
            if len(value) != len(labels):
                raise InputError(
                    f"{name} has {len(value)} weights, but y has {len(labels)} classes."
                )
            value = dict(zip(labels, value, strict=True))
        return compute_class_weight(value, classes=np.array(labels), y=np.array(labels)[rows.y])

    def _is_on(self, role: str) -> bool:
        return _is_on(role, self._applied.get(role))

    def _spelt(self, role: str) -> str:
        return f"{self._names[role]}={self._applied[role]!r}"


def weighted(rows: Samples, class_weights: Array | None) -> Samples:
    """The rows, with the weights of their classes in their own."""
    if class_weights is None:
        return rows
    own = 1.0 if rows.weights is None else rows.weights
    return rows._replace(weights=own * class_weights[rows.y])


def _is_on(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return value.lower() not in ("", "none", "false", "-")
    return value is not None and not (np.isscalar(value) and value == NEUTRAL.get(name, 0))


def _refuse(reasons: dict[str, str], given: Collection[str]) -> None:
    for names, reason in reasons.items():
        for name in names.split():
            if name in given:
                raise InputError(f"{name}= is not taken. {reason}")
