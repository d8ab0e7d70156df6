"""How often a linear model's summary finds an effect in a thin category that has none."""

import warnings

import numpy as np
from scipy.special import expit

import lossmith as ls
from benchmarks.harness import Check, section

ROWS, TRIALS, CATEGORIES = 600, 120, 4
SIZES = (1, 2, 3, 5, 8, 15, 30)


def gamma(shape):
    return lambda random, z, thin: random.gamma(shape, np.exp(z) / shape)


def log_normal(random, z, thin):
    return np.exp(z + random.normal(0, 0.8, len(z)))


def overdispersed(random, z, thin):
    return random.negative_binomial(2, 2 / (2 + 5 * np.exp(z)))


def claims(random, z, thin):
    return random.gamma(2 * random.poisson(2 * np.exp(z / 2)), np.exp(z / 2))


def normal(spread):
    return lambda random, z, thin: random.normal(z, np.where(thin, spread, 1))


def heavy(random, z, thin):
    return z + random.standard_t(3, len(z))


def yes_or_no(random, z, thin):
    return random.random(len(z)) < expit(z)


# The objective, its target given the raw score and the thin rows, and whether rows have weights.
CASES = {
    "`gamma_deviance`, shape 3": ("gamma_deviance", gamma(3), False),
    "`gamma_deviance`, exponential": ("gamma_deviance", gamma(1), False),
    "`gamma_deviance`, log-normal, weighted": ("gamma_deviance", log_normal, True),
    "`poisson_deviance`, overdispersed": ("poisson_deviance", overdispersed, False),
    "`tweedie_deviance`, claims": ("tweedie_deviance", claims, False),
    "`huber`, Student t(3)": ("huber", heavy, False),
    "`log_cosh`, normal": ("log_cosh", normal(1), False),
    "`pseudo_huber`, thrice the noise in thin rows": ("pseudo_huber", normal(3), False),
    "`expectile(alpha=0.8)`, normal": ("expectile(alpha=0.8)", normal(1), False),
    "`log_loss`, weighted": ("log_loss", yes_or_no, True),
}


def p_values(random, objective, target, is_weighted, size):
    """Of several categories of one size, beside a large one and a feature that matters."""
    members = np.arange(ROWS)[:, None] // size == np.arange(CATEGORIES)
    x = random.normal(size=ROWS)
    y = target(random, 0.5 * x, members.any(axis=1))
    weights = random.uniform(0.5, 2, ROWS) if is_weighted else None
    estimator = ls.LinearClassifier if objective == "log_loss" else ls.LinearRegressor
    with warnings.catch_warnings(action="ignore", category=ls.ConvergenceWarning):
        model = estimator(objective).fit(np.c_[x, members], y, weights)
    return [row.p_value for row in model.summary().rows[2:]]


@section
def thin_categories(settings):
    """Share of categories of pure noise with p < 0.05 in `summary()`, and with a p-value at all."""
    random = np.random.default_rng(1)
    for work, case in CASES.items():
        found = np.array(
            [[p_values(random, *case, size) for _ in range(TRIALS)] for size in SIZES], float
        ).reshape(len(SIZES), -1)
        alarms, given = (found < 0.05).mean(axis=1), np.isfinite(found).mean(axis=1)
        each = ", ".join(map("{}: {:.3f} ({:.0%})".format, SIZES, alarms, given))
        yield Check(f"{work}, by rows", each, "at most 0.07", alarms.max() <= 0.07)
