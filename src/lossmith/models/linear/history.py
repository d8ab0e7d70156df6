"""Score each iteration of a solver, and stop it when the validation score stops improving."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from lossmith.adapters.matching import scorer
from lossmith.errors import InputError, UndefinedMetricWarning
from lossmith.evaluation.selection import names_of
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.linear.problem import Problem
from lossmith.models.samples import Samples, target_called


class History:
    """A solver's watcher. `monitor` is the metric to stop by, or True for the validation loss."""

    def __init__(
        self,
        problem: Problem,
        training: Samples,
        validation: Samples | None,
        metrics: Sequence[Metric],
        classes: Sequence[Any],
        monitor: Metric | bool,
        patience: int,
    ) -> None:
        self.problem, self.training, self.validation = problem, training, validation
        self.patience = patience
        metrics = list(
            dict.fromkeys([*metrics, monitor] if isinstance(monitor, Metric) else metrics)
        )
        names = dict(zip(metrics, names_of(metrics), strict=True))
        self.scorers = {
            name: scorer(metric, problem.objective, classes, training.X.shape[1])
            for metric, name in names.items()
        }
        self.monitored, self.direction = "validation_objective" if monitor else None, "lower"
        if isinstance(monitor, Metric):
            self.monitored, self.direction = f"validation_{names[monitor]}", monitor.definition.best
        if validation:
            self._check(validation)
        self.records: list[dict[str, float]] = []
        self.complaints: dict[str, str] = {}  # about the latest record
        self.best, self._best_cost, self._theta = 0, np.inf, np.empty(0)
        self._best_theta: Array | None = None

    def _check(self, validation: Samples) -> None:
        """A target outside the objective's domain is an error, and not a run of NaNs."""
        objective = self.problem.objective
        if not objective.task.has_classes:
            with target_called("y_val"):
                objective.best_constant(validation.y, sample_weight=validation.weights)

    def __call__(self, theta: Array, scores: Array | None = None) -> bool:
        """A solver that has the training rows' raw scores to hand can spare a pass over X."""
        self.records.append(self._record(theta, scores))
        if not self.monitored:
            return False
        value = self.records[-1][self.monitored]
        cost = {"lower": value, "higher": -value, "zero": abs(value)}[self.direction]
        if cost < self._best_cost:
            self.best, self._best_theta, self._best_cost = len(self.records) - 1, theta.copy(), cost
        return self._best_theta is not None and len(self.records) - 1 - self.best >= self.patience

    def finish(self, last: Array) -> Array:
        """The theta to keep, given the solver's own. `scores` and `loss` are then for that one."""
        if self._best_theta is not None and self.best < len(self.records) - 1:
            last = self._best_theta
            self._record(last, None)
        else:
            if not np.array_equal(last.astype(float), self._theta):  # polished, or never watched
                self.records[-1:] = [self._record(last, None)]
            self.best = len(self.records) - 1
        for name, complaint in self.complaints.items():
            warnings.warn(f"{name} in history_: {complaint}", UndefinedMetricWarning, stacklevel=3)
        return last

    def columns(self) -> dict[str, Array]:
        return {name: np.array([row[name] for row in self.records]) for name in self.records[0]}

    @np.errstate(all="ignore")
    def _record(self, theta: Array, scores: Array | None) -> dict[str, float]:
        problem, self._theta, self.complaints = self.problem, theta.astype(float), {}
        self.scores = problem.design.predict(self._theta) if scores is None else scores
        self.loss = problem.loss.total(problem.values(self.scores))
        record = {"objective": self.loss + problem.penalty(theta)}
        record |= self._scored("", self.training, self.scores)
        if self.validation:
            X, y, weights = self.validation
            coef, intercept = problem.coefficients(theta)
            scores = X @ coef.T + intercept
            w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
            values = problem.values(scores) | {"y": np.ascontiguousarray(y), "w": w}
            record["validation_objective"] = problem.loss.total(values)
            record |= self._scored("validation_", self.validation, scores)
        return record

    def _scored(self, prefix: str, samples: Samples, scores: Array) -> dict[str, float]:
        """An early iterate may stray outside a metric's domain, which should not end the fit."""
        found = {}
        for name, score in self.scorers.items():
            try:
                found[prefix + name] = score(samples.y, scores, samples.weights)
            except InputError as error:
                found[prefix + name], self.complaints[prefix + name] = np.nan, str(error)
        return found
