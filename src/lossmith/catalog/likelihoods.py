"""Negative log-likelihoods, with their constants, so that any two families can be compared."""

import math
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from lossmith.catalog.registry import register
from lossmith.engine.tracing import special
from lossmith.formula import tasks
from lossmith.formula.links import IDENTITY, LOG, OutputLinks
from lossmith.formula.statistics import Value, xlogy
from lossmith.inputs.domains import FLAG, NON_NEGATIVE, POSITIVE, REAL, Domain, Whole
from lossmith.measures.objective import Objective

_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2
_likelihood = partial(register, Objective, assumes="its own")


def _stats() -> Any:
    return import_module("scipy.stats")  # which is slow to load


NORMAL = {
    "task": tasks.PARAMETRIC,
    "link": OutputLinks(each={"mean": IDENTITY, "sd": LOG}),
    "quantile": lambda level, mean, sd: _stats().norm.ppf(level, mean, sd),
}
LOGNORMAL = {
    "task": tasks.PARAMETRIC,
    "link": OutputLinks(each={"meanlog": IDENTITY, "sdlog": LOG}),
    "quantile": lambda level, meanlog, sdlog: np.exp(_stats().norm.ppf(level, meanlog, sdlog)),
}


@_likelihood(
    equation="mean ln sd + z² / 2 + ln √(2π); z = (y - mean) / sd",
    advice="To predict a mean and a spread, when the errors are about normal.",
    aliases=("gaussian_nll",),
    range=REAL,
    **NORMAL,
)
def normal_nll(y: Value, mean: Value, sd: Value) -> Value:
    """Negative log-likelihood of a normal distribution.

    >>> round(ls.normal_nll([1], [[0, 2]]), 4)
    1.7371
    """
    return np.log(sd) + ((y - mean) / sd) ** 2 / 2 + _LOG_ROOT_2_PI


@_likelihood(
    equation="mean normal_nll(ln y) + ln y",
    advice="For positive amounts whose errors multiply, such as prices and incomes.",
    aliases=("log_normal_nll",),
    range=REAL,
    domain=Domain(POSITIVE),
    **LOGNORMAL,
)
def lognormal_nll(y: Value, meanlog: Value, sdlog: Value) -> Value:
    """Negative log-likelihood of a log-normal distribution, given the mean and sd of ln y.

    >>> round(ls.lognormal_nll([2], [[0, 1]]), 4)
    1.8523
    """
    return normal_nll.definition.formula(np.log(y), meanlog, sdlog) + np.log(y)


@_likelihood(
    equation="mean ln(2·scale) + |y - location| / scale",
    advice="To predict a median and a spread, when there are outliers.",
    task=tasks.PARAMETRIC,
    range=REAL,
    link=OutputLinks(each={"location": IDENTITY, "scale": LOG}),
    quantile=lambda level, location, scale: _stats().laplace.ppf(level, location, scale),
)
def laplace_nll(y: Value, location: Value, scale: Value) -> Value:
    """Negative log-likelihood of a Laplace distribution.

    >>> ls.laplace_nll([3], [[1, 0.5]])
    4.0
    """
    return np.log(scale) + np.abs(y - location) / scale + math.log(2)


@_likelihood(
    equation="mean ln scale + (df + 1) / 2·ln(1 + z² / df) + ln(√df·B(df / 2, 1 / 2)); "
    "z = (y - location) / scale",
    advice="For errors with heavy tails. The fewer degrees of freedom, df, the heavier they are.",
    aliases=("t_nll",),
    task=tasks.PARAMETRIC,
    range=REAL,
    link=OutputLinks(each={"location": IDENTITY, "scale": LOG}),
    allowed={"df": POSITIVE},
    quantile=lambda level, location, scale, df: _stats().t.ppf(level, df, location, scale),
)
def student_t_nll(y: Value, location: Value, scale: Value, *, df: float = 4.0) -> Value:
    """Negative log-likelihood of Student's t distribution.

    >>> round(ls.student_t_nll([0], [[0, 1]], df=1), 4)  # ln π
    1.1447
    """
    tail = (df + 1) / 2 * np.log1p(((y - location) / scale) ** 2 / df)
    return np.log(scale) + tail + (_LOG_ROOT_2_PI - special.log_rising(df / 2, 0.5))


