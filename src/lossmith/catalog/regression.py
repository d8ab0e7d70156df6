"""Losses of the error, in the units of the target."""

import numpy as np

from lossmith.catalog.registry import register
from lossmith.engine.tracing import special
from lossmith.formula.statistics import Value, squarable
from lossmith.inputs.domains import NON_NEGATIVE, POSITIVE, UNIT, Interval
from lossmith.measures.objective import Objective


@register(
    Objective,
    equation="mean |y - p|",
    advice="Every unit of error costs the same, and outliers should not dominate. "
    "Estimates the median.",
    aliases=("mean_absolute_error", "absolute_error", "l1", "regression_l1", "reg:absoluteerror"),
    best_constant=0.5,
    assumes="laplace",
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
    best_constant="mean",
    assumes="normal",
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
    best_constant="mean",
    of_mean=lambda cost, y, p: squarable(y - p, np.sqrt(cost)),
    assumes="normal",
)
def rmse(y: Value, p: Value) -> Value:
    """Root mean squared error.

    >>> ls.rmse([0, 0], [1, 7])
    5.0
    """
    return mse.definition.formula(y, p)


@register(
    Objective,
    equation="mean e² / 2 where |e| ≤ delta, else delta·(|e| - delta / 2); e = y - p",
    advice="Errors are mostly normal, with some outliers. Set delta, in the units of the target, "
    "to where outliers begin.",
    aliases=("huber_loss",),
    allowed={"delta": POSITIVE},
)
def huber(y: Value, p: Value, *, delta: float = 1.0) -> Value:
    """Huber loss: squared for small errors, and absolute for large ones.

    >>> ls.huber([0, 0], [1, 5], delta=2)
    4.25
    """
    size = np.abs(y - p)
    return np.where(size <= delta, 0.5 * size**2, delta * (size - 0.5 * delta))


@register(
    Objective,
    equation="mean delta²·(√(1 + (e / delta)²) - 1); e = y - p",
    advice="As for huber, where the second derivative must be smooth too.",
    aliases=("reg:pseudohubererror", "mphe"),
    allowed={"delta": POSITIVE},
)
def pseudo_huber(y: Value, p: Value, *, delta: float = 1.0) -> Value:
    """A smooth form of the Huber loss.

    >>> ls.pseudo_huber([0], [3], delta=4)
    4.0
    """
    return delta**2 * special.hyperbola((y - p) * (1 / delta))


@register(
    Objective,
    equation="mean ln cosh(y - p)",
    advice="As for pseudo_huber, for a target whose ordinary errors are about 1.",
    aliases=("logcosh",),
)
def log_cosh(y: Value, p: Value) -> Value:
    """The logarithm of the hyperbolic cosine of the error.

    >>> round(ls.log_cosh([0], [1000]), 4)
    999.3069
    """
    return np.log(np.cosh(y - p))


@register(
    Objective,
    equation="mean max(alpha·e, (alpha - 1)·e); e = y - p",
    advice="Too low and too high have different costs for each unit, or you need a bound such as "
    "a 90% service level. Estimates the alpha quantile.",
    aliases=("mean_pinball_loss",),
    allowed={"alpha": UNIT},
    best_constant=lambda alpha: alpha,
    assumes="asymmetric laplace",
)
def pinball(y: Value, p: Value, *, alpha: float = 0.5) -> Value:
    """Pinball, or quantile, loss.

    >>> ls.pinball([10], [6], alpha=0.75), ls.pinball([10], [14], alpha=0.75)
    (3.0, 1.0)
    """
    return np.maximum(alpha * (y - p), (alpha - 1) * (y - p))


@register(
    Objective,
    equation="mean alpha·e² where e > 0, else (1 - alpha)·e²; e = y - p",
    advice="As for pinball, where large errors count for more. Estimates the alpha expectile.",
    allowed={"alpha": Interval(0, 1)},
)
def expectile(y: Value, p: Value, *, alpha: float = 0.5) -> Value:
    """Asymmetric squared error.

    >>> ls.expectile([10], [8], alpha=0.75), ls.expectile([10], [12], alpha=0.75)
    (3.0, 1.0)
    """
    return np.where(y > p, alpha, 1 - alpha) * (y - p) ** 2


@register(
    Objective,
    equation="mean max(0, |y - p| - epsilon)",
    advice="Errors within a tolerance cost nothing. It is the loss of support vector regression.",
    allowed={"epsilon": NON_NEGATIVE},
)
def epsilon_insensitive(y: Value, p: Value, *, epsilon: float = 0.1) -> Value:
    """Absolute error beyond a tolerance.

    >>> ls.epsilon_insensitive([0, 0], [0.5, 4], epsilon=1)
    1.5
    """
    return np.maximum(np.abs(y - p) - epsilon, 0)
