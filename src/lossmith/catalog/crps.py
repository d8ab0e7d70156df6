"""The continuous ranked probability score: the absolute error of a whole distribution."""

import math

import numpy as np

from lossmith.catalog.likelihoods import LOGNORMAL, NORMAL
from lossmith.catalog.registry import register
from lossmith.engine.tracing import special
from lossmith.formula.statistics import Value
from lossmith.inputs.domains import NON_NEGATIVE, Domain
from lossmith.measures.objective import Objective

_ROOT_HALF = math.sqrt(0.5)


@register(
    Objective,
    equation="mean sd·(z·(2Φ(z) - 1) + 2φ(z) - 1 / √π); z = (y - mean) / sd",
    advice="As for normal_nll, but in the units of the target, and far less moved by an outlier.",
    aliases=("crps_normal", "crps_gaussian"),
    **NORMAL,
)
def normal_crps(y: Value, mean: Value, sd: Value) -> Value:
    """CRPS of a normal distribution.

    >>> round(ls.normal_crps([0], [[0, 1]]), 4)
    0.2337
    """
    x = (y - mean) / sd * _ROOT_HALF
    spread = math.sqrt(2 / math.pi) * (np.exp(-(x * x)) - _ROOT_HALF)
    return (y - mean) * special.erf(x) + sd * spread


@register(
    Objective,
    equation="mean y·(2Φ(z) - 1) - 2·exp(meanlog + sdlog² / 2)·(Φ(z - sdlog) - Φ(-sdlog / √2)); "
    "z = (ln y - meanlog) / sdlog",
    advice="As for lognormal_nll, but in the units of the target, which may be 0.",
    aliases=("crps_lognormal",),
    domain=Domain(NON_NEGATIVE),
    **LOGNORMAL,
)
def lognormal_crps(y: Value, meanlog: Value, sdlog: Value) -> Value:
    """CRPS of a log-normal distribution, given the mean and sd of ln y.

    >>> round(ls.lognormal_crps([1], [[0, 1]]), 4)
    0.2674
    """
    z, log_mean = (np.log(y) - meanlog) / sdlog, meanlog + sdlog**2 / 2
    below, above = (
        np.exp(log_mean + special.log_ndtr(x)) for x in (z - sdlog, -_ROOT_HALF * sdlog)
    )
    return np.where(y > 0, y * special.erf(z * _ROOT_HALF) - 2 * below, 0) + 2 * above
