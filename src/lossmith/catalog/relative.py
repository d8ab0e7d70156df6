"""Losses for targets that are counts or amounts, whose errors grow with their size."""

import math

import numpy as np

from lossmith.catalog.registry import alias, register
from lossmith.engine.tracing import special
from lossmith.errors import InputError
from lossmith.formula.links import IDENTITY, LOG, Link
from lossmith.formula.statistics import Value
from lossmith.inputs.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Interval
from lossmith.measures.objective import Objective

LOGARITHMIC = {
    "allowed": {"offset": NON_NEGATIVE},
    "domain": lambda offset: Domain(Interval(-offset, math.inf), Interval(-offset, math.inf)),
    "link": lambda offset: Link("log", offset),
}


@register(
    Objective,
    equation="mean (ln(offset + y) - ln(offset + p))²",
    advice="Errors matter as ratios, for a target that spans orders of magnitude. "
    "Estimates the geometric mean of offset + y, less the offset.",
    aliases=("mean_squared_log_error", "mean_squared_logarithmic_error"),
    assumes="log-normal",
    **LOGARITHMIC,
)
def msle(y: Value, p: Value, *, offset: float = 1.0) -> Value:
    """Mean squared logarithmic error.

    >>> round(ls.msle([20], [30], offset=0), 3), round(ls.msle([2000], [3000], offset=0), 3)
    (0.164, 0.164)
    """
    return special.squared_log_ratio(y, p, offset)


@register(
    Objective,
    equation="√mean (ln(offset + y) - ln(offset + p))²",
    advice="As for msle, but to be read as a typical log ratio. It trains as msle does.",
    aliases=("root_mean_squared_log_error",),
    of_mean=lambda cost, y, p: np.sqrt(cost),
    assumes="log-normal",
    **LOGARITHMIC,
)
def rmsle(y: Value, p: Value, *, offset: float = 1.0) -> Value:
    """Root mean squared logarithmic error.

    >>> round(ls.rmsle([1, 4], [2, 2], offset=0), 4)
    0.6931
    """
    return msle.definition.formula(y, p, offset=offset)


@register(
    Objective,
    equation="mean |y - p| / |y|",
    advice="Each error counts as a share of its true value, which is never near 0. "
    "It favours low predictions.",
    aliases=("mean_absolute_percentage_error",),
)
def mape(y: Value, p: Value) -> Value:
    """Mean absolute percentage error, as a ratio. Missing a true 0 costs ``inf``.

    >>> ls.mape([10, 4], [15, 4])
    0.25
    """
    return np.where(y == p, 0, np.abs(y - p) / np.abs(y))


@register(
    Objective,
    equation="mean 2(y·ln(y / p) - y + p)",
    advice="The target is a count or a rate, whose variance grows with its mean. "
    "Estimates the mean.",
    aliases=("mean_poisson_deviance",),
    domain=Domain(NON_NEGATIVE, POSITIVE),
    link=LOG,
    best_constant="mean",
    assumes="poisson",
)
def poisson_deviance(y: Value, p: Value) -> Value:
    """Mean Poisson deviance.

    >>> ls.poisson_deviance([0, 3], [1, 3])
    1.0
    """
    return 2 * special.relative_entropy(y, p)


@register(
    Objective,
    equation="mean 2(ln(p / y) + y / p - 1)",
    advice="The target is a positive amount, whose spread is in proportion to its mean. "
    "Estimates the mean.",
    aliases=("mean_gamma_deviance",),
    domain=Domain(POSITIVE, POSITIVE),
    link=LOG,
    best_constant="mean",
    assumes="gamma",
)
def gamma_deviance(y: Value, p: Value) -> Value:
    """Mean gamma deviance.

    >>> round(ls.gamma_deviance([2], [1]), 4)
    0.6137
    """
    return 2 * special.tweedie_divergence(y, p, 2)


def _tweedie_power(power: object) -> None:
    if not (isinstance(power, int | float) and math.isfinite(power)) or 0 < power < 1:
        raise InputError(f"power of tweedie_deviance must be 0 or less, or 1 or more: {power!r}.")


def _tweedie_domain(power: float) -> Domain:
    truth = REAL if power <= 0 else NON_NEGATIVE if power < 2 else POSITIVE
    return Domain(truth, POSITIVE if power else REAL)


@register(
    Objective,
    equation="mean 2(y^a / (a·b) - y·p^b / b + p^a / a), a = 2 - power, b = 1 - power",
    advice="The target is an amount that is often exactly 0, such as insurance claims "
    "(power between 1 and 2). Estimates the mean.",
    allowed={"power": _tweedie_power},
    domain=_tweedie_domain,
    link=lambda power: LOG if power else IDENTITY,
    best_constant=lambda power: "mean" if power >= 0 else None,
    assumes=lambda power: {0: "normal", 1: "poisson", 2: "gamma"}.get(power),
)
def tweedie_deviance(y: Value, p: Value, *, power: float = 1.5) -> Value:
    """Mean Tweedie deviance. The powers 0, 1 and 2 give mse and the Poisson and gamma deviances.

    >>> ls.tweedie_deviance([0, 4], [1, 4], power=1.5)
    2.0
    """
    if power == 0:
        return (y - p) ** 2
    if power == 1:
        return 2 * special.relative_entropy(y, p)
    return 2 * special.tweedie_divergence(y, p, power)


alias("mean_tweedie_deviance", tweedie_deviance.with_params(power=0))  # scikit-learn's default
