"""Fitting linear models. Sizes are shares of `--rows`; the default gives 500,000 × 50."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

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


def reached(model, fitted, X, y):
    """The value of `model`'s objective, penalties included, at another's coefficients."""
    raw = getattr(fitted, "decision_function", fitted.predict)(X)
    penalty = model.l1 * np.abs(fitted.coef_).sum() + model.l2 / 2 * np.square(fitted.coef_).sum()
    return ls.get(model.objective)(y, raw, raw=True) + penalty


def race_fits(work, model, peer, X, y, least, settings):
    """The peer has its default tolerance, and lossmith must get at least as far."""
    calls = {OURS: fitting(model, X, y), SKLEARN: fitting(peer, X, y)}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        seconds = race(calls, settings.rounds, unlike=[SKLEARN])
    yield Timing(work, seconds, faster={SKLEARN: least})
    excess = reached(model, model, X, y) / reached(model, peer, X, y) - 1
    work = f"Objective value ÷ that of {SKLEARN}, less 1"
    yield Check(work, f"{excess:+.1e}", "at most 1e-12 (rounding)", excess <= 1e-12)


def correlated(rng, rows, features, correlation):
    shared = rng.normal(0, correlation**0.5, (rows, 1))
    return rng.normal(0, (1 - correlation) ** 0.5, (rows, features)) + shared


@section
def lasso(settings):
    """Lasso, 2,000 × 2,000, of which 40 features matter."""
    rng = np.random.default_rng(1)
    for correlation, alpha in [(0, 0.1), (0, 0.02), (0.2, 0.1), (0.2, 0.02)]:
        X = correlated(rng, 2000, 2000, correlation)
        y = X[:, ::50] @ rng.normal(size=40) + rng.normal(size=2000)
        work, model = f"Correlation {correlation}, alpha {alpha}", ls.LinearRegressor(l1=2 * alpha)
        yield from race_fits(work, model, Lasso(alpha), X, y, 0.8, settings)


@section
def multinomial(settings):
    """Multinomial logistic regression, 20,000 × 100, 10 classes."""
    rng = np.random.default_rng(1)
    for correlation in (0, 0.2):
        X = correlated(rng, 20_000, 100, correlation)
        y = np.argmax(X @ rng.normal(0, 0.2, (100, 10)) + rng.gumbel(size=(len(X), 10)), axis=1)
        pair = ls.LinearClassifier(), LogisticRegression(C=np.inf)
        yield from race_fits(f"Correlation {correlation}", *pair, X, y, 1, settings)


@section
def small_fits(settings):
    """Fits of 200 × 5."""
    rng = np.random.default_rng(1)
    X = correlated(rng, 200, 5, 0.2)
    y = X @ rng.normal(size=5) + rng.logistic(size=200)
    yield from race_fits("`mse`", ls.LinearRegressor(), LinearRegression(), X, y, 1, settings)
    pair = ls.LinearClassifier(), LogisticRegression(C=np.inf)
    yield from race_fits("`log_loss`", *pair, X, (y > 0) * 1, 1, settings)


def documents(rng, rows=5000, vocabulary=20_000, length=80):
    """Counts of words with Zipf's frequencies, in rows of unit length."""
    shares = 1 / np.arange(10, vocabulary + 10)
    words = rng.choice(vocabulary, rows * length, p=shares / shares.sum())
    cells = np.array([np.arange(rows).repeat(length), words], np.int32)
    X = normalize(sparse.csr_array((np.ones(len(words)), tuple(cells)), (rows, vocabulary)))
    signal = X @ rng.normal(size=vocabulary) + rng.normal(0, 0.3, rows)
    return X, (signal > np.median(signal)) * 1


@section
def support_vectors(settings):
    """Hinge loss against `LinearSVC` with C = 1, which penalises its intercept."""
    text, (pixels, digits) = documents(np.random.default_rng(1)), load_digits(return_X_y=True)
    for work, (X, y), options in [
        ("Text, 5,000 × 20,000", text, {"loss": "hinge"}),
        ("Digits, pixels from 0 to 1", (pixels / 16, digits), {"multi_class": "crammer_singer"}),
        ("Digits, pixels from 0 to 16", (pixels, digits), {"multi_class": "crammer_singer"}),
    ]:
        for intercept in (True, False):
            model = ls.LinearClassifier("hinge", l2=1 / len(y), fit_intercept=intercept)
            peer = LinearSVC(fit_intercept=intercept, random_state=0, **options)
            named = work if intercept else f"{work}, no intercept"
            yield from race_fits(named, model, peer, X, y, 0.5, settings)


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
