"""The continuous ranked probability score: the absolute error of a whole distribution."""

import math

import numpy as np

from lossmith.catalog.likelihoods import LOGNORMAL, NORMAL
from lossmith.catalog.quantiles import quantile_loss
from lossmith.catalog.registry import register
from lossmith.engine.tracing import special
from lossmith.errors import InputError
from lossmith.formula.ensembles import ENSEMBLE
from lossmith.formula.statistics import Value
from lossmith.inputs.domains import NON_NEGATIVE, Domain
from lossmith.measures.objective import Objective, RowMean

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


@register(
    RowMean,
    equation="mean (Σ |x - y| / m - Σ Σ |x - x'| / (2m²)), over m members x; "
    "if fair, m·(m - 1) for m²",
    advice="For a forecast that is a sample of outcomes. With fair=True, it is the unbiased score "
    "of the distribution that they were drawn from, whatever their number.",
    aliases=("crps_ensemble",),
    task=ENSEMBLE,
    allowed={"fair": (True,)},
    train_with="use quantile_loss or normal_crps",
)
def ensemble_crps(y: Value, members: Value, *, fair: bool = False) -> Value:
    """CRPS of an ensemble, with a column for each member.

    >>> ls.ensemble_crps([5], [[6, 2]]), ls.ensemble_crps([5], [[6, 2]], fair=True)
    (1.0, 0.0)
    """
    m = members.node.width or 1
    if fair and m == 1:
        raise InputError("The fair CRPS needs at least two members.")
    # In order, the members are quantiles, and in that form no terms cancel.
    levels = np.linspace(0, 1, m) if fair else (np.arange(m) + 0.5) / m
    return 2 * quantile_loss.definition.formula(y, members, levels=levels)
