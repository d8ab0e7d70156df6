"""A stand-in for a Hessian that would cost many passes over the rows: limited-memory BFGS."""

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design
from lossmith.models.linear.problem import Problem


class Secants:
    """Its first guess is the Gram matrix times each score's mean curvature.

    So correlated features, which are what slows plain L-BFGS, cost it nothing.
    """

    def __init__(self, problem: Problem, bend: Array) -> None:
        means = np.abs(bend.T) @ np.ones(len(bend))
        means = np.maximum(means, 1e-9 * means.max() or 1)[:, None, None]
        self._inverses = np.linalg.inv(
            means * problem.design.weighted_gram + np.diag(problem.l2[:, 0])
        )
        self._pairs: list[tuple[Array, Array, float]] = []
        self._last: tuple[Array, Array] | None = None
        self._scale = 1.0

    def _guess(self, vector: Array) -> Array:
        return (self._inverses @ vector.T[:, :, None])[:, :, 0].T

    def solve(self, theta: Array, gradient: Array) -> Array:
        """The inverse Hessian times the gradient, as the points seen so far show it."""
        if self._last:
            move, turn = theta - self._last[0], gradient - self._last[1]
            if (curvature := float(np.vdot(move, turn))) > 0:
                self._pairs.append((move, turn, curvature))
                self._scale = curvature / float(np.vdot(turn, self._guess(turn)))
        self._last = theta, gradient
        along = []
        for move, turn, curvature in reversed(self._pairs):
            along.append(np.vdot(move, gradient) / curvature)
            gradient = gradient - along[-1] * turn
        step = self._scale * self._guess(gradient)
        for move, turn, curvature in self._pairs:
            step += (along.pop() - np.vdot(turn, step) / curvature) * move
        return step


class SinglePrecision:
    """A design's products in float32, which are twice as quick.

    They put the optimum off by about 1e-7, and so the objective by only the square of that. Beyond
    the range of float32 no step succeeds, and Newton's method takes over.
    """

    def __init__(self, design: Design) -> None:
        self._matrix = np.empty((design.rows, design.size), np.float32)
        for span, block in design.blocks():
            self._matrix[span] = block

    def predict(self, theta: Array) -> Array:
        return self._matrix @ theta.astype(np.float32)

    def transposed(self, r: Array) -> Array:
        return (self._matrix.T @ r.astype(np.float32)).astype(float)
