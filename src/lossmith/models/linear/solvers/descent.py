"""Gradient descent that finds its own step size, in standardised coordinates."""

from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers.solution import UNFINISHED, Solution, Watch
from lossmith.models.linear.solvers.sweeps import sweep

_WINDOW = 20  # steps over which progress is judged
_CRAWL = 1e-3  # progress so slow that a line search should give way to steps of a set length
_MOMENTUM = 0.9
_NOISY_TOLERANCE = 1e-5  # as fine as steps that do not always go downhill can resolve


@np.errstate(all="ignore")
def descend(
    problem: Problem,
    *,
    batch_size: int | None,
    random: np.random.RandomState,
    max_iter: int,
    tol: float,
    watch: Watch,
) -> Solution:
    """An iteration is one pass over the rows. It gives the best point so far."""
    if problem.objective.width:
        limits = {"batch_size": batch_size, "random": random, "max_iter": max_iter, "tol": tol}
        method = partial(descend, **limits, watch=lambda *_: False)  # type: ignore[arg-type]
        return sweep(problem, method, max_iter, _NOISY_TOLERANCE, watch)
    descent = _Descent(problem, tol)
    if not np.isfinite(descent.value):
        return Solution(problem.start, 0, "the loss is not finite at the starting point")
    batches = -(-problem.design.rows // (batch_size or problem.design.rows))
    iteration = 0
    for iteration, theta in enumerate(descent.run(batches, random), 1):
        if watch(theta, None):
            return Solution(theta, iteration, stopped=True)
        if iteration == max_iter:
            return Solution(theta, iteration, UNFINISHED)
    return Solution(descent.theta, iteration)


class _Descent:
    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        # The penalties are left to the proximal step, which is stable however strong they are.
        self.bare = problem.variant(l1=0 * problem.l1, l2=0 * problem.l2, penalties=(0, 0))
        self.theta, self.value = problem.start, problem.value(problem.start)
        self.first = abs(self.value)
        self.floor = 1e-3 * self.first  # a perfect fit has no size to be relative to

    def run(self, batches: int, random: np.random.RandomState) -> Iterator[Array]:
        # A line search can stall at a kink, or at a bend that is sharp beside the errors.
        may_bend = self.problem.objective.link == "identity" or bool(self.problem.loss.switches)
        may_stall = may_bend and not self.problem.loss.is_quadratic
        if batches == 1:
            yield from self._accelerated(max(self.tol, _CRAWL) if may_stall else self.tol)
        if batches > 1 or may_stall:
            yield from self._annealed(batches, random)

    def _step(self, theta: Array, gradient: Array, rate: float) -> Array:
        moved = theta - rate * gradient
        size = np.maximum(np.abs(moved) - rate * self.problem.l1, 0)
        return np.sign(moved) * size / (1 + rate * self.problem.l2) + 0.0  # type: ignore[no-any-return]

    def _is_within(self, difference: float, tol: float) -> bool:
        return difference <= tol * max(abs(self.value), self.floor)

    def _accelerated(self, tol: float) -> Iterator[Array]:
        """Nesterov's method with backtracking, which starts afresh when it overshoots."""
        ahead, run, rate = self.theta, 0, 0.0
        recent = deque([np.inf], _WINDOW)
        while not self._is_within(recent[0] - self.value, tol):
            recent.append(self.value)
            loss, gradient = self.bare.value(ahead), self.bare.gradient(ahead)
            rate = 1.2 * rate or self.problem.score_scale / (float(np.linalg.norm(gradient)) or 1)
            for _ in range(60):
                theta = self._step(ahead, gradient, rate)
                change, tried = theta - ahead, self.bare.value(theta)
                if tried <= loss + np.sum(change * (gradient + change / (2 * rate))):
                    break
                rate /= 2
            value = tried + self.problem.penalty(theta)
            if value < self.value:
                ahead = theta + run / (run + 3) * (theta - self.theta)
                self.theta, self.value, run = theta, value, run + 1
            elif run:
                ahead, run = self.theta, 0
            else:
                recent.extend([self.value] * _WINDOW)  # not even a plain step helps
            yield self.theta

    def _annealed(self, batches: int, random: np.random.RandomState) -> Iterator[Array]:
        """Steps of a set length, with momentum. The length follows the progress of each round.

        A round is judged at the mean of its points, where the zigzags across a kink cancel.
        """
        tol = max(self.tol, _NOISY_TOLERANCE)
        length = self.problem.score_scale * (0.3 / batches**0.5 if batches > 1 else 0.02)
        length *= min(1.0, max(abs(self.value), self.floor) / self.first) if self.first else 1
        theta, drift, power, steps, last = self.theta, 0 * self.theta, 0.0, 0, self.value
        while True:
            total, count, worst = 0 * theta, 0, -np.inf
            while count < _WINDOW:
                anchor, whole = theta, self.bare.gradient(theta)
                for part, share in self._batches(batches, random):
                    # A batch estimates only the change in the gradient, which has far less noise.
                    gradient = whole
                    if part:
                        gradient = whole + share * (part.gradient(theta) - part.gradient(anchor))
                    steps += 1
                    drift = drift + (gradient - drift) * max(1 - _MOMENTUM, 1 / steps)
                    power += (np.sum(gradient**2) - power) * max(0.05, 1 / steps)
                    theta = self._step(theta, drift, length / (power**0.5 or 1))
                    total, count = total + theta, count + 1
                worst = max(worst, self._offer(theta))
                if count < _WINDOW:
                    yield self.theta
            value = self._offer(total / count)
            yield self.theta
            if self._is_within(max(worst, last) - self.value, tol):
                return
            if not worst <= self.value + max(abs(self.value), self.floor):  # it has lost its way
                theta, drift, power, steps = self.theta, 0 * theta, 0.0, 0
                length /= 2
            length *= 0.5 if self._is_within(last - value, tol / 10) else 1.2
            last = value

    def _offer(self, theta: Array) -> float:
        """The value at a point, which is kept if it is the best."""
        value = self.problem.value(theta)
        if value < self.value:
            self.theta, self.value = theta, value
        return value

    def _batches(
        self, count: int, random: np.random.RandomState
    ) -> Iterator[tuple[Problem | None, float]]:
        """Each batch, and its weight beside that of an average one."""
        design = self.problem.design
        if count == 1:
            yield None, 1.0
            return
        for rows in np.array_split(random.permutation(design.rows), count):
            if share := design.weights[rows].sum() * count:
                yield self.bare.take(rows), share
