"""Losses of the error, in the units of the target."""

import math

import numpy as np

from lossmith.catalog.registry import register
from lossmith.core.domains import NON_NEGATIVE, Domain, Interval
from lossmith.core.formulas import Value, refined, squarable
from lossmith.core.links import Link
from lossmith.core.objective import Objective


@register(
    Objective,
    equation="mean |y - p|",
    advice="Every unit of error costs the same, and outliers should not dominate. "
    "Estimates the median.",
    aliases=("mean_absolute_error", "absolute_error", "l1", "regression_l1", "reg:absoluteerror"),
)
def mae(y: Value, p: Value) -> Value:
    """Mean absolute error. Its sum is the L1 loss.

    >>> ls.mae([3, 5, 10], [4, 5, 5])
    2.0
    """
    return np.abs(y - p)


@register(
    Objective,
    equation="mean (y - p)²",
    advice="Large errors cost far more than small ones, or totals must add up. Estimates the mean.",
    aliases=("mean_squared_error", "squared_error", "l2", "regression_l2", "reg:squarederror"),
)
def mse(y: Value, p: Value) -> Value:
    """Mean squared error. Its sum is the L2 loss, or residual sum of squares.

    >>> ls.mse([3, 5], [4, 8]), ls.mse([3, 5], [4, 8], reduction="sum")
    (5.0, 10.0)
    """
    return (y - p) ** 2


@register(
    Objective,
    equation="√mean (y - p)²",
    advice="As for mse, but to be read in the units of the target. It trains as mse does.",
    aliases=("root_mean_squared_error", "l2_root"),
    of_mean=lambda cost, y, p: squarable(y - p, np.sqrt(cost)),
)
def rmse(y: Value, p: Value) -> Value:
    """Root mean squared error.

    >>> ls.rmse([0, 0], [1, 7])
    5.0
    """
    return mse.definition.formula(y, p)


def _above_minus(offset: float) -> Domain:
    return Domain(Interval(-offset, math.inf), Interval(-offset, math.inf))


@register(
    Objective,
    equation="mean (ln(offset + y) - ln(offset + p))²",
    advice="Errors matter as ratios, for a target that spans orders of magnitude. "
    "Estimates the geometric mean of offset + y, less the offset.",
    aliases=("mean_squared_log_error", "mean_squared_logarithmic_error"),
    allowed={"offset": NON_NEGATIVE},
    domain=_above_minus,
    link=lambda offset: Link("log", offset),
)
def msle(y: Value, p: Value, *, offset: float = 1.0) -> Value:
    """Mean squared logarithmic error.

    >>> round(ls.msle([20], [30], offset=0), 3), round(ls.msle([2000], [3000], offset=0), 3)
    (0.164, 0.164)
    """
    # One logarithm, of a ratio above 1, keeps its digits when y and p are close or tiny.
    smaller: Value = np.where(y < p, y, p)
    accurate = np.log1p(np.abs(y - p) / (offset + smaller)) ** 2
    return refined((np.log(offset + y) - np.log(offset + p)) ** 2, accurate)
