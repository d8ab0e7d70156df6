"""Score each iteration of a solver, and keep the best."""

import math
import warnings

import numpy as np

from lossmith.errors import InputError, UndefinedMetricWarning
from lossmith.inputs.columns import Array
from lossmith.models.history import History
from lossmith.models.linear.problem import Problem
from lossmith.models.samples import Samples


class Watcher:
    def __init__(
        self, history: History, problem: Problem, training: Samples, validation: Samples | None
    ) -> None:
        self.history, self.problem = history, problem
        self.training, self.validation = training, validation
        self._theta = self._best_theta = np.empty(0)

    def __call__(self, theta: Array, scores: Array | None = None) -> bool:
        """A solver that has the training rows' raw scores to hand can spare a pass over X."""
        self.history.add(self._record(theta, scores))
        if not self.history.since_best:
            self._best_theta = theta.copy()
        return self.history.is_done

    def finish(self, last: Array) -> Array:
        """The theta to keep, given the solver's own. `scores` and `loss` are then for that one."""
        history = self.history
        if history.patience < math.inf and history.since_best > 0:
            self._record(last := self._best_theta, None)
        else:
            if not np.array_equal(last.astype(float), self._theta):  # polished, or never watched
                history.records[-1:] = [self._record(last, None)]
            history.best = len(history.records) - 1
        for name, complaint in self._complaints.items():
            warnings.warn(f"{name} in history_: {complaint}", UndefinedMetricWarning, stacklevel=4)
        return last

    @np.errstate(all="ignore")
    def _record(self, theta: Array, scores: Array | None) -> dict[str, float]:
        problem, self._theta = self.problem, theta.astype(float)
        self._complaints: dict[str, str] = {}
        self.scores = problem.design.predict(self._theta) if scores is None else scores
        self.loss = problem.loss.total(problem.values(self.scores))
        record = {"objective": self.loss + problem.penalty(theta)}
        record |= self._scored("", self.training, self.scores)
        if rows := self.validation:
            coef, intercept = problem.design.coefficients(theta)
            scores = rows.X @ coef.T + intercept
            others = problem.variant(y=rows.y, columns=rows.columns, offset=rows.offset)
            w = np.ones(len(rows.y)) if rows.weights is None else rows.weights
            values = others.values(scores) | {"w": w / w.sum()}
            record["validation_objective"] = problem.loss.total(values)
            record |= self._scored("validation_", rows, scores)
        return record

    def _scored(self, prefix: str, rows: Samples, scores: Array) -> dict[str, float]:
        """An early iterate may stray outside a metric's domain, which should not end the fit."""
        found = {}
        scores = rows.with_offset(scores) if self.history.scorers else scores
        for name, score in self.history.scorers.items():
            try:
                found[prefix + name] = score(rows.y, scores, rows.weights, rows.columns)
            except InputError as error:
                found[prefix + name], self._complaints[prefix + name] = np.nan, str(error)
        return found
