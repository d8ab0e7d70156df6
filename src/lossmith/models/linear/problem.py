"""What a linear model minimises: the weighted mean loss, plus penalties on the coefficients."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.inputs.domains import REAL
from lossmith.measures.objective import Objective
from lossmith.models.linear.design import Design
from lossmith.models.linear.rows import row_loss
from lossmith.models.outputs import each_output, score_columns
from lossmith.models.samples import FARTHEST_START, Samples

_GLIMPSE = 1024


class Problem:
    """Its variable, `theta`, is in the design's coordinates, with a column for each raw score.

    `y` is a target, or 0 and 1, or for 3 or more `classes` the position of each row's class.
    """

    def __init__(
        self,
        objective: Objective,
        rows: Samples,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        classes: int = 0,
    ) -> None:
        self.objective, self.loss = objective, row_loss(objective, objective.width or classes)
        self.y = np.ascontiguousarray(rows.y, float)
        self.columns, self.offset = rows.columns, rows.offset
        self.design = Design(rows.X, rows.weights, fit_intercept)
        per_unit = np.append(0, 1 / self.design.scale)[:, None]
        self.penalties = l1, l2  # in the units of X
        self.l1, self.l2 = l1 * per_unit, l2 * per_unit * per_unit
        self.start = np.zeros((self.design.size, self.loss.classes or 1))
        if (
            objective.definition.best_constant == "mean"
            and objective.domain.truth == REAL
            and objective.link == "identity"
        ):
            self.start[0] = self.y[0] + self._weights @ (self.y - self.y[0])  # exact if constant
        elif not objective.task.has_classes:
            self.start[0] = rows._replace(offset=None).start(objective)  # which checks y
        elif objective.link == "logit":
            # Not its best constant, which a bounded loss can have at infinity, where no slope is.
            logs = np.log(np.bincount(self.y.astype(int), self.design.weights).clip(1e-13))
            self.start[0] = logs - logs.mean() if classes else logs[1] - logs[0]
        if self.offset is not None:  # under a log link, it is a factor of the predictions
            is_factor = objective.link == "log" and np.abs(self.offset).max() < FARTHEST_START
            self.start[0] -= (
                np.log(self._weights @ np.exp(self.offset))
                if is_factor
                else self._weights @ self.offset
            )
        self.start *= fit_intercept
        self.settings: dict[str, Any] = {}  # whatever else the loss's graph takes

    def variant(self, **changes: Any) -> Problem:
        """A problem that differs in some attributes."""
        other = copy.copy(self)
        for cached in ("_weights", "anchors") if changes.keys() & {"design", "y", "offset"} else ():
            vars(other).pop(cached, None)
        vars(other).update(changes)
        return other

    def take(self, rows: Any) -> Problem:
        return self.variant(
            design=self.design.take(rows),
            y=np.ascontiguousarray(self.y[rows]),
            columns={name: x[rows] for name, x in self.columns.items()},
            offset=None if self.offset is None else self.offset[rows],
        )

    def part(self, output: int, scores: Array) -> Problem:
        """The problem of one output, while the others keep these scores."""
        objective = each_output(self.objective)[output]
        return self.variant(
            objective=objective,
            loss=row_loss(objective, 0),
            columns={**self.columns, **score_columns(np.array(self.raw(scores), order="F"))},
            offset=None if self.offset is None else self.offset[:, output],
            start=self.start[:, [output]],
        )

    def raw(self, scores: Array) -> Array:
        """The solvers' scores leave out the offset."""
        return scores if self.offset is None else scores + self.offset.reshape(scores.shape)

    @property
    def glimpse(self) -> Problem:
        """Rows enough to show the shape of the loss."""
        if self.design.rows < 2 * _GLIMPSE:
            return self
        counted = np.flatnonzero(self.design.weights)
        return self.take(counted[:: len(counted) // _GLIMPSE | 1])

    @property
    def is_penalised(self) -> bool:
        return any(self.penalties)

    @cached_property
    def anchors(self) -> Array:
        """The score that each row's loss is built around: that of its target, or else 0."""
        if self.objective.task.has_classes:
            return np.zeros(len(self.y))
        scores = self.loss.target_scores(self.objective.link, {"y": self.y, **self.columns})
        return scores if self.offset is None else scores - self.offset

    @cached_property
    def score_scale(self) -> float:
        """A typical distance from the first raw scores to the best."""
        if self.objective.task.has_classes or self.objective.width:
            return 1.0
        return float(self.design.weights @ np.abs(self.anchors - self.start[0, 0])) or 1.0

    @cached_property
    def _weights(self) -> Array:
        return np.ascontiguousarray(self.design.weights)

    def values(self, scores: Array) -> dict[str, Any]:
        """The inputs of the loss's programs."""
        z = self.raw(scores if self.loss.classes else scores[:, 0])
        return {"y": self.y, "w": self._weights, "z": z, **self.columns, **self.settings}

    def penalty(self, theta: Array) -> float:
        if not self.is_penalised:
            return 0.0
        return float(np.sum(self.l1 * np.abs(theta) + 0.5 * self.l2 * theta * theta))

    @np.errstate(all="ignore")
    def value(self, theta: Array, scores: Array | None = None) -> float:
        """Its `scores`, if they are to hand, spare a pass over X."""
        scores = self.design.predict(theta.astype(float)) if scores is None else scores
        return self.loss.total(self.values(scores)) + self.penalty(theta)

    @np.errstate(all="ignore")
    def gradient(self, theta: Array) -> Array:
        """Of all but the l1 penalty."""
        slopes, _ = self.loss.slopes(self.values(self.design.predict(theta)))
        return self.design.transposed(slopes) + self.l2 * theta  # type: ignore[no-any-return]