@_likelihood(
    equation="mean shape·(y / mean - ln(shape·y / mean)) + ln y + ln Γ(shape)",
    advice="For positive amounts, such as the size of a claim. The variance is mean² / shape.",
    task=tasks.PARAMETRIC,
    range=REAL,
    domain=Domain(POSITIVE),
    link=OutputLinks(each={"mean": LOG, "shape": LOG}),
    quantile=lambda level, mean, shape: _stats().gamma.ppf(level, shape, scale=mean / shape),
)
def gamma_nll(y: Value, mean: Value, shape: Value) -> Value:
    """Negative log-likelihood of a gamma distribution.

    >>> round(ls.gamma_nll([3], [[1, 1]]), 9)
    3.0
    """
    misfit = shape * special.tweedie_divergence(y, mean, 2)
    return misfit + np.log(y) - np.log(shape) / 2 + special.stirling_error(shape) + _LOG_ROOT_2_PI


def _count_quantile(level: Value, mean: Value, size: Value) -> Value:
    size = np.minimum(size, 1e9 * mean)  # or the chance of a success would round to 1
    return _stats().nbinom.ppf(level, size, size / (size + mean))


@_likelihood(
    equation="mean (size + y)·ln(size + mean) - size·ln size - y·ln mean "
    "+ ln(Γ(size)·y! / Γ(size + y))",
    advice="For counts that vary more than Poisson's. The variance is mean + mean² / size.",
    aliases=("nbinom_nll",),
    task=tasks.PARAMETRIC,
    domain=Domain(NON_NEGATIVE),
    link=OutputLinks(each={"mean": LOG, "size": LOG}),
    quantile=_count_quantile,
)
def negative_binomial_nll(y: Value, mean: Value, size: Value) -> Value:
    """Negative log-likelihood of a negative binomial distribution.

    >>> round(ls.negative_binomial_nll([2], [[1, 1]]), 4)  # ln 8
    2.0794
    """
    ways = special.log_rising(size, y) - special.gammaln(y + 1)
    return (size + y) * np.log1p(mean / size) - xlogy(y, mean) - ways


@_likelihood(
    equation="mean normal_nll where censored is 0, else -ln Φ(censored·(mean - y) / sd)",
    advice="For a normal target that is cut off, such as sales at the stock. censored is 1 where "
    "the truth is y or more, -1 where it is y or less, and otherwise 0.",
    aliases=("censored_normal_nll",),
    range=REAL,
    columns=("censored",),
    domain=Domain(named={"censored": Whole(-1, 1, includes_low=True, includes_high=True)}),
    **NORMAL,
)
def tobit_nll(y: Value, mean: Value, sd: Value, *, censored: Value) -> Value:
    """Negative log-likelihood of a censored normal distribution.

    >>> round(ls.tobit_nll([5], [[5, 2]], censored=[1]), 4)  # ln 2
    0.6931
    """
    beyond = -special.log_ndtr(censored * (mean - y) / sd)
    return np.where(censored == 0, normal_nll.definition.formula(y, mean, sd), beyond)


@_likelihood(
    equation="mean H - (1 - censored)·ln(shape·H / y); H = (y / scale)^shape",
    advice="For the time to an event. censored is 1 where it had not yet happened at y, else 0.",
    task=tasks.PARAMETRIC,
    range=REAL,
    columns=("censored",),
    domain=Domain(POSITIVE, named={"censored": FLAG}),
    link=OutputLinks(each={"scale": LOG, "shape": LOG}),
    quantile=lambda level, scale, shape: scale * (-np.log1p(-level)) ** (1 / shape),
)
def weibull_nll(y: Value, scale: Value, shape: Value, *, censored: Value) -> Value:
    """Negative log-likelihood of a Weibull distribution, with censoring on the right.

    >>> round(ls.weibull_nll([3], [[1, 2]], censored=[1]), 9)
    9.0
    """
    log_hazard = shape * (np.log(y) - np.log(scale))  # of the hazard up to y
    return np.exp(log_hazard) - np.where(censored == 0, np.log(shape) + log_hazard - np.log(y), 0)
