"""Regression metrics that evaluate but are not trained on."""

import math
import sys

import numpy as np

from lossmith.catalog.registry import register
from lossmith.formula.statistics import (
    Value,
    count,
    largest,
    mean,
    mean_square,
    summary,
    undefined_if,
    variance,
)
from lossmith.inputs.domains import REAL, Interval
from lossmith.measures.metric import Metric
from lossmith.measures.objective import RowMean
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.tally import Tally

AT_MOST_ONE = Interval(-math.inf, 1, includes_high=True)


@register(
    Metric,
    equation="max |y - p|",
    advice="The worst case is what matters. One row decides it, and it grows with the data.",
    train_with="use mse, which punishes large errors most",
    takes_worst_output=True,
)
def max_error(y: Value, p: Value) -> Value:
    """The largest absolute error, in any output. Weights only decide which rows count.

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


@register(
    Metric,
    equation="1 - (1 - R²)(n - 1) / (n - k - 1)",
    advice="To compare linear models with different numbers of features on their training data.",
    best="higher",
    range=AT_MOST_ONE,
    allowed={"n_features": range(sys.maxsize)},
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


@register(
    Metric,
    equation="1 - var(y - p) / var(y)",
    advice="As for r2, where a constant bias does not matter because it can be corrected.",
    aliases=("explained_variance_score",),
    best="higher",
    range=AT_MOST_ONE,
    train_with="use mse",
    output_weight=variance,
)
def explained_variance(y: Value, p: Value) -> Value:
    """R² with the mean error forgiven.

    >>> ls.explained_variance([1, 2, 3], [11, 12, 13])
    1.0
    """
    return undefined_if(variance(y) <= 0, "y_true is constant", 1 - variance(y - p) / variance(y))


@register(
    RowMean,
    equation="mean (p - y)",
    advice="To see whether predictions run high (above 0) or low. Errors cancel, so read it "
    "beside another metric.",
    best="zero",
    range=REAL,
    train_with="use mse, whose best predictions have no bias",
)
def bias(y: Value, p: Value) -> Value:
    """The mean error, which is positive when predictions are too high.

    >>> ls.bias([1, 2], [3, 1])
    0.5
    """
    return p - y


@register(
    RowMean,
    equation="mean 2|y - p| / (|y| + |p|)",
    advice="A bounded relative error, where forecasting convention asks for it.",
    range=Interval(0, 2, includes_low=True, includes_high=True),
    train_with="use msle or mape, which also measure relative errors",
)
def smape(y: Value, p: Value) -> Value:
    """Symmetric mean absolute percentage error, as a ratio. Predicting 0 for 0 costs nothing.

    >>> ls.smape([1, 0], [3, 0])
    0.5
    """
    unit = np.where(np.abs(y) + np.abs(p) < np.inf, 1, 0.5)  # in which the sum does not overflow
    y, p = y * unit, p * unit
    return np.where(y == p, 0, 2 * (np.abs(y - p) / (np.abs(y) + np.abs(p))))


@register(
    Metric,
    equation="Σ|y - p| / Σ|y|",
    advice="A relative error for a target with zeros or small values, such as demand by item.",
    train_with="use mae, which has the same minimum",
)
def wape(y: Value, p: Value) -> Value:
    """Weighted absolute percentage error, as a ratio.

    >>> ls.wape([0, 8], [1, 7])
    0.25
    """
    size = mean(np.abs(y))
    return undefined_if(size == 0, "y_true is all zero", mean(np.abs(y - p)) / size)


def _medians(tally: Tally) -> Outcome:
    return Outcome(tally.quantile(0.5))


@register(
    Metric,
    equation="median |y - p|",
    advice="To state the typical error, untouched by outliers. It ignores the worse half.",
    train_with="use mae or huber",
)
def median_absolute_error(y: Value, p: Value) -> Value:
    """The median size of the error. Weights act as repeated rows.

    >>> ls.median_absolute_error([0, 0, 0], [1, 2, 100])
    2.0
    """
    return summary(Tally, _medians, [np.abs(y - p)])
