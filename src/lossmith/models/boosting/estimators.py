"""scikit-learn estimators that train LightGBM, XGBoost or CatBoost on any objective."""

from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from lossmith.errors import InputError
from lossmith.evaluation.selection import Metrics
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.base import Classifier, Model, Regressor
from lossmith.models.boosting.assignment import Assignment, Correction, ValidationSet
from lossmith.models.boosting.export import exported, fold_start
from lossmith.models.boosting.settings import Settings, adapter_of, library_of, unfitted, weighted
from lossmith.models.boosting.stalls import check_progress
from lossmith.models.categories import Categories, as_categorical, booster_levels
from lossmith.models.history import History
from lossmith.models.objectives import scorer
from lossmith.models.samples import Samples

_HELD_BACK, _LEAST_TO_HOLD_BACK = 2000, 100  # rows


@dataclass(eq=False, repr=False)
class BoostedModel(Model):
    _family = "Boosted"
    _levels = cast(Categories, {})  # of categorical features; an annotation would make a field

    estimator: Any
    objective: str | Metric = "mse"
    _: KW_ONLY
    metrics: Metrics = None
    early_stopping: bool | str | Metric | None = None
    patience: int = 10

    def _train(self, training: Samples, held_out: Samples | None, **options: Any) -> History:
        settings, labels = Settings(self.estimator, self._kind, options), self._labels
        self.start_ = constant = settings.start(self.objective_, training, labels)
        if (earlier := settings.earlier) is not None:
            earlier, self.start_ = self._resume(earlier, settings)
        keeps_best, rule = settings.stopping(self.patience if self.early_stopping else 0, held_out)
        metrics, monitor = self._watched()
        if metrics and not held_out:
            raise InputError("A validation set, which metrics need, is X_val= and y_val=.")
        # Trees learn their own rows by heart, so only other rows show how wide a spread must be.
        is_guarded = self.early_stopping is None and self.objective_.width and settings.can_go_back
        if parts := is_guarded and not held_out and _held_back(training):
            training, held_out = parts
        if is_guarded and held_out and keeps_best is None:
            keeps_best = True
        if metrics and not self.early_stopping:  # the booster's own setting may still stop it
            monitor = metrics[0]
        history = self._history(metrics, None if monitor == self.objective_ else monitor, **rule)
        own = scorer(self.objective_, self.objective_, labels, None)
        history.scorers = {"objective": own, **history.scorers}
        class_weights = settings.class_weights(training, labels)
        if held_out and settings.adapter.PARAMETERS.weighs_validation:
            held_out = weighted(held_out, class_weights)
        validation = correction = None
        if held_out:
            is_enough = parts or len(held_out.y) >= _LEAST_TO_HOLD_BACK
            if self.objective_.width and keeps_best and is_enough:
                correction = Correction(self.objective_, held_out)
            validation = ValidationSet(held_out, self.start_, history, keeps_best, correction)
        asked = Assignment(
            objective=self.objective_,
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
        self.best_iteration_, pace = settings.adapter.fit(estimator, asked)
        self.estimator_ = estimator
        check_progress(asked, self._scores, pace)
        if correction:
            self.start_ = self.start_ + correction.best()
        self._fold_start()
        return history

    def export(self) -> Any:
        """The library's own booster, which predicts what this model does without lossmith.

        If the library lacks the objective's link, it predicts raw scores, and a warning says so.
        """
        check_is_fitted(self)
        return exported(self.estimator_, self.objective_.link, self._labels, self._rounds)

    def _fold_start(self) -> None:
        fold_start(self.estimator_, self.start_)
        self.start_ = self.start_ - self.start_

    @property
    def _rounds(self) -> int | None:
        return None if self.best_iteration_ is None else self.best_iteration_ + 1

    @property
    def feature_importances_(self) -> Any:
        check_is_fitted(self)
        return self.estimator_.feature_importances_

    def _resume(self, model: Any, settings: Settings) -> tuple[Any, Any]:
        """The booster to go on from, and the start that its raw scores leave out."""
        if isinstance(model, BoostedModel):
            check_is_fitted(model)
            ours = settings.adapter, self.objective_.link, self._labels
            theirs = adapter_of(model.estimator_), model.objective_.link
            if ours != (*theirs, model._labels):
                raise InputError(
                    f"The model in {settings.adapter.PARAMETERS.earlier}= must have this one's "
                    "library, link and classes."
                )
            if model._levels not in ({}, self._levels):
                raise InputError(
                    f"The model in {settings.adapter.PARAMETERS.earlier}= has other categories. "
                    "Give these rows' columns a categorical type with its levels, in its order."
                )
            model = model.estimator_
        booster, start = settings.adapter.resume(model)
        start = np.resize(np.asarray(start, float), np.shape(self.start_))
        return booster, start if start.ndim else float(start)

    def _features(self, X: Any, name: str, reset: bool) -> Any:
        X = validate_data(self, X, reset=reset, skip_check_array=True)
        library = library_of(getattr(self, "estimator_", self.estimator), self._kind)
        names = getattr(self, "feature_names_in_", ())
        if reset:
            self._levels = booster_levels(X, names, with_text=library != "catboost")
        if library == "catboost" or not (self._levels and hasattr(X, "columns")):
            return X
        # LightGBM ends the process on Arrow's categories, and XGBoost garbles names beyond ASCII.
        return as_categorical(X, names, self._levels, only_ascii=library == "xgboost")

    def _scores(self, X: Any) -> Array:
        raw = adapter_of(self.estimator_).raw_scores(self.estimator_, X, self._rounds)
        return np.asarray(raw, float) + self.start_  # type: ignore[no-any-return]

    def __sklearn_clone__(self) -> Any:
        twin = Model.__sklearn_clone__(copy(self).set_params(estimator=None))
        return twin.set_params(estimator=unfitted(self.estimator))


def _held_back(rows: Samples) -> tuple[Samples, Samples] | None:
    """The rows to train on, and the rest. They are dealt in the order of their targets."""
    counted = np.arange(len(rows.y)) if rows.weights is None else np.flatnonzero(rows.weights)
    if len(counted) < _LEAST_TO_HOLD_BACK:
        return None
    step = int(np.clip(len(counted) // _HELD_BACK, 5, 20))
    held = np.sort(counted[np.argsort(rows.y[counted], kind="stable")][step // 2 :: step])
    return rows.take(np.delete(np.arange(len(rows.y)), held)), rows.take(held)


class BoostedRegressor(Regressor, BoostedModel):
    """A LightGBM, XGBoost or CatBoost regressor, trained on any objective.

    Args:
        estimator: An ``LGBMRegressor``, ``XGBRegressor`` or ``CatBoostRegressor``. It is cloned,
            and must not have an objective of its own.
        objective: A regression objective, or its name.
        metrics: What to record in `history_` beside the objective, on the validation set.
        early_stopping: A metric to follow on the validation set, or True for the objective.
            By default, a fit with outputs uses the validation set, or else holds back some of its
            rows, to choose the last round and to calibrate. False never does.
        patience: How many rounds to wait for it to improve.
    """


@dataclass(eq=False, repr=False)
class BoostedClassifier(Classifier, BoostedModel):
    """`BoostedRegressor`'s counterpart for classes, with the same parameters.

    Of two classes, the second in `classes_` is the positive one. More have a score each.
    """

    objective: str | Metric = "log_loss"
