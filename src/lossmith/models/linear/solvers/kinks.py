"""Kinks, found from the formula, and rounded so that Newton's method can cross them.

A kink adds ``height * |r|`` to a smooth function, where r is the distance from it. That is replaced
by ``height * sqrt(r² + mu²)``. The curvature comes from a separate estimate of each kink's slope
(Chan, Golub and Mulet's primal-dual method), without which the steps shrink with mu.
"""

import numpy as np

from lossmith.engine.derivatives import gradient_and_hessian
from lossmith.engine.graph import Node
from lossmith.inputs.columns import Array
from lossmith.models.linear.problem import Problem

_STARTS = (-2.0, -1e-3, 1e-3, 2.0)  # of the search for kinks, in typical distances from the anchor
_ULPS = 2.0**-50  # how near a kink rounding can put a score on the wrong side of it


class Kinks:
    """At most one kink for each element of an array of scores or coefficients."""

    def __init__(
        self,
        position: Array | float,
        height: Array,
        margin: Array | float = 0.0,
        width: Array | float = 1.0,
    ) -> None:
        self.position, self.height, self.margin = position, height, margin
        self.width = width  # of the rounding, as a multiple of mu
        self._dual: Array | None = None

    def excess(self, x: Array, mu: float) -> float:
        """How much the rounding adds."""
        r, square = x - self.position, (mu * self.width) ** 2
        return float(np.sum(self.height * square / (np.sqrt(r * r + square) + np.abs(r))))

    def aside(self, x: Array) -> Array:
        """`x`, moved just right of the kink wherever rounding could hide which side it is on."""
        return np.where(np.abs(x - self.position) < self.margin, self.position + self.margin, x)

    def slopes(self, x: Array, mu: float) -> tuple[Array, Array]:
        """The slope and the working curvature of the rounded kink."""
        r, square = x - self.position, (mu * self.width) ** 2
        inverse = 1 / np.sqrt(r * r + square)
        self._slope = r * inverse
        dual = self._slope * 0 if self._dual is None else self._dual
        self._bend = np.maximum(1 - dual * self._slope, square * inverse**2 / 2) * inverse
        return self.height * self._slope, self.height * self._bend

    def follow(self, step: Array) -> None:
        """Update the estimate of the slopes, given Newton's step in x."""
        self._dual = (self._slope + self._bend * step).clip(-1, 1)


def find_kinks(problem: Problem) -> list[Kinks]:
    """Where each row's slope jumps upwards. A jump downwards cannot hold a minimum."""
    loss = problem.loss
    if loss.classes or not loss.switches:
        return []
    found: list[Kinks] = []
    for switch in loss.switches:
        slope = gradient_and_hessian(switch, loss.z)[0]
        for start in _STARTS if loss.follows_z(slope) else _STARTS[:1]:
            position = _root(problem, switch, slope, start)
            margin = _margin(problem, position)
            (left, bend), (right, other) = (
                loss.slopes(problem.values(position + side * margin)) for side in (-1, 1)
            )
            smooth_change = 4 * margin * (np.abs(bend) + np.abs(other)) + 1e-9 * np.abs(left)
            is_kink = right - left > smooth_change
            for known in found:
                is_kink &= (np.abs(position - known.position) > 2 * margin) | (known.height == 0)
            if is_kink.any():
                height = np.where(is_kink, (right - left) / 2, 0)
                found.append(
                    Kinks(np.where(is_kink, position, 0), height, np.where(is_kink, margin, 0))
                )
    return found


def _margin(problem: Problem, position: Array) -> Array:
    size = np.abs(position) + np.abs(problem.anchors[:, None])
    return _ULPS * (size + 16 * (problem.score_scale + (problem.objective.link != "identity")))  # type: ignore[no-any-return]


def _root(problem: Problem, switch: Node, slope: Node, start: float) -> Array:
    """Newton's method in every row at once. NaN where it finds nothing."""
    z = problem.anchors[:, None] + start * problem.score_scale
    for _ in range(40):
        (step,) = problem.loss.rows([switch / slope], problem.values(z))
        z -= step
        is_moving = np.abs(step) > _margin(problem, z) / 2
        if not is_moving.any():
            break
    return np.where(is_moving | np.isinf(z), np.nan, z)
