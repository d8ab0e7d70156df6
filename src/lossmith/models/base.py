"""What every estimator shares: how it reads its data, and turns raw scores into predictions."""

import math
import os
from copy import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lossmith.adapters.matching import named_columns, offset_for
from lossmith.catalog import get, get_objective
from lossmith.errors import InputError, count_of
from lossmith.evaluation.selection import Metrics, select
from lossmith.formula.arranging import columns_taken
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models import samples
from lossmith.models.categories import Categories
from lossmith.models.history import History
from lossmith.models.objectives import trainable
from lossmith.models.samples import Samples, as_input_error
from lossmith.models.saving.state import save


class Model(BaseEstimator):  # type: ignore[misc]
    """A family adds `_features`, `_train` and `_scores`, and a kind the ways to predict."""

    _family: ClassVar[str]  # the start of its estimators' names
    objective: str | Metric
    metrics: Metrics
    early_stopping: bool | str | Metric | None
    patience: int
    categories_: Categories = {}  # noqa: RUF012
    has_offset_ = False

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        columns: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        columns_val: Any = None,
        offset_val: Any = None,
        **options: Any,
    ) -> Self:
        """Minimise the objective on these rows.

        Args:
            X: The features.
            y: The target.
            sample_weight: A weight for each row.
            columns: What the objective and the metrics take for each row, as a dict or a frame.
            offset: A number for each row, which is added to its raw score.
            X_val: With the other `_val` arguments, rows to score in `history_` and to stop by.
            options: A column by its own name, or a keyword of a booster's own `fit`.
        """
        self._check_counts("patience")
        options = {name: copy(x) if x is self else x for name, x in options.items()}
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # a fit that fails must not leave half of the last one
        columns = self._columns(columns, options)
        if "exposure" in options:
            raise InputError("Give an exposure as offset=np.log(exposure), under a log link.")
        training = self._read(X, y, sample_weight, columns, offset, reset=True)
        self.has_offset_, validation = offset is not None, None
        if X_val is not None:
            if (offset is None) != (offset_val is None):
                raise InputError("Give both offset= and offset_val=, or neither.")
            validation = self._read(
                X_val, y_val, sample_weight_val, columns_val, offset_val, "_val"
            )
            if not self.objective_.task.has_classes:  # or a bad target would be a run of NaNs
                with as_input_error("_val"):
                    validation.best_constant(self.objective_)
        elif any(x is not None for x in (y_val, columns_val, offset_val)):
            raise InputError("A validation set is X_val= and y_val=.")
        self.history_ = self._train(training, validation, **options).columns()
        return self

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        columns: Any = None,
        offset: Any = None,
        **named: Any,
    ) -> float:
        """Accuracy or R², or for an objective with outputs, its negated value."""
        p, objective = self.predict(X, **offset_for(self, offset)), self.objective_
        columns = self._columns(columns, named)
        if named:
            raise InputError(f"{objective} takes no column {next(iter(named))!r}.")
        if objective.width:
            own = {k: x for k, x in columns.items() if k in objective.definition.columns}
            return -float(objective(y, p, sample_weight=sample_weight, columns=own))
        usual = accuracy_score if objective.task.has_classes else r2_score
        return float(usual(y, p, sample_weight=sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model for `lossmith.load`, whole or not at all. The file has no code."""
        save(self, path)

    def _check_counts(self, *names: str) -> None:
        for name in names:
            if not (isinstance(value := getattr(self, name), Integral) and int(value) > 0):
                raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")

    def _columns(self, given: Any, keywords: dict[str, Any]) -> dict[str, Any]:
        """With those among the keywords, which are taken out."""
        taken = columns_taken(self._formulas())
        return named_columns(given, taken) | {k: keywords.pop(k) for k in taken if k in keywords}

    def _read(
        self,
        X: Any,
        y: Any,
        weights: Any,
        columns: Any,
        offset: Any,
        suffix: str = "",
        reset: bool = False,
    ) -> Samples:
        """With `reset`, these rows settle the features, the classes and the objective."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y{suffix} to be passed, but the target y is None."
            )
        with as_input_error(suffix):
            features = self._features(X, f"X{suffix}", reset)
            rows = samples.read_samples(X, y, weights, columns, self._formulas(), suffix)
        if reset and self._kind == "Classifier":
            self.classes_ = samples.classes_in(rows, self._family)
        if reset:
            self.objective_ = trainable(get_objective(self.objective), self._labels, self._family)
        if self._labels:
            y = samples.class_positions(rows, self.classes_)
        else:
            y = samples.as_numbers(rows.y, self._family)
        return rows._replace(X=features, y=y, offset=self._offset(X, offset, suffix))

    def _offset(self, X: Any, offset: Any, suffix: str = "") -> Array | None:
        """One number a row goes to the first output, or to each of several quantiles."""
        if offset is None:
            return None
        values, objective = samples.read_offset(X, offset, suffix), self.objective_
        width = objective.width or len(self._labels) * (len(self._labels) > 2)
        if values.ndim == 1 and objective.width:
            return np.outer(values, np.arange(width) < (width if objective.link.levels else 1))
        if values.shape[1:] != ((width,) if width else ()):
            raise InputError(
                f"offset{suffix} must have {count_of(width or 1, 'number')} a row, as the raw "
                f"scores do, but has shape {values.shape}."
            )
        return values

    def _raw(self, X: Any, offset: Any) -> Array:
        check_is_fitted(self)
        with as_input_error():
            features = self._features(X, "X", False)
        scores: Array = self._scores(features)
        return scores if offset is None else scores + self._offset(X, offset)

    def _formulas(self) -> list[Metric]:
        metrics, monitor = self._watched()
        return [get(self.objective), *metrics, *filter(None, [monitor])]

    def _watched(self) -> tuple[tuple[Metric, ...], Metric | None]:
        """The metrics to record, and the one that `early_stopping` names."""
        if not (self.metrics or self.early_stopping):
            return (), None
        stop, options = self.early_stopping, {"raw": False, "pos_label": None, "labels": None}
        monitor = None if isinstance(stop, bool | np.bool_ | None) else select([stop], options)[0]
        return select(self.metrics or None, options), monitor

    def _history(self, metrics: Any, monitor: Metric | None, **rule: Any) -> History:
        features = self.n_features_in_ + sum(len(x) - 2 for x in self.categories_.values())
        return History(self.objective_, self._labels, features, metrics, monitor, **rule)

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

    def _get_metadata_request(self) -> Any:
        """A row's columns and offset have one meaning, so routing need not be asked for them."""
        requests = super()._get_metadata_request()
        taken = columns_taken(self._formulas()) if self._declared else []
        for method in ("fit", "score", "predict", "predict_proba", "decision_function"):
            request = getattr(requests, method)
            for name in ["offset", *["columns", *taken] * (method in ("fit", "score"))]:
                if request.requests.get(name) is None:
                    request.add_request(param=name, alias=True)
        return requests

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._family == "Boosted"
        return tags


class Regressor(RegressorMixin, Model):  # type: ignore[misc]
    _kind, score = "Regressor", Model.score

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """On the scale of the target, whatever the link. Outputs have a column each."""
        raw = self._raw(X, offset)
        return raw if self.objective_.link == "identity" else self.objective_.link.inverse(raw)

    def predict_quantiles(self, X: Any, levels: Any, *, offset: Any = None) -> Array:
        """A column for each level, from the distribution that a built-in objective assumes."""
        p = self.predict(X, offset=offset)
        objective = self.objective_ if self.objective_.width else get_objective(self.objective)
        if not (fitted := objective.link.levels):
            return objective.quantiles(p, levels)
        places = np.isclose(np.reshape(levels, (-1, 1)), fitted, rtol=0, atol=1e-12)
        if not places.any(axis=1).all():
            raise InputError(f"The model has the levels {list(fitted)}, and not {levels!r}.")
        return p.reshape(len(p), -1)[:, places.argmax(axis=1)]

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
    _kind, score = "Classifier", Model.score

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The raw scores: one a row for two classes, and otherwise one for each class."""
        return self._raw(X, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        z = self._raw(X, offset)
        return self.classes_.take(z.argmax(axis=1) if z.ndim == 2 else z > 0)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """A column for each of `classes_`. Only for an objective with the logit link."""
        z, inverse = self._raw(X, offset), self.objective_.link.inverse
        return inverse(z) if z.ndim == 2 else np.column_stack([inverse(-z), inverse(z)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if objective := self._declared:
            tags.classifier_tags.multi_class = objective.definition.class_columns != "never"
        return tags
