"""Each objective in plain NumPy, and the least value that SciPy finds for a linear model of it.

Nothing here uses lossmith. Scores `z` are (n, 1), or (n, K) for K classes; `y` is (n, 1).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize


@dataclass(frozen=True)
class Loss:
    """A row's loss is `smooth` plus the largest of `pieces`. Both must take complex scores."""

    smooth: Callable = lambda y, z: 0 * z[:, :1]
    pieces: Callable | None = None
    is_linear: bool = False

    def __call__(self, y, z):
        kinked = np.max(self.pieces(y, z), axis=0) if self.pieces else 0
        return (self.smooth(y, z) + kinked)[:, 0]


def linear(pieces):
    return Loss(pieces=pieces, is_linear=True)


def size(x):
    return np.where(x.real < 0, -x, x)


def positive(x):
    return np.where(x.real > 0, x, 0)


def huber(e, delta):
    return np.where(size(e).real <= delta, e**2 / 2, delta * (size(e) - delta / 2))


def tweedie(y, z, power):
    a, b = 2 - power, 1 - power
    return 2 * (y**a / (a * b) - y * np.exp(b * z) / b + np.exp(a * z) / a)


def by_class(y, z):
    """One-hot truths and a score for each class. A lone score is that of class 1 against 0."""
    z = np.hstack([0 * z, z]) if z.shape[1] == 1 else z
    return np.eye(z.shape[1])[y[:, 0].astype(int)], z


def over_classes(term):
    """A loss that sums `term(truth, ln p)` over the classes."""

    def smooth(y, z):
        truth, z = by_class(y, z)
        z = z - z.real.max(axis=1, keepdims=True)
        log_p = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
        return term(truth, log_p).sum(axis=1, keepdims=True)

    return Loss(smooth)


def shortfalls(y, z):
    """How far the true class is from beating each other class by 1, and 0 for itself."""
    truth, z = by_class(y, z)
    return (1 - truth + z - np.sum(truth * z, axis=1, keepdims=True)).T[:, :, None]


def squared_errors(truth, log_p):
    return (truth - np.exp(log_p)) ** 2 / (2 if truth.shape[1] == 2 else 1)


@dataclass(frozen=True)
class Task:
    loss: Loss
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    l1: float = 0.0
    l2: float = 0.0
    fit_intercept: bool = True
    scores: int = 1

    def value(self, coef, intercept):
        coef = np.reshape(coef, (self.scores, -1))
        rows = self.loss(self.y[:, None], self.X @ coef.T + intercept)
        penalty = self.l1 * np.abs(coef).sum() + self.l2 / 2 * np.square(coef).sum()
        return np.average(rows, weights=self.weights) + penalty

    def solution(self):
        """Coefficients and intercepts, by HiGHS, SLSQP or L-BFGS-B, whichever suits the loss."""
        centre = self.X.mean(axis=0) * self.fit_intercept
        scale = np.sqrt(np.mean((self.X - centre) ** 2, axis=0) + self.l2) + self.l1
        ones = np.full(len(self.y), float(self.fit_intercept))
        per_unit = np.repeat(np.r_[0, 1 / scale], self.scores)
        program = _Program(self, np.c_[ones, (self.X - centre) / scale], per_unit)
        theta = program.theta(program.solve())
        coef = theta[1:].T / scale
        return coef, theta[0] * self.fit_intercept - coef @ centre

    def optimum(self):
        return self.value(*self.solution())


class _Program:
    """The task without kinks: x holds theta's positive part, its negative part, and for a kinked
    loss a ceiling on each row's pieces."""

    def __init__(self, task, design, per_unit):
        self.task, self.design, self.y = task, design, task.y[:, None]
        self.l1, self.l2 = task.l1 * per_unit, task.l2 * per_unit**2
        weights = np.ones(len(design)) if task.weights is None else task.weights
        self.weights = weights / weights.sum()
        self.parts = 2 * len(per_unit)

    def theta(self, x):
        up, down = x[: self.parts].reshape(2, -1, self.task.scores)
        return up - down

    def expand(self, function, x):
        """A function of the scores, and its Jacobian in theta by the complex step."""
        z = self.design @ self.theta(x)
        steps = [np.array(function(self.y, z + 1e-30j * unit)) for unit in np.eye(z.shape[1])]
        slopes = np.concatenate(steps, axis=-1).imag * 1e30
        jacobian = self.design[:, :, None] * slopes[..., None, :]
        return steps[0].real.ravel(), jacobian.reshape(-1, self.parts // 2)

    def cost(self, x):
        rows, jacobian = self.expand(self.task.loss.smooth, x)
        theta = self.theta(x).ravel()
        slope = self.weights @ jacobian + self.l2 * theta
        prices = np.r_[self.l1, self.l1, self.weights][: len(x)]
        value = self.weights @ rows + self.l2 @ theta**2 / 2 + prices @ x
        return value, prices + np.r_[slope, -slope, np.zeros(len(x) - self.parts)]

    def room(self, x):
        """How far each piece is below its row's ceiling, and the Jacobian of that."""
        pieces, jacobian = self.expand(self.task.loss.pieces, x)
        ceilings = np.tile(np.eye(len(self.y)), (len(pieces) // len(self.y), 1))
        return ceilings @ x[self.parts :] - pieces, np.c_[-jacobian, jacobian, ceilings]

    def solve(self):
        loss, x, bounds = self.task.loss, np.zeros(self.parts), [(0, None)] * self.parts
        if not loss.pieces:
            method, constraints = "L-BFGS-B", ()
            options = {"ftol": 1e-15, "gtol": 1e-11, "maxcor": 30}
        else:
            x, bounds = np.r_[x, 0 * self.weights], bounds + [(None, None)] * len(self.y)
            if loss.is_linear and not self.task.l2:
                room, jacobian = self.room(x)
                return optimize.linprog(self.cost(x)[1], -jacobian, room, bounds=bounds).x
            x[self.parts :] = np.max(loss.pieces(self.y, self.design @ self.theta(x)), axis=0)[:, 0]
            method, options = "SLSQP", {"ftol": 1e-11, "maxiter": 500}
            constraints = {
                "type": "ineq",
                "fun": lambda x: self.room(x)[0],
                "jac": lambda x: self.room(x)[1],
            }
        return optimize.minimize(
            self.cost,
            x,
            jac=True,
            method=method,
            bounds=bounds,
            constraints=constraints,
            options=options,
        ).x
