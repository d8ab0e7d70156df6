"""Fitting linear models. Sizes are shares of `--rows`; the default gives 500,000 × 50."""

import tracemalloc
from functools import partial

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, race, section

SKLEARN, GLUM, STATSMODELS = "scikit-learn", "glum", "statsmodels"
FOLDS = KFold(5, shuffle=True, random_state=0)

# Each objective, from the targets and the raw scores.
COSTS = {
    "mse": lambda y, z: np.mean((y - z) ** 2),
    "mae": lambda y, z: np.mean(np.abs(y - z)),
    "log_loss": lambda y, z: np.mean(np.logaddexp(0, z) - y * z),
}


def data(objective, rows):
    """Standardised features with a correlation of 0.2, which suits every peer's solver."""
    rng = np.random.default_rng(0)
    rows, features = (rows // 1000, 20) if objective == "mae" else (rows // 20, 50)
    X = rng.normal(0, 0.8**0.5, (rows, features))
    X += rng.normal(0, 0.2**0.5, (rows, 1))
    signal = 0.5 + X @ rng.normal(0, 2 / features**0.5, features)
    if objective == "log_loss":
        return X, (rng.random(rows) < expit(signal)).astype(float)
    return X, signal + rng.standard_t(4, rows)


def shape(X):
    return f"{len(X):,} × {X.shape[1]}"


def fitting(model, X, y):
    """A call that fits the model, and gives its intercept and coefficients."""
    return lambda: np.append(model.fit(X, y).intercept_, model.coef_)


def ours(objective, X, y):
    estimator = ls.LinearClassifier if objective == "log_loss" else ls.LinearRegressor
    return fitting(estimator(objective), X, y)


def race_to_the_optimum(objective, X, y, peers, faster, settings):
    """Peers stop at their own default tolerance, and lossmith must get at least as far."""
    calls = {OURS: ours(objective, X, y), **peers}
    seconds = race(calls, settings.rounds, unlike=peers)
    yield Timing(f"`{objective}`, {shape(X)}", seconds, faster=faster)
    fits = {name: call() for name, call in calls.items()}
    costs = {name: COSTS[objective](y, fit[0] + X @ fit[1:]) for name, fit in fits.items()}
    for peer in peers:
        excess = costs[OURS] / costs[peer] - 1
        work = f"Objective value ÷ that of {peer}, less 1"
        yield Check(work, f"{excess:+.1e}", "at most 1e-12 (rounding)", excess <= 1e-12)


@section
def least_squares(settings):
    """Least squares."""
    X, y = data("mse", settings.rows)
    peers = {
        SKLEARN: fitting(LinearRegression(), X, y),
        GLUM: fitting(GeneralizedLinearRegressor(family="normal", alpha=0), X, y),
    }
    yield from race_to_the_optimum("mse", X, y, peers, {SKLEARN: 3}, settings)


@section
def logistic(settings):
    """Logistic regression."""
    X, y = data("log_loss", settings.rows)
    peers = {
        f"{SKLEARN}, {solver}": fitting(LogisticRegression(C=np.inf, solver=solver), X, y)
        for solver in ("lbfgs", "newton-cholesky")
    }
    faster = dict.fromkeys(peers, 2)
    peers[GLUM] = fitting(GeneralizedLinearRegressor(family="binomial", alpha=0), X, y)
    yield from race_to_the_optimum("log_loss", X, y, peers, faster, settings)


@section
def median(settings):
    """Median regression, which glum does not have."""
    X, y = data("mae", settings.rows)
    with_ones = sm.add_constant(X)
    peers = {
        f"{SKLEARN}, {solver}": fitting(QuantileRegressor(alpha=0, solver=solver), X, y)
        for solver in ("highs", "highs-ipm")
    }
    faster = dict.fromkeys(peers, 30) | {STATSMODELS: 1}
    peers[STATSMODELS] = lambda: sm.QuantReg(y, with_ones).fit(q=0.5).params
    yield from race_to_the_optimum("mae", X, y, peers, faster, settings)


@section
def predicted_r2(settings):
    """Predicted R² of least squares, on the same 5 folds. lossmith also looks for leaks."""
    X, y = data("mse", settings.rows)

    def pooled(model):
        return r2_score(y, cross_val_predict(model, X, y, cv=FOLDS))

    calls = {
        OURS: partial(ls.predicted_r2, X, y, cv=FOLDS),
        SKLEARN: partial(pooled, LinearRegression()),
        GLUM: partial(pooled, GeneralizedLinearRegressor(family="normal", alpha=0)),
    }
    yield Timing(shape(X), race(calls, settings.rounds), faster={SKLEARN: 10})


def works(rows):
    """Each piece of work in turn, as a name, its features and a call."""
    for objective in COSTS:
        X, y = data(objective, rows)
        yield f"`{objective}`", X, ours(objective, X, y)
    X, y = data("mse", rows)
    yield "`predicted_r2`", X, partial(ls.predicted_r2, X, y)


@section
def training_memory(settings):
    """Extra memory at the peak of a fit."""
    for work, X, call in works(settings.rows):
        call()  # Compiling is paid once, and does not grow with the input.
        tracemalloc.start()
        call()
        copies = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        yield Check(f"{work}, {shape(X)}", f"{copies:.2f} copies of X", "at most 1", copies <= 1)


@section
def training_scaling(settings):
    """The time that ten times the rows takes to fit."""
    pairs = zip(works(settings.rows // 10), works(settings.rows), strict=True)
    for (work, few, small), (_, many, large) in pairs:
        seconds = race({OURS: large, "a tenth": small}, settings.rounds, unlike=["a tenth"])
        growth = seconds[OURS] / seconds["a tenth"]
        work = f"{work}, {len(few):,} to {shape(many)}"
        yield Check(work, f"{growth:.1f}×", "at most 12×", growth <= 12)
