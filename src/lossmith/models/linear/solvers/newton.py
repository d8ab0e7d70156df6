"""Newton's method with a line search, on a loss whose kinks are rounded less and less."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import LinearOperator, cg

from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers.kinks import Kinks, find_kinks
from lossmith.models.linear.solvers.secants import Secants, SinglePrecision
from lossmith.models.linear.solvers.solution import UNFINISHED, Solution, Watch

DIRECT_SIZE = 1500  # with more unknowns, the equations are solved by conjugate gradients
_SAMPLE_ROWS_AN_UNKNOWN = 300
_DEAR_HESSIAN = 150  # unknowns, from which a Hessian costs more than a fit by secants
_SECANT_STEPS = 60
_CHEAP_HESSIAN = 1e7  # multiplications, below which a sample's would save little and cost digits
_DAMPING = 1e-5
_STALLED = 1e-7  # a predicted gain below this share of the value is lost in rounding


def sample_of(problem: Problem) -> slice | None:
    """Rows enough to stand for all of them in a Hessian, if those are far fewer."""
    wanted = max(_SAMPLE_ROWS_AN_UNKNOWN * problem.start.size, 10_000)
    step = problem.design.rows // wanted | 1  # odd, so that alternating rows are both seen
    rows = slice(None, None, step)
    return rows if step > 4 and problem.design.weights[rows].any() else None


class Newton:
    def __init__(self, problem: Problem, theta: Array, rounding: float = 1.0) -> None:
        self.problem, self.design = problem, problem.design
        self.theta, self.scores = theta, self.design.predict(theta)
        self.loss = problem.loss.rounded if problem.loss.classes else problem.loss
        self.kinks = find_kinks(problem)
        self.lasso = None
        if problem.l1.any():  # a feature in tiny units has a steep penalty, to be rounded less
            slope = (abs(problem.value(theta)) or 1.0) / problem.score_scale
            self.lasso = Kinks(0.0, problem.l1, width=slope / np.maximum(problem.l1, slope))
        self.is_rounded = bool(self.kinks or self.lasso or self.loss is not problem.loss)
        self.mu = 0.3 * rounding * problem.score_scale
        is_cheap = self.design.rows * theta.size**2 <= _CHEAP_HESSIAN
        self.sample = None if self.is_rounded or is_cheap else sample_of(problem)
        self.sampled = problem if self.sample is None else problem.take(self.sample)
        is_dear = theta.size >= _DEAR_HESSIAN and self.design.size <= DIRECT_SIZE
        is_smooth = not (self.is_rounded or self.loss.switches)
        self.by_secants = (
            is_dear and is_smooth and not self.sample and self.design.cholesky is not None
        )
        self.secants: Secants | None = None
        self.products: Design | SinglePrecision = self.design
        if self.by_secants and not self.design.is_sparse:
            self.products = SinglePrecision(self.design)

    def run(self, max_iter: int, tol: float, watch: Watch) -> Solution:
        value = self._value(self.theta, self.scores)
        if not np.isfinite(value):
            return Solution(self.theta, 0, "the loss is not finite at the starting point")
        floor, last_gain = 1e-6 * abs(value), 0.0  # a perfect fit has no size to be relative to
        for iteration in range(1, max_iter + 1):
            step, change, gain = self._direction()
            size = max(abs(value), floor)
            before = value
            length, value = self._line_search(step, change, value, gain)
            self.theta, self.scores = self._moved(step, change, length)
            if watch(self.theta, self.scores):
                return Solution(self.theta, iteration, stopped=True)

            is_stuck = before - value <= 1e-14 * size
            if self.by_secants and (
                iteration >= _SECANT_STEPS or (is_stuck and not 0 < gain <= tol * size)
            ):
                self.by_secants, self.products = False, self.design
                self.scores = self.design.predict(self.theta)
                value = self._value(self.theta, self.scores)
                continue
            is_slow = length < 1 or gain > last_gain / 4 > 0
            if self.sample is not None and gain > tol * size and is_slow:  # no guide after all
                self.sample, self.sampled, is_stuck = None, self.problem, False
            # What is left after this step, if the gains go on shrinking as they have.
            left = (
                gain
                if self.is_rounded or self.by_secants or length < 1
                else 100 * gain * gain / max(gain, last_gain, 1e-300)
            )
            last_gain = gain
            excess = value - self._value(self.theta, self.scores, 0.0) if self.is_rounded else 0.0
            if excess > 10 * tol * size and self.mu > 1e-14 * self.problem.score_scale:
                if is_stuck or gain < excess * (1 if self.loss is self.problem.loss else 0.03):
                    self.mu /= 6
                    value = self._value(self.theta, self.scores)
            elif left <= tol * size or is_stuck:
                is_lost = not min(gain, left) <= _STALLED * size
                failure = "no step lowers the loss, which may have a jump" if is_lost else None
                return Solution(
                    self._on_kinks(self._with_exact_zeros(size * tol)), iteration, failure
                )
        return Solution(self.theta, max_iter, UNFINISHED)

    def _moved(self, step: Array, change: Array, length: float) -> tuple[Array, Array]:
        if length != 1:
            step, change = length * step, np.float64(length) * change
        return self.theta + step, self.scores + change

    def _values(self, problem: Problem, scores: Array) -> dict[str, Any]:
        return problem.values(scores) | {"mu": np.float64(self.mu)}

    def _value(self, theta: Array, scores: Array, mu: float | None = None) -> float:
        """The rounded objective, or with ``mu=0`` the true one."""
        loss = self.problem.loss if mu == 0 else self.loss
        value = loss.total(self._values(self.problem, scores)) + self.problem.penalty(theta)
        if mu is None:
            value += sum(kinks.excess(scores, self.mu) for kinks in self.kinks)
            value += self.lasso.excess(theta, self.mu) if self.lasso else 0
        return value

    def _direction(self) -> tuple[Array, Array, float]:
        """Newton's step, the change that it makes in the scores, and twice the gain it expects."""
        problem, scores = self.problem, self.scores
        for kinks in self.kinks:
            scores = kinks.aside(scores)
        slope, bend = self.loss.slopes(self._values(problem, scores))
        bend = np.nan_to_num(bend, copy=False, posinf=0, neginf=0) if self.loss.switches else bend
        for kinks in self.kinks:
            rounded, curvature = kinks.slopes(self.scores, self.mu)
            slope += rounded - np.copysign(kinks.height, scores - kinks.position)
            bend += curvature
        gradient = self.products.transposed(slope) + problem.l2 * self.theta
        ridge = np.broadcast_to(problem.l2, gradient.shape)
        if self.lasso:
            rounded, curvature = self.lasso.slopes(self.theta, self.mu)
            gradient, ridge = gradient + rounded, ridge + curvature
        if not np.isfinite(gradient).all() or not gradient.any():
            return gradient * 0, slope * 0, float(np.abs(gradient).sum())

        # Damping bounds the step where the loss is flat, and fades away with the gradient.
        free = np.where(ridge > 0, 0, gradient)
        ridge = ridge + _DAMPING * np.abs(free).max() / problem.score_scale
        if self.sample is not None:
            bend = bend[self.sample] / self.design.weights[self.sample].sum()
        solver = self._solve_directly if gradient.size <= DIRECT_SIZE else self._solve_iteratively
        if self.by_secants:
            self.secants = self.secants or Secants(problem, bend)
            step = -self.secants.solve(self.theta, gradient)
        else:
            step = -solver(bend, ridge, gradient)
        step[0] *= self.design.has_intercept
        change = self.products.predict(step)
        for kinks in self.kinks:
            kinks.follow(change)
        if self.lasso:
            self.lasso.follow(step)
        return step, change, -float(np.sum(gradient * step))

    def _row_hessians(self, bend: Array) -> Callable[[Array], Array]:
        """A function that multiplies a change in each row's scores by that row's Hessian."""
        if not self.loss.classes:
            return lambda v: np.abs(bend) * v
        values = self._values(self.sampled, self.scores[self.sample or slice(None)])
        return lambda v: self.loss.rows([self.loss.hessian_product], values | {"v": v})[0]

    def _solve_directly(self, bend: Array, ridge: Array, gradient: Array) -> Array:
        size, width = gradient.shape

        @lru_cache(maxsize=1)
        def column(k: int) -> Array:
            unit = np.broadcast_to(np.eye(width)[k], bend.shape)
            return self._row_hessians(bend)(unit) if width > 1 else bend

        hessian = self.sampled.design.grams(width, lambda j, k: column(k)[:, j])
        hessian += np.diag(ridge.T.ravel())
        return symmetric_solver(hessian)(gradient.T.ravel()).reshape(width, size).T

    def _solve_iteratively(self, bend: Array, ridge: Array, gradient: Array) -> Array:
        design, times_hessian = self.sampled.design, self._row_hessians(bend)
        diagonal = (design.gram_diagonal(np.abs(bend)) + ridge).ravel()
        diagonal += 1e-12 * np.median(diagonal) + 1e-300

        def product(flat: Array) -> Array:
            v = flat.reshape(gradient.shape)
            return np.ravel(design.transposed(times_hessian(design.predict(v))) + ridge * v)

        shape = (gradient.size, gradient.size)
        hessian = LinearOperator(shape, product, dtype=float)
        scaling = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
        step: Array = cg(hessian, gradient.ravel(), rtol=1e-3, maxiter=1000, M=scaling)[0]
        is_downhill = step @ gradient.ravel() > 0
        return (step if is_downhill else gradient.ravel() / diagonal).reshape(gradient.shape)

    def _line_search(
        self, step: Array, change: Array, value: float, gain: float
    ) -> tuple[float, float]:
        """A step length that lowers the value enough, or 0, and the value there."""

        def value_at(length: float) -> float:
            return self._value(*self._moved(step, change, length))

        length, noise = self._longest(change), 1e-15 * abs(value)
        too_long = length
        while (tried := value_at(length)) > value - 1e-4 * length * gain + noise * (length == 1):
            parabola = 0.5 * length * gain / (tried - value + length * gain)
            length, too_long = length * (min(0.5, parabola) if parabola > 0.1 else 0.1), length
            if not length * gain > noise:
                return 0.0, value
        if length < 0.2 and self.loss.switches:
            # The step ran into a bend. Stopping right on it lets the next step see its curvature.
            options = {"xatol": 1e-4 * length, "maxiter": 25}
            best = minimize_scalar(value_at, bounds=(0, too_long), options=options)
            if best.fun < tried:
                return best.x, best.fun
        return length, tried

    def _longest(self, change: Array) -> float:
        """A loss of class scores may level off, and a leap onto its plateau is never undone."""
        if not self.problem.objective.task.has_classes or np.abs(change).max() < 2:
            return 1.0
        moved, present = (np.sum(self.design.weights @ x**2) ** 0.5 for x in (change, self.scores))
        return float(min(1.0, (2 + present) / moved))

    def _with_exact_zeros(self, slack: float) -> Array:
        """Rounding leaves the coefficients that the l1 penalty removes near 0, not at it."""
        if self.lasso:
            value = self.problem.value(self.theta)
            for reach in (1e4, 1e3, 1e2, 10):
                is_zero = (np.abs(self.theta) < reach * self.mu) & (self.problem.l1 > 0)
                snapped = np.where(is_zero, 0, self.theta)
                if self.problem.value(snapped) <= value + 1000 * slack:
                    return snapped
        return self.theta

    def _on_kinks(self, theta: Array) -> Array:
        """Likewise, put the rows that are all but on a kink exactly on it, if that is better."""
        if not self.kinks or theta.size > DIRECT_SIZE:
            return theta
        scores, free = self.design.predict(theta), (theta != 0).ravel()
        is_near, gap = np.zeros(len(scores)), np.zeros_like(scores)
        for kinks in self.kinks:
            rows = (np.abs(kinks.position - scores) < 30 * self.mu) & (kinks.height > 0)
            is_near, gap = is_near + rows[:, 0], np.where(rows, kinks.position - scores, gap)
        gram, moved = self.design.gram(is_near)[free][:, free], theta.copy()
        moved[free] += np.linalg.lstsq(gram, self.design.transposed(gap)[free])[0]
        return min(theta, moved, key=self.problem.value)


def symmetric_solver(matrix: Array) -> Callable[[Array], Array]:
    """Overwrites the matrix. Where it is not positive definite, its eigenvalues are made so."""
    size = np.sqrt(np.abs(matrix.diagonal()))
    size[size == 0] = 1
    matrix *= 1 / size
    matrix *= 1 / size[:, None]
    matrix.flat[:: len(size) + 1] += 1e-14
    if not np.isfinite(matrix.sum()):
        return lambda vector: vector
    # NumPy and SciPy each have a pool of threads, and one that is kept waiting spins on the cores.
    # So the factor is NumPy's, like the products around it, and SciPy's `dtrsv` has no threads.
    with suppress(np.linalg.LinAlgError):
        upper, solve = np.linalg.cholesky(matrix.T).T, linalg.blas.dtrsv
        return lambda vector: solve(upper, solve(upper, vector / size, trans=1)) / size
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(np.abs(values), 1e-13)
    return lambda vector: vectors @ (vectors.T @ (vector / size) / values) / size
