"""scikit-learn estimators that train LightGBM, XGBoost or CatBoost on any objective."""

from copy import copy
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from lossmith.adapters.matching import check_is_for_classes, for_classes, for_regression, scorer
from lossmith.catalog import get, get_objective
from lossmith.errors import InputError
from lossmith.evaluation.selection import Metrics, names_of, select
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.models.boosting.job import Job, Stopping, Validation
from lossmith.models.boosting.progress import check_progress
from lossmith.models.boosting.settings import Settings, adapter_of, unfitted, weighted
from lossmith.models.samples import (
    Samples,
    as_numbers,
    class_positions,
    classes_in,
    read_targets,
    target_called,
)

_READING = {"raw": False, "pos_label": None, "labels": None}


@dataclass(eq=False, repr=False)
class BoostedModel(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share."""

    _kind: ClassVar[str]

    estimator: Any
    objective: str | Metric = "mse"
    _: KW_ONLY
    metrics: Metrics = None
    early_stopping: bool | str | Metric = False
    patience: int = 10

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
        """The validation rows are scored in `history_`. Other options go to the booster's `fit`."""
        last = copy(self)  # which may be the model to go on from
        self.__dict__.pop("estimator_", None)  # a fit that fails must not leave half of the last
        settings = Settings(self.estimator, self._kind, options)
        validate_data(self, X, skip_check_array=True)
        training = read_targets(self, X, y, sample_weight)
        self.objective_ = self._adopt(get_objective(self.objective), training)
        training, labels = self._encoded(training), self._labels()
        self.start_ = constant = settings.start(self.objective_, training, labels)
        if (earlier := settings.earlier) is not None:
            earlier, self.start_ = self._resume(last if earlier is self else earlier, settings)
        monitor, stop = self._stopping(settings, X_val is not None)
        class_weights, validation = settings.class_weights(training, labels), None
        if X_val is not None:
            validate_data(self, X_val, reset=False, skip_check_array=True)
            rows = self._encoded(read_targets(self, X_val, y_val, sample_weight_val, "_val"))
            if settings.adapter.PARAMETERS.weighs_validation:
                rows = weighted(rows, class_weights)
            validation = self._validation(rows, monitor, stop)
        elif self.metrics or y_val is not None:
            raise InputError(
                "A validation set, which metrics and early stopping need, is X_val= and y_val=."
            )
        if monitor.params.get("n_features", 0) is None:
            monitor = monitor.with_params(n_features=self.n_features_in_)
        job = Job(
            objective=self.objective_,
            monitor=monitor,
            start=self.start_,
            constant=constant,
            earlier=earlier,
            classes=len(labels),
            training=weighted(training, class_weights),
            validation=validation,
            options=settings.options,
            positive_weight=settings.positive_weight or 1,
        )
        estimator = settings.bare_estimator()
        self.best_iteration_, pace = settings.adapter.fit(estimator, job)
        history = validation.history if validation else {}
        self.history_ = {name: np.array(values) for name, values in history.items()}
        self.estimator_ = estimator
        check_progress(job, self._raw, pace)
        return self

    @property
    def feature_importances_(self) -> Any:
        check_is_fitted(self)
        return self.estimator_.feature_importances_

    def _resume(self, model: Any, settings: Settings) -> tuple[Any, Any]:
        """The booster to go on from, and the start that its raw scores leave out."""
        if not isinstance(model, BoostedModel):
            booster, start = settings.adapter.resume(model)
        else:
            check_is_fitted(model)
            ours = settings.adapter, self.objective_.link, self._labels()
            theirs = adapter_of(model.estimator_, model._kind), model.objective_.link
            if ours != (*theirs, model._labels()):
                raise InputError(
                    f"The model in {settings.adapter.PARAMETERS.earlier}= must have this one's "
                    "library, link and classes."
                )
            booster, start = settings.adapter.resume(model.estimator_)[0], model.start_
        start = np.resize(np.asarray(start, float), np.shape(self.start_))
        return booster, start if start.ndim else float(start)

    def _stopping(self, settings: Settings, has_validation: bool) -> tuple[Metric, Stopping]:
        """The metric to stop by, and when. The booster's own setting counts too."""
        if not (isinstance(self.patience, Integral) and self.patience > 0):
            raise InputError(f"patience must be a whole number, 1 or more, not {self.patience!r}.")
        stop = self.early_stopping
        rule = settings.stopping(self.patience if stop else None, has_validation)
        if not isinstance(stop, bool | np.bool_):
            return select([stop], _READING)[0], rule
        metrics = select(self.metrics or None, _READING)
        return metrics[0] if metrics and not stop else self.objective_, rule

    def _validation(self, rows: Samples, monitor: Metric, stop: Stopping) -> Validation:
        objective = self.objective_
        if not objective.task.has_classes:
            with target_called("y_val"):
                objective.best_constant(rows.y, sample_weight=rows.weights)
        metrics = [*select(self.metrics or None, _READING), *[monitor] * (monitor != objective)]
        metrics = list(dict.fromkeys(metrics))
        named = {"objective": objective, **dict(zip(names_of(metrics), metrics, strict=True))}
        named = {f"validation_{name}": metric for name, metric in named.items()}
        scorers = {
            name: scorer(metric, objective, self._labels(), self.n_features_in_)
            for name, metric in named.items()
        }
        monitored = next(name for name, metric in named.items() if metric == monitor)
        return Validation(rows, scorers, monitored, monitor.definition.best, stop)

    def _raw(self, X: Any) -> Array:
        check_is_fitted(self)
        validate_data(self, X, reset=False, skip_check_array=True)
        rounds = None if self.best_iteration_ is None else self.best_iteration_ + 1
        raw = adapter_of(self.estimator_, self._kind).raw_scores(self.estimator_, X, rounds)
        return np.asarray(raw, float) + self.start_  # type: ignore[no-any-return]

    def __sklearn_clone__(self) -> Any:
        twin = BaseEstimator.__sklearn_clone__(copy(self).set_params(estimator=None))
        return twin.set_params(estimator=unfitted(self.estimator))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    # What differs between regression and classification

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        raise NotImplementedError

    def _encoded(self, samples: Samples) -> Samples:
        raise NotImplementedError

    def _labels(self) -> list[Any]:
        return []


class BoostedRegressor(RegressorMixin, BoostedModel):  # type: ignore[misc]
    """A LightGBM, XGBoost or CatBoost regressor, trained on any objective.

    Args:
        estimator: An ``LGBMRegressor``, ``XGBRegressor`` or ``CatBoostRegressor``. It is cloned,
            and must not have an objective of its own.
        objective: A regression objective, or its name.
        metrics: What to record in `history_` beside the objective, on the validation set.
        early_stopping: A metric to follow on the validation set, or True for the objective.
        patience: How many rounds to wait for it to improve.
    """

    _kind = "Regressor"

    def predict(self, X: Any) -> Array:
        """On the scale of the target, whatever the objective's link."""
        raw = self._raw(X)
        return self.objective_.link.inverse(raw)

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        return for_regression(objective, "Boosted")

    def _encoded(self, samples: Samples) -> Samples:
        return samples._replace(y=as_numbers(samples.y, "Boosted"))


def _has_logit_link(model: BoostedModel) -> bool:
    return bool((getattr(model, "objective_", None) or get(model.objective)).link == "logit")


@dataclass(eq=False, repr=False)
class BoostedClassifier(ClassifierMixin, BoostedModel):  # type: ignore[misc]
    """`BoostedRegressor`'s counterpart for classes, with the same parameters.

    Of two classes, the second in `classes_` is the positive one. More have a score each.
    """

    _kind = "Classifier"

    objective: str | Metric = "log_loss"

    def decision_function(self, X: Any) -> Array:
        """The raw scores: one a row for two classes, and otherwise one for each class."""
        return self._raw(X)

    def predict(self, X: Any) -> Array:
        z = self._raw(X)
        return self.classes_.take(z.argmax(axis=1) if z.ndim == 2 else z > 0)

    @available_if(_has_logit_link)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. Only for an objective with the logit link."""
        z = self._raw(X)
        return self.objective_.link.inverse(z if z.ndim == 2 else np.column_stack([0 * z, z]))

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        check_is_for_classes(objective, "Boosted")
        self.classes_ = classes_in(training, "Boosted")
        return for_classes(objective, self._labels())

    def _encoded(self, samples: Samples) -> Samples:
        return samples._replace(y=class_positions(samples, self.classes_).astype(int))

    def _labels(self) -> list[Any]:
        return self.classes_.tolist()  # type: ignore[no-any-return]
