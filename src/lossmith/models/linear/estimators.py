"""Linear models that minimise any objective, as scikit-learn estimators."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_random_state

from lossmith.adapters.matching import check_is_for_classes, for_classes, for_regression
from lossmith.catalog import get, get_objective
from lossmith.errors import InputError, count_of
from lossmith.evaluation.selection import Metrics, select
from lossmith.inputs.columns import Array, is_number
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.models.linear.diagnosis import diagnose
from lossmith.models.linear.history import History
from lossmith.models.linear.inference import infer
from lossmith.models.linear.likelihood import mean_log_likelihood
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers import Solution, solve
from lossmith.models.linear.solvers.descent import descend
from lossmith.models.linear.summary import Coefficient, Summary
from lossmith.models.samples import (
    Samples,
    as_numbers,
    class_positions,
    classes_in,
    feature_names,
    read_features,
    read_samples,
    target_called,
)


@dataclass(eq=False, repr=False)
class LinearModel(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share."""

    objective: str | Metric = "mse"
    _: KW_ONLY
    l1: float = 0.0
    l2: float = 0.0
    fit_intercept: bool = True
    solver: str = "auto"
    metrics: Metrics = None
    early_stopping: bool | str | Metric = False
    patience: int = 10
    max_iter: int = 1000
    tol: float = 1e-10
    batch_size: int | None = None
    random_state: Any = 0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """The validation rows, if given, are scored in `history_` and decide early stopping."""
        self._check_parameters()
        self.__dict__.pop("coef_", None)  # a fit that fails must not leave half of the last one
        training = read_samples(self, X, y, sample_weight, reset=True)
        self.objective_ = self._adopt(get_objective(self.objective), training)
        training, validation = self._encoded(training), None
        if X_val is not None:
            held_out = read_samples(self, X_val, y_val, sample_weight_val, suffix="_val")
            validation = self._encoded(held_out)
        elif self.early_stopping or y_val is not None:
            raise InputError("A validation set, which early_stopping needs, is X_val= and y_val=.")

        problem = self._problem(training)
        stop, options = self.early_stopping, {"raw": False, "pos_label": None, "labels": None}
        metrics = select(self.metrics or None, options)
        monitor = bool(stop) if isinstance(stop, bool | np.bool_) else select([stop], options)[0]
        history = History(
            problem, training, validation, metrics, self._labels(), monitor, self.patience
        )
        solution = self._solve(problem, history)
        theta = history.finish(solution.theta)

        self.history_, self.n_iter_ = history.columns(), len(history.records)
        self.best_iteration_ = history.best
        names, by_descent = feature_names(self), self.solver == "gd"
        self._diagnosis = diagnose(problem, solution, history, names, by_descent)
        self._inference = infer(problem, history.scores, self._diagnosis)
        self._loss, self._rows = history.loss, len(training.y)
        self._log_likelihood = mean_log_likelihood(problem, history.loss)
        if self._log_likelihood is not None:
            weights = training.weights
            self._log_likelihood *= self._rows if weights is None else float(weights.sum())
        self._keep(*problem.coefficients(theta))
        return self

    @property
    def log_likelihood_(self) -> float:
        """Of the training rows, each counted as often as its weight, without the penalties."""
        check_is_fitted(self)
        if self._log_likelihood is None:
            raise AttributeError(
                f"{self.objective_} has no log_likelihood_: it is not a likelihood."
            )
        return self._log_likelihood

    def summary(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Summary:
        """The coefficients, with standard errors where they are valid, and measures of the fit.

        After a large fit, give the training data again for the figures that take a pass over it.
        """
        check_is_fitted(self)
        found = self._inference
        if X is not None:
            training = self._encoded(read_samples(self, X, y, sample_weight))
            problem, scores = self._problem(training), self._scores(training.X)
            loss = problem.loss.total(problem.values(scores))
            noise = 1e-12 * abs(problem.value(problem.start))
            if len(scores) != self._rows or not math.isclose(
                loss, self._loss, rel_tol=1e-6, abs_tol=noise
            ):
                raise InputError("summary() takes the X, y and sample_weight that fit() was given.")
            found = infer(problem, scores, self._diagnosis, thorough=True)

        values = np.column_stack([np.ravel(self.intercept_), np.atleast_2d(self.coef_)])
        errors = np.full(values.shape, np.nan) if found.errors is None else found.errors.T
        freedom = np.broadcast_to(np.transpose(found.freedom), values.shape)
        labels = self._labels() if len(values) > 1 else [None]
        rows = [
            Coefficient.of(label, term, float(values[k, j]), float(errors[k, j]), freedom[k, j])
            for k, label in enumerate(labels)
            for j, term in enumerate(["(intercept)", *feature_names(self)])
            if j or self.fit_intercept
        ]
        statistics = {"objective": self.history_["objective"][self.best_iteration_]}
        if self._log_likelihood is not None:
            statistics["log_likelihood"] = self._log_likelihood
        statistics = {name: float(x) for name, x in (statistics | found.statistics).items()}
        title = f"{type(self).__name__}: {self.objective_}, {count_of(self._rows)}"
        return Summary(title, rows, statistics, self._diagnosis.notes + found.notes)

    def _check_parameters(self) -> None:
        for name in ("l1", "l2", "tol"):
            if not (is_number(value := getattr(self, name)) and 0 <= value < math.inf):
                raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}.")
        for name in ("max_iter", "patience", *["batch_size"] * (self.batch_size is not None)):
            if not (isinstance(value := getattr(self, name), Integral) and int(value) > 0):
                raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if self.solver not in ("auto", "gd"):
            raise InputError(f'solver must be "auto" or "gd", not {self.solver!r}.')
        if self.batch_size and self.solver != "gd":
            raise InputError('batch_size is for solver="gd".')

    def _problem(self, training: Samples) -> Problem:
        classes = len(self._labels())
        with target_called("y"):
            return Problem(
                self.objective_,
                *training,
                l1=float(self.l1),
                l2=float(self.l2),
                fit_intercept=bool(self.fit_intercept),
                classes=classes if classes > 2 else 0,
            )

    def _solve(self, problem: Problem, history: History) -> Solution:
        limits: dict[str, Any] = {"max_iter": self.max_iter, "tol": self.tol, "watch": history}
        if self.solver == "auto":
            return solve(problem, **limits)
        random = check_random_state(self.random_state)
        return descend(problem, batch_size=self.batch_size, random=random, **limits)

    def _scores(self, X: Any) -> Array:
        return X @ np.atleast_2d(self.coef_).T + self.intercept_  # type: ignore[no-any-return]

    def _raw(self, X: Any) -> Array:
        check_is_fitted(self)
        scores = self._scores(read_features(self, X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What differs between regression and classification

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        """Check that the objective suits the estimator and the target, and learn any classes."""
        raise NotImplementedError

    def _encoded(self, samples: Samples) -> Samples:
        raise NotImplementedError

    def _labels(self) -> list[Any]:
        return []

    def _keep(self, coef: Array, intercept: Array) -> None:
        self.coef_: Array = coef
        self.intercept_: Any = intercept


class LinearRegressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    """Minimises the weighted mean loss + ``l1``·|w|₁ + ``l2``/2·|w|². The intercept is free.

    Args:
        objective: A regression objective, or its name.
        l1: The lasso penalty, on the coefficients in the units of X.
        l2: The ridge penalty, likewise.
        fit_intercept: Whether to have an intercept.
        solver: ``"auto"`` for the exact optimum, or ``"gd"`` for gradient descent.
        metrics: What to record in `history_` beside the objective.
        early_stopping: A metric to follow on the validation set, or True for the objective.
        patience: How many iterations to wait for it to improve.
        max_iter: The most iterations. For gradient descent, each is a pass over the rows.
        tol: The relative gain in the objective that counts as none.
        batch_size: The rows in each step of gradient descent. By default, all.
        random_state: The seed that shuffles the batches.

    >>> model = LinearRegressor("mae").fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 100])
    >>> model.predict([[5]]).round(6)
    array([11.])
    """

    def predict(self, X: Any) -> Array:
        """On the scale of the target, whatever the objective's link."""
        raw = self._raw(X)
        return raw if self.objective_.link == "identity" else self.objective_.link.inverse(raw)

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        return for_regression(objective, "Linear")

    def _encoded(self, samples: Samples) -> Samples:
        return samples._replace(y=as_numbers(samples.y))

    def _keep(self, coef: Array, intercept: Array) -> None:
        self.coef_, self.intercept_ = coef[0], float(intercept[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if objective := _declared(self):
            tags.target_tags.positive_only = objective.domain.truth.low > -math.inf
        return tags


def _declared(model: LinearModel) -> Metric | None:
    """A wrong name is left for `fit` to report."""
    try:
        return get(model.objective)
    except InputError:
        return None


def _gives_probabilities(model: LinearModel) -> bool:
    objective = getattr(model, "objective_", None) or _declared(model)
    if objective is None or objective.link != "logit":
        raise AttributeError(f"{model.objective} gives no probabilities. Use decision_function.")
    return True


@dataclass(eq=False, repr=False)
class LinearClassifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """`LinearRegressor`'s counterpart for classes, with the same parameters.

    Of two classes, the second in `classes_` is the positive one. More have a score each.

    >>> model = LinearClassifier().fit([[0], [0], [0], [1], [1], [1]], list("aababb"))
    >>> model.predict_proba([[1]]).round(4)
    array([[0.3333, 0.6667]])
    """

    objective: str | Metric = "log_loss"

    def decision_function(self, X: Any) -> Array:
        """The raw scores: one a row for two classes, and otherwise one for each class."""
        return self._raw(X)

    def predict(self, X: Any) -> Array:
        scores = self._raw(X)
        positions = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
        return self.classes_[positions]  # type: ignore[no-any-return]

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. Only for an objective with the logit link."""
        scores, inverse = self._raw(X), self.objective_.link.inverse
        if scores.ndim == 2:
            return inverse(scores)
        return np.column_stack([inverse(-scores), inverse(scores)])

    def _adopt(self, objective: Objective, training: Samples) -> Objective:
        check_is_for_classes(objective, "Linear")
        self.classes_ = classes_in(training)
        return for_classes(objective, self._labels())

    def _encoded(self, samples: Samples) -> Samples:
        return samples._replace(y=class_positions(samples, self.classes_))

    def _labels(self) -> list[Any]:
        return self.classes_.tolist()  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if objective := _declared(self):
            tags.classifier_tags.multi_class = objective.definition.class_columns != "never"
        return tags
