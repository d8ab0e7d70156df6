"""A training task for each objective, and the check that a fit reaches its optimum."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special

import lossmith as ls
import optima
from optima import Loss, Task, linear, over_classes, positive, shortfalls, size


@ls.objective
def with_abs(y, p):
    return abs(y - p) + 0.3 * (y - p)


@ls.objective
def with_maximum(y, p):
    return np.maximum(np.maximum(3 * (y - p), p - y), 4 * (p - y) - 2)


@ls.objective
def with_where(y, p):
    return np.where(y > p, 4 * (y - p), p - y)


@ls.objective
def line_or_square(y, p):
    return np.where(y > p, 2 * (y - p), (y - p) ** 2)


@ls.objective
def linex(y, p):
    return np.exp((p - y) / 2) - (p - y) / 2 - 1


@ls.objective(link="log")
def log_link(y, p):
    return y / p + np.log(p) + 1


@ls.objective(link="log")
def kinked_log_link(y, p):
    return abs(np.log(y) - np.log(p))


@ls.objective(task="margin")
def exponential(y, score):
    return np.exp(-y * score)


@ls.objective(task="margin")
def own_hinge(y, score):
    return np.where(y * score < 1, 1 - y * score, 0)


@dataclass(frozen=True)
class Case:
    objective: object
    target: str | int  # a kind of number, or a count of classes
    loss: Loss


MSE = Loss(lambda y, z: (y - z) ** 2)
MSLE = Loss(lambda y, z: (np.log1p(y) - z) ** 2)
REGRESSION = {
    "mse": ("real", MSE),
    "rmse": ("real", MSE),
    "mae": ("real", linear(lambda y, z: [y - z, z - y])),
    "huber": ("real", Loss(lambda y, z: optima.huber(y - z, 1))),
    "huber(delta=0.05)": ("real", Loss(lambda y, z: optima.huber(y - z, 0.05))),
    "pseudo_huber": ("real", Loss(lambda y, z: (y - z) ** 2 / (np.sqrt(1 + (y - z) ** 2) + 1))),
    "log_cosh": (
        "real",
        Loss(lambda y, z: size(y - z) + np.log(0.5 + np.exp(-2 * size(y - z)) / 2)),
    ),
    "pinball(alpha=0.9)": ("real", linear(lambda y, z: [0.9 * (y - z), 0.1 * (z - y)])),
    "expectile(alpha=0.9)": (
        "real",
        Loss(lambda y, z: 0.9 * positive(y - z) ** 2 + 0.1 * positive(z - y) ** 2),
    ),
    "epsilon_insensitive": ("real", linear(lambda y, z: [y - z - 0.1, z - y - 0.1, 0 * z])),
    "msle": ("count", MSLE),
    "rmsle": ("count", MSLE),
    "mape": ("amount", linear(lambda y, z: [1 - z / y, z / y - 1])),
    "poisson_deviance": (
        "count",
        Loss(lambda y, z: 2 * (special.xlogy(y, y) - y * z - y + np.exp(z))),
    ),
    "gamma_deviance": ("amount", Loss(lambda y, z: 2 * (z - np.log(y) + y * np.exp(-z) - 1))),
    "tweedie_deviance": ("count", Loss(lambda y, z: optima.tweedie(y, z, 1.5))),
}
CLASSIFICATION = {
    "log_loss": over_classes(lambda truth, log_p: -truth * log_p),
    "focal": over_classes(lambda truth, log_p: -truth * (1 - np.exp(log_p)) ** 2 * log_p),
    "brier": over_classes(optima.squared_errors),
    "hinge": linear(shortfalls),
    "squared_hinge": Loss(pieces=lambda y, z: positive(shortfalls(y, z)) ** 2),
}
CUSTOM = [
    (with_abs, "real", linear(lambda y, z: [1.3 * (y - z), 0.7 * (z - y)])),
    (with_maximum, "real", linear(lambda y, z: [3 * (y - z), z - y, 4 * (z - y) - 2])),
    (with_where, "real", linear(lambda y, z: [4 * (y - z), z - y])),
    (line_or_square, "real", Loss(pieces=lambda y, z: [2 * (y - z), positive(z - y) ** 2])),
    (linex, "real", Loss(lambda y, z: np.exp((z - y) / 2) - (z - y) / 2 - 1)),
    (log_link, "amount", Loss(lambda y, z: y * np.exp(-z) + z + 1)),
    (kinked_log_link, "amount", linear(lambda y, z: [np.log(y) - z, z - np.log(y)])),
    (exponential, 2, Loss(lambda y, z: np.exp((1 - 2 * y) * z))),
    (own_hinge, 2, linear(shortfalls)),
]
CASES = {
    **{name: Case(name, *rest) for name, rest in REGRESSION.items()},
    **{f"{name}-{k}": Case(name, k, loss) for name, loss in CLASSIFICATION.items() for k in (2, 3)},
    **{objective.name: Case(objective, *rest) for objective, *rest in CUSTOM},
    "weighted_sum": Case(
        0.2 * ls.mse + 2 * ls.mae,
        "real",
        Loss(lambda y, z: 0.2 * (y - z) ** 2, lambda y, z: [2 * (y - z), 2 * (z - y)]),
    ),
}

# One of each build, for rules that do not depend on the formula.
TYPICAL = [
    "mse",
    "mae",
    "huber",
    "poisson_deviance",
    "log_loss-2",
    "log_loss-3",
    "hinge-2",
    "hinge-3",
]
PENALTIES = {"plain": {}, "l1": {"l1": 0.03}, "l2": {"l2": 0.1}, "both": {"l1": 0.03, "l2": 0.1}}


def each(argument, values):
    return pytest.mark.parametrize(argument, list(values))


def make(name, rows=60, features=4, *, weighted=False, density=1.0, **options):
    """Correlated features of which two matter, and a target with noise that no model removes."""
    case, rng = CASES[name], np.random.default_rng(0)
    X = rng.normal(0.3, 1, (rows, features)) + rng.normal(0, 0.5, (rows, 1))
    X *= rng.random(X.shape) < density
    signal = 0.7 * X[:, 0] - 0.5 * X[:, 1]
    match case.target:
        case "real":
            y = 1 + 2 * signal + rng.standard_t(4, rows)
        case "count":
            y = rng.poisson(np.exp(0.5 + signal))
        case "amount":
            y = rng.gamma(4, np.exp(signal) / 2)
        case classes:
            y = np.argmax(np.outer(signal, range(classes)) + rng.gumbel(size=(rows, classes)), 1)
    weights = rng.uniform(1, 9, rows) * (np.arange(rows) % 10 > 0) if weighted else None
    return Task(case.loss, X, y, weights, scores=3 if case.target == 3 else 1, **options)


def fit(name, task, form=np.asarray):
    case = CASES[name]
    estimator = ls.LinearRegressor if isinstance(case.target, str) else ls.LinearClassifier
    model = estimator(case.objective, l1=task.l1, l2=task.l2, fit_intercept=task.fit_intercept)
    return model.fit(form(task.X), task.y, sample_weight=task.weights)


def check(name, task, form=np.asarray, *, best=None):
    model = fit(name, task, form)
    best = task.optimum() if best is None else best
    excess = task.value(model.coef_, model.intercept_) / best - 1
    assert excess < 1e-6, f"the fit is {excess:.1e} above the optimum"
    assert excess > -1e-4, "the reference is too far from the optimum to prove anything"
    assert task.fit_intercept or not np.any(model.intercept_)
