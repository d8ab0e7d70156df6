"""Calls that are too short to hide any overhead. lossmith's times include its checks."""

from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.metrics import f1_score

import lossmith as ls
from benchmarks.grid import Case
from benchmarks.harness import OURS, Timing, race, section
from benchmarks.peers import JAX, JAX_HAS, NUMPY, SKLEARN, SKLEARN_HAS, peers
from benchmarks.topics.scoring import binary_data, regression_data

SIZES = (100, 10_000, 60_000)
BARE = {
    "mse": lambda y, p: np.mean((y - p) ** 2),
    "r2": lambda y, p: 1 - np.sum((y - p) ** 2) / np.sum((y - y.mean()) ** 2),
    "log_loss": lambda y, p: -np.mean(y * np.log(p) + (1 - y) * np.log1p(-p)),
    "accuracy": lambda y, p: np.mean(y == p),
}
DRAWN = 12  # functions for JAX, which is slow to compile


def sample(name, rows):
    if name == "accuracy":
        return np.random.default_rng(0).integers(10, size=(2, rows))
    return (binary_data if name == "log_loss" else regression_data)(rows)


def squared_slopes(y, z):
    return 2 * (z - y), np.full(len(z), 2.0)


def logistic_slopes(y, z):
    p = expit(z)
    return p - y, p * (1 - p)


@section
def small(settings):
    """Small input, against the bare formula."""
    for name, formula in BARE.items():
        for rows in SIZES:
            y, p = sample(name, rows)
            calls = {OURS: partial(ls.get(name), y, p), NUMPY: partial(formula, y, p)}
            least = {NUMPY: 1 if rows < 10_000 else 2}
            yield Timing(f"`{name}`, {rows:,} rows", race(calls, settings.rounds), faster=least)


@section
def small_gradients(settings):
    """`gradient_hessian` of small input, against the bare formulas."""
    for name, formula in (("mse", squared_slopes), ("log_loss", logistic_slopes)):
        for rows in SIZES:
            y, z = sample(name, rows)
            ours = ls.get(name).gradient_hessian
            calls = {OURS: partial(ours, y, z), NUMPY: partial(formula, y, z)}
            least = {NUMPY: 1 if rows < 10_000 else 1.5}
            yield Timing(f"`{name}`, {rows:,} rows", race(calls, settings.rounds), faster=least)


@section
def small_reports(settings):
    """100 rows. `evaluate` also gives intervals."""
    (y, p), names = regression_data(100), ["mae", "mse", "rmse", "max_error", "r2"]
    calls = {
        OURS: lambda: [row.value for row in ls.evaluate(y, p).rows],
        SKLEARN: lambda: [SKLEARN_HAS[name](y, p) for name in names],
    }
    yield Timing("`evaluate` of five metrics", race(calls, settings.rounds), faster={SKLEARN: 4})
    for case in (
        Case("roc_auc", 100),
        Case("median_absolute_error", 100),
        Case("f1", 1000, width=10, predicts_labels=True),
    ):
        (y, p), average = case.arrays().values(), {"average": "macro"} if case.width else {}
        peer = f1_score if case.width else SKLEARN_HAS[case.function]
        calls = {OURS: partial(case.metric, y, p), SKLEARN: partial(peer, y, p, **average)}
        yield Timing(str(case), race(calls, settings.rounds))


@section
def against_jax(settings):
    """Functions drawn from those that `jax.jit` can do as a bare formula, in float64."""
    for name in np.random.default_rng(settings.seed).permutation([*JAX_HAS])[:DRAWN].tolist():
        width = 4 * (ls.get(name).task.name == "distribution")
        for values in (100, 10_000, 1_000_000):
            case = Case(name, values, width=width)
            y, p = (x.astype(float) for x in case.arrays().values())
            ours = partial(case.metric, *(y, p)[: case.metric.definition.arity])
            calls = {OURS: ours, JAX: peers(name, y, p, None)[JAX]}
            yield Timing(str(case), race(calls, settings.rounds), faster={JAX: 1})
