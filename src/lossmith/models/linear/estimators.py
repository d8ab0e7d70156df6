"""Linear models that minimise any objective, as scikit-learn estimators."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_random_state

from lossmith.errors import InputError, count_of
from lossmith.evaluation.selection import Metrics
from lossmith.inputs.columns import Array, is_number
from lossmith.measures.metric import Metric
from lossmith.models.base import Classifier, Model, Regressor
from lossmith.models.categories import baseline_notes
from lossmith.models.history import History
from lossmith.models.linear.diagnosis import diagnose
from lossmith.models.linear.inference import infer
from lossmith.models.linear.likelihood import mean_log_likelihood
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers import Solution, solve
from lossmith.models.linear.solvers.descent import descend
from lossmith.models.linear.summary import Coefficient, Summary
from lossmith.models.linear.watcher import Watcher
from lossmith.models.samples import Samples, as_input_error, feature_names, read_features


@dataclass(eq=False, repr=False)
class LinearModel(Model):
    _family, _features = "Linear", read_features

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

    def _train(self, training: Samples, validation: Samples | None) -> History:
        self._check_parameters()
        if self.early_stopping and not validation:
            raise InputError("A validation set, which early_stopping needs, is X_val= and y_val=.")
        patience = self.patience if self.early_stopping else math.inf
        history = self._history(*self._watched(), patience=patience)
        problem = self._problem(training)
        watcher = Watcher(history, problem, training, validation)
        solution = self._solve(problem, watcher)
        theta = watcher.finish(solution.theta)

        self.n_iter_, self.best_iteration_ = len(history.records), history.best
        names, by_descent = partial(feature_names, self), self.solver == "gd"
        self._diagnosis = diagnose(problem, solution, watcher, names, by_descent)
        self._inference = infer(problem, watcher.scores, self._diagnosis)
        self._loss, self._rows = watcher.loss, len(training.y)
        self._log_likelihood = mean_log_likelihood(problem, watcher.loss)
        if self._log_likelihood is not None:
            weights = training.weights
            self._log_likelihood *= self._rows if weights is None else float(weights.sum())
        self.coef_: Any
        self.intercept_: Any
        self.coef_, self.intercept_ = problem.design.coefficients(theta)
        if not (self._labels or self.objective_.width):
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        return history

    @property
    def log_likelihood_(self) -> float:
        """Of the training rows, each counted as often as its weight, without the penalties."""
        check_is_fitted(self)
        if self._log_likelihood is None:
            raise AttributeError(
                f"{self.objective_} has no log_likelihood_: it is not a likelihood."
            )
        return self._log_likelihood

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        columns: Any = None,
        offset: Any = None,
    ) -> Summary:
        """The coefficients, with standard errors where they are valid, and measures of the fit.

        After a large fit, give the training data again for the figures that take a pass over it.
        """
        check_is_fitted(self)
        found = self._inference
        if X is not None:
            training = self._read(X, y, sample_weight, columns, offset)
            problem, scores = self._problem(training), self._scores(training.X)
            scores = scores.reshape(len(scores), -1)
            loss = problem.loss.total(problem.values(scores))
            noise = 1e-12 * abs(problem.value(problem.start))
            if len(scores) != self._rows or not math.isclose(
                loss, self._loss, rel_tol=1e-6, abs_tol=noise
            ):
                raise InputError(
                    "summary() takes the X, y, weights, columns and offset that fit() was given."
                )
            found = infer(problem, scores, self._diagnosis, thorough=True)

        values = np.column_stack([np.ravel(self.intercept_), np.atleast_2d(self.coef_)])
        errors = np.full(values.shape, np.nan) if found.errors is None else found.errors.T
        freedom = np.broadcast_to(np.transpose(found.freedom), values.shape)
        labels = (self._labels or self.objective_.outputs) if len(values) > 1 else [None]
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
        notes = [*self._diagnosis.notes, *found.notes, *baseline_notes(self.categories_)]
        return Summary(title, rows, statistics, notes)

    def _check_parameters(self) -> None:
        for name in ("l1", "l2", "tol"):
            if not (is_number(value := getattr(self, name)) and 0 <= value < math.inf):
                raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}.")
        self._check_counts("max_iter", *["batch_size"] * (self.batch_size is not None))
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if self.solver not in ("auto", "gd"):
            raise InputError(f'solver must be "auto" or "gd", not {self.solver!r}.')
        if self.batch_size and self.solver != "gd":
            raise InputError('batch_size is for solver="gd".')

    def _problem(self, training: Samples) -> Problem:
        classes = len(self._labels)
        with as_input_error():
            return Problem(
                self.objective_,
                training,
                l1=float(self.l1),
                l2=float(self.l2),
                fit_intercept=bool(self.fit_intercept),
                classes=classes if classes > 2 else 0,
            )

    def _solve(self, problem: Problem, watcher: Watcher) -> Solution:
        limits: dict[str, Any] = {"max_iter": self.max_iter, "tol": self.tol, "watch": watcher}
        if self.solver == "auto":
            return solve(problem, **limits)
        random = check_random_state(self.random_state)
        return descend(problem, batch_size=self.batch_size, random=random, **limits)

    def _scores(self, X: Any) -> Array:
        scores: Array = X @ np.atleast_2d(self.coef_).T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores


class LinearRegressor(Regressor, LinearModel):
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


@dataclass(eq=False, repr=False)
class LinearClassifier(Classifier, LinearModel):
    """`LinearRegressor`'s counterpart for classes, with the same parameters.

    Of two classes, the second in `classes_` is the positive one. More have a score each.

    >>> model = LinearClassifier().fit([[0], [0], [0], [1], [1], [1]], list("aababb"))
    >>> model.predict_proba([[1]]).round(4)
    array([[0.3333, 0.6667]])
    """

    objective: str | Metric = "log_loss"
