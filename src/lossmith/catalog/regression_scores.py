"""Regression metrics that evaluate but are not trained on."""

import math

import numpy as np

from lossmith.catalog.registry import register
from lossmith.core.domains import Interval
from lossmith.core.formulas import Value, count, largest, mean_square, undefined_if, variance
from lossmith.core.metric import Metric
from lossmith.errors import InputError

AT_MOST_ONE = Interval(-math.inf, 1, includes_high=True)


@register(
    Metric,
    equation="max |y - p|",
    advice="The worst case is what matters. One row decides it, and it grows with the data.",
    train_with="use mse, which punishes large errors most",
)
def max_error(y: Value, p: Value) -> Value:
    """The largest absolute error. Weights only decide which rows count.

    >>> ls.max_error([3, 5, 10], [4, 5, 5])
    5.0
    """
    return largest(np.abs(y - p))


@register(
    Metric,
    equation="1 - Σ(y - p)² / Σ(y - mean y)²",
    advice="To say how much better the model is than always predicting the mean, free of units.",
    aliases=("r2_score",),
    best="higher",
    range=AT_MOST_ONE,
    train_with="use mse, whose minimum is the maximum of r2",
    output_weight=variance,
)
def r2(y: Value, p: Value) -> Value:
    """The coefficient of determination, R². It is not the squared correlation.

    >>> ls.r2([1, 2, 3], [1, 2, 4])
    0.5
    """
    return undefined_if(
        variance(y) <= 0, "y_true is constant", 1 - mean_square(y - p) / variance(y)
    )


def _whole_number(value: object) -> None:
    if not (isinstance(value, int | float) and 0 <= value < 2**53 and value == int(value)):
        raise InputError(f"n_features must be a whole number of 0 or more, not {value!r}.")


@register(
    Metric,
    equation="1 - (1 - R²)(n - 1) / (n - k - 1)",
    advice="To compare linear models with different numbers of features on their training data.",
    best="higher",
    range=AT_MOST_ONE,
    allowed={"n_features": _whole_number},
    train_with="use mse, whose minimum is the maximum of adjusted_r2",
    output_weight=variance,
)
def adjusted_r2(y: Value, p: Value, *, n_features: int) -> Value:
    """R², less what ``n_features`` useless features would add. n counts rows, not weights.

    >>> ls.adjusted_r2([1, 2, 3], [1, 2, 4], n_features=1)
    0.0
    """
    freedom = count() - n_features - 1
    adjusted = 1 - (1 - r2.definition.formula(y, p)) * (count() - 1) / freedom
    return undefined_if(
        freedom <= 0, "n - k - 1 is 0 or less: too few rows for n_features", adjusted
    )
