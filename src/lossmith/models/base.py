"""What every estimator shares: how it reads its data, and turns raw scores into predictions."""

import math
from copy import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lossmith.adapters.matching import check_is_for_classes, for_classes, for_regression
from lossmith.catalog import get, get_objective
from lossmith.errors import InputError
from lossmith.evaluation.selection import Metrics, select
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.models import samples
from lossmith.models.history import History
from lossmith.models.samples import Samples, as_input_error


class Model(BaseEstimator):  # type: ignore[misc]
    """A family of models adds `_features`, `_train` and `_scores`. `Regressor` or `Classifier`
    adds what the target means."""

    _family: ClassVar[str]  # the start of its estimators' names
    objective: str | Metric
    metrics: Metrics
    early_stopping: bool | str | Metric
    patience: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        **options: Any,
    ) -> Self:
        """The validation rows, if given, are scored in `history_` and decide early stopping.

        Other options go to a booster's own `fit`.
        """
        self._check_counts("patience")
        options = {name: copy(x) if x is self else x for name, x in options.items()}
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # a fit that fails must not leave half of the last one
        training = self._read(X, y, sample_weight, reset=True)
        self.objective_ = self._adopt(get_objective(self.objective), training)
        training, validation = self._encoded(training), None
        if X_val is not None:
            validation = self._encoded(self._read(X_val, y_val, sample_weight_val, "_val"))
            if not self.objective_.task.has_classes:  # or a bad target would be a run of NaNs
                with as_input_error("y_val"):
                    self.objective_.best_constant(validation.y, sample_weight=validation.weights)
        elif y_val is not None:
            raise InputError("A validation set is X_val= and y_val=.")
        self.history_ = self._train(training, validation, **options).columns()
        return self

    def _check_counts(self, *names: str) -> None:
        for name in names:
            if not (isinstance(value := getattr(self, name), Integral) and int(value) > 0):
                raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")

    def _read(self, X: Any, y: Any, weights: Any, suffix: str = "", reset: bool = False) -> Samples:
        with as_input_error():
            features = self._features(X, f"X{suffix}", reset)
            return samples.read_samples(self, X, y, weights, suffix)._replace(X=features)

    def _raw(self, X: Any) -> Array:
        check_is_fitted(self)
        with as_input_error():
            features = self._features(X, "X", False)
        return self._scores(features)  # type: ignore[no-any-return]

    def _watched(self) -> tuple[tuple[Metric, ...], Metric | None]:
        """The metrics to record, and the one that `early_stopping` names."""
        stop, options = self.early_stopping, {"raw": False, "pos_label": None, "labels": None}
        monitor = None if isinstance(stop, bool | np.bool_) else select([stop], options)[0]
        return select(self.metrics or None, options), monitor

    def _history(self, metrics: Any, monitor: Metric | None, **rule: Any) -> History:
        return History(self.objective_, self._labels, self.n_features_in_, metrics, monitor, **rule)

    @property
    def _labels(self) -> list[Any]:
        return np.array(getattr(self, "classes_", ())).tolist()  # type: ignore[no-any-return]

    @property
    def _declared(self) -> Metric | None:
        """A wrong name is left for `fit` to report."""
        try:
            return get(self.objective)
        except InputError:
            return None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._family == "Boosted"
        return tags


class Regressor(RegressorMixin, Model):  # type: ignore[misc]
    _kind = "Regressor"

    def predict(self, X: Any) -> Array:
        """On the scale of the target, whatever the objective's link."""
        raw = self._raw(X)
        return raw if self.objective_.link == "identity" else self.objective_.link.inverse(raw)

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        return for_regression(objective, self._family)

    def _encoded(self, rows: Samples) -> Samples:
        return rows._replace(y=samples.as_numbers(rows.y, self._family))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if objective := self._declared:
            tags.target_tags.positive_only = objective.domain.truth.low > -math.inf
        return tags


def _gives_probabilities(model: Model) -> bool:
    objective = getattr(model, "objective_", None) or model._declared
    if objective is None or objective.link != "logit":
        raise AttributeError(f"{model.objective} gives no probabilities. Use decision_function.")
    return True


class Classifier(ClassifierMixin, Model):  # type: ignore[misc]
    _kind = "Classifier"

    def decision_function(self, X: Any) -> Array:
        """The raw scores: one a row for two classes, and otherwise one for each class."""
        return self._raw(X)

    def predict(self, X: Any) -> Array:
        z = self._raw(X)
        return self.classes_.take(z.argmax(axis=1) if z.ndim == 2 else z > 0)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. Only for an objective with the logit link."""
        z, inverse = self._raw(X), self.objective_.link.inverse
        return inverse(z) if z.ndim == 2 else np.column_stack([inverse(-z), inverse(z)])

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        check_is_for_classes(objective, self._family)
        self.classes_ = samples.classes_in(training, self._family)
        return for_classes(objective, self._labels)

    def _encoded(self, rows: Samples) -> Samples:
        return rows._replace(y=samples.class_positions(rows, self.classes_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if objective := self._declared:
            tags.classifier_tags.multi_class = objective.definition.class_columns != "never"
        return tags
